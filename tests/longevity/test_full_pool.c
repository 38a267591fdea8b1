/* How much a pool holds, and what it still does once it is full. */
#include <unistd.h>

#include "kv/base/clock.h"
#include "tests/client/workers.h"
#include "tests/longevity/scratch_pool.h"

enum {
	THREADS = 4,
	MOST_KEYS = 4096,
};

static size_t key_count, rounds_each, thread_count;
static size_t lengths[MOST_KEYS];
static uint64_t seeds[MOST_KEYS];

static void pool_holds_80_percent_and_as_much_again(void **state)
{
	rpkv *db = create_pool(state, 256 * MIB);
	size_t first = fill_pool(db, "a", KIB), bytes = 0;
	for (size_t i = 0; i < first; i++) {
		struct key key = numbered_key("a", i);
		bytes += key.length + KIB;
		assert_ok(find_seeded(db, key.text, KIB, i));
		assert_ok(delete_text(db, key.text));
	}
	assert_int_equal(stats_of(db).live_bytes, 0);
	size_t second = fill_pool(db, "b", KIB);
	print_message("# %.1f%% in keys and values; %zu keys, then %zu\n",
	              100.0 * (double)bytes / (256 * MIB), first, second);
	assert_true(bytes >= 256 * MIB / 5 * 4);
	assert_in_range(second, first - first / 50, first + first / 50);
	assert_int_equal(stats_of(reopen_pool(state)).keys, second);
}

static void expired_keys_give_their_space_back(void **state)
{
	static char value[8 * KIB];
	rpkv *db = create_pool(state, 64 * MIB);
	size_t capacity = stats_of(db).free_bytes / (sizeof(value) + 100);
	/* A slow machine may see keys expire before the pool is full; the rest holds either way. */
	uint64_t expiry = clock_wall_ms() + 1000;
	for (size_t i = 0; i < capacity; i++) {
		struct key key = numbered_key("mortal", i);
		assert_ok(write_one(db, (rpkv_change){.key = key.text,
		                                      .key_len = key.length,
		                                      .value = value,
		                                      .value_len = sizeof(value),
		                                      .expires_at_ms = expiry}));
	}
	size_t lasting = fill_pool(db, "lasting", sizeof(value));
	while (clock_wall_ms() <= expiry + 20)
		usleep(10000);

	/* No read and no stats come first: the writes themselves must find the space. */
	lasting += fill_pool(db, "heir", sizeof(value));
	assert_true(lasting >= capacity);
	assert_int_equal(stats_of(reopen_pool(state)).keys, lasting);
}

/* Each thread has its own keys, so that the last seed of each is known. */
static int overwrite_some_key(rpkv *db, size_t seed)
{
	uint64_t random = seed;
	size_t number = seeded_next(&random) % (key_count / thread_count) * thread_count +
	                seed / rounds_each;
	seeds[number] = random;
	return put_seeded(db, numbered_key("k", number).text, lengths[number], random);
}

static void add_key(rpkv *db, size_t length, int *status)
{
	assert_in_range(key_count, 0, MOST_KEYS - 1);
	*status = put_seeded(db, numbered_key("k", key_count).text, length, key_count);
	lengths[key_count] = length;
	seeds[key_count] = key_count;
	key_count += *status == RPKV_OK;
}

/* A length of 0 stands for a mix, from a few bytes to the limit. */
static void overwrite_in_a_full_pool(void **state, size_t length, size_t overwrites)
{
	rpkv *db = create_pool(state, 64 * MIB);
	uint64_t random = 3;
	int status = RPKV_OK;
	for (key_count = 0; status == RPKV_OK;) {
		size_t scale = MIB >> seeded_next(&random) % 8;
		add_key(db, length ? length : 1 + seeded_next(&random) % scale, &status);
	}
	assert_status(status, RPKV_FULL);
	size_t crumbs = fill_pool(db, "crumb", 500);

	for (thread_count = 1; thread_count <= THREADS; thread_count *= THREADS) {
		rounds_each = overwrites / thread_count;
		run_workers(thread_count, rounds_each, overwrite_some_key);
		db = reopen_pool(state);
		for (size_t i = 0; i < key_count; i++)
			assert_ok(find_seeded(db, numbered_key("k", i).text, lengths[i], seeds[i]));
		assert_int_equal(stats_of(db).keys, key_count + crumbs);
	}
}

static void full_pool_takes_overwrites_of_1_mib(void **state)
{
	overwrite_in_a_full_pool(state, MIB, 400);
}

static void full_pool_takes_overwrites_of_700_kib(void **state)
{
	overwrite_in_a_full_pool(state, 700 * KIB, 400);
}

static void full_pool_takes_overwrites_of_mixed_sizes(void **state)
{
	overwrite_in_a_full_pool(state, 0, 2000);
}

static void unread_snapshot_fails_and_holds_up_no_writer(void **state)
{
	enum {
		LENGTH = 50000,
	};
	rpkv *db = create_pool(state, 256 * MIB);
	size_t count = fill_pool(db, "k", LENGTH);
	rpkv_cursor *cursor;
	rpkv_item item;
	assert_ok(rpkv_cursor_open(db, NULL, 0, RPKV_CURSOR_SNAPSHOT, &cursor));
	for (size_t i = 0; i < count; i++)
		assert_ok(put_seeded(db, numbered_key("k", i).text, LENGTH, count + i));
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_BUSY);
	rpkv_cursor_close(cursor);

	assert_ok(rpkv_cursor_open(db, NULL, 0, RPKV_CURSOR_SNAPSHOT, &cursor));
	for (size_t i = 0; i < count; i++) {
		assert_ok(rpkv_cursor_next(cursor, &item));
		assert_true(seeded_matches(item.value, LENGTH, count + number_in_key(&item)));
	}
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		POOL_TEST(pool_holds_80_percent_and_as_much_again),
		POOL_TEST(expired_keys_give_their_space_back),
		POOL_TEST(full_pool_takes_overwrites_of_1_mib),
		POOL_TEST(full_pool_takes_overwrites_of_700_kib),
		POOL_TEST(full_pool_takes_overwrites_of_mixed_sizes),
		POOL_TEST(unread_snapshot_fails_and_holds_up_no_writer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
