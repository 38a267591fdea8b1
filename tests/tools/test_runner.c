/* kvbench's runner on a store that only counts, and whose queue is shorter than the depth. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

/* The library has a macro of the same name as this one of cmocka. */
#undef fail

#include "tools/kvbench/runner.h"

#define KEYS 2000
#define QUEUE_LENGTH 3

static _Atomic unsigned writes_by_key[KEYS];
static _Atomic unsigned finishes;
static struct run_result result;

struct queue {
	size_t length;
	struct {
		int status;
		rpkv_callback *callback;
		void *context;
	} entries[QUEUE_LENGTH];
};

static size_t number_of(const void *key, size_t key_len)
{
	size_t number = 0;

	for (size_t i = strlen("user"); i < key_len; i++)
		number = number * 10 + (size_t)(((const char *)key)[i] - '0');
	return number;
}

static int open_queue(const struct store_settings *settings, bool create, void **handle)
{
	(void)settings;
	(void)create;
	*handle = calloc(1, sizeof(struct queue));
	return *handle == NULL ? RPKV_IO : RPKV_OK;
}

static int describe(void *handle, struct store_description *description)
{
	(void)handle;
	description->max_value = RPKV_DEFAULT_MAX_VALUE;
	return RPKV_OK;
}

static int enqueue(struct queue *queue, int status, rpkv_callback *callback, void *context)
{
	if (queue->length == QUEUE_LENGTH)
		return RPKV_AGAIN;
	queue->entries[queue->length].status = status;
	queue->entries[queue->length].callback = callback;
	queue->entries[queue->length++].context = context;
	return RPKV_OK;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	const size_t number = number_of(key, key_len);
	const bool found = number < KEYS && writes_by_key[number] > 0;

	return enqueue(handle, found ? RPKV_OK : RPKV_NOT_FOUND, callback, context);
}

static int submit_write(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	const size_t number = number_of(key, key_len);
	const int status = enqueue(handle, number < KEYS ? RPKV_OK : RPKV_FULL, callback, context);

	(void)value;
	(void)value_len;
	if (status == RPKV_OK && number < KEYS)
		writes_by_key[number]++;
	return status;
}

static int poll_queue(void *handle)
{
	struct queue *queue = handle;

	for (size_t i = 0; i < queue->length; i++)
		queue->entries[i].callback(queue->entries[i].context,
		                           &(rpkv_result){.status = queue->entries[i].status});
	queue->length = 0;
	return RPKV_OK;
}

static int finish(void *handle)
{
	(void)handle;
	finishes++;
	return RPKV_OK;
}

static void count_paths(void *handle, rpkv_handle_counters *counts)
{
	(void)handle;
	counts->reconnects = 1;
}

static void run(enum phase phase, const char *letter, const char *changes)
{
	static const struct driver driver = {
		.open = open_queue,
		.close = free,
		.describe = describe,
		.submit_read = submit_read,
		.submit_write = submit_write,
		.poll = poll_queue,
		.finish = finish,
		.count_paths = count_paths,
	};
	const struct store_settings settings = {.depth = 8};
	struct properties properties = {0};
	struct workload workload;

	assert_int_equal(workload_preset(&properties, letter), RPKV_OK);
	assert_int_equal(properties_parse(&properties, "insertorder=ordered\nthreadcount=3"),
	                 RPKV_OK);
	assert_int_equal(properties_parse(&properties, changes), RPKV_OK);
	assert_int_equal(workload_read(&workload, &properties, phase), RPKV_OK);
	properties_free(&properties);
	memset(&result, 0, sizeof(result));
	assert_int_equal(runner_run(&driver, &settings, &workload, &result), RPKV_OK);
}

static uint64_t count_of(size_t group, enum outcome outcome)
{
	return result.measured.groups[group].outcomes[outcome];
}

static int empty_store(void **state)
{
	(void)state;
	for (size_t i = 0; i < KEYS; i++)
		writes_by_key[i] = 0;
	finishes = 0;
	return 0;
}

static void a_load_writes_each_key_of_its_range_once(void **state)
{
	(void)state;
	run(PHASE_LOAD, "a", "insertstart=300\ninsertcount=500");
	for (size_t i = 0; i < KEYS; i++)
		assert_int_equal(writes_by_key[i], i >= 300 && i < 800);
	assert_int_equal(count_of(OPERATION_INSERT, OUTCOME_OK), 500);
	assert_int_equal(finishes, 3);
	assert_int_equal(result.measured.paths.reconnects, 3);
}

static void a_read_modify_write_is_two_steps_and_one_operation(void **state)
{
	(void)state;
	run(PHASE_LOAD, "f", "");
	run(PHASE_RUN, "f", "");
	assert_int_equal(result.measured.operations, 1000);
	assert_int_equal(count_of(OPERATION_READ, OUTCOME_OK), 1000);
	assert_in_range(count_of(OPERATION_UPDATE, OUTCOME_OK), 380, 620);
	assert_int_equal(count_of(OPERATION_READ_MODIFY_WRITE, OUTCOME_OK),
	                 count_of(OPERATION_UPDATE, OUTCOME_OK));
}

static void reads_never_overtake_inserts(void **state)
{
	(void)state;
	run(PHASE_LOAD, "d", "");
	run(PHASE_RUN, "d", "operationcount=10000");
	assert_in_range(count_of(OPERATION_INSERT, OUTCOME_OK), 340, 660);
	assert_int_equal(result.measured.failed_operations, 0);
}

static void missing_keys_and_wrong_values_are_all_counted(void **state)
{
	(void)state;
	run(PHASE_LOAD, "c", "insertcount=900");
	run(PHASE_RUN, "c", "requestdistribution=sequential\ndataintegrity=true");
	assert_int_equal(count_of(OPERATION_READ, OUTCOME_NOT_FOUND), 100);
	assert_int_equal(count_of(GROUP_VERIFY, OUTCOME_ERROR), 100);
	assert_int_equal(count_of(GROUP_VERIFY, OUTCOME_UNEXPECTED_STATE), 900);
	assert_int_equal(result.measured.failed_operations, 1000);
}

static void a_full_store_ends_the_load(void **state)
{
	(void)state;
	run(PHASE_LOAD, "a", "recordcount=100000");
	assert_int_equal(count_of(OPERATION_INSERT, OUTCOME_OK), KEYS);
	assert_in_range(result.measured.failed_operations, 3, 3 * (QUEUE_LENGTH + 1));
	assert_non_null(strstr(result.measured.first_failure, "writing user2001"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_load_writes_each_key_of_its_range_once, empty_store),
		cmocka_unit_test_setup(a_read_modify_write_is_two_steps_and_one_operation,
	                               empty_store),
		cmocka_unit_test_setup(reads_never_overtake_inserts, empty_store),
		cmocka_unit_test_setup(missing_keys_and_wrong_values_are_all_counted, empty_store),
		cmocka_unit_test_setup(a_full_store_ends_the_load, empty_store),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
