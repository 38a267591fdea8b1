/* What the scenes of an outage share: one child server, and client processes. */
#ifndef TESTS_OUTAGE_STAGE_H
#define TESTS_OUTAGE_STAGE_H

#include <unistd.h>

#include "tests/client/suite.h"
#include "tests/support/child_clients.h"
#include "tests/support/child_server.h"
#include "tests/support/scratch.h"

#define PATIENT_MS 60000

extern const struct test_table submission_tests, restart_tests, takeover_tests,
	stopped_server_tests, stopped_client_tests, lease_change_tests, recall_tests,
	follower_tests;

extern struct child_server server;
extern struct child_clients clients;

/* Points the server and the suite's handles at a pool and an address. It starts nothing. */
void set_stage(const char *listen, const char *pool, const char *auth_file);

/* Every transport but tcp:// is taken to offer APM and one-sided gets. */
bool is_one_sided(void);

/* The test finds a running server, and no handle. */
#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, start_server, clear_stage)
int start_server(void **state);
int clear_stage(void **state);

#define assert_eventually(condition)                                                               \
	do {                                                                                       \
		for (int waited_ms = 0; !(condition); waited_ms++) {                               \
			if (waited_ms == PATIENT_MS)                                               \
				fail_msg("never true: %s", #condition);                            \
			assert_true(clients.count == 0 || child_clients_are_alive(&clients));      \
			usleep(1000);                                                              \
		}                                                                                  \
	} while (0)

#endif
