/*
 * Takes every path of a client to a server, and checks that it was that path. It is built against
 * this library and against release 1.0's, so it uses only what 1.0 has.
 *
 *   every_path ADDRESS [AUTH_FILE]
 *
 * Give it a pool of 64M on tmpfs.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rpkv.h"
#include "tests/support/scale.h"
#include "tests/support/seeded.h"

enum {
	KEYS = 24,
	LONGEST_VALUE = 300000,
	SEGMENTS_WRITTEN = 24,
	BURST = 12,
	LARGEST_CROWD = 64,
	PATIENCE_MS = 60000,
};

#define assert_ok(call) expect(call, RPKV_OK, __LINE__)

static const char *address;
static const char *auth_file;
/* The seed of each key's last acknowledged value; 0 if there is none. */
static uint64_t seeds[KEYS];
static uint64_t last_seed;

static void expect(int status, int expected, int line)
{
	if (status != expected)
		fail_msg("line %d: \"%s\", not \"%s\"; the last failure: %s", line,
		         rpkv_strerror(status), rpkv_strerror(expected), rpkv_errmsg());
}

static bool is_tcp(void)
{
	return strncmp(address, "tcp://", strlen("tcp://")) == 0;
}

static rpkv *open_handle(enum rpkv_method method, enum rpkv_reads reads, const char *name)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;
	options.method = method;
	options.reads = reads;
	options.writer_name = name;
	options.auth_file = auth_file;
	options.timeout_ms = PATIENCE_MS;
	assert_ok(rpkv_open(address, &options, &db));
	return db;
}

static rpkv *open_writer(enum rpkv_method method)
{
	return open_handle(method, RPKV_READS_SERVED, NULL);
}

static rpkv_store_stats stats_of(rpkv *db)
{
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(db, &stats, sizeof(stats)));
	return stats;
}

static rpkv_handle_counters counters_of(const rpkv *db)
{
	rpkv_handle_counters counters;
	rpkv_counters(db, &counters, sizeof(counters));
	return counters;
}

static uint64_t one_sided_writes(const rpkv *db)
{
	const rpkv_handle_counters counters = counters_of(db);
	return counters.apm_appends + counters.apm_puts + counters.gpspm_writes;
}

/* APM where it is on offer. */
static enum rpkv_method best_method(void)
{
	rpkv *db = open_writer(RPKV_METHOD_AUTO);
	const bool offers_apm = stats_of(db).offers_apm;
	rpkv_close(db);
	return offers_apm ? RPKV_METHOD_APM : RPKV_METHOD_GPSPM;
}

/* Short and long values alike, since their paths differ. */
static size_t length_of(uint64_t seed)
{
	const size_t limit = seed % 3 == 0 ? LONGEST_VALUE : seed % 3 == 1 ? 9000 : 300;
	return seeded_next(&seed) % limit;
}

static void expect_success(void *context, const rpkv_result *result)
{
	(void)context;
	assert_ok(result->status);
}

enum call {
	PUT,
	APPEND,
	SUBMIT_PUT,
	SUBMIT_APPEND,
	CALLS,
};

static int try_write(rpkv *db, enum call call)
{
	static char value[LONGEST_VALUE];
	const uint64_t seed = ++last_seed;
	const uint64_t key = seed * 7 / 5 % KEYS;
	const size_t length = length_of(seed);
	seeded_fill(value, length, seed);
	const int status =
		call == PUT || call == APPEND
			? (call == PUT ? rpkv_put : rpkv_append)(db, &key, sizeof(key), value,
	                                                         length)
			: (call == SUBMIT_PUT ? rpkv_submit_put : rpkv_submit_append)(
				  db, &key, sizeof(key), value, length, expect_success, NULL);
	if (status == RPKV_OK)
		seeds[key] = seed;
	return status;
}

static void drain(rpkv *db)
{
	while (rpkv_pending(db) > 0)
		assert_ok(rpkv_poll(db, -1));
}

static void expect_seeded(void *seed, const rpkv_result *result)
{
	assert_ok(result->status);
	assert_int_equal(result->value_len, length_of(*(uint64_t *)seed));
	assert_true(seeded_matches(result->value, result->value_len, *(uint64_t *)seed));
}

/* Reads each key twice: alone, and then in a pipeline. */
static void expect_every_value(rpkv *db)
{
	assert_ok(rpkv_sync(db));
	for (uint64_t key = 0; key < KEYS; key++) {
		rpkv_result result = {0};
		result.status = rpkv_get(db, &key, sizeof(key), &result.value, &result.value_len);
		if (seeds[key] != 0)
			expect_seeded(&seeds[key], &result);
	}
	for (uint64_t key = 0; key < KEYS; key++)
		if (seeds[key] != 0)
			assert_ok(
				rpkv_submit_get(db, &key, sizeof(key), expect_seeded, &seeds[key]));
	drain(db);
}

static void write_through_many_leases(rpkv *db)
{
	const uint64_t bytes = scaled(SEGMENTS_WRITTEN) * stats_of(db).segment_bytes;
	for (uint64_t written = 0, count = 0; written < bytes; count++) {
		assert_ok(try_write(db, (enum call)(count / BURST % CALLS)));
		written += length_of(last_seed);
		if (rpkv_pending(db) == BURST)
			drain(db);
	}
	drain(db);
}

