/*
 * The real client, server and engine together, over a simulated transport, device and clock.
 *
 * RPKV_STACK=SEED[,HISTORIES] sets the first seed, and how many histories each flavour runs. With
 * HISTORIES 0, only that seed runs. An argument such as '*nic' picks tests by name.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "tests/sim/verdict.h"
#include "tests/stack/network.h"
#include "tests/stack/schedule.h"
#include "tests/stack/user.h"

#undef fail
#include <cmocka.h>

#define USUAL_HISTORIES 60

static uint64_t first_seed = 1;
static uint64_t histories = USUAL_HISTORIES;

static void run_seed(uint64_t seed)
{
	if (!schedule_run(seed))
		fail_msg("%s; repeat with RPKV_STACK=%" PRIu64 ",0", verdict_text(), seed);
}

static void run_flavour(enum flavour flavour)
{
	const rpkv_handle_counters *paths = &coverage.paths;
	const uint64_t *outcomes = coverage.outcomes;

	coverage = (struct coverage){0};
	for (uint64_t seed = first_seed; seed < first_seed + histories * FLAVOURS; seed++)
		if (seed % FLAVOURS == flavour)
			run_seed(seed);
	printf("# %" PRIu64 " calls done, %" PRIu64 " unknown, %" PRIu64 " timed out, %" PRIu64
	       " fenced; %" PRIu64 " appends by APM, %" PRIu64 " one-sided gets; %" PRIu64
	       " handles, %" PRIu64 " reconnects, %" PRIu64 " crashes, %" PRIu64 " audits\n",
	       outcomes[RPKV_OK], outcomes[RPKV_UNKNOWN], outcomes[RPKV_TIMEOUT],
	       outcomes[RPKV_FENCED], paths->apm_appends, paths->one_sided_gets, coverage.handles,
	       paths->reconnects, coverage.crashes, coverage.audits);
	printf("# %" PRIu64 " changes of lease, %" PRIu64 " with a wait, %" PRIu64
	       " crashes during one; %" PRIu64 " round trips for gets\n",
	       paths->lease_changes, paths->lease_waits, coverage.crashes_between_leases,
	       paths->read_round_trips);
	if (histories < USUAL_HISTORIES)
		return;
	assert_true(outcomes[RPKV_UNKNOWN] > 0 && outcomes[RPKV_TIMEOUT] > 0 &&
	            outcomes[RPKV_FENCED] > 0 && outcomes[RPKV_CONFLICT] > 0);
	assert_true(paths->gpspm_messages > 0 && paths->served_gets > 0 && paths->reconnects > 0);
	assert_true(flavour == FLAVOUR_MESSAGES ||
	            (paths->apm_appends > 0 && paths->apm_puts > 0 && paths->gpspm_writes > 0 &&
	             paths->one_sided_gets > 0 && paths->lease_changes > paths->lease_waits &&
	             coverage.crashes_between_leases > 0));
}

static void promises_hold_over_messages(void **state)
{
	(void)state;
	run_flavour(FLAVOUR_MESSAGES);
}

static void promises_hold_over_a_nic(void **state)
{
	(void)state;
	run_flavour(FLAVOUR_NIC);
}

static void promises_hold_over_shared_mappings(void **state)
{
	(void)state;
	run_flavour(FLAVOUR_MAPPINGS);
}

static uint64_t trace_of(uint64_t seed)
{
	coverage.trace = 0;
	run_seed(seed);
	return coverage.trace;
}

static void a_seed_fixes_its_history(void **state)
{
	const uint64_t end = first_seed + (histories == 0 ? 1 : FLAVOURS);

	(void)state;
	for (uint64_t seed = first_seed; seed < end; seed++) {
		const uint64_t trace = trace_of(seed);

		assert_int_equal(trace_of(seed), trace);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(promises_hold_over_messages),
		cmocka_unit_test(promises_hold_over_a_nic),
		cmocka_unit_test(promises_hold_over_shared_mappings),
		cmocka_unit_test(a_seed_fixes_its_history),
	};
	char *text = getenv("RPKV_STACK");

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	if (text != NULL)
		first_seed = strtoull(text, &text, 10);
	if (text != NULL && *text == ',')
		histories = strtoull(text + 1, NULL, 10);
	/* Each audit opens a store, whose table would clear a huge page. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
