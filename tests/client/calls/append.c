/* When an append takes effect, for its own handle and for others. */
#include <unistd.h>

#include "tests/client/suite.h"

static void append_replaces_the_value(void **state)
{
	rpkv *db = *state;
	assert_ok(append_text(db, "replaced", "one"));
	assert_ok(append_text(db, "replaced", "two"));
	assert_ok(find_text(db, "replaced", "two"));
}

static void append_precedes_its_handles_next_call(void **state)
{
	rpkv *db = *state;
	assert_ok(append_text(db, "ordered", "appended"));
	assert_ok(put_text(db, "ordered", "put"));
	assert_ok(rpkv_sync(db));
	assert_ok(find_text(db, "ordered", "put"));

	assert_ok(append_text(db, "fleeting", "appended"));
	assert_ok(delete_text(db, "fleeting"));
	assert_ok(rpkv_sync(db));
	assert_status(find_text(db, "fleeting", "appended"), RPKV_NOT_FOUND);
}

static void sync_shows_another_handles_appends(void **state)
{
	rpkv *reader = *state;
	rpkv *writer = open_handle();
	for (size_t i = 0; i < 50; i++)
		assert_ok(append_seeded(writer, numbered_key("synced", i).text, 200, i));
	assert_ok(rpkv_sync(reader));
	for (size_t i = 50; i-- > 0;)
		assert_ok(find_seeded(reader, numbered_key("synced", i).text, 200, i));
	rpkv_close(writer);
}

static void append_shows_without_a_sync(void **state)
{
	rpkv *reader = *state;
	rpkv *writer = open_handle();
	assert_ok(append_text(writer, "unsynced", "first"));
	assert_ok(append_text(writer, "unsynced", "second"));
	/* Far longer than the promised 100 ms, which a busy machine cannot be held to. */
	for (int tries = 0; tries < 2000 && find_text(reader, "unsynced", "second") != RPKV_OK;
	     tries++)
		usleep(5000);
	assert_ok(find_text(reader, "unsynced", "second"));
	rpkv_close(writer);
}

static void append_outlives_its_handle_and_applies_once(void **state)
{
	rpkv *db = *state;
	rpkv *writer = open_handle();
	assert_ok(append_text(writer, "once", "appended"));
	assert_ok(rpkv_sync(db));
	assert_ok(put_text(db, "once", "later"));
	assert_ok(append_text(writer, "orphan", "appended"));
	rpkv_close(writer);
	assert_ok(rpkv_sync(db));
	assert_ok(find_text(db, "orphan", "appended"));
	assert_ok(find_text(db, "once", "later"));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(append_replaces_the_value),
	CLIENT_TEST(append_precedes_its_handles_next_call),
	CLIENT_TEST(sync_shows_another_handles_appends),
	CLIENT_TEST(append_shows_without_a_sync),
	CLIENT_TEST(append_outlives_its_handle_and_applies_once),
};

const struct test_table append_tests = {"append", tests, COUNT_OF(tests)};
