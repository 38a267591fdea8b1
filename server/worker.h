/* A thread for work that is too slow for a serving loop. */
#ifndef SERVER_WORKER_H
#define SERVER_WORKER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

struct worker {
	bool (*step)(void *context); /* does one job, or returns false */
	void *context;
	pthread_t thread;
	sem_t wake_ups;
	atomic_bool stopping;
	bool started;
};

void worker_open(struct worker *worker, bool (*step)(void *context), void *context);

/* Returns 0 or an errno value. The thread inherits the caller's signal mask. */
int worker_start(struct worker *worker);

/* Any thread: there is a job. */
void worker_wake(struct worker *worker);

/* Ends the thread, if it was started, once its present job is done. */
void worker_stop(struct worker *worker);

/* Does the jobs that are left, on the caller's thread. */
void worker_close(struct worker *worker);

#endif
