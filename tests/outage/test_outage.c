/*
 * Clients whose server hangs, dies and returns, and writers that are taken over.
 *
 *   test_outage [LISTEN_ADDRESS POOL [AUTH_FILE]]
 *
 * Without arguments it serves scratch pools over tcp:// and shm://. Any transport but tcp:// must
 * offer APM and one-sided gets.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/outage/stage.h"

static int run_table(const struct test_table *table)
{
	char name[64];
	snprintf(name, sizeof(name), "%s over %.4s", table->name, server.listen);
	return _cmocka_run_group_tests(name, table->tests, table->count, NULL, NULL);
}

static int run_scenes(const char *listen, const char *pool, const char *auth_file)
{
	set_stage(listen, pool, auth_file);
	int failures = run_table(&submission_tests);
	failures += run_table(&restart_tests);
	failures += run_table(&takeover_tests);
	/* Some of libfabric's providers need the server's CPU even for one-sided operations. */
	if (has_scheme("shm://") || has_scheme("rdma://"))
		failures += run_table(&stopped_server_tests) + run_table(&lease_change_tests) +
		            run_table(&recall_tests);
	if (has_scheme("shm://"))
		failures += run_table(&stopped_client_tests);
	failures += run_table(&follower_tests);
	child_server_kill(&server);
	return failures;
}

static int run_on_scratch_pools(void)
{
	static struct scratch scratch;
	int failures =
		scratch_on_disk(&scratch) ? run_scenes("tcp://127.0.0.1:0", scratch.pool, NULL) : 1;
	scratch_remove(&scratch);
	if (!scratch_has_tmpfs()) {
		puts("ok - outages over shm:// # SKIP /dev/shm is not tmpfs, or lacks room");
		return failures;
	}
	failures += scratch_on_tmpfs(&scratch) ? run_scenes(scratch.shm_address, scratch.pool, NULL)
	                                       : 1;
	scratch_remove(&scratch);
	return failures;
}

int main(int argc, char **argv)
{
	if (argc == 2 || argc > 4) {
		fprintf(stderr, "usage: test_outage [LISTEN_ADDRESS POOL [AUTH_FILE]]\n");
		return 2;
	}
	const int failures =
		argc == 1 ? run_on_scratch_pools() : run_scenes(argv[1], argv[2], argv[3]);
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
