/* A standby takes a writer's name: while it runs, while it is cut off, and across restarts. */
#include <stdatomic.h>

#include "tests/client/workers.h"
#include "tests/outage/stage.h"

enum {
	TAKEOVERS = 3,
	RING = 4096, /* a log reuses its keys, so that no speed fills the pool */
	RECORD_BYTES = 120,
	IMPATIENT_MS = 2000,
};

static size_t term;
static _Atomic uint64_t acknowledged;

static struct key record_key(uint64_t number)
{
	return numbered_key("log", term * RING + number % RING);
}

/* A thread, since a forked child cannot use an RDMA device that its parent has opened. */
static int append_until_fenced(rpkv *unnamed, size_t seed)
{
	rpkv_options options = store_options;
	rpkv *db = NULL;
	(void)unnamed;
	(void)seed;
	options.writer_name = "log";
	int status = rpkv_open(store_address, &options, &db);
	for (uint64_t next = 0; status == RPKV_OK; next++) {
		status = append_seeded(db, record_key(next).text, RECORD_BYTES, next);
		if (status == RPKV_OK)
			acknowledged = next + 1;
	}
	rpkv_close(db);
	return status == RPKV_FENCED ? RPKV_OK : status;
}

static void standby_reads_all_that_a_running_writer_was_told_is_durable(void **state)
{
	(void)state;
	for (term = 0; term < TAKEOVERS; term++) {
		acknowledged = 0;
		start_workers(1, 1, append_until_fenced);
		assert_eventually(acknowledged >= 100);
		rpkv *standby = open_named("log");
		const uint64_t told_by_now = acknowledged;
		assert_ok(find_seeded(standby, record_key(told_by_now - 1).text, RECORD_BYTES,
		                      told_by_now - 1));
		join_workers();

		const uint64_t count = acknowledged;
		for (uint64_t i = count > RING ? count - RING : 0; i < count; i++)
			assert_ok(find_seeded(standby, record_key(i).text, RECORD_BYTES, i));
		assert_ok(rpkv_sync(standby));
		assert_status(find_seeded(standby, record_key(count).text, RECORD_BYTES, count),
		              count < RING ? RPKV_NOT_FOUND : RPKV_CONFLICT);
		rpkv_close(standby);
	}
}

static void assert_fenced(rpkv *db)
{
	/* The sync ends an earlier append's failure, and may repeat it. */
	rpkv_sync(db);
	assert_status(append_text(db, "usurped", "v"), RPKV_FENCED);
	assert_status(put_text(db, "usurped", "v"), RPKV_FENCED);
	assert_status(find_text(db, "usurped", "v"), RPKV_NOT_FOUND);
}

static void fence_and_name_outlast_restarts(void **state)
{
	(void)state;
	rpkv *first = open_named("lasting"), *second = open_named("lasting");
	assert_true(child_server_restart(&server));
	assert_fenced(first);
	assert_ok(rpkv_sync(second));
	assert_ok(append_text(second, "second's", "v"));

	/* This time the holder has not been back when it loses the name. */
	assert_true(child_server_restart(&server));
	rpkv *third = open_named("lasting");
	assert_ok(find_text(third, "second's", "v"));
	assert_status(append_text(second, "usurped", "v"), RPKV_FENCED);
	assert_fenced(second);
	assert_fenced(first);
	assert_ok(put_text(third, "third's", "v"));
	rpkv_close(first);
	rpkv_close(second);
	rpkv_close(third);
}

/* A handle drops its connection when a call times out. */
static void cut_off(rpkv *db)
{
	rpkv_store_stats stats;
	assert_true(child_server_pause(&server));
	assert_status(rpkv_stats(db, &stats, sizeof(stats)), RPKV_TIMEOUT);
	assert_true(child_server_resume(&server));
}

static void reconnecting_keeps_a_name_but_does_not_win_it_back(void **state)
{
	rpkv_options options = store_options;
	rpkv *old = NULL;
	(void)state;
	options.writer_name = "cut off";
	options.timeout_ms = IMPATIENT_MS;
	assert_eventually(rpkv_open(store_address, &options, &old) != RPKV_TIMEOUT);
	cut_off(old);
	assert_eventually(rpkv_sync(old) == RPKV_OK);
	assert_ok(append_text(old, "before the cut", "v"));

	cut_off(old);
	rpkv *standby = open_named("cut off");
	assert_ok(find_text(standby, "before the cut", "v"));
	assert_eventually(rpkv_sync(old) != RPKV_TIMEOUT);
	assert_fenced(old);
	assert_true(counters_of(old).reconnects >= 2);
	assert_ok(put_text(standby, "after the cut", "v"));
	rpkv_close(standby);
	rpkv_close(old);
}

static const struct CMUnitTest tests[] = {
	SERVER_TEST(standby_reads_all_that_a_running_writer_was_told_is_durable),
	SERVER_TEST(fence_and_name_outlast_restarts),
	SERVER_TEST(reconnecting_keeps_a_name_but_does_not_win_it_back),
};

const struct test_table takeover_tests = {"takeover", tests, COUNT_OF(tests)};
