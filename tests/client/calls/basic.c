/* Put, get and delete, one at a time. */
#include "tests/client/suite.h"

static void get_returns_the_last_put(void **state)
{
	rpkv *db = *state;
	assert_status(find_text(db, "last", ""), RPKV_NOT_FOUND);
	assert_ok(put_text(db, "last", "a rather long first value"));
	assert_ok(find_text(db, "last", "a rather long first value"));
	assert_ok(put_text(db, "last", "short"));
	assert_ok(find_text(db, "last", "short"));
}

static void deleted_key_is_gone_until_put_again(void **state)
{
	rpkv *db = *state;
	assert_status(delete_text(db, "deleted"), RPKV_NOT_FOUND);
	assert_ok(put_text(db, "deleted", "old"));
	assert_ok(delete_text(db, "deleted"));
	assert_status(find_text(db, "deleted", "old"), RPKV_NOT_FOUND);
	assert_status(delete_text(db, "deleted"), RPKV_NOT_FOUND);
	assert_ok(put_text(db, "deleted", "new"));
	assert_ok(find_text(db, "deleted", "new"));
}

static void keys_and_values_are_binary(void **state)
{
	rpkv *db = *state;
	uint8_t every_byte[256];
	for (size_t i = 0; i < sizeof(every_byte); i++)
		every_byte[i] = (uint8_t)i;
	assert_ok(rpkv_put(db, "bin\0a", 5, every_byte, sizeof(every_byte)));
	assert_ok(rpkv_put(db, "bin\0b", 5, "\0\0\0", 3));
	assert_ok(rpkv_put(db, every_byte, sizeof(every_byte), "\xff", 1));

	assert_ok(find_bytes(db, "bin\0a", 5, every_byte, sizeof(every_byte)));
	assert_ok(find_bytes(db, "bin\0b", 5, "\0\0\0", 3));
	assert_ok(find_bytes(db, every_byte, sizeof(every_byte), "\xff", 1));
	assert_status(find_bytes(db, "bin\0", 4, "", 0), RPKV_NOT_FOUND);
}

static void key_and_value_may_be_empty(void **state)
{
	rpkv *db = *state;
	assert_ok(put_text(db, "empty value", ""));
	assert_ok(find_text(db, "empty value", ""));
	assert_ok(put_text(db, "", "empty key"));
	assert_ok(find_text(db, "", "empty key"));
	assert_ok(put_text(db, "", ""));
	assert_ok(find_text(db, "", ""));
	assert_ok(delete_text(db, ""));
	assert_status(find_text(db, "", ""), RPKV_NOT_FOUND);
}

static void gotten_value_may_be_passed_to_the_next_call(void **state)
{
	rpkv *db = *state;
	const void *value;
	size_t length;
	static const size_t lengths[] = {10, 3000, 200000};
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		assert_ok(put_seeded(db, "source", lengths[i], i));
		assert_ok(rpkv_get(db, "source", 6, &value, &length));
		assert_ok(rpkv_put(db, "copy", 4, value, length));
		assert_ok(find_seeded(db, "copy", lengths[i], i));
	}

	assert_ok(put_text(db, "pointer", "source"));
	assert_ok(rpkv_get(db, "pointer", 7, &value, &length));
	assert_ok(rpkv_get(db, value, length, &value, &length));
	assert_int_equal(length, lengths[2]);
	assert_true(seeded_matches(value, length, 2));
}

static void two_handles_see_each_others_writes(void **state)
{
	rpkv *first = *state;
	rpkv *second = open_handle();
	for (uint64_t round = 0; round < 20; round++) {
		assert_ok(put_seeded(round % 2 ? first : second, "shared", 100, round));
		assert_ok(find_seeded(round % 2 ? second : first, "shared", 100, round));
	}
	assert_ok(delete_text(second, "shared"));
	assert_status(find_text(first, "shared", ""), RPKV_NOT_FOUND);
	rpkv_close(second);
	assert_ok(put_text(first, "shared", "still open"));
}

static void stats_count_live_keys(void **state)
{
	rpkv *db = *state;
	rpkv_store_stats before, after;
	assert_ok(rpkv_stats(db, &before, sizeof(before)));
	assert_ok(put_seeded(db, "counted", 1000, 1));
	assert_ok(put_seeded(db, "counted", 1000, 2));
	assert_ok(rpkv_stats(db, &after, sizeof(after)));
	assert_int_equal(after.keys, before.keys + 1);
	assert_in_range(after.live_bytes - before.live_bytes, 1000, 1999);

	assert_ok(delete_text(db, "counted"));
	assert_ok(rpkv_stats(db, &after, sizeof(after)));
	assert_int_equal(after.keys, before.keys);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(get_returns_the_last_put),
	CLIENT_TEST(deleted_key_is_gone_until_put_again),
	CLIENT_TEST(keys_and_values_are_binary),
	CLIENT_TEST(key_and_value_may_be_empty),
	CLIENT_TEST(gotten_value_may_be_passed_to_the_next_call),
	CLIENT_TEST(two_handles_see_each_others_writes),
	CLIENT_TEST(stats_count_live_keys),
};

const struct test_table basic_tests = {"basic", tests, COUNT_OF(tests)};
