/* Several keys in one read. */
#include "tests/client/suite.h"

static void each_item_gets_its_own_answer(void **state)
{
	rpkv *db = *state;
	assert_ok(put_seeded(db, "multi a", 30, 1));
	assert_ok(put_text(db, "multi d", "deleted"));
	assert_ok(delete_text(db, "multi d"));
	assert_ok(append_text(db, "multi e", ""));
	rpkv_item items[] = {
		{.key = "multi a", .key_len = 7},
		{.key = "multi x", .key_len = 7, .version = 9},
		{.key = "multi e", .key_len = 7, .value_len = 9},
		{.key = "multi d", .key_len = 7},
		{.key = "multi a", .key_len = 7},
	};
	assert_ok(rpkv_read(db, items, COUNT_OF(items)));
	for (size_t i = 0; i < COUNT_OF(items); i++) {
		assert_status(items[i].status, i % 2 ? RPKV_NOT_FOUND : RPKV_OK);
		assert_int_equal(items[i].version == 0, i % 2);
		assert_int_equal(items[i].expires_at_ms, 0);
	}
	assert_int_equal(items[2].value_len, 0);
	assert_int_equal(items[4].value_len, 30);
	assert_true(seeded_matches(items[0].value, 30, 1));
	assert_true(seeded_matches(items[4].value, 30, 1));
}

static void values_may_total_more_than_the_value_limit(void **state)
{
	enum {
		COUNT = 3,
		LENGTH = 400000,
	};
	struct key keys[COUNT];
	rpkv_item items[COUNT];
	for (size_t i = 0; i < COUNT; i++) {
		keys[i] = numbered_key("bulky", i);
		items[i] = (rpkv_item){.key = keys[i].text, .key_len = keys[i].length};
		assert_ok(put_seeded(*state, keys[i].text, LENGTH, i));
	}
	assert_ok(rpkv_read(*state, items, COUNT));
	for (size_t i = 0; i < COUNT; i++) {
		assert_int_equal(items[i].value_len, LENGTH);
		assert_true(seeded_matches(items[i].value, LENGTH, i));
	}
}

static void values_past_64_mib_are_refused(void **state)
{
	rpkv_item items[700];
	assert_ok(put_seeded(*state, "repeated", 100000, 1));
	for (size_t i = 0; i < COUNT_OF(items); i++)
		items[i] = (rpkv_item){.key = "repeated", .key_len = 8};
	assert_status(rpkv_read(*state, items, COUNT_OF(items)), RPKV_INVALID);
	assert_ok(find_seeded(*state, "repeated", 100000, 1));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(each_item_gets_its_own_answer),
	CLIENT_TEST(values_may_total_more_than_the_value_limit),
	CLIENT_TEST(values_past_64_mib_are_refused),
};

const struct test_table multi_get_tests = {"multi_get", tests, COUNT_OF(tests)};
