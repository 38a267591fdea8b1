#include "tests/linear/round.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "kv/base/clock.h"
#include "tests/linear/checker.h"
#include "tests/linear/network.h"
#include "tests/linear/recorder.h"
#include "tests/support/child_clients.h"

enum {
	TEAM = 3,
	CLIENTS = 2 * TEAM,
	CALLS_AHEAD = 1000, /* bounds a history, however fast the store is */
	ANSWERS_EACH_STAGE = 25,
	CONTEXT_TICKS = 40,
	PATIENCE_S = 60,
};

/* Faults of clients and of the network strike the victims, while the witnesses go on. */
enum team {
	VICTIMS,
	WITNESSES,
};

static struct {
	atomic_uint_fast64_t ticks;
	struct log logs[CLIENTS];
} * shared;

static struct child_clients teams[2];
static struct recorder common;
static bool victims_are_far;

static bool has_scheme(const char *scheme)
{
	return strncmp(common.address, scheme, strlen(scheme)) == 0;
}

/* Each team has a client for each way of writing and reading. */
static int run_client(size_t client)
{
	struct recorder recorder = common;

	recorder.client = (unsigned)client;
	recorder.log = &shared->logs[client];
	if (client % TEAM == 0 && (has_scheme("shm://") || has_scheme("rdma://")))
		recorder.options.method = RPKV_METHOD_APM;
	if (client % TEAM == 1) {
		recorder.options.method = RPKV_METHOD_GPSPM;
		recorder.options.reads = RPKV_READS_SERVED;
	} else if (!has_scheme("tcp://")) {
		recorder.options.reads = RPKV_READS_ONE_SIDED;
	}
	return record_calls(&recorder);
}

static int run_victim(size_t number)
{
	return victims_are_far && !network_move_far() ? RPKV_IO : run_client(number);
}

static int run_witness(size_t number)
{
	return run_client(TEAM + number);
}

static void allow_calls(size_t count)
{
	for (size_t i = 0; i < CLIENTS; i++) {
		assert_true(shared->logs[i].invoked + count < LOG_CAPACITY);
		shared->logs[i].allowed = shared->logs[i].invoked + count;
	}
}

static void await_count(const atomic_size_t *counter, size_t count)
{
	const uint64_t deadline = clock_now_ns() + PATIENCE_S * NS_PER_S;

	while (*counter < count) {
		for (size_t i = 0; i < 2; i++)
			assert_true(teams[i].count == 0 || child_clients_are_alive(&teams[i]));
		if (clock_now_ns() > deadline)
			fail_msg("a client made no progress in %d s", PATIENCE_S);
		usleep(200);
	}
}

enum news {
	ANSWERS,
	SILENCE,
};

/* Until each of these clients has had some more answers, or one more call without. */
static void await(enum news news, size_t first, size_t end)
{
	const atomic_size_t *counters[CLIENTS];
	size_t targets[CLIENTS];

	for (size_t i = first; i < end; i++) {
		counters[i] =
			news == ANSWERS ? &shared->logs[i].answered : &shared->logs[i].unanswered;
		targets[i] = *counters[i] + (news == ANSWERS ? ANSWERS_EACH_STAGE : 1);
	}
	allow_calls(CALLS_AHEAD);
	for (size_t i = first; i < end; i++)
		await_count(counters[i], targets[i]);
}

static void strike(struct child_server *server, enum fault fault)
{
	switch (fault) {
	case KILL_CLIENTS:
		child_clients_kill(&teams[VICTIMS]);
		break;
	case STOP_CLIENTS:
	case RESTART_BEHIND_STOPPED_CLIENTS:
		assert_true(child_clients_pause(&teams[VICTIMS]));
		assert_true(fault == STOP_CLIENTS || child_server_restart(server));
		await(ANSWERS, TEAM, CLIENTS);
		assert_true(child_clients_resume(&teams[VICTIMS]));
		break;
	case KILL_SERVER:
		assert_true(child_server_restart(server));
		break;
	case STOP_SERVER:
	case KILL_STOPPED_SERVER:
		assert_true(child_server_pause(server));
		await(SILENCE, 0, CLIENTS);
		assert_true((fault == STOP_SERVER ? child_server_resume
		                                  : child_server_restart)(server));
		break;
	case PARTITION_REQUESTS:
	case PARTITION_REPLIES:
		assert_true(
			network_cut(fault == PARTITION_REQUESTS ? LOSE_REQUESTS : LOSE_REPLIES));
		await(SILENCE, 0, TEAM);
		await(ANSWERS, TEAM, CLIENTS);
		assert_true(network_mend());
		break;
	}
}

