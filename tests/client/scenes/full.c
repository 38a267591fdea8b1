/* A full pool is an ordinary state. The test fills the store, and empties it again. */
#include <string.h>

#include "tests/client/ranges.h"

enum {
	LARGE = 100000,
	SMALL = 2000,
	REWRITTEN = 60,
};

static size_t fill(rpkv *db, const char *prefix, size_t length)
{
	size_t count = 0, most = stats_of(db).pool_bytes / length;
	int status;
	while ((status = put_seeded(db, numbered_key(prefix, count).text, length, count)) ==
	       RPKV_OK)
		assert_in_range(++count, 0, most);
	assert_status(status, RPKV_FULL);
	assert_non_null(strstr(rpkv_errmsg(), "delete keys"));
	assert_non_null(strstr(rpkv_errmsg(), "kvcli copy"));
	return count;
}

static void assert_growth_is_refused(rpkv *db)
{
	static char value[LARGE];
	rpkv_change changes[] = {delete_change("filler/0"), put_change("refused", ""),
	                         put_change("refused too", "")};
	changes[1].value = changes[2].value = value;
	changes[1].value_len = changes[2].value_len = sizeof(value);
	assert_status(rpkv_write(db, changes, COUNT_OF(changes), NULL), RPKV_FULL);
	assert_status(put_seeded(db, "filler/0", 3 * LARGE, 9), RPKV_FULL);
	assert_status(append_seeded(db, "refused", LARGE, 9), RPKV_FULL);
	/* The sync lets appends go on, and may repeat their failure. */
	rpkv_sync(db);
	assert_status(find_text(db, "refused", ""), RPKV_NOT_FOUND);
	assert_ok(find_seeded(db, "filler/0", LARGE, 0));
}

static void full_pool_refuses_only_growth_and_recovers(void **state)
{
	rpkv *db = *state;
	rpkv_store_stats before = stats_of(db);
	size_t large = fill(db, "filler", LARGE), small = fill(db, "topping", SMALL);
	assert_true(large * LARGE > before.free_bytes / 10 * 9);
	assert_growth_is_refused(db);

	rpkv *latecomer = open_handle();
	for (size_t i = 0; i < REWRITTEN; i++) {
		struct key key = numbered_key("filler", i * large / REWRITTEN);
		assert_ok(put_seeded(i % 2 ? db : latecomer, key.text, LARGE, large + i));
		assert_ok(find_seeded(db, key.text, LARGE, large + i));
	}
	rpkv_close(latecomer);

	for (size_t i = 0; i < REWRITTEN; i++)
		assert_ok(delete_text(db, numbered_key("filler", i).text));
	size_t refilled = fill(db, "refill", LARGE);
	assert_in_range(refilled, REWRITTEN - 1, REWRITTEN + 1);

	write_range(db, "filler", 0, large, NULL);
	write_range(db, "topping", 0, small, NULL);
	write_range(db, "refill", 0, refilled, NULL);
	rpkv_store_stats after = stats_of(db);
	assert_int_equal(after.keys, before.keys);
	assert_int_equal(after.live_bytes, before.live_bytes);

	/* A backup reports its room less the three segments each for a range and a ring. */
	const uint64_t lent = after.role == RPKV_ROLE_ALONE ? 0 : 6 * after.segment_bytes;

	assert_in_range(after.free_bytes, before.free_bytes - lent, before.free_bytes + lent);
	assert_ok(append_text(db, "after the flood", "v"));
	assert_ok(find_text(db, "after the flood", "v"));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(full_pool_refuses_only_growth_and_recovers),
};

const struct test_table full_tests = {"full", tests, COUNT_OF(tests)};
