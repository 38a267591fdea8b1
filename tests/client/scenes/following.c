/* History and growth. They come last in the suite, since they leave the pool larger. */
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/client/workers.h"
#include "tests/support/scale.h"

#define MIB ((uint64_t)1 << 20)
#define PATIENT_MS 60000
#define WRITERS 3
#define VALUE_BYTES 24000
/* So that the follower stays within the history however the threads are scheduled. */
#define MOST_ROUNDS_AHEAD 30

static rpkv_event next_event(rpkv_follower *follower)
{
	rpkv_event event;

	assert_ok(rpkv_follower_next(follower, PATIENT_MS, &event));
	return event;
}

static rpkv_event expect_event(rpkv_follower *follower, const char *key, const char *value,
                               bool more)
{
	const rpkv_event event = next_event(follower);

	assert_int_equal(event.key_len, strlen(key));
	assert_memory_equal(event.key, key, event.key_len);
	assert_int_equal(event.deleted, value == NULL);
	assert_int_equal(event.value_len, value == NULL ? 0 : strlen(value));
	assert_true(value == NULL || memcmp(event.value, value, event.value_len) == 0);
	assert_int_equal(event.more, more);
	return event;
}

static void grow_by(rpkv *db, uint64_t bytes)
{
	const rpkv_store_stats before = stats_of(db);

	if (before.medium == RPKV_MEDIUM_DEVDAX) {
		assert_status(rpkv_grow(db, before.pool_bytes + bytes), RPKV_UNSUPPORTED);
		return;
	}
	assert_ok(rpkv_grow(db, before.pool_bytes + bytes));

	const rpkv_store_stats after = stats_of(db);

	assert_int_equal(after.pool_bytes, before.pool_bytes + bytes);
	assert_true(after.segments > before.segments);
	assert_memory_equal(after.pool_id, before.pool_id, sizeof(after.pool_id));
}

static void changes_come_as_they_were_made(void **state)
{
	rpkv *db = *state;
	const rpkv_change batch[] = {put_change("told/a", "0"), put_change("told/a", "2"),
	                             delete_change("told/b"), delete_change("told/absent"),
	                             put_change("untold", "x")};
	rpkv_change expiring = put_change("told/c", "");
	rpkv_follower *follower, *second;
	rpkv_event event;
	uint64_t version;

	/* A group always has a history. */
	const bool is_in_group = stats_of(db).role != RPKV_ROLE_ALONE;

	if (!is_in_group)
		assert_status(rpkv_follow(db, NULL, 0, RPKV_FROM_NOW, &follower), RPKV_UNSUPPORTED);
	assert_ok(put_text(db, "told/before", "x"));
	assert_ok(rpkv_keep_history(db, 8 * MIB));

	const uint64_t start = stats_of(db).position;

	if (!is_in_group) {
		assert_int_equal(stats_of(db).oldest_position, start);
		assert_status(rpkv_follow(db, NULL, 0, start - 1, &follower), RPKV_HISTORY_LOST);
	}
	assert_status(rpkv_follow(db, NULL, 0, start + 1, &follower), RPKV_HISTORY_LOST);
	assert_ok(rpkv_follow(db, "told/", 5, RPKV_FROM_NOW, &follower));
	assert_status(rpkv_follow(db, NULL, 0, start, &second), RPKV_BUSY);
	assert_status(rpkv_follower_next(follower, 1, &event), RPKV_AGAIN);

	expiring.expires_at_ms = 4102444800000;
	assert_ok(append_text(db, "told/b", "1"));
	assert_status(write_one(db, only_if(put_change("told/b", "no"), RPKV_IF_ABSENT, 0)),
	              RPKV_CONFLICT);
	assert_ok(rpkv_write(db, batch, COUNT_OF(batch), &version));
	assert_ok(write_one(db, expiring));

	const uint64_t first = expect_event(follower, "told/b", "1", false).position;

	assert_int_equal(expect_event(follower, "told/a", "2", true).position, version);
	assert_true(rpkv_follower_position(follower) >= first &&
	            rpkv_follower_position(follower) < version);
	assert_int_equal(expect_event(follower, "told/b", NULL, false).position, version);
	assert_int_equal(expect_event(follower, "told/c", "", false).expires_at_ms,
	                 expiring.expires_at_ms);
	assert_status(rpkv_follower_next(follower, 0, &event), RPKV_AGAIN);
	assert_int_equal(rpkv_follower_position(follower), stats_of(db).position);
	rpkv_follower_close(follower);

	assert_ok(rpkv_follow(db, "told/", 5, version, &follower));
	expect_event(follower, "told/c", "", false);
	assert_ok(rpkv_submit_put(db, "told/d", 6, "own", 3, NULL, NULL));
	expect_event(follower, "told/d", "own", false);
	assert_status(rpkv_keep_history(db, 0), is_in_group ? RPKV_INVALID : RPKV_OK);
	if (!is_in_group) {
		assert_status(rpkv_follower_next(follower, PATIENT_MS, &event), RPKV_UNSUPPORTED);
		assert_ok(put_text(db, "told/unseen", "x"));
		assert_ok(rpkv_keep_history(db, 8 * MIB));
		assert_status(rpkv_follower_next(follower, 0, &event), RPKV_HISTORY_LOST);
	}
	rpkv_follower_close(follower);
}

