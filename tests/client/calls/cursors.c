/* Walking the keys. */
#include <string.h>

#include "tests/client/ranges.h"

static void cursor_gives_the_prefixs_live_keys(void **state)
{
	enum {
		KEYS = 30,
	};
	rpkv *db = *state;
	uint64_t versions[KEYS];
	for (size_t i = 0; i < KEYS; i++) {
		assert_ok(put_seeded(db, numbered_key("walk", i).text, i * 10, i));
		versions[i] = item_of(db, numbered_key("walk", i).text).version;
	}
	assert_ok(delete_text(db, "walk/0"));
	assert_ok(put_text(db, "walk", "shorter than the prefix"));
	assert_ok(put_text(db, "walks/1", "beside the prefix"));

	for (unsigned flags = 0; flags <= RPKV_CURSOR_KEYS_ONLY; flags++) {
		int visits[KEYS] = {0}, status;
		rpkv_cursor *cursor;
		rpkv_item item;
		assert_ok(rpkv_cursor_open(db, "walk/", 5, flags, &cursor));
		while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK) {
			size_t number = number_in_key(&item);
			assert_in_range(number, 1, KEYS - 1);
			visits[number]++;
			assert_int_equal(item.version, versions[number]);
			assert_int_equal(item.value_len, flags ? 0 : number * 10);
			assert_true(seeded_matches(item.value, item.value_len, number));
		}
		assert_status(status, RPKV_NOT_FOUND);
		assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
		rpkv_cursor_close(cursor);
		for (size_t i = 1; i < KEYS; i++)
			assert_int_equal(visits[i], 1);
	}
}

static uint64_t count_keys(rpkv *db, const char *prefix)
{
	rpkv_cursor *cursor;
	rpkv_item item;
	uint64_t count = 0;
	int status;
	assert_ok(rpkv_cursor_open(db, prefix, strlen(prefix), RPKV_CURSOR_KEYS_ONLY, &cursor));
	while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK)
		count++;
	assert_status(status, RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
	return count;
}

static void prefix_may_match_all_one_or_none(void **state)
{
	assert_ok(append_text(*state, "the whole key", "v"));
	assert_int_equal(count_keys(*state, "the whole key"), 1);
	assert_int_equal(count_keys(*state, "the whole key and more"), 0);
	assert_int_equal(count_keys(*state, ""), stats_of(*state).keys);
}

static void each_key_comes_once_while_the_table_grows(void **state)
{
	/*
	 * The lasting keys fill several replies. The added ones outgrow even a shard that has, by
	 * the luck of the pool's seed, grown once already.
	 */
	enum {
		LASTING = 2000,
		STEPS = 4,
		ADDED_EACH_STEP = 5000,
		ALL = LASTING + STEPS * ADDED_EACH_STEP,
	};
	static int visits[ALL];
	char value[401] = {0};
	rpkv *db = *state;
	memset(value, 'v', sizeof(value) - 1);
	write_range(db, "grow", 0, LASTING, value);
	uint64_t table_bytes = stats_of(db).table_bytes;

	rpkv_cursor *cursor;
	rpkv_item item;
	size_t lasting_seen = 0, written = LASTING;
	int status;
	assert_ok(rpkv_cursor_open(db, "grow/", 5, 0, &cursor));
	while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK) {
		size_t number = number_in_key(&item);
		assert_in_range(number, 0, written - 1);
		assert_int_equal(visits[number]++, 0);
		if (number < LASTING && lasting_seen++ % (LASTING / STEPS) == 0) {
			write_range(db, "grow", written, ADDED_EACH_STEP, "");
			written += ADDED_EACH_STEP;
			write_range(db, "grow", 0, LASTING / 2, "overwritten");
		}
	}
	assert_status(status, RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
	assert_int_equal(lasting_seen, LASTING);
	assert_true(stats_of(db).table_bytes > table_bytes);
	write_range(db, "grow", 0, ALL, NULL);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(cursor_gives_the_prefixs_live_keys),
	CLIENT_TEST(prefix_may_match_all_one_or_none),
	CLIENT_TEST(each_key_comes_once_while_the_table_grows),
};

const struct test_table cursor_tests = {"cursors", tests, COUNT_OF(tests)};
