/* Work in steps: what happens between two of them, and what a thread that may not wait leaves. */
#include <errno.h>
#include <stdio.h>

#include "kv/engine/configure.h"
#include "kv/engine/engine.h"
#include "kv/log/segment.h"
#include "kv/read/snapshot_walk.h"
#include "kv/reclaim/clean.h"
#include "tests/unit/rig.h"

#define LONG_VALUE 600
#define REPEATS 40

static struct platform rig_platform;

/* Each look at the clock finds that a step's time is over. */
static uint64_t racing_steady_ms(void *context)
{
	static uint64_t now_ms;

	(void)context;
	return now_ms += 10;
}

static int persist_for_2_ms(void *context, const struct span *spans, size_t count)
{
	((struct rig *)context)->plain.now_ms += 2;
	return rig_platform.persist(context, spans, count);
}

static size_t bytes_read_ahead;

static void note_read_ahead(void *context, const void *address, size_t length)
{
	(void)context;
	(void)address;
	bytes_read_ahead += length;
}

static struct memory_budget tight_budget;

/* On a slow disk, with the shortest steps and the least room for replies. */
static int setup(void **state)
{
	if (rig_setup(state) != 0)
		return 1;

	struct rig *rig = *state;

	rig_close(rig);
	rig_platform = rig->layout.platform;
	rig->layout.platform.persist = persist_for_2_ms;
	rig->layout.platform.steady_ms = racing_steady_ms;
	rig->layout.platform.read_ahead = note_read_ahead;
	rig->layout.platform.persists_slowly = true;
	if (rig_open(rig) != RPKV_OK)
		return 1;
	tight_budget = (struct memory_budget){.limit = MIB};
	rig->store->options.memory_budget = &tight_budget;
	return 0;
}

static const char *key_named(const char *prefix, int number)
{
	static char key[32];

	snprintf(key, sizeof(key), "%s%d", prefix, number);
	return key;
}

static const char *long_value(char letter)
{
	static char value[LONG_VALUE + 1];

	return memset(value, letter, LONG_VALUE);
}

/* A hundred of these go once round the pool. */
static void churn(struct rig *rig, int writes)
{
	for (int i = 0; i < writes; i++)
		assert_int_equal(write_now(&rig->peer, key_named("churn", i % 3), long_value('c')),
		                 RPKV_OK);
}

/* Whether it is worth it or not. */
static void clean(struct rig *rig, uint32_t segment)
{
	lock_acquire(&rig->store->cleaner.lock);
	clean_segment(rig->store, &rig->store->segments[segment % SMALL_SEGMENTS]);
	lock_release(&rig->store->cleaner.lock);
}

/* Executes the one queued request until it is taken. Returns the number of calls. */
static int execute_in_steps(struct peer *peer, struct commit_queue *queue)
{
	int calls = 0;

	for (peer->consumed = 0; peer->consumed == 0; calls++) {
		assert_int_equal(session_execute(&peer->session, queue,
		                                 buffer_data(&peer->requests),
		                                 buffer_length(&peer->requests), &peer->consumed),
		                 RPKV_OK);
		commit_queue_seal(queue);
		commit_queue_commit(queue);
		assert_in_range(calls, 0, 10000);
	}
	buffer_clear(&peer->requests);
	return calls;
}

static struct commit_queue deferring_queue(struct rig *rig)
{
	struct commit_queue queue;

	commit_queue_open(&queue, rig->store);
	queue.defers = true;
	return queue;
}

static void a_sweep_does_not_chase_the_clock(void **state)
{
	struct rig *rig = *state;

	for (int i = 0; i < 200; i++)
		put_expiring(rig, key_named("k", i), 10000 + (uint64_t)i);
	rig->plain.now_ms = 10020;

	const uint64_t persists = rig->persists;

	sweep_all(rig->store);
	/* The two copies of one time mark. */
	assert_int_equal(rig->persists - persists, 2);
}

static void stats_sweep_in_steps_and_count_exactly(void **state)
{
	struct rig *rig = *state;
	struct commit_queue queue = deferring_queue(rig);
	rpkv_store_stats stats;

	for (int i = 0; i < 200; i++)
		put_expiring(rig, key_named("k", i), i % 4 == 0 ? 90000 : 10000);
	rig->plain.now_ms = 20000;
	peer_queue(&rig->peer, FRAME_STATS, NULL, 0);
	assert_in_range(execute_in_steps(&rig->peer, &queue), 50, 1000);
	assert_true(frame_payload(peer_reply(&rig->peer), &stats, sizeof(stats)));
	assert_int_equal(stats.keys, 50);
	commit_queue_close(&queue);
}

