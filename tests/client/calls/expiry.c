/* Keys with a time to live. The store runs on this machine, so it has this clock. */
#include <time.h>
#include <unistd.h>

#include "tests/client/suite.h"

#define HOUR_MS UINT64_C(3600000)

static uint64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void put_for(rpkv *db, const char *key, uint64_t ttl_ms)
{
	rpkv_change change = put_change(key, "mortal");
	change.ttl_ms = ttl_ms;
	assert_ok(write_one(db, change));
}

/* It waits without reading, so that the caller's next call is the first to meet the expired key. */
static void put_and_outlive(rpkv *db, const char *key)
{
	assert_ok(put_text(db, key, "older"));
	put_for(db, key, 1);
	usleep(20000);
}

static void keep_result(void *kept, const rpkv_result *result)
{
	*(rpkv_result *)kept = *result;
}

static void key_lives_until_its_time_and_tells_it(void **state)
{
	rpkv *db = *state;
	uint64_t began = now_ms();
	put_for(db, "hour", HOUR_MS);
	uint64_t expiry = item_of(db, "hour").expires_at_ms;
	assert_in_range(expiry, began + HOUR_MS - 20, now_ms() + HOUR_MS);
	assert_ok(find_text(db, "hour", "mortal"));

	rpkv_result result = {0};
	assert_ok(rpkv_submit_get(db, "hour", 4, keep_result, &result));
	drain(db);
	assert_int_equal(result.expires_at_ms, expiry);

	rpkv_change change = put_change("hour", "dated");
	change.expires_at_ms = expiry + 12345;
	assert_ok(write_one(db, change));
	assert_int_equal(item_of(db, "hour").expires_at_ms, expiry + 12345);
	change.expires_at_ms = began - HOUR_MS;
	assert_ok(write_one(db, change));
	assert_status(find_text(db, "hour", ""), RPKV_NOT_FOUND);
}

static void plain_put_ends_the_expiry(void **state)
{
	put_for(*state, "reprieved", 30);
	assert_ok(put_text(*state, "reprieved", "for good"));
	usleep(50000);
	assert_ok(find_text(*state, "reprieved", "for good"));
	assert_int_equal(item_of(*state, "reprieved").expires_at_ms, 0);
}

static void expired_key_is_gone_for_reads_and_deletes(void **state)
{
	rpkv *db = *state;
	put_and_outlive(db, "lapsed");
	assert_status(find_text(db, "lapsed", ""), RPKV_NOT_FOUND);
	put_and_outlive(db, "lapsed");
	rpkv_item item = item_of(db, "lapsed");
	assert_status(item.status, RPKV_NOT_FOUND);
	assert_int_equal(item.version, 0);
	put_and_outlive(db, "lapsed");
	assert_status(delete_text(db, "lapsed"), RPKV_NOT_FOUND);
}

static void expired_key_is_absent_for_conditions(void **state)
{
	rpkv *db = *state;
	const rpkv_change take = put_change("lock", "taken");
	rpkv_change brief = take;
	brief.ttl_ms = 1;
	uint64_t version = 0;
	assert_ok(rpkv_write(db, &brief, 1, &version));
	usleep(20000);
	assert_status(write_one(db, only_if(take, RPKV_IF_VERSION, version)), RPKV_CONFLICT);
	assert_status(write_one(db, only_if(take, RPKV_IF_PRESENT, 0)), RPKV_CONFLICT);
	assert_ok(write_one(db, only_if(take, RPKV_IF_ABSENT, 0)));
	assert_true(item_of(db, "lock").version > version);
	put_and_outlive(db, "lock");
	assert_ok(write_one(db, only_if(take, RPKV_IF_VERSION, 0)));
}

static void expired_key_is_gone_for_cursors(void **state)
{
	put_for(*state, "fading/1", HOUR_MS);
	uint64_t expiry = item_of(*state, "fading/1").expires_at_ms;
	for (unsigned flags = 0; flags <= (RPKV_CURSOR_KEYS_ONLY | RPKV_CURSOR_SNAPSHOT); flags++) {
		put_and_outlive(*state, "fading/2");
		rpkv_cursor *cursor;
		rpkv_item item;
		assert_ok(rpkv_cursor_open(*state, "fading/", 7, flags, &cursor));
		assert_ok(rpkv_cursor_next(cursor, &item));
		assert_int_equal(number_in_key(&item), 1);
		assert_int_equal(item.expires_at_ms, expiry);
		assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
		rpkv_cursor_close(cursor);
	}
}

static void expired_key_leaves_the_stats(void **state)
{
	rpkv_store_stats before = stats_of(*state);
	put_and_outlive(*state, "uncounted");
	rpkv_store_stats after = stats_of(*state);
	assert_int_equal(after.keys, before.keys);
	assert_int_equal(after.live_bytes, before.live_bytes);
}

static void each_change_of_a_batch_has_its_own_expiry(void **state)
{
	rpkv_change changes[] = {put_change("brief", "1"), put_change("lasting", "2")};
	changes[0].ttl_ms = 1;
	assert_ok(rpkv_write(*state, changes, 2, NULL));
	usleep(20000);
	assert_status(find_text(*state, "brief", ""), RPKV_NOT_FOUND);
	assert_ok(find_text(*state, "lasting", "2"));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(key_lives_until_its_time_and_tells_it),
	CLIENT_TEST(plain_put_ends_the_expiry),
	CLIENT_TEST(expired_key_is_gone_for_reads_and_deletes),
	CLIENT_TEST(expired_key_is_absent_for_conditions),
	CLIENT_TEST(expired_key_is_gone_for_cursors),
	CLIENT_TEST(expired_key_leaves_the_stats),
	CLIENT_TEST(each_change_of_a_batch_has_its_own_expiry),
};

const struct test_table expiry_tests = {"expiry", tests, COUNT_OF(tests)};
