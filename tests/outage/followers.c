/* Followers and ranges outlive their server. */
#include <stdio.h>

#include "tests/outage/stage.h"

#define ROUNDS 4
#define ENTRIES_EACH_ROUND 60
/* So that a range of them takes several replies. */
#define ENTRY_BYTES 9000

static struct key entry_key(size_t number)
{
	return numbered_key("outlived", 1000 + number);
}

/* The kill finds appends that nobody has stamped yet, and the follower in the middle of its work.
 */
static void a_follower_and_a_range_go_on_after_each_kill(void **state)
{
	const rpkv_range range = {.prefix = "outlived/", .prefix_len = 9};
	rpkv *writer = open_handle(), *reader = open_handle();
	size_t written = 0, followed = 0;
	rpkv_follower *follower;
	rpkv_cursor *cursor;
	rpkv_event event;
	rpkv_item item;

	(void)state;
	assert_ok(rpkv_keep_history(writer, 8 << 20));
	assert_ok(rpkv_follow(reader, range.prefix, range.prefix_len, RPKV_FROM_NOW, &follower));
	for (size_t round = 0; round < ROUNDS; round++) {
		if (round == 1 && stats_of(writer).medium != RPKV_MEDIUM_DEVDAX)
			assert_ok(rpkv_grow(writer, stats_of(writer).pool_bytes + (4 << 20)));
		for (size_t end = written + ENTRIES_EACH_ROUND; written < end; written++)
			assert_ok(append_seeded(writer, entry_key(written).text, ENTRY_BYTES,
			                        written));
		assert_true(child_server_restart(&server));
		for (; followed < written - (round % 2 ? 0 : ENTRIES_EACH_ROUND / 2); followed++) {
			assert_ok(rpkv_follower_next(follower, PATIENT_MS, &event));
			assert_true(event.value_len == ENTRY_BYTES &&
			            seeded_matches(event.value, ENTRY_BYTES, followed));
		}
	}
	assert_status(rpkv_follower_next(follower, 0, &event), RPKV_AGAIN);
	rpkv_follower_close(follower);

	assert_ok(rpkv_cursor_open_range(reader, &range, RPKV_CURSOR_REVERSE, &cursor));
	while (written-- > 0) {
		assert_ok(rpkv_cursor_next(cursor, &item));
		assert_true(item.value_len == ENTRY_BYTES &&
		            seeded_matches(item.value, ENTRY_BYTES, written));
		if (written % 100 == 50)
			assert_true(child_server_restart(&server));
	}
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
	assert_ok(rpkv_delete_range(reader, &range, NULL));
	assert_ok(rpkv_keep_history(reader, 0));
	rpkv_close(reader);
	rpkv_close(writer);
}

static const struct CMUnitTest tests[] = {
	SERVER_TEST(a_follower_and_a_range_go_on_after_each_kill),
};

const struct test_table follower_tests = {"followers", tests, COUNT_OF(tests)};