static void a_sweep_outlives_its_segment(void **state)
{
	struct rig *rig = *state;
	rpkv_store_stats stats;
	uint64_t pass = 0;

	for (int i = 0; i < 200; i++)
		put_expiring(rig, key_named("k", i), i % 2 == 0 ? 900000 : 10000);
	rig->plain.now_ms = 20000;
	assert_false(expire_catch_up(rig->store, &pass));
	clean(rig, 0);
	churn(rig, 100);
	sweep_all(rig->store);
	engine_describe(rig->store, &stats);
	assert_int_equal(stats.keys, 100 + 3);
}

static void a_reader_leaves_the_time_mark_to_an_errand(void **state)
{
	struct rig *rig = *state;
	struct commit_queue queue = deferring_queue(rig);

	put_expiring(rig, "key", 10000);
	rig->plain.now_ms = 20000;

	const uint64_t persists = rig->persists;

	peer_queue(&rig->peer, FRAME_GET, "key", 3);
	assert_int_equal(peer_execute(&rig->peer, &queue), RPKV_OK);
	assert_int_equal(rig->persists, persists);
	assert_int_equal(buffer_length(&rig->peer.session.out), 0);
	commit_queue_seal(&queue);
	commit_queue_commit(&queue);
	assert_int_equal(next_status(&rig->peer), RPKV_NOT_FOUND);
	assert_true(rig->store->state.time_mark_ms >= 20000);
	commit_queue_close(&queue);
}

static void a_plain_put_over_an_expired_key_syncs_once(void **state)
{
	struct rig *rig = *state;

	put_expiring(rig, "a", 10000);
	put_expiring(rig, "b", 10000);
	rig->plain.now_ms = 20000;

	const uint64_t persists = rig->persists;
	struct commit_queue queue = deferring_queue(rig);

	queue_write(&rig->peer, "a", "new");
	queue_write(&rig->peer, "b", "new");
	assert_int_equal(execute_in_steps(&rig->peer, &queue), 1);
	assert_int_equal(rig->persists - persists, 1);
	commit_queue_close(&queue);
}

/* Asks for "a", "b" and an absent key, many times over, and reads nothing. */
static void begin_long_reply(struct rig *rig, struct peer *reader)
{
	struct commit_queue queue = deferring_queue(rig);
	struct buffer gets = {0};

	for (int i = 0; i < 3 * REPEATS; i++)
		assert_int_equal(frame_append_get(&gets, &"ab?"[i % 3], 1), RPKV_OK);
	assert_int_equal(peer_open(reader, rig->store), RPKV_OK);
	peer_queue(reader, FRAME_READ, buffer_data(&gets), buffer_length(&gets));
	execute_in_steps(reader, &queue);
	assert_non_null(reader->session.long_reply);
	buffer_free(&gets);
	commit_queue_close(&queue);
}

static int take_long_reply(struct peer *reader, struct buffer *reply, size_t until_bytes)
{
	struct buffer *out = &reader->session.out;
	int status = RPKV_OK;

	while (status == RPKV_OK && reader->session.long_reply != NULL &&
	       buffer_length(reply) < until_bytes) {
		status = peer_exchange(reader);
		assert_in_range(buffer_length(out), 0, 2 * SMALLEST_REPLY_ROOM);
		buffer_append(reply, buffer_data(out), buffer_length(out));
		buffer_clear(out);
	}
	return status;
}

static void expect_items(const struct buffer *reply, int status_of_b)
{
	const uint8_t *frame = buffer_data(reply) + sizeof(struct frame) + sizeof(struct listing);
	const int statuses[] = {RPKV_OK, status_of_b, RPKV_NOT_FOUND};
	struct item item = {0};

	assert_int_equal(frame_at(buffer_data(reply)).length, buffer_length(reply));
	for (int i = 0; i < 3 * REPEATS; i++, frame += frame_at(frame).length) {
		const uint8_t *key = item_parse(frame, &item);

		assert_int_equal(frame_at(frame).status, statuses[i % 3]);
		assert_int_equal(item.value_length, statuses[i % 3] == RPKV_OK ? LONG_VALUE : 0);
		assert_memory_equal(key + item.key_length, long_value("ab?"[i % 3]),
		                    item.value_length);
	}
	assert_ptr_equal(frame, buffer_data(reply) + buffer_length(reply));
}

static void put_a_and_b(struct rig *rig)
{
	assert_int_equal(write_now(&rig->peer, "a", long_value('a')), RPKV_OK);
	assert_int_equal(write_now(&rig->peer, "b", long_value('b')), RPKV_OK);
}

static void replace_a_and_b(struct rig *rig)
{
	assert_int_equal(write_now(&rig->peer, "a", "new"), RPKV_OK);
	assert_int_equal(write_now(&rig->peer, "b", NULL), RPKV_OK);
	churn(rig, 20);
	clean(rig, 0);
	churn(rig, 100);
}

