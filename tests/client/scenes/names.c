/* Opening with a writer's name fences its earlier holder. */
#include <string.h>

#include "tests/client/suite.h"

static void keep_status(void *status, const rpkv_result *result)
{
	*(int *)status = result->status;
}

static void old_holder_cannot_write_but_reads_on(void **state)
{
	rpkv *old = open_named("fenced");
	assert_ok(put_text(old, "fenced/kept", "old"));
	rpkv *successor = open_named("fenced");

	assert_status(append_text(old, "fenced/new", "old"), RPKV_FENCED);
	assert_status(put_text(old, "fenced/new", "old"), RPKV_FENCED);
	assert_status(put_seeded(old, "fenced/new", 100000, 1), RPKV_FENCED);
	assert_status(delete_text(old, "fenced/kept"), RPKV_FENCED);
	const rpkv_change batch[] = {only_if(put_change("fenced/new", "old"), RPKV_IF_ABSENT, 0),
	                             delete_change("fenced/kept")};
	assert_status(rpkv_write(old, batch, COUNT_OF(batch), NULL), RPKV_FENCED);

	/* The sync lets appends go on, and may repeat their failure. */
	rpkv_sync(old);
	int put = RPKV_OK, append = RPKV_OK;
	assert_ok(rpkv_submit_put(old, "fenced/new", 10, "old", 3, keep_status, &put));
	assert_ok(rpkv_submit_append(old, "fenced/new", 10, "old", 3, keep_status, &append));
	drain(old);
	assert_status(put, RPKV_FENCED);
	assert_status(append, RPKV_FENCED);

	assert_ok(rpkv_sync(*state));
	assert_status(find_text(*state, "fenced/new", "old"), RPKV_NOT_FOUND);
	assert_ok(find_text(old, "fenced/kept", "old"));
	assert_ok(put_text(successor, "fenced/kept", "successor"));
	assert_ok(find_text(old, "fenced/kept", "successor"));

	rpkv_close(successor);
	assert_status(put_text(old, "fenced/new", "old"), RPKV_FENCED);
	rpkv_close(old);
}

static void old_holders_appends_are_visible_when_the_open_returns(void **state)
{
	enum {
		RECORDS = 50,
	};
	rpkv *old = open_named("handed over");
	for (size_t i = 0; i < RECORDS; i++)
		assert_ok(append_seeded(old, numbered_key("handed", i).text, 200, i));
	rpkv *successor = open_named("handed over");
	for (size_t i = RECORDS; i-- > 0;)
		assert_ok(find_seeded(i % 2 ? successor : *state, numbered_key("handed", i).text,
		                      200, i));
	rpkv_close(successor);
	rpkv_close(old);
}

static void names_are_apart_from_each_other_and_from_keys(void **state)
{
	rpkv *db = *state;
	assert_ok(put_text(db, "left", "a key"));
	rpkv *left = open_named("left"), *right = open_named("right");
	assert_ok(find_text(left, "left", "a key"));
	assert_status(find_text(right, "right", ""), RPKV_NOT_FOUND);
	assert_ok(delete_text(left, "left"));
	assert_ok(put_text(right, "left", "again"));
	assert_ok(put_text(left, "left", "and again"));

	rpkv_cursor *cursor;
	rpkv_item item;
	assert_ok(rpkv_cursor_open(db, "right", 5, 0, &cursor));
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
	rpkv_close(left);
	rpkv_close(right);
}

static void name_is_not_counted_as_a_key(void **state)
{
	const uint64_t keys = stats_of(*state).keys;
	rpkv_close(open_named("uncounted"));
	assert_int_equal(stats_of(*state).keys, keys);
}

static void name_has_1_to_255_bytes(void **state)
{
	char name[257] = "";
	rpkv_options options = store_options;
	rpkv *db = NULL;
	(void)state;
	options.writer_name = name;
	assert_status(rpkv_open(store_address, &options, &db), RPKV_INVALID);
	memset(name, 'n', 256);
	assert_status(rpkv_open(store_address, &options, &db), RPKV_INVALID);
	name[255] = '\0';
	rpkv_close(open_named(name));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(old_holder_cannot_write_but_reads_on),
	CLIENT_TEST(old_holders_appends_are_visible_when_the_open_returns),
	CLIENT_TEST(names_are_apart_from_each_other_and_from_keys),
	CLIENT_TEST(name_is_not_counted_as_a_key),
	cmocka_unit_test(name_has_1_to_255_bytes),
};

const struct test_table name_tests = {"names", tests, COUNT_OF(tests)};
