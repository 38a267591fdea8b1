#include "tests/client/workers.h"

#include <pthread.h>
#include <stdio.h>

struct worker {
	pthread_t thread;
	size_t first_seed, rounds;
	worker_round *round;
	char failure[512];
};

static struct worker workers[8];
static size_t started;

static void *work(void *argument)
{
	struct worker *worker = argument;
	rpkv *db = NULL;
	int status = rpkv_open(store_address, &store_options, &db);
	for (size_t round = 0; round < worker->rounds && status == RPKV_OK; round++)
		status = worker->round(db, worker->first_seed + round);
	if (status != RPKV_OK)
		snprintf(worker->failure, sizeof(worker->failure), "%s: %s", rpkv_strerror(status),
		         rpkv_errmsg());
	rpkv_close(db);
	return NULL;
}

void start_workers(size_t count, size_t rounds, worker_round *round)
{
	assert_in_range(count, 1, COUNT_OF(workers));
	for (started = 0; started < count; started++) {
		struct worker *worker = &workers[started];
		*worker = (struct worker){
			.first_seed = started * rounds, .rounds = rounds, .round = round};
		assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
	}
}

void join_workers(void)
{
	for (size_t i = 0; i < started; i++)
		assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
	for (size_t i = 0; i < started; i++)
		assert_string_equal(workers[i].failure, "");
}

void run_workers(size_t count, size_t rounds, worker_round *round)
{
	start_workers(count, rounds, round);
	join_workers();
}
