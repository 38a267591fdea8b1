/* Cursors that give the store as of one instant. */
#include <string.h>

#include "tests/client/ranges.h"

static void snapshot_ignores_every_later_write(void **state)
{
	enum {
		KEYS = 1500,
		LENGTH = 400,
	};
	rpkv *db = *state, *writer = open_handle();
	char value[LENGTH + 1] = {0};
	memset(value, 's', LENGTH);
	write_range(db, "still", 0, KEYS - 1, value);
	assert_ok(append_text(writer, numbered_key("still", KEYS - 1).text, value));

	rpkv_cursor *cursor;
	rpkv_item item;
	bool seen[KEYS] = {false};
	assert_ok(rpkv_cursor_open(db, "still/", 6, RPKV_CURSOR_SNAPSHOT, &cursor));
	write_range(writer, "still", 0, 200, "before the first read");
	write_range(writer, "still", 100, 200, NULL);
	write_range(writer, "still", KEYS, 100, "added");
	for (size_t i = 0; i < KEYS; i++) {
		assert_ok(rpkv_cursor_next(cursor, &item));
		size_t number = number_in_key(&item);
		assert_in_range(number, 0, KEYS - 1);
		assert_false(seen[number]);
		seen[number] = true;
		assert_int_equal(item.value_len, LENGTH);
		assert_memory_equal(item.value, value, LENGTH);
		if (i % 300 == 0)
			write_range(i % 600 ? db : writer, "still", i / 2, 400,
			            i % 900 ? "meanwhile" : NULL);
	}
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
	write_range(writer, "still", 0, KEYS + 100, NULL);
	rpkv_close(writer);
}

static void eight_snapshots_keep_their_own_instants(void **state)
{
	rpkv *db = *state;
	rpkv_cursor *cursors[8], *ninth;
	for (size_t i = 0; i < COUNT_OF(cursors); i++) {
		assert_ok(put_seeded(db, "instant", 16, i));
		assert_ok(rpkv_cursor_open(db, "instant", 7, RPKV_CURSOR_SNAPSHOT, &cursors[i]));
	}
	assert_status(rpkv_cursor_open(db, NULL, 0, RPKV_CURSOR_SNAPSHOT, &ninth), RPKV_BUSY);
	assert_ok(delete_text(db, "instant"));
	for (size_t i = 0; i < COUNT_OF(cursors); i++) {
		rpkv_item item;
		assert_ok(rpkv_cursor_next(cursors[i], &item));
		assert_int_equal(item.value_len, 16);
		assert_true(seeded_matches(item.value, 16, i));
		rpkv_cursor_close(cursors[i]);
	}
}

static void closing_an_unread_snapshot_frees_its_place(void **state)
{
	for (int i = 0; i < 10; i++) {
		rpkv_cursor *cursor;
		assert_ok(rpkv_cursor_open(*state, NULL, 0, RPKV_CURSOR_SNAPSHOT, &cursor));
		rpkv_cursor_close(cursor);
	}
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(snapshot_ignores_every_later_write),
	CLIENT_TEST(eight_snapshots_keep_their_own_instants),
	CLIENT_TEST(closing_an_unread_snapshot_frees_its_place),
};

const struct test_table snapshot_tests = {"snapshots", tests, COUNT_OF(tests)};
