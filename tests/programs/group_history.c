/*
 * group_history ADDRESS ROUND: clients make seeded calls on a group until standard input ends. Then
 * it exits with 0 only if their history is linearizable.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/linear/checker.h"
#include "tests/linear/recorder.h"
#include "tests/support/child_clients.h"

#define CLIENTS 6
#define CALLS_EVERY_MS 4
#define TIMEOUT_MS 2000

static struct {
	atomic_uint_fast64_t ticks;
	struct log logs[CLIENTS];
} * shared;

static struct recorder common = {.options = RPKV_OPTIONS_INIT, .in_group = true};

static int run_client(size_t number)
{
	struct recorder recorder = common;

	recorder.client = (unsigned)number;
	recorder.log = &shared->logs[number];
	return record_calls(&recorder);
}

/* The pace bounds the history. Each line of input is answered by the fewest answers of any client.
 */
static bool pace(const struct child_clients *clients)
{
	struct pollfd input = {.fd = 0, .events = POLLIN};
	char line[16];

	for (;;) {
		size_t fewest = SIZE_MAX;

		for (struct log *log = shared->logs; log < shared->logs + CLIENTS; log++) {
			if (log->invoked + 1 < LOG_CAPACITY)
				log->allowed = log->invoked + 1;
			fewest = log->answered < fewest ? log->answered : fewest;
		}
		if (!child_clients_are_alive(clients))
			return false;
		if (poll(&input, 1, CALLS_EVERY_MS) != 1)
			continue;
		if (fgets(line, sizeof(line), stdin) == NULL)
			return true;
		printf("%zu\n", fewest);
		fflush(stdout);
	}
}

static bool judge(void)
{
	static struct operation history[CLIENTS * LOG_CAPACITY];
	size_t count = 0, uncertain = 0, culprit = 0;

	for (const struct log *log = shared->logs; log < shared->logs + CLIENTS; log++) {
		memcpy(history + count, log->operations, log->invoked * sizeof(*history));
		count += log->invoked;
	}
	for (size_t i = 0; i < count; i++)
		uncertain += history[i].outcome == UNCERTAIN;

	const enum judgement judgement = judge_history(history, count, &culprit);

	fprintf(stderr, "group_history: %zu calls, %zu uncertain: %s\n", count, uncertain,
	        judgement == LINEARIZABLE ? "linearizable"
	        : judgement == UNDECIDED  ? "too much for the checker"
	                                  : "not linearizable");
	if (judgement != LINEARIZABLE)
		operation_print(&history[culprit], stderr);
	return judgement == LINEARIZABLE;
}

int main(int argc, char **argv)
{
	static struct child_clients clients;

	if (argc != 3) {
		fprintf(stderr, "usage: group_history ADDRESS ROUND\n");
		return 2;
	}
	shared = shared_with_children(sizeof(*shared));
	common.address = argv[1];
	common.round = strtoull(argv[2], NULL, 10);
	common.ticks = &shared->ticks;
	common.options.timeout_ms = TIMEOUT_MS;
	common.options.wait = RPKV_WAIT_SLEEP;

	const bool ran = child_clients_start(&clients, CLIENTS, run_client) && pace(&clients);

	child_clients_kill(&clients);
	return ran && judge() ? EXIT_SUCCESS : EXIT_FAILURE;
}
