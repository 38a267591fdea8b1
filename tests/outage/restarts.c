/* A handle outlives its server. */
#include "tests/outage/stage.h"

static void gets_are_never_stale_after_a_restart(void **state)
{
	(void)state;
	rpkv *reader = open_handle();
	assert_ok(put_seeded(reader, "restarted", 100, 0));
	for (uint64_t round = 1; round <= 2; round++) {
		assert_ok(put_text(reader, "doomed", "v"));
		assert_ok(find_seeded(reader, "restarted", 100, round - 1));
		assert_true((round == 1 ? child_server_kill : child_server_stop)(&server));
		assert_true(child_server_start(&server));

		rpkv *writer = open_handle();
		assert_ok(put_seeded(writer, "restarted", 100, round));
		assert_ok(delete_text(writer, "doomed"));
		rpkv_close(writer);

		const uint64_t before = counters_of(reader).one_sided_gets;
		assert_ok(find_seeded(reader, "restarted", 100, round));
		assert_status(find_text(reader, "doomed", "v"), RPKV_NOT_FOUND);
		assert_int_equal(counters_of(reader).one_sided_gets - before,
		                 is_one_sided() ? 2 : 0);
		assert_int_equal(counters_of(reader).reconnects, round);
	}
	rpkv_close(reader);
}

static void append_is_not_applied_again_after_a_restart(void **state)
{
	(void)state;
	rpkv *appender = open_handle();
	assert_ok(append_text(appender, "applied once", "appended"));
	assert_true(child_server_restart(&server));

	rpkv *other = open_handle();
	assert_ok(find_text(other, "applied once", "appended"));
	assert_ok(put_text(other, "applied once", "later"));
	assert_ok(append_text(appender, "resumed", "appended"));
	assert_ok(rpkv_sync(other));
	assert_ok(find_text(other, "resumed", "appended"));
	assert_ok(find_text(other, "applied once", "later"));
	rpkv_close(other);
	rpkv_close(appender);
}

static void another_pool_at_the_address_is_refused(void **state)
{
	struct scratch *stranger = *state;
	const char *own_pool = server.pool;
	rpkv *db = open_handle();
	assert_ok(append_text(db, "at home", "v"));
	assert_ok(find_text(db, "at home", "v"));

	server.pool = stranger->pool;
	const bool restarted = child_server_restart(&server);
	server.pool = own_pool;
	assert_true(restarted);
	assert_status(find_text(db, "at home", "v"), RPKV_WRONG_STORE);
	assert_status(put_text(db, "astray", "v"), RPKV_WRONG_STORE);
	assert_status(append_text(db, "astray", "v"), RPKV_WRONG_STORE);

	rpkv_options options = store_options;
	rpkv *newcomer = NULL;
	options.reads = RPKV_READS_SERVED;
	assert_ok(rpkv_open(store_address, &options, &newcomer));
	assert_int_equal(stats_of(newcomer).keys, 0);
	rpkv_close(newcomer);

	assert_true(child_server_restart(&server));
	assert_ok(find_text(db, "at home", "v"));
	assert_status(find_text(db, "astray", "v"), RPKV_NOT_FOUND);
	rpkv_close(db);
}

static int start_with_a_second_pool(void **state)
{
	static struct scratch second;
	*state = &second;
	return scratch_on_disk(&second) ? start_server(state) : -1;
}

static int remove_second_pool(void **state)
{
	scratch_remove(*state);
	return clear_stage(state);
}

static const struct CMUnitTest tests[] = {
	SERVER_TEST(gets_are_never_stale_after_a_restart),
	SERVER_TEST(append_is_not_applied_again_after_a_restart),
	cmocka_unit_test_setup_teardown(another_pool_at_the_address_is_refused,
                                        start_with_a_second_pool, remove_second_pool),
};

const struct test_table restart_tests = {"restarts", tests, COUNT_OF(tests)};
