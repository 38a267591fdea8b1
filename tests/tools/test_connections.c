/* kvbench --connections, on a store that answers only once every connection has a request. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* The library has a macro of the same name as this one of cmocka. */
#undef fail

#include "kv/base/clock.h"
#include "tools/kvbench/runner.h"

#define CONNECTIONS 64
#define PATIENCE_NS (30 * NS_PER_S)

struct connection {
	int fd;
	rpkv_callback *callback; /* NULL while nothing is asked */
	void *context;
};

static unsigned requests;
static uint64_t give_up_ns;
static struct run_result result;

static int open_connection(const struct store_settings *settings, bool create, void **handle)
{
	const int fd = eventfd(0, EFD_CLOEXEC);
	struct connection *connection = fd < 0 ? NULL : calloc(1, sizeof(*connection));

	(void)settings;
	(void)create;
	if (connection == NULL)
		return RPKV_IO;
	connection->fd = fd;
	*handle = connection;
	return RPKV_OK;
}

static void close_connection(void *handle)
{
	close(((struct connection *)handle)->fd);
	free(handle);
}

static int describe(void *handle, struct store_description *description)
{
	(void)handle;
	description->max_value = RPKV_DEFAULT_MAX_VALUE;
	return RPKV_OK;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	struct connection *connection = handle;

	(void)key;
	(void)key_len;
	connection->callback = callback;
	connection->context = context;
	requests++;
	return RPKV_OK;
}

static int look(void *handle)
{
	struct connection *connection = handle;

	if (requests < CONNECTIONS)
		return clock_now_ns() < give_up_ns ? RPKV_OK : RPKV_TIMEOUT;
	if (connection->callback != NULL)
		connection->callback(connection->context, &(rpkv_result){.status = RPKV_OK});
	connection->callback = NULL;
	return RPKV_OK;
}

static void count_paths(void *handle, rpkv_handle_counters *counts)
{
	(void)handle;
	*counts = (rpkv_handle_counters){.served_gets = 1};
}

const struct driver *peer_driver_for(const char *address)
{
	static const struct driver driver = {
		.open = open_connection,
		.close = close_connection,
		.describe = describe,
		.submit_read = submit_read,
		.look = look,
		.finish = driver_finish_nothing,
		.count_paths = count_paths,
	};

	(void)address;
	return &driver;
}

static void read_once_on_each_connection(uint64_t target)
{
	const struct store_settings settings = {.depth = CONNECTIONS, .connections = CONNECTIONS};
	struct properties properties = {0};
	struct workload workload;

	assert_int_equal(workload_preset(&properties, "c"), RPKV_OK);
	assert_int_equal(workload_read(&workload, &properties, PHASE_RUN), RPKV_OK);
	properties_free(&properties);
	workload.operation_count = CONNECTIONS;
	workload.target = target;
	requests = 0;
	give_up_ns = clock_now_ns() + PATIENCE_NS;
	memset(&result, 0, sizeof(result));
	assert_int_equal(runner_run(&driver_fan, &settings, &workload, &result), RPKV_OK);
	assert_int_equal(result.measured.groups[OPERATION_READ].outcomes[OUTCOME_OK], CONNECTIONS);
	assert_int_equal(result.measured.paths.served_gets, CONNECTIONS);
}

static void a_late_reply_does_not_hold_up_the_schedule(void **state)
{
	(void)state;
	read_once_on_each_connection(1000);
}

static void the_soft_limit_on_descriptors_is_no_bound(void **state)
{
	struct rlimit limit;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = CONNECTIONS / 2;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	read_once_on_each_connection(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_late_reply_does_not_hold_up_the_schedule),
		cmocka_unit_test(the_soft_limit_on_descriptors_is_no_bound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
