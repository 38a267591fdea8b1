/* Threads with a handle each. Only the main thread may assert, so a round returns a status. */
#ifndef TESTS_CLIENT_WORKERS_H
#define TESTS_CLIENT_WORKERS_H

#include "tests/client/suite.h"

/* Worker w gets the seeds from w * rounds on, in order. It stops at its first failure. */
typedef int worker_round(rpkv *db, size_t seed);

/* One set of up to eight workers runs at a time. */
void start_workers(size_t count, size_t rounds, worker_round *round);

/* Fails the test if a round failed. */
void join_workers(void);

void run_workers(size_t count, size_t rounds, worker_round *round);

#endif