static void expect_paths(const rpkv *db, enum rpkv_method method, enum rpkv_reads reads)
{
	const rpkv_handle_counters counters = counters_of(db);
	assert_int_equal(counters.reconnects, 0);
	assert_int_equal(counters.one_sided_gets > 0, reads == RPKV_READS_ONE_SIDED);
	if (is_tcp()) {
		assert_int_equal(one_sided_writes(db), 0);
	} else if (method == RPKV_METHOD_APM) {
		assert_true(counters.apm_appends > 0 && counters.apm_puts > 0);
		assert_int_equal(counters.gpspm_writes + counters.gpspm_messages, 0);
	} else if (method == RPKV_METHOD_GPSPM) {
		assert_true(counters.gpspm_writes > 10 * counters.gpspm_messages);
	} else {
		assert_true(counters.gpspm_writes > 0 && counters.gpspm_messages > 0);
	}
}

/* The reader was there before the writes, and reads in the other way than the writer. */
static void write_and_read(enum rpkv_method method, bool writer_reads_one_sided)
{
	const enum rpkv_reads direct = is_tcp() ? RPKV_READS_SERVED : RPKV_READS_ONE_SIDED;
	const enum rpkv_reads reads = writer_reads_one_sided ? direct : RPKV_READS_SERVED;
	rpkv *writer = open_handle(method, reads, NULL);
	rpkv *reader =
		open_handle(method, writer_reads_one_sided ? RPKV_READS_SERVED : direct, NULL);
	write_through_many_leases(writer);
	expect_every_value(reader);
	expect_every_value(writer);
	expect_paths(writer, method, reads);
	assert_int_equal(counters_of(reader).one_sided_gets > 0,
	                 !writer_reads_one_sided && !is_tcp());
	rpkv_close(reader);
	rpkv_close(writer);
}

static void every_method_and_kind_of_read(void **state)
{
	(void)state;
	write_and_read(RPKV_METHOD_AUTO, false);
	write_and_read(RPKV_METHOD_GPSPM, true);
	write_and_read(best_method(), true);
}

/* Opens idle handles until one gets no lease with its connection, and returns their number. */
static size_t use_up_the_leases(rpkv *observer, rpkv **crowd)
{
	for (size_t count = 0; count < LARGEST_CROWD; count++) {
		const uint64_t before = stats_of(observer).client_leases;
		crowd[count] = open_writer(RPKV_METHOD_GPSPM);
		if (stats_of(crowd[count]).client_leases <= before && count > 0)
			return count + 1;
	}
	fail_msg("the leases never ran out");
	return 0;
}

/* GPSPM goes by messages until some lease has been idle for long enough. */
static void write_until_one_sided(rpkv *db)
{
	for (int ms = 0; one_sided_writes(db) == 0; ms += 20) {
		assert_true(ms < PATIENCE_MS);
		assert_ok(try_write(db, PUT));
		usleep(20000);
	}
}

/* APM takes the idlest lease, which is the veteran's. GPSPM takes only one that is unused. */
static void handle_writes_on_after_its_lease_is_taken_back(void **state)
{
	const enum rpkv_method method = best_method();
	rpkv *veteran = open_writer(method), *crowd[LARGEST_CROWD];
	(void)state;
	assert_ok(try_write(veteran, APPEND));
	const size_t count = use_up_the_leases(veteran, crowd);

	/* No lease is free and no handle has closed, so the latecomer's can only be another's. */
	rpkv *latecomer = open_writer(method);
	write_until_one_sided(latecomer);
	for (enum call call = PUT; call < CALLS; call++) {
		assert_ok(try_write(veteran, (call + 1) % CALLS));
		drain(veteran);
	}
	assert_ok(rpkv_sync(veteran));
	for (size_t i = 0; i < count; i++) {
		assert_ok(try_write(crowd[i], PUT));
		rpkv_close(crowd[i]);
	}
	expect_every_value(veteran);
	rpkv_close(latecomer);
	rpkv_close(veteran);
}

static void handle_is_fenced_when_its_name_is_taken(void **state)
{
	const enum rpkv_method method = best_method();
	rpkv *holder = open_handle(method, RPKV_READS_AUTO, "log");
	(void)state;
	for (int i = 0; i < BURST; i++)
		assert_ok(try_write(holder, APPEND));
	rpkv *successor = open_handle(method, RPKV_READS_AUTO, "log");
	expect(try_write(holder, APPEND), RPKV_FENCED, __LINE__);
	expect(try_write(holder, PUT), RPKV_FENCED, __LINE__);
	for (int i = 0; i < BURST; i++)
		assert_ok(try_write(successor, APPEND));
	expect_every_value(successor);
	/* This sync may repeat the append's failure. */
	rpkv_sync(holder);
	expect_every_value(holder);
	assert_ok(rpkv_check(successor, NULL, NULL));
	rpkv_close(successor);
	rpkv_close(holder);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest on_any_transport[] = {
		cmocka_unit_test(every_method_and_kind_of_read),
		cmocka_unit_test(handle_is_fenced_when_its_name_is_taken),
	};
	static const struct CMUnitTest with_leases[] = {
		cmocka_unit_test(handle_writes_on_after_its_lease_is_taken_back),
	};
	if (argc < 2 || argc > 3) {
		fprintf(stderr, "usage: every_path ADDRESS [AUTH_FILE]\n");
		return 2;
	}
	address = argv[1];
	auth_file = argv[2];
	int failures = cmocka_run_group_tests(on_any_transport, NULL, NULL);
	if (!is_tcp())
		failures += cmocka_run_group_tests(with_leases, NULL, NULL);
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