static bool is_readable(int fd, int wait_ms)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) == 1;
}

static void the_descriptor_wakes_for_a_change_and_not_otherwise(void **state)
{
	rpkv *writer = open_handle();
	rpkv_follower *follower;
	rpkv_event event;

	assert_ok(rpkv_follow(*state, NULL, 0, RPKV_FROM_NOW, &follower));

	const int fd = rpkv_fd(*state);

	for (int round = 0; round < 20; round++) {
		int status, wakes = 0;

		do
			assert_status(rpkv_follower_next(follower, 0, &event), RPKV_AGAIN);
		while (is_readable(fd, 5) && ++wakes < 10);
		assert_true(wakes < 10);
		assert_ok((round % 2 ? append_text : put_text)(writer, "woken", "v"));
		/* Another call may be what receives the announcement. */
		if (round % 4 == 0)
			assert_ok(find_text(*state, "woken", "v"));
		do
			assert_true(is_readable(fd, 10000));
		while ((status = rpkv_follower_next(follower, 0, &event)) == RPKV_AGAIN);
		assert_ok(status);
	}
	rpkv_follower_close(follower);
	rpkv_close(writer);
}

static size_t rounds;
static _Atomic size_t followed[WRITERS];

/* A round is an append, a put that expires, or a batch that moves a value to another key. */
static int write_round(rpkv *db, size_t seed)
{
	static _Thread_local uint8_t value[VALUE_BYTES];
	const size_t writer = seed / rounds, round = seed % rounds;
	const struct key key = numbered_key("led", writer * 100 + round % 7);
	const struct key old = numbered_key("led", writer * 100 + (round + 6) % 7);
	const rpkv_change changes[] = {{.key = key.text,
	                                .key_len = key.length,
	                                .value = value,
	                                .value_len = VALUE_BYTES,
	                                .ttl_ms = round % 3 == 2},
	                               delete_change(old.text)};

	for (int waited = 0; round > followed[writer] + MOST_ROUNDS_AHEAD; waited++)
		if (waited == PATIENT_MS || usleep(1000) != 0)
			return RPKV_TIMEOUT;
	seeded_fill(value, VALUE_BYTES, seed);
	return round % 3 == 0 ? rpkv_append(db, key.text, key.length, value, VALUE_BYTES)
	                      : rpkv_write(db, changes, round % 3 == 1 ? 2 : 1, NULL);
}

static void a_follower_misses_nothing_while_the_pool_is_cleaned_and_grows(void **state)
{
	rpkv_follower *follower;
	uint64_t position = 0;

	rounds = scaled(1800);
	assert_ok(rpkv_follow(*state, "led/", 4, RPKV_FROM_NOW, &follower));
	start_workers(WRITERS, rounds, write_round);
	for (size_t i = 0; i < WRITERS * rounds; i++) {
		const rpkv_event event = next_event(follower);
		const size_t writer =
			number_in_key(&(rpkv_item){.key = event.key, .key_len = event.key_len}) /
			100;
		const size_t round = followed[writer]++;

		assert_true(event.position > position);
		position = event.position;
		assert_int_equal(event.value_len, VALUE_BYTES);
		assert_true(seeded_matches(event.value, VALUE_BYTES, writer * rounds + round));
		assert_int_equal(event.expires_at_ms != 0, round % 3 == 2);
		assert_int_equal(event.more, round % 3 == 1);
		if (event.more)
			assert_int_equal(
				expect_event(
					follower,
					numbered_key("led", writer * 100 + (round + 6) % 7).text,
					NULL, false)
					.position,
				position);
		if (i % rounds == rounds / 2)
			grow_by(*state, 8 * MIB);
	}
	join_workers();
	rpkv_follower_close(follower);
}

