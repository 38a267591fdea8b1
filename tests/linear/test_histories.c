/*
 * Real concurrent histories are linearizable, whoever is killed, stopped or cut off.
 *
 *   test_histories [LISTEN_ADDRESS]
 *
 * Without an address it serves tcp://, shm:// and ofi://. RPKV_LINEAR_PASSES says how often each
 * goes through its faults.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kv/base/parse.h"
#include "rpkv.h"
#include "tests/linear/network.h"
#include "tests/linear/round.h"
#include "tests/support/need_tmpfs.h"
#include "transport/transport.h"

static uint64_t passes = 1;
static struct scratch scratch;
static struct child_server server;
static char auth_file[sizeof(scratch.folder) + 8];

static void skip_because(const char *reason)
{
	printf("# skipped: %s\n", reason);
	skip();
}

static void write_secret(void)
{
	snprintf(auth_file, sizeof(auth_file), "%s/secret", scratch.folder);

	FILE *file = fopen(auth_file, "w");

	assert_non_null(file);
	fputs(scratch.folder, file);
	assert_int_equal(fclose(file), 0);
}

/* The clients inherit what this loads, which for libfabric takes longer than a round. */
static void load_libraries(void)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;

	options.auth_file = auth_file;
	options.timeout_ms = 60000;
	assert_int_equal(rpkv_open(server.address, &options, &db), RPKV_OK);
	rpkv_close(db);
}

static void play(const char *listen, enum fault first, enum fault last)
{
	struct round_totals totals = {0};

	write_secret();
	server = (struct child_server){.pool = scratch.pool,
	                               .listen = listen,
	                               .auth_file = auth_file,
	                               .direct_write_to_pmem = true};
	assert_true(child_server_start(&server));
	if (strncmp(listen, "ofi://", 6) == 0)
		load_libraries();
	for (uint64_t pass = 0; pass < passes; pass++)
		for (enum fault fault = first; fault <= last; fault++)
			play_round(&server, fault, &totals);
	printf("# %s: %zu calls answered, %zu uncertain, %zu without effect\n", listen,
	       totals.answered, totals.uncertain, totals.failed);
	assert_true(totals.uncertain + totals.failed > 0);
	assert_true(child_server_stop(&server));
}

static void play_process_faults(const char *listen)
{
	play(listen, KILL_CLIENTS, RESTART_BEHIND_STOPPED_CLIENTS);
}

static int clear_up(void **state)
{
	(void)state;
	abandon_round();
	child_server_kill(&server);
	scratch_remove(&scratch);
	return 0;
}

static void over_tcp_on_a_disk(void **state)
{
	(void)state;
	assert_true(scratch_on_disk(&scratch));
	play_process_faults("tcp://127.0.0.1:0");
}

static void over_shm(void **state)
{
	(void)state;
	need_tmpfs(&scratch);
	play_process_faults(scratch.shm_address);
}

static void over_ofi(void **state)
{
	const struct transport *transport;

	(void)state;
	if (transport_find(SCHEME_OFI, &transport) == RPKV_UNSUPPORTED)
		skip_because(rpkv_errmsg());
	need_tmpfs(&scratch);
	play_process_faults("ofi://127.0.0.1:0");
}

static void across_a_partition(void **state)
{
	(void)state;
	if (!network_make())
		skip_because("network namespaces with a veth pair are not permitted here");
	need_tmpfs(&scratch);
	play("tcp://" NEAR_HOST ":0", PARTITION_REQUESTS, PARTITION_REPLIES);
}

static void over_the_given_address(void **state)
{
	need_tmpfs(&scratch);
	play_process_faults(*state);
}

int main(int argc, char **argv)
{
	const char *wanted = getenv("RPKV_LINEAR_PASSES");
	const struct CMUnitTest given[] = {
		cmocka_unit_test_prestate_setup_teardown(over_the_given_address, NULL, clear_up,
	                                                 argv[1]),
	};
	const struct CMUnitTest histories[] = {
		cmocka_unit_test_teardown(over_tcp_on_a_disk, clear_up),
		cmocka_unit_test_teardown(over_shm, clear_up),
		cmocka_unit_test_teardown(over_ofi, clear_up),
		/* Last, since the process stays in its namespace. */
		cmocka_unit_test_teardown(across_a_partition, clear_up),
	};

	if (argc > 2 ||
	    (wanted != NULL && (parse_count(wanted, &passes) != RPKV_OK || passes == 0))) {
		fprintf(stderr,
		        "usage: [RPKV_LINEAR_PASSES=COUNT] test_histories [LISTEN_ADDRESS]\n");
		return 2;
	}
	return argc == 2 ? cmocka_run_group_tests(given, NULL, NULL)
	                 : cmocka_run_group_tests(histories, NULL, NULL);
}