static void damage_b(struct rig *rig)
{
	uint8_t *value = memmem(rig->memory, sizeof(rig->memory), long_value('b'), LONG_VALUE);

	assert_non_null(value);
	value[LONG_VALUE / 2] ^= 1;
}

static void a_long_reply_keeps_its_instant(void **state)
{
	struct rig *rig = *state;
	struct buffer reply = {0};
	struct peer reader;

	put_a_and_b(rig);
	begin_long_reply(rig, &reader);
	assert_int_equal(take_long_reply(&reader, &reply, 1000), RPKV_OK);
	replace_a_and_b(rig);
	assert_true(tight_budget.used > 0);
	assert_int_equal(take_long_reply(&reader, &reply, SIZE_MAX), RPKV_OK);
	expect_items(&reply, RPKV_OK);
	assert_int_equal(tight_budget.used, 0);
	buffer_free(&reply);
	peer_close(&reader);
}

static void a_long_reply_names_damage(void **state)
{
	struct rig *rig = *state;
	struct buffer reply = {0};
	struct peer reader;

	put_a_and_b(rig);
	damage_b(rig);
	begin_long_reply(rig, &reader);
	assert_int_equal(take_long_reply(&reader, &reply, SIZE_MAX), RPKV_OK);
	expect_items(&reply, RPKV_CORRUPT);
	buffer_free(&reply);
	peer_close(&reader);
}

static void a_long_reply_ends_at_damage_that_comes_late(void **state)
{
	struct rig *rig = *state;
	struct buffer reply = {0};
	struct peer reader;

	put_a_and_b(rig);
	begin_long_reply(rig, &reader);
	assert_int_equal(take_long_reply(&reader, &reply, 1000), RPKV_OK);
	damage_b(rig);
	assert_int_equal(take_long_reply(&reader, &reply, SIZE_MAX), RPKV_CORRUPT);
	assert_null(memmem(buffer_data(&reply), buffer_length(&reply), "bbbcbbb", 7));
	buffer_free(&reply);
	peer_close(&reader);
}

static void without_memory_the_reader_loses_and_not_the_writer(void **state)
{
	struct rig *rig = *state;
	struct buffer reply = {0};
	struct peer reader;

	put_a_and_b(rig);
	begin_long_reply(rig, &reader);
	tight_budget.used = tight_budget.limit;
	replace_a_and_b(rig);
	assert_int_equal(take_long_reply(&reader, &reply, SIZE_MAX), RPKV_BUSY);
	assert_non_null(strstr(rpkv_errmsg(), "--max-memory"));
	buffer_free(&reply);
	peer_close(&reader);
}

/* Checks that each of the cold keys comes once. Returns how often the walk changed segment. */
static int walk_snapshot(struct rig *rig, int keys, uint32_t cleaning_stride)
{
	struct listing listing = {0};
	struct buffer out = {0};
	bool seen[200] = {false};
	int count = 0;
	int changes = 0;
	uint32_t victim = 0;
	uint64_t id;

	assert_int_equal(snapshot_open(rig->store, rig,
	                               (struct filter){(const uint8_t *)"k", 1, false, 0}, &id),
	                 RPKV_OK);

	struct snapshot *snapshot = snapshot_find(rig->store, rig, id);

	while (listing.position != SCAN_END) {
		const uint32_t segment = snapshot->segment;

		assert_int_equal(snapshot_step(rig->store, snapshot, KIB, &listing, &out), RPKV_OK);
		changes += snapshot->segment != segment;
		if (cleaning_stride != 0)
			clean(rig, victim += cleaning_stride);
		/* The cleaner's moves cost no copies. */
		assert_int_equal(buffer_length(&snapshot->preimages), 0);
	}
	for (; buffer_length(&out) > 0; buffer_consume(&out, frame_at(buffer_data(&out)).length)) {
		struct item item;
		const uint8_t *key = item_parse(buffer_data(&out), &item);
		const uint8_t number = key[1];

		assert_int_equal(frame_at(buffer_data(&out)).status, RPKV_OK);
		assert_false(seen[number]);
		seen[number] = true;
		count++;
	}
	assert_int_equal(count, keys);
	snapshot_close(rig->store, rig, id);
	buffer_free(&out);
	return changes;
}

/* Spread thinly over many segments, which the cleaner will then want. */
static void put_cold_keys(struct rig *rig, int keys)
{
	for (int i = 1; i <= keys; i++) {
		assert_int_equal(write_now(&rig->peer, (char[]){'k', (char)i, '\0'}, "cold"),
		                 RPKV_OK);
		churn(rig, i % 2);
	}
}

