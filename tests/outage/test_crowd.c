/* Many clients of one server on the smallest pool: all killed at once, or all idle. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/outage/stage.h"
#include "tests/support/need_tmpfs.h"

enum {
	TCP_CROWD = 1000,
	SHM_CROWD = 100,
	WRITES_EACH = 5,
	VALUE_BYTES = 1000,
	IDLERS = 64,
	IDLE_LIMIT_KIB = 128,
};

static struct scratch scratch;

static struct crowd {
	atomic_size_t connected;
	atomic_bool begins;
	_Atomic uint64_t acknowledged[MOST_CHILD_CLIENTS];
} * shared;

static int write_until_killed(size_t number)
{
	const struct key key = numbered_key("member", number);
	rpkv_options options = store_options;
	rpkv *db = NULL;
	options.wait = RPKV_WAIT_SLEEP;
	int status = rpkv_open(store_address, &options, &db);
	shared->connected += status == RPKV_OK;
	while (status == RPKV_OK && !shared->begins)
		usleep(100000);
	for (uint64_t next = 0; status == RPKV_OK; next++) {
		status = (number % 2 ? put_seeded : append_seeded)(db, key.text, VALUE_BYTES, next);
		if (status == RPKV_OK)
			shared->acknowledged[number] = next + 1;
	}
	rpkv_close(db);
	return status;
}

/* The write that the kill interrupted may be there instead. */
static void assert_last_write_is_there(rpkv *db, size_t number)
{
	const struct key key = numbered_key("member", number);
	const uint64_t count = shared->acknowledged[number];
	if (find_seeded(db, key.text, VALUE_BYTES, count) != RPKV_OK)
		assert_ok(find_seeded(db, key.text, VALUE_BYTES, count - 1));
}

static void kill_a_crowd(size_t size)
{
	shared = shared_with_children(sizeof(*shared));
	assert_true(child_server_start(&server));
	assert_true(child_clients_start(&clients, size, write_until_killed));
	assert_eventually(shared->connected == size);

	/* By GPSPM it takes no lease until it writes. */
	rpkv_options options = store_options;
	rpkv *db = NULL;
	options.method = RPKV_METHOD_GPSPM;
	assert_ok(rpkv_open(store_address, &options, &db));
	assert_int_equal(stats_of(db).connections, size + 1);
	assert_int_equal(stats_of(db).client_leases > 0, is_one_sided());

	shared->begins = true;
	for (size_t i = 0; i < size; i++)
		assert_eventually(shared->acknowledged[i] >= WRITES_EACH);
	assert_true(child_clients_are_alive(&clients));
	child_clients_kill(&clients);

	assert_eventually(stats_of(db).connections == 1);
	assert_int_equal(stats_of(db).client_leases, 0);
	for (size_t i = 0; i < size; i++)
		assert_last_write_is_there(db, i);

	/* No space stays pinned: what the pool offers can be written. */
	const rpkv_store_stats stats = stats_of(db);
	assert_true(stats.free_bytes > stats.pool_bytes / 2);
	for (size_t i = 0; i < stats.free_bytes * 9 / 10 / 50000; i++)
		assert_ok(put_seeded(db, numbered_key("afterwards", i).text, 50000, i));
	assert_ok(rpkv_check(db, NULL, NULL));
	assert_int_equal(counters_of(db).reconnects, 0);
	rpkv_close(db);
}

static void server_outlives_a_thousand_tcp_writers(void **state)
{
	(void)state;
	need_tmpfs(&scratch);
	set_stage("tcp://127.0.0.1:0", scratch.pool, NULL);
	kill_a_crowd(TCP_CROWD);
}

static void server_outlives_more_shm_writers_than_it_has_leases(void **state)
{
	(void)state;
	need_tmpfs(&scratch);
	set_stage(scratch.shm_address, scratch.pool, NULL);
	kill_a_crowd(SHM_CROWD);
}

/* Its heap and its shared memory. A pool on a disk is in neither. */
static long server_kib(void)
{
	char path[64], line[256];
	long total = 0;
	snprintf(path, sizeof(path), "/proc/%d/status", server.pid);
	FILE *status = fopen(path, "re");
	assert_non_null(status);
	while (fgets(line, sizeof(line), status) != NULL)
		if (strncmp(line, "RssAnon:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
			total += strtol(line + strcspn(line, ":") + 1, NULL, 10);
	fclose(status);
	return total;
}

static void move_a_large_value(rpkv *db)
{
	assert_ok(put_seeded(db, "large", RPKV_DEFAULT_MAX_VALUE, 1));
	assert_ok(find_seeded(db, "large", RPKV_DEFAULT_MAX_VALUE, 1));
}

static void weigh_idle_connections(const char *listen)
{
	rpkv *idlers[IDLERS];
	set_stage(listen, scratch.pool, NULL);
	store_options.reads = RPKV_READS_SERVED;
	assert_true(child_server_start(&server));
	rpkv *first = open_handle();
	if (stats_of(first).medium != RPKV_MEDIUM_FILE) {
		rpkv_close(first);
		print_message("the scratch folder is not on a disk; set TMPDIR to one\n");
		skip();
	}

	const long before = server_kib();
	for (size_t i = 0; i < IDLERS; i++) {
		idlers[i] = open_handle();
		assert_ok(put_text(idlers[i], "small", "v"));
	}
	const long fresh = (server_kib() - before) / IDLERS;
	assert_true(fresh <= IDLE_LIMIT_KIB);

	for (size_t i = 0; i < IDLERS; i++)
		move_a_large_value(idlers[i]);
	const long busy = (server_kib() - before) / IDLERS;
	assert_eventually((server_kib() - before) / IDLERS <= IDLE_LIMIT_KIB);
	printf("# KiB for each connection: %ld new, %ld after 1 MiB each way, %ld once idle\n",
	       fresh, busy, (server_kib() - before) / IDLERS);

	for (size_t i = 0; i < IDLERS; i++) {
		assert_ok(find_text(idlers[i], "small", "v"));
		assert_int_equal(counters_of(idlers[i]).reconnects, 0);
		rpkv_close(idlers[i]);
	}
	rpkv_close(first);
}

static void idle_tcp_connection_costs_at_most_128_kib(void **state)
{
	(void)state;
	assert_true(scratch_on_disk(&scratch));
	weigh_idle_connections("tcp://127.0.0.1:0");
}

static void idle_shm_connection_costs_at_most_128_kib(void **state)
{
	(void)state;
	assert_true(scratch_on_disk(&scratch));
	weigh_idle_connections(scratch.shm_address);
}

static int finish(void **state)
{
	const int result = server.pid == 0 ? 0 : clear_stage(state);
	scratch_remove(&scratch);
	return result;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(server_outlives_a_thousand_tcp_writers, finish),
		cmocka_unit_test_teardown(server_outlives_more_shm_writers_than_it_has_leases,
	                                  finish),
		cmocka_unit_test_teardown(idle_tcp_connection_costs_at_most_128_kib, finish),
		cmocka_unit_test_teardown(idle_shm_connection_costs_at_most_128_kib, finish),
	};
	return cmocka_run_group_tests_name("crowd", tests, NULL, NULL) == 0 ? EXIT_SUCCESS
	                                                                    : EXIT_FAILURE;
}
