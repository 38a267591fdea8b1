/* Checking and copying the store, with all that the earlier tests left in it. */
#include "tests/client/copies.h"

static void follow_progress(void *context, const rpkv_progress *progress)
{
	rpkv_progress *last = context;
	assert_null(progress->damage);
	assert_true(progress->done >= last->done);
	assert_true(progress->fraction >= last->fraction && progress->fraction <= 1);
	*last = *progress;
}

static void check_covers_a_sound_store_and_finds_nothing(void **state)
{
	rpkv_progress last = {0};
	assert_ok(put_text(*state, "checked", "superseded"));
	assert_ok(put_text(*state, "checked", "current"));
	assert_ok(rpkv_check(*state, follow_progress, &last));
	assert_true(last.done > stats_of(*state).keys);
	assert_true(last.fraction == 1);
}

static void assert_holds_all_of(rpkv *holder, rpkv *source)
{
	rpkv_cursor *cursor;
	rpkv_item original;
	int status;
	assert_ok(rpkv_cursor_open(source, NULL, 0, 0, &cursor));
	while ((status = rpkv_cursor_next(cursor, &original)) == RPKV_OK) {
		rpkv_item held = {.key = original.key, .key_len = original.key_len};
		assert_ok(rpkv_read(holder, &held, 1));
		assert_ok(held.status);
		assert_int_equal(held.version, original.version);
		assert_int_equal(held.expires_at_ms, original.expires_at_ms);
		assert_int_equal(held.value_len, original.value_len);
		assert_memory_equal(held.value, original.value, original.value_len);
	}
	assert_status(status, RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
}

static void copy_keeps_values_versions_and_expiries(void **state)
{
	rpkv *db = *state, *appender = open_handle(), *copy = NULL;
	rpkv_change dated[] = {put_change("copied", "v"), put_change("not copied", "v")};
	dated[0].ttl_ms = 3600000;
	dated[1].expires_at_ms = 1;
	assert_ok(rpkv_write(db, dated, 2, NULL));
	assert_ok(append_text(appender, "copied append", "v"));
	assert_ok(put_text(db, "deleted before copy", "v"));
	uint64_t deleted_version = item_of(db, "deleted before copy").version;
	assert_ok(delete_text(db, "deleted before copy"));

	rpkv_progress last = {0};
	assert_ok(open_copy(db, follow_progress, &last, &copy));
	rpkv_close(appender);
	assert_int_equal(last.done, stats_of(db).keys);
	assert_int_equal(stats_of(copy).keys, last.done);
	assert_holds_all_of(copy, db);
	assert_ok(find_text(copy, "copied append", "v"));
	assert_int_not_equal(item_of(copy, "copied").expires_at_ms, 0);
	assert_status(find_text(copy, "not copied", "v"), RPKV_NOT_FOUND);
	assert_ok(rpkv_check(copy, NULL, NULL));

	assert_ok(put_text(copy, "deleted before copy", "again"));
	assert_true(item_of(copy, "deleted before copy").version > deleted_version);
	rpkv_close(copy);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(check_covers_a_sound_store_and_finds_nothing),
	CLIENT_TEST(copy_keeps_values_versions_and_expiries),
};

const struct test_table backup_tests = {"backup", tests, COUNT_OF(tests)};