static void a_follower_that_falls_behind_resumes_from_a_snapshot(void **state)
{
	rpkv *db = *state;
	rpkv_follower *follower;
	rpkv_cursor *cursor;
	rpkv_event event;
	rpkv_item item;
	uint64_t seed = 0;

	assert_ok(rpkv_follow(db, "behind", 6, RPKV_FROM_NOW, &follower));
	while (stats_of(db).oldest_position <= rpkv_follower_position(follower))
		assert_ok(put_seeded(db, "behind", 500000, ++seed));
	assert_true(seed * 500000 >= 8 * MIB);
	for (const uint64_t newest = stats_of(db).position; stats_of(db).oldest_position < newest;)
		assert_ok(put_seeded(db, "behind", 500000, ++seed));

	/* The first changes may have come with their announcement, but none after a gap. */
	uint64_t received = 0;
	int status;

	while ((status = rpkv_follower_next(follower, PATIENT_MS, &event)) == RPKV_OK)
		assert_true(seeded_matches(event.value, event.value_len, ++received));
	assert_status(status, RPKV_HISTORY_LOST);
	rpkv_follower_close(follower);

	assert_ok(rpkv_cursor_open(db, "behind", 6, RPKV_CURSOR_SNAPSHOT, &cursor));
	assert_ok(put_text(db, "behind", "later"));
	assert_ok(rpkv_cursor_next(cursor, &item));
	assert_true(seeded_matches(item.value, item.value_len, seed));
	assert_ok(rpkv_follow(db, "behind", 6, rpkv_cursor_position(cursor), &follower));
	expect_event(follower, "behind", "later", false);
	rpkv_cursor_close(cursor);
	rpkv_follower_close(follower);
}

static void an_open_handle_writes_and_reads_in_the_grown_part(void **state)
{
	rpkv *db = *state, *grower = open_handle();
	const rpkv_store_stats before = stats_of(db);
	/* A group holds only what its smallest member does. */
	const size_t count = before.medium == RPKV_MEDIUM_DEVDAX || before.role != RPKV_ROLE_ALONE
	                             ? 4
	                             : before.free_bytes / 200000 + 40;

	assert_ok(append_seeded(db, "grown", 200000, 0));
	assert_ok(rpkv_sync(db));
	assert_ok(find_seeded(db, "grown", 200000, 0));
	if (before.medium != RPKV_MEDIUM_DEVDAX) {
		assert_status(rpkv_grow(grower, before.pool_bytes - MIB), RPKV_INVALID);
		assert_status(rpkv_grow(grower, UINT64_MAX), RPKV_INVALID);
	}
	grow_by(grower, 32 * MIB);
	rpkv_close(grower);
	for (size_t i = 0; i < count; i++)
		assert_ok(append_seeded(db, numbered_key("grown", i).text, 200000, i));
	assert_ok(rpkv_sync(db));

	const uint64_t one_sided = counters_of(db).one_sided_gets;

	for (size_t i = 0; i < count; i++)
		assert_ok(find_seeded(db, numbered_key("grown", i).text, 200000, i));
	if (one_sided > 0)
		assert_in_range(counters_of(db).one_sided_gets - one_sided, count - 2, count);
	assert_int_equal(counters_of(db).reconnects, 0);
	assert_ok(rpkv_check(db, NULL, NULL));
	assert_ok(rpkv_delete_range(db, &(rpkv_range){.prefix = "grown", .prefix_len = 5}, NULL));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(changes_come_as_they_were_made),
	CLIENT_TEST(the_descriptor_wakes_for_a_change_and_not_otherwise),
	CLIENT_TEST(a_follower_misses_nothing_while_the_pool_is_cleaned_and_grows),
	CLIENT_TEST(a_follower_that_falls_behind_resumes_from_a_snapshot),
	CLIENT_TEST(an_open_handle_writes_and_reads_in_the_grown_part),
};

const struct test_table following_tests = {"following", tests, COUNT_OF(tests)};
