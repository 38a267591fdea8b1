/*
 * Whole groups: real servers and clients, with their own threads, on simulated machines.
 *
 * RPKV_GROUPS=SEED[,HISTORIES] sets the first seed and how many run. With HISTORIES 0, that seed
 * runs alone and shows its servers' logs.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "tests/groups/arbiter.h"
#include "tests/groups/rules.h"
#include "tests/groups/users.h"
#include "tests/sim/verdict.h"
#include "tests/stack/oracle.h"

#undef fail
#include <cmocka.h>

#define USUAL_HISTORIES 200
#define STORM_NS (2500 * NS_PER_MS)
#define LONGEST_CALM_NS (60 * NS_PER_S)
#define LONGEST_STEP_NS (10 * NS_PER_US)

static uint64_t first_seed = 1;
static uint64_t histories = USUAL_HISTORIES;

static void step(uint64_t due_ns)
{
	rules_check();
	cluster_step(&due_ns);
	simulated_arbiter_step(&due_ns);
	network_step(&due_ns);
	if (kernel_step(&due_ns))
		simulated_ns += roll(LONGEST_STEP_NS);
	else
		simulated_ns = max_u64(simulated_ns, due_ns);
}

/* From well below the time to fail over, to several times that. */
static uint64_t some_time_ns(void)
{
	return roll(8 * NS_PER_MS << roll(7));
}

static uint32_t choose_member(void)
{
	const struct roster roster = simulated_roster();

	return roster.revision != 0 && one_in(2) ? (uint32_t)(roster.primary[0] - 'a')
	                                         : roll(cluster_size());
}

/* From the other members, the arbiter or both, one way or both. Clients mostly still reach it. */
static void partition(uint32_t member)
{
	const uint64_t until_ns = simulated_ns + some_time_ns();
	const uint32_t ways = 1 + roll(3);
	const bool is_whole = one_in(2);

	for (uint32_t other = 0; other < MACHINES; other++) {
		if (other < FIRST_USER_MACHINE ? !is_whole && one_in(2) : !one_in(6))
			continue;
		if (ways & 1)
			cut_until_ns[member][other] = until_ns;
		if (ways & 2)
			cut_until_ns[other][member] = until_ns;
	}
}

static void cut_off_arbiter(void)
{
	const uint64_t until_ns = simulated_ns + some_time_ns();

	for (uint32_t i = 0; i < cluster_size(); i++)
		cut_until_ns[i][ARBITER_MACHINE] = until_ns;
}

enum fault {
	FAULT_CRASH,
	FAULT_LOST_POOL,
	FAULT_PAUSE,
	FAULT_PARTITION,
	FAULT_LINK,
	FAULT_ARBITER,
	FAULT_BLACKOUT,
	FAULTS,
};

static void strike(enum fault fault)
{
	const uint32_t member = choose_member();
	const uint64_t time_ns = some_time_ns();

	if (is_verbose)
		printf("# %8.3f fault %d, member %s\n", (double)simulated_ns / NS_PER_MS, fault,
		       member_names[member]);
	if (fault == FAULT_CRASH)
		cluster_crash(member, time_ns);
	else if (fault == FAULT_LOST_POOL)
		cluster_lose_pool(member, time_ns);
	else if (fault == FAULT_PAUSE)
		cluster_pause(member, time_ns);
	else if (fault == FAULT_PARTITION)
		partition(member);
	else if (fault == FAULT_LINK)
		network_disturb_link(time_ns);
	else if (fault == FAULT_ARBITER)
		cut_off_arbiter();
	for (uint32_t i = 0; fault == FAULT_BLACKOUT && i < cluster_size(); i++)
		cluster_crash(i, some_time_ns());
}

