/* Enough data to cross several segments, and enough keys to grow the lookup table. */
#include "tests/client/suite.h"
#include "tests/support/scale.h"

static void expect_success(void *context, const rpkv_result *result)
{
	assert_ok(result->status);
	++*(size_t *)context;
}

static size_t length_of(size_t number)
{
	uint64_t seed = number;
	return 1 + seeded_next(&seed) % 200000;
}

static void puts_and_appends_cross_segments(void **state)
{
	rpkv *db = *state;
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(db, &stats, sizeof(stats)));
	size_t count = 0;
	for (uint64_t written = 0; written < 3 * stats.segment_bytes; count++) {
		assert_ok((count % 4 ? append_seeded : put_seeded)(
			db, numbered_key("large", count).text, length_of(count), count));
		written += length_of(count);
	}
	assert_true(count > 0);
	for (size_t i = 0; i < count; i++)
		assert_ok(find_seeded(db, numbered_key("large", i).text, length_of(i), i));
}

static void thousands_of_pipelined_keys_are_all_kept(void **state)
{
	enum {
		LENGTH = 400,
	};
	const size_t keys = scaled(4000);
	rpkv *db = *state;
	rpkv_store_stats before, after;
	assert_ok(rpkv_stats(db, &before, sizeof(before)));
	size_t acknowledged = 0;
	for (size_t i = 0; i < keys; i++) {
		struct key key = numbered_key("many", i);
		char value[LENGTH];
		seeded_fill(value, sizeof(value), i);
		if (rpkv_pending(db) == 128)
			drain(db);
		assert_ok((i / 500 % 2 ? rpkv_submit_append : rpkv_submit_put)(
			db, key.text, key.length, value, sizeof(value), expect_success,
			&acknowledged));
	}
	drain(db);
	assert_int_equal(acknowledged, keys);
	assert_ok(rpkv_sync(db));
	assert_ok(rpkv_stats(db, &after, sizeof(after)));
	assert_int_equal(after.keys, before.keys + keys);
	for (size_t i = 0; i < keys; i += 13)
		assert_ok(find_seeded(db, numbered_key("many", i).text, LENGTH, i));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(puts_and_appends_cross_segments),
	CLIENT_TEST(thousands_of_pipelined_keys_are_all_kept),
};

const struct test_table volume_tests = {"volume", tests, COUNT_OF(tests)};
