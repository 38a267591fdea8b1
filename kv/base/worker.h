/* A thread for work that is too slow for the threads that serve. */
#ifndef KV_BASE_WORKER_H
#define KV_BASE_WORKER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct worker {
	bool (*step)(void *context); /* does one job, or returns false */
	void *context;
	uint64_t rest_until_ns; /* a step may set when to come again unwoken; 0: never */
	pthread_t thread;
	sem_t wake_ups;
	atomic_bool stopping;
	bool started;
};

/* Like pthread_create, but signals stay with the program's own threads. */
int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

void worker_open(struct worker *worker, bool (*step)(void *context), void *context);

/* Returns 0 or an errno value. */
int worker_start(struct worker *worker);

/* Any thread: there is a job. */
void worker_wake(struct worker *worker);

/* Ends the thread, if it was started, once its present job is done. */
void worker_stop(struct worker *worker);

/* Does the jobs that are left, on the caller's thread. */
void worker_close(struct worker *worker);

#endif
