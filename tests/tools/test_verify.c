/* kvbench --verify on a store in memory that is made to misbehave on one key. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The library has a macro of the same name as this one of cmocka. */
#undef fail

#include "kv/base/bytes.h"
#include "tools/kvbench/runner.h"
#include "tools/kvbench/ycsb/verifier.h"

#define KEYS 1000
#define VALUE_LENGTH 100
#define DEPTH 8
#define VICTIM 7

enum misdeed {
	HONEST,
	DROP,      /* acknowledges the victim's writes, and forgets them */
	ROLL_BACK, /* puts the victim's loaded value back when a handle finishes */
	TEAR,
	MISPLACE,
	LAG, /* hides inserts from a handle until it syncs */
};

struct record {
	size_t length;
	uint64_t written_at;
	char value[VALUE_LENGTH];
};

struct request {
	size_t number;
	struct record record; /* empty for a read */
	rpkv_callback *callback;
	void *context;
};

struct handle {
	uint64_t synced_at;
	struct record copy;
	size_t count;
	struct request requests[DEPTH];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct record records[KEYS];
static struct record loaded_victim;
static uint64_t writes;
static enum misdeed misdeed;
static struct run_result result;

static size_t number_of(const char *key, size_t key_len)
{
	size_t number = 0;

	for (size_t i = strlen("user"); i < key_len; i++)
		number = number * 10 + (size_t)(key[i] - '0');
	return number % KEYS;
}

static int open_handle(const struct store_settings *settings, bool create, void **handle)
{
	(void)settings;
	(void)create;
	*handle = calloc(1, sizeof(struct handle));
	((struct handle *)*handle)->synced_at = writes;
	return RPKV_OK;
}

static int describe(void *handle, struct store_description *description)
{
	(void)handle;
	description->max_value = VALUE_LENGTH;
	return RPKV_OK;
}

static int fetch(struct handle *handle, size_t number, const void **value, size_t *value_len)
{
	pthread_mutex_lock(&mutex);
	handle->copy = records[misdeed == MISPLACE && number == VICTIM ? 0 : number];
	pthread_mutex_unlock(&mutex);
	*value = handle->copy.value;
	*value_len = handle->copy.length;
	if (misdeed == LAG && handle->copy.written_at > handle->synced_at)
		return RPKV_NOT_FOUND;
	return *value_len > 0 ? RPKV_OK : RPKV_NOT_FOUND;
}

static void store(size_t number, const void *value, size_t length)
{
	const enum misdeed deed = number == VICTIM ? misdeed : HONEST;

	if (deed == DROP)
		return;
	pthread_mutex_lock(&mutex);
	memcpy(records[number].value, value, deed == TEAR ? length - 4 : length);
	records[number].length = length;
	records[number].written_at = ++writes;
	pthread_mutex_unlock(&mutex);
}

static int read_record(void *handle, const void *key, size_t key_len, const void **value,
                       size_t *value_len)
{
	return fetch(handle, number_of(key, key_len), value, value_len);
}

static int write_record(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len)
{
	(void)handle;
	store(number_of(key, key_len), value, value_len);
	return RPKV_OK;
}

static int submit_write(void *opaque, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	struct handle *handle = opaque;
	struct request *request = &handle->requests[handle->count++];

	*request =
		(struct request){number_of(key, key_len), {.length = value_len}, callback, context};
	copy_bytes(request->record.value, value, value_len);
	return RPKV_OK;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	return submit_write(handle, key, key_len, NULL, 0, callback, context);
}

/* Newest first, which is allowed: requests in flight together have no order. */
static int poll_handle(void *opaque)
{
	struct handle *handle = opaque;

	while (handle->count > 0) {
		const struct request *request = &handle->requests[--handle->count];
		rpkv_result reply = {0};

		if (request->record.length > 0)
			store(request->number, request->record.value, request->record.length);
		else
			reply.status =
				fetch(handle, request->number, &reply.value, &reply.value_len);
		request->callback(request->context, &reply);
	}
	return RPKV_OK;
}

static int finish(void *handle)
{
	pthread_mutex_lock(&mutex);
	if (misdeed == ROLL_BACK)
		records[VICTIM] = loaded_victim;
	((struct handle *)handle)->synced_at = writes;
	pthread_mutex_unlock(&mutex);
	return RPKV_OK;
}

static const uint32_t depths[] = {1, DEPTH};

static void run(enum phase phase, uint32_t depth, enum misdeed deed, const char *changes)
{
	static const struct driver driver = {
		.open = open_handle,
		.close = free,
		.describe = describe,
		.read = read_record,
		.write = write_record,
		.submit_read = submit_read,
		.submit_write = submit_write,
		.poll = poll_handle,
		.finish = finish,
		.count_paths = driver_count_no_paths,
	};
	const struct store_settings settings = {.depth = depth, .append = deed == LAG};
	struct properties properties = {0};
	struct workload workload;

	assert_int_equal(
		properties_parse(
			&properties,
			"recordcount=20\noperationcount=6000\nfieldcount=1\ninsertorder=ordered\n"
			"threadcount=3\nreadproportion=1\nupdateproportion=1\nkvbench.verify=true"),
		RPKV_OK);
	assert_int_equal(properties_parse(&properties, changes), RPKV_OK);
	assert_int_equal(workload_read(&workload, &properties, phase), RPKV_OK);
	properties_free(&properties);
	if (phase == PHASE_LOAD)
		memset(records, 0, sizeof(records));
	loaded_victim = records[VICTIM];
	misdeed = deed;
	memset(&result, 0, sizeof(result));
	assert_int_equal(runner_run(&driver, &settings, &workload, &result), RPKV_OK);
}

static void assert_only(enum fault expected, const char *message)
{
	for (enum fault fault = FAULT_STALE; fault < FAULT_KINDS; fault++)
		assert_int_equal(result.measured.faults[fault] > 0, fault == expected);
	assert_int_equal(result.measured.first_failure[0] == '\0', expected == FAULT_NONE);
	assert_non_null(strstr(result.measured.first_failure, message));
}

static void assert_run_finds(enum misdeed deed, const char *changes, enum fault fault,
                             const char *message)
{
	for (size_t i = 0; i < COUNT_OF(depths); i++) {
		run(PHASE_LOAD, depths[i], HONEST, "");
		assert_only(FAULT_NONE, "");
		run(PHASE_RUN, depths[i], deed, changes);
		assert_only(fault, message);
	}
}

static void an_honest_store_passes(void **state)
{
	(void)state;
	assert_run_finds(HONEST, "readmodifywriteproportion=1\nfieldlengthdistribution=uniform",
	                 FAULT_NONE, "");
	assert_int_equal(result.measured.swept, 20);
}

static void a_dropped_update_is_stale(void **state)
{
	(void)state;
	assert_run_finds(DROP, "", FAULT_STALE, "verifying user7:");
}

static void a_rollback_that_the_run_never_reads_is_stale(void **state)
{
	(void)state;
	assert_run_finds(ROLL_BACK, "readproportion=0", FAULT_STALE, "final check of user7:");
}

static void a_torn_or_misplaced_value_is_torn(void **state)
{
	(void)state;
	assert_run_finds(TEAR, "", FAULT_TORN, "torn");
	assert_run_finds(MISPLACE, "", FAULT_TORN, "key number 0");
}

static void a_dropped_insert_is_lost(void **state)
{
	(void)state;
	run(PHASE_LOAD, DEPTH, DROP, "");
	assert_only(FAULT_LOST, "user7: the record is lost, though");
}

static void workload_d_misses_no_key_when_appends_lag(void **state)
{
	(void)state;
	assert_run_finds(LAG,
	                 "kvbench.verify=false\nupdateproportion=0\ninsertproportion=0.05\n"
	                 "requestdistribution=latest",
	                 FAULT_NONE, "");
	assert_int_equal(result.measured.operations, 6000);
}

static void only_writes_that_ended_before_an_acknowledged_one_are_ruled_out(void **state)
{
	struct verifier *verifier;
	struct tracked_write tracked[3];
	char values[3][VALUE_LENGTH];

	(void)state;
	assert_int_equal(verifier_create(&verifier), RPKV_OK);
	verifier_begin_write(verifier, VICTIM, &tracked[0], values[0], VALUE_LENGTH);
	verifier_begin_write(verifier, VICTIM, &tracked[1], values[1], VALUE_LENGTH);
	verifier_end_write(verifier, VICTIM, &tracked[0], true);
	verifier_begin_write(verifier, VICTIM, &tracked[2], values[2], VALUE_LENGTH);
	verifier_end_write(verifier, VICTIM, &tracked[2], true);
	verifier_end_write(verifier, VICTIM, &tracked[1], true);
	for (size_t i = 0; i < 3; i++) {
		const rpkv_result reply = {.value = values[i], .value_len = VALUE_LENGTH};

		assert_int_equal(
			verifier_judge(verifier, VICTIM, verifier_floor(verifier, VICTIM), &reply),
			i == 0 ? FAULT_STALE : FAULT_NONE);
	}
	verifier_destroy(verifier);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_honest_store_passes),
		cmocka_unit_test(a_dropped_update_is_stale),
		cmocka_unit_test(a_rollback_that_the_run_never_reads_is_stale),
		cmocka_unit_test(a_torn_or_misplaced_value_is_torn),
		cmocka_unit_test(a_dropped_insert_is_lost),
		cmocka_unit_test(workload_d_misses_no_key_when_appends_lag),
		cmocka_unit_test(only_writes_that_ended_before_an_acknowledged_one_are_ruled_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
