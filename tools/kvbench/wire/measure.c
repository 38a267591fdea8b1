/* One point: a connection and a thread for each of its clients, and the sum of their tallies. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/program.h"
#include "tools/kvbench/wire/client.h"

struct runner {
	_Alignas(CACHE_LINE) struct wire_client client;
	pthread_t thread;
	uint64_t seed;
	uint64_t start_ns;
	struct wire_tally tally;
	int status;
	char error[ERROR_TEXT_BYTES];
};

static void *run_thread(void *argument)
{
	struct runner *runner = argument;

	runner->status =
		wire_load_run(&runner->client, runner->seed, runner->start_ns, &runner->tally);
	if (runner->status != RPKV_OK)
		snprintf(runner->error, sizeof(runner->error), "%s", rpkv_errmsg());
	return NULL;
}

static void add_tally(struct wire_tally *total, const struct wire_tally *part)
{
	total->reads += part->reads;
	total->writes += part->writes;
	total->began_ns = min_u64(total->began_ns, part->began_ns);
	total->ended_ns = max_u64(total->ended_ns, part->ended_ns);
	total->client_cpu_ns += part->client_cpu_ns;
	total->server_cpu_ns += part->server_cpu_ns;
	histogram_merge(&total->latency, &part->latency);
}

static int run_all(struct runner *runners, uint32_t count, struct wire_tally *total)
{
	const uint64_t start_ns = clock_now_ns();
	uint32_t started = 0;
	int status = RPKV_OK;

	for (; started < count; started++) {
		runners[started].seed = started;
		runners[started].start_ns = start_ns;
		errno = pthread_create(&runners[started].thread, NULL, run_thread,
		                       &runners[started]);
		if (errno != 0) {
			status = fail_errno("cannot start %u threads; ask for fewer", count);
			break;
		}
	}
	total->began_ns = NEVER;
	for (struct runner *runner = runners; runner < runners + started; runner++) {
		pthread_join(runner->thread, NULL);
		if (status == RPKV_OK && runner->status != RPKV_OK)
			status = fail(runner->status, "%s", runner->error);
		add_tally(total, &runner->tally);
	}
	return status;
}

int wire_measure(const struct wire_point *point, struct wire_offer *offer, struct wire_tally *total)
{
	struct runner *runners = aligned_alloc(CACHE_LINE, point->threads * sizeof(*runners));
	int status = RPKV_OK;

	if (runners == NULL)
		return fail_memory();
	memset(runners, 0, point->threads * sizeof(*runners));
	for (uint32_t i = 0; i < point->threads && status == RPKV_OK; i++)
		status = wire_client_open(&runners[i].client, point);
	if (status == RPKV_OK)
		status = run_all(runners, point->threads, total);
	*offer = runners[0].client.offer;
	for (uint32_t i = 0; i < point->threads; i++)
		wire_client_close(&runners[i].client);
	free(runners);
	return status == RPKV_OK ? status
	                         : fail(status, "%s: %s", shown(point->address), rpkv_errmsg());
}