static void print_context(const struct operation *history, size_t count, size_t culprit)
{
	for (size_t i = 0; i < count; i++)
		if (history[i].invoked <= history[culprit].returned &&
		    (history[i].outcome == UNCERTAIN ||
		     history[i].returned + CONTEXT_TICKS >= history[culprit].invoked))
			operation_print(&history[i], stdout);
	puts("# The search ended at:");
	operation_print(&history[culprit], stdout);
}

/* A real history must be tight enough to fail once a read is given a value from its future. */
static void assert_forgery_is_rejected(struct operation *history, size_t count)
{
	struct operation *first_read = NULL;
	const struct operation *last_write = NULL;
	size_t culprit;

	for (struct operation *at = history; at < history + count; at++) {
		if (at->outcome != SUCCEEDED)
			continue;
		if (at->keys[0].action == READ &&
		    (!first_read || at->returned < first_read->returned))
			first_read = at;
		if (at->keys[0].action == WRITE && at->keys[0].value != ABSENT &&
		    (!last_write || at->invoked > last_write->invoked))
			last_write = at;
	}
	if (first_read == NULL || last_write == NULL ||
	    last_write->invoked < first_read->returned) {
		fail_msg("the history has no read that comes before a write");
		return;
	}
	first_read->keys[0].value = last_write->keys[0].value;
	assert_int_equal(judge_history(history, count, &culprit), NOT_LINEARIZABLE);
}

static void judge_logs(enum fault fault, struct round_totals *totals)
{
	static struct operation history[CLIENTS * LOG_CAPACITY];
	size_t count = 0, culprit;

	for (const struct log *log = shared->logs; log < shared->logs + CLIENTS; log++) {
		memcpy(history + count, log->operations, log->invoked * sizeof(history[0]));
		count += log->invoked;
		totals->answered += log->answered;
	}
	for (size_t i = 0; i < count; i++) {
		totals->uncertain += history[i].outcome == UNCERTAIN;
		totals->failed += history[i].outcome == FAILED;
	}

	const enum judgement judgement = judge_history(history, count, &culprit);

	if (judgement != LINEARIZABLE) {
		print_context(history, count, culprit);
		fail_msg("round %ju, with fault %d, is %s", (uintmax_t)common.round, fault,
		         judgement == UNDECIDED ? "too much for the checker" : "not linearizable");
	}
	assert_forgery_is_rejected(history, count);
}

static void start_clients(const struct child_server *server)
{
	if (shared == NULL)
		shared = shared_with_children(sizeof(*shared));
	for (struct log *log = shared->logs; log < shared->logs + CLIENTS; log++)
		log->invoked = log->answered = log->unanswered = 0;
	common = (struct recorder){.address = server->address,
	                           .options = RPKV_OPTIONS_INIT,
	                           .round = common.round + 1,
	                           .ticks = &shared->ticks};
	common.options.auth_file = server->auth_file;
	/* Short, so that a fault outlasts it. A timeout for another reason does no harm. */
	common.options.timeout_ms = has_scheme("rdma://") ? 2000 : 200;
	allow_calls(1);
	fflush(stdout);
	assert_true(child_clients_start(&teams[VICTIMS], TEAM, run_victim));
	assert_true(child_clients_start(&teams[WITNESSES], TEAM, run_witness));
	for (size_t i = 0; i < CLIENTS; i++)
		await_count(&shared->logs[i].invoked, 1);
}

void play_round(struct child_server *server, enum fault fault, struct round_totals *totals)
{
	victims_are_far = fault == PARTITION_REQUESTS || fault == PARTITION_REPLIES;
	start_clients(server);
	await(ANSWERS, 0, CLIENTS);
	allow_calls(CALLS_AHEAD);
	strike(server, fault);
	await(ANSWERS, fault == KILL_CLIENTS ? TEAM : 0, CLIENTS);
	abandon_round();
	judge_logs(fault, totals);
}

void abandon_round(void)
{
	child_clients_kill(&teams[VICTIMS]);
	child_clients_kill(&teams[WITNESSES]);
}
