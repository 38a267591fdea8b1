/*
 * Shared memory cannot be revoked. Clients are stopped wherever they happen to be, and wake with
 * their old mappings after another server has cleaned the whole pool.
 */
#include <stdatomic.h>
#include <string.h>

#include "tests/outage/stage.h"

enum {
	ROUNDS = 4,
	APPENDERS = 2, /* and one more client that reads */
	RING = 1024,   /* an appender reuses its keys, so that no speed fills the pool */
	APPENDS_AFTER_WAKING = 100,
	RECORD_BYTES = 2000,
	BYSTANDERS = 300,
	BYSTANDER_BYTES = 100000,
};

static struct progress {
	_Atomic uint64_t acknowledged[APPENDERS];
	_Atomic uint64_t last_append[APPENDERS];
	_Atomic uint64_t beacon; /* the beacon key's value is at least this */
	_Atomic uint64_t gets;
	_Atomic uint64_t last_get;
} * shared;

static struct key record_key(size_t appender, uint64_t number)
{
	return numbered_key("stream", appender * RING + number % RING);
}

static int append_stream(rpkv *db, size_t appender)
{
	_Atomic uint64_t *count = &shared->acknowledged[appender];
	int status = RPKV_OK;
	while (status == RPKV_OK && *count < shared->last_append[appender]) {
		status = append_seeded(db, record_key(appender, *count).text, RECORD_BYTES, *count);
		if (status == RPKV_OK)
			++*count;
		/* The end of a lease may be forgotten once its segment is cleaned. */
		if (status == RPKV_UNKNOWN && (status = rpkv_sync(db)) == RPKV_UNKNOWN)
			status = RPKV_OK;
	}
	return status;
}

/* RPKV_CONFLICT for a stale value. */
static int watch_beacon(rpkv *db)
{
	for (; shared->gets < shared->last_get; shared->gets++) {
		const uint64_t oldest = shared->beacon;
		const void *value;
		size_t length;
		uint64_t found;
		const int status = rpkv_get(db, "beacon", 6, &value, &length);
		if (status != RPKV_OK || length != sizeof(found))
			return status != RPKV_OK ? status : RPKV_CORRUPT;
		memcpy(&found, value, sizeof(found));
		if (found < oldest)
			return RPKV_CONFLICT;
	}
	return counters_of(db).one_sided_gets > 0 ? RPKV_OK : RPKV_UNSUPPORTED;
}

static int run_client(size_t number)
{
	rpkv_options options = store_options;
	rpkv *db = NULL;
	options.method = number < APPENDERS ? RPKV_METHOD_APM : RPKV_METHOD_GPSPM;
	int status = rpkv_open(store_address, &options, &db);
	if (status == RPKV_OK)
		status = number < APPENDERS ? append_stream(db, number) : watch_beacon(db);
	rpkv_close(db);
	return status;
}

static void raise_beacon(rpkv *db)
{
	const uint64_t next = shared->beacon + 1;
	assert_ok(rpkv_put(db, "beacon", 6, &next, sizeof(next)));
	shared->beacon = next;
}

/* Returns the number of writes, of which the last BYSTANDERS are current. */
static uint64_t clean_whole_pool(rpkv *db)
{
	const rpkv_store_stats stats = stats_of(db);
	uint64_t count = 0;
	for (; count * BYSTANDER_BYTES < 3 * stats.pool_bytes; count++)
		assert_ok(put_seeded(db, numbered_key("bystander", count % BYSTANDERS).text,
		                     BYSTANDER_BYTES, count));
	assert_true(stats_of(db).cleaned_segments >= stats.segments);
	return count;
}

static void assert_all_is_there(rpkv *db, uint64_t bystander_writes)
{
	assert_ok(rpkv_sync(db));
	for (size_t appender = 0; appender < APPENDERS; appender++) {
		const uint64_t count = shared->acknowledged[appender];
		/* The key before these may already hold the append that was interrupted. */
		for (uint64_t i = count >= RING ? count - RING + 1 : 0; i < count; i++)
			assert_ok(find_seeded(db, record_key(appender, i).text, RECORD_BYTES, i));
	}
	for (uint64_t i = bystander_writes - BYSTANDERS; i < bystander_writes; i++)
		assert_ok(find_seeded(db, numbered_key("bystander", i % BYSTANDERS).text,
		                      BYSTANDER_BYTES, i));
	assert_ok(rpkv_check(db, NULL, NULL));
}

static void stop_clients_in_mid_stream(void)
{
	shared->gets = 0;
	shared->last_get = UINT64_MAX;
	for (size_t i = 0; i < APPENDERS; i++)
		shared->last_append[i] = UINT64_MAX;
	assert_true(child_clients_start(&clients, APPENDERS + 1, run_client));
	assert_eventually(shared->gets > 0);
	for (size_t i = 0; i < APPENDERS; i++) {
		const uint64_t before = shared->acknowledged[i];
		assert_eventually(shared->acknowledged[i] > before + 10);
	}
	assert_true(child_clients_pause(&clients));
	shared->last_get = shared->gets + 100;
	for (size_t i = 0; i < APPENDERS; i++)
		shared->last_append[i] = shared->acknowledged[i] + APPENDS_AFTER_WAKING;
}

static void client_that_slept_through_a_restart_does_no_harm(void **state)
{
	(void)state;
	shared = shared_with_children(sizeof(*shared));
	rpkv *db = open_handle();
	raise_beacon(db);
	rpkv_close(db);

	for (int round = 0; round < ROUNDS; round++) {
		stop_clients_in_mid_stream();
		assert_true(child_server_restart(&server));
		db = open_handle();
		raise_beacon(db);
		const uint64_t bystander_writes = clean_whole_pool(db);
		assert_all_is_there(db, bystander_writes);

		assert_true(child_clients_resume(&clients));
		assert_true(child_clients_join(&clients));
		assert_all_is_there(db, bystander_writes);
		assert_true(child_server_restart(&server));
		assert_all_is_there(db, bystander_writes);
		rpkv_close(db);
	}
}

static const struct CMUnitTest tests[] = {
	SERVER_TEST(client_that_slept_through_a_restart_does_no_harm),
};

const struct test_table stopped_client_tests = {"stopped client", tests, COUNT_OF(tests)};
