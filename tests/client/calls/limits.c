/* Keys and values at their limits, and one byte past them. */
#include <string.h>

#include "tests/client/suite.h"

static char long_key[RPKV_MAX_KEY + 1];
static char long_value[RPKV_DEFAULT_MAX_VALUE + 1];

static void longest_key_takes_the_longest_value(void **state)
{
	rpkv *db = *state;
	seeded_fill(long_key, sizeof(long_key), 1);
	seeded_fill(long_value, sizeof(long_value), 2);
	assert_ok(rpkv_put(db, long_key, RPKV_MAX_KEY, long_value, RPKV_DEFAULT_MAX_VALUE));
	assert_ok(find_bytes(db, long_key, RPKV_MAX_KEY, long_value, RPKV_DEFAULT_MAX_VALUE));

	long_key[RPKV_MAX_KEY - 1] ^= 1;
	assert_status(find_bytes(db, long_key, RPKV_MAX_KEY, "", 0), RPKV_NOT_FOUND);
}

static void oversized_key_is_refused(void **state)
{
	rpkv *db = *state;
	seeded_fill(long_key, sizeof(long_key), 3);
	assert_status(rpkv_put(db, long_key, sizeof(long_key), "v", 1), RPKV_INVALID);
	assert_non_null(strstr(rpkv_errmsg(), "key"));
	assert_status(find_bytes(db, long_key, sizeof(long_key), "v", 1), RPKV_INVALID);
	assert_status(rpkv_delete(db, long_key, sizeof(long_key)), RPKV_INVALID);
	assert_status(rpkv_submit_get(db, long_key, sizeof(long_key), NULL, NULL), RPKV_INVALID);
	assert_int_equal(rpkv_pending(db), 0);
	assert_status(find_bytes(db, long_key, RPKV_MAX_KEY, "v", 1), RPKV_NOT_FOUND);
}

static void oversized_value_is_refused(void **state)
{
	rpkv *db = *state;
	assert_ok(put_text(db, "kept", "old"));
	assert_status(rpkv_put(db, "kept", 4, long_value, sizeof(long_value)), RPKV_INVALID);
	assert_non_null(strstr(rpkv_errmsg(), "value"));
	assert_status(rpkv_submit_put(db, "kept", 4, long_value, sizeof(long_value), NULL, NULL),
	              RPKV_INVALID);
	assert_status(rpkv_append(db, "kept", 4, long_value, sizeof(long_value)), RPKV_INVALID);
	assert_int_equal(rpkv_pending(db), 0);
	assert_ok(find_text(db, "kept", "old"));
}

static void null_bytes_are_refused(void **state)
{
	rpkv *db = *state;
	assert_status(rpkv_put(db, NULL, 1, "v", 1), RPKV_INVALID);
	assert_status(rpkv_put(db, "null", 4, NULL, 1), RPKV_INVALID);
	assert_status(find_text(db, "null", ""), RPKV_NOT_FOUND);
}

static void null_handle_has_done_nothing(void **state)
{
	rpkv_handle_counters counters = {.reconnects = 1};
	(void)state;
	rpkv_counters(NULL, &counters, sizeof(counters));
	assert_int_equal(counters.reconnects, 0);
	assert_int_equal(rpkv_pending(NULL), 0);
	assert_status(rpkv_sync(NULL), RPKV_INVALID);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(longest_key_takes_the_longest_value), CLIENT_TEST(oversized_key_is_refused),
	CLIENT_TEST(oversized_value_is_refused),          CLIENT_TEST(null_bytes_are_refused),
	CLIENT_TEST(null_handle_has_done_nothing),
};

const struct test_table limit_tests = {"limits", tests, COUNT_OF(tests)};