static void a_snapshot_follows_the_log(void **state)
{
	struct rig *rig = *state;

	put_cold_keys(rig, 120);
	bytes_read_ahead = 0;
	assert_in_range(walk_snapshot(rig, 120, 0), 5, SMALL_SEGMENTS);
	assert_true(bytes_read_ahead >= 5 * SMALL_SEGMENT_BYTES);
}

static void a_snapshot_follows_the_cleaner(void **state)
{
	struct rig *rig = *state;

	for (uint32_t stride = 1; stride < SMALL_SEGMENTS; stride += 3) {
		const int64_t copied = rig->store->cleaner.copied_bytes;

		put_cold_keys(rig, 120);
		walk_snapshot(rig, 120, stride);
		assert_true(rig->store->cleaner.copied_bytes > copied);
	}
}

static void a_snapshot_needs_no_index(void **state)
{
	struct rig *rig = *state;

	put_cold_keys(rig, 120);
	for (uint32_t i = 0; i < SMALL_SEGMENTS; i++) {
		const struct segment *segment = &rig->store->segments[i];
		const uint32_t limit = segment_limit(rig->store, segment);

		memset(segment->base + limit, 0, SMALL_SEGMENT_BYTES - limit);
	}
	walk_snapshot(rig, 120, 0);
}

static void a_check_finds_nothing_while_segments_are_reused(void **state)
{
	struct rig *rig = *state;
	struct listing listing = {0};
	uint64_t records = 0;
	int steps = 0;

	put_cold_keys(rig, 120);
	for (; listing.position != SCAN_END; steps++) {
		const uint8_t *reply = peer_ask(&rig->peer, FRAME_CHECK, &listing.position, 8);

		assert_int_equal(frame_at(reply).length, sizeof(struct frame) + sizeof(listing));
		assert_true(frame_payload(reply, &listing, sizeof(listing)));
		records += listing.count;
		clean(rig, (uint32_t)steps * 7);
		churn(rig, 3);
	}
	assert_true(steps > SMALL_SEGMENTS && records > 50);
}

static uint64_t medium_bytes;

static int begin_growth(void *context, uint64_t first_bytes, uint64_t bytes, uint8_t **base)
{
	(void)context;
	(void)first_bytes;
	*base = calloc(bytes, 1);
	return RPKV_OK;
}

static int allocate_until_full(void *context, uint64_t offset, uint64_t length)
{
	(void)context;
	medium_bytes = offset + length;
	return medium_bytes > 10 * MIB ? ENOSPC : 0;
}

static int end_growth(void *context, uint64_t bytes)
{
	(void)context;
	medium_bytes = bytes;
	return 0;
}

static void a_growth_that_fails_or_is_left_gives_its_space_back(void **state)
{
	struct rig *rig = *state;
	struct store *store = rig->store;

	store->layout.platform = rig_platform;
	store->layout.platform.begin_growth = begin_growth;
	store->layout.platform.allocate = allocate_until_full;
	store->layout.platform.end_growth = end_growth;
	assert_int_equal(configure_growth(store, 16 * MIB), RPKV_AGAIN);
	assert_int_equal(configure_growth(store, 20 * MIB), RPKV_BUSY);
	engine_tick(store);
	assert_true(medium_bytes > SMALL_POOL_BYTES);
	rig->plain.now_ms += 10000;
	engine_tick(store);
	assert_int_equal(medium_bytes, SMALL_POOL_BYTES);
	free(store->layout.grown_base);

	int status;

	while ((status = configure_growth(store, 20 * MIB)) == RPKV_AGAIN)
		;
	assert_int_equal(status, RPKV_IO);
	assert_int_equal(medium_bytes, SMALL_POOL_BYTES);
	assert_int_equal(store->segment_count, SMALL_SEGMENTS);
	assert_int_equal(write_now(&rig->peer, "key", "value"), RPKV_OK);
	free(store->layout.grown_base);
}

#define STEP_TEST(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STEP_TEST(a_sweep_does_not_chase_the_clock),
		STEP_TEST(stats_sweep_in_steps_and_count_exactly),
		STEP_TEST(a_sweep_outlives_its_segment),
		STEP_TEST(a_reader_leaves_the_time_mark_to_an_errand),
		STEP_TEST(a_plain_put_over_an_expired_key_syncs_once),
		STEP_TEST(a_long_reply_keeps_its_instant),
		STEP_TEST(a_long_reply_names_damage),
		STEP_TEST(a_long_reply_ends_at_damage_that_comes_late),
		STEP_TEST(without_memory_the_reader_loses_and_not_the_writer),
		STEP_TEST(a_snapshot_follows_the_log),
		STEP_TEST(a_snapshot_follows_the_cleaner),
		STEP_TEST(a_snapshot_needs_no_index),
		STEP_TEST(a_growth_that_fails_or_is_left_gives_its_space_back),
		STEP_TEST(a_check_finds_nothing_while_segments_are_reused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