/* Each history has its own mix of faults. Some come after a time, and some in the midst of work. */
static void run_storm(void)
{
	const uint64_t mean_gap_ns = 30 * NS_PER_MS << roll(4);
	const uint64_t step_odds = 400U << roll(6);
	uint64_t next_fault_ns = roll(2 * mean_gap_ns);
	uint32_t odds[FAULTS];

	for (size_t i = 0; i < FAULTS; i++)
		odds[i] = (i == FAULT_BLACKOUT ? 8U : 1U) << roll(4);
	users_start();
	while (simulated_ns < STORM_NS && !verdict_failed()) {
		step(next_fault_ns);
		if (simulated_ns < next_fault_ns && !one_in(step_odds))
			continue;

		enum fault fault;

		do
			fault = roll(FAULTS);
		while (!one_in(odds[fault]));
		strike(fault);
		next_fault_ns = simulated_ns + roll(one_in(3) ? mean_gap_ns / 4 : 3 * mean_gap_ns);
	}
}

static void run_until(bool (*is_done)(void), const char *complaint)
{
	const uint64_t deadline_ns = simulated_ns + LONGEST_CALM_NS;

	while (!verdict_failed() && !is_done() &&
	       expect(simulated_ns < deadline_ns, "%s", complaint))
		step(simulated_ns + NS_PER_S);
}

static void run_seed(uint64_t seed)
{
	verdict_clear();
	kernel_reset(seed);
	network_reset();
	simulated_arbiter_reset();
	oracle_reset();
	cluster_reset();
	rules_reset();
	run_storm();
	if (is_verbose)
		printf("# %8.3f the storm is over\n", (double)simulated_ns / NS_PER_MS);
	kernel_mend();
	cluster_mend();
	network_mend();
	simulated_arbiter_mend();
	run_until(users_have_ended, "a call never ends");
	if (!verdict_failed())
		users_start_proof();
	run_until(users_have_ended, "the group never serves again");
	oracle_judge_absences();

	const uint64_t crashes = coverage.crashes;

	run_until(cluster_shut_down, "a server never stops");
	coverage.crashes = crashes;
	if (verdict_failed())
		fail_msg("%s; repeat with RPKV_GROUPS=%" PRIu64 ",0", verdict_text(), seed);
	step(simulated_ns);
}

static void promises_hold_in_a_group(void **state)
{
	(void)state;
	coverage = (struct coverage){0};
	for (uint64_t seed = first_seed; seed < first_seed + max_u64(histories, 1); seed++)
		run_seed(seed);
	printf("# %" PRIu64 " calls answered, %" PRIu64 " by witnesses, %" PRIu64
	       " unknown, %" PRIu64 " refused as full, %" PRIu64 " expiries; %" PRIu64
	       " crashes, %" PRIu64 " lost pools, %" PRIu64 " takeovers, %" PRIu64
	       " yields, %" PRIu64 " switch-overs, %" PRIu64 " copies, %" PRIu64
	       " bytes shipped one-sided\n",
	       coverage.answered, coverage.witnessed, coverage.unknown, coverage.refused_as_full,
	       coverage.expiries, coverage.crashes, coverage.lost_pools, coverage.takeovers,
	       coverage.yields, coverage.switch_overs, coverage.copies, coverage.shipped_bytes);
	if (histories >= USUAL_HISTORIES)
		assert_true(coverage.witnessed > 0 && coverage.shipped_bytes > 0 &&
		            coverage.unknown > 0 && coverage.refused_as_full > 0 &&
		            coverage.expiries > 0 && coverage.lost_pools > 0 &&
		            coverage.yields > 0 && coverage.copies > 0);
}

static uint64_t trace_of(uint64_t seed)
{
	coverage.trace = 0;
	run_seed(seed);
	return coverage.trace;
}

static void a_seed_fixes_its_history(void **state)
{
	(void)state;
	is_verbose = false;

	const uint64_t trace = trace_of(first_seed);

	assert_int_equal(trace_of(first_seed), trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(promises_hold_in_a_group),
		cmocka_unit_test(a_seed_fixes_its_history),
	};
	char *text = getenv("RPKV_GROUPS");

	if (text != NULL)
		first_seed = strtoull(text, &text, 10);
	if (text != NULL && *text == ',')
		histories = strtoull(text + 1, NULL, 10);
	is_verbose = histories == 0;
	/* Each boot opens a store, whose table would clear a huge page. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
