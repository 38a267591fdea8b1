#include "kv/base/worker.h"

#include <signal.h>

#include "kv/base/clock.h"

int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const int error = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

void worker_open(struct worker *worker, bool (*step)(void *context), void *context)
{
	*worker = (struct worker){.step = step, .context = context};
	sem_init(&worker->wake_ups, 0, 0);
}

static void rest(struct worker *worker)
{
	const struct timespec until = {(time_t)(worker->rest_until_ns / NS_PER_S),
	                               (long)(worker->rest_until_ns % NS_PER_S)};

	if (worker->rest_until_ns == 0)
		sem_wait(&worker->wake_ups);
	else
		sem_clockwait(&worker->wake_ups, CLOCK_MONOTONIC, &until);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	while (!atomic_load(&worker->stopping))
		if (!worker->step(worker->context))
			rest(worker);
	return NULL;
}

int worker_start(struct worker *worker)
{
	const int error = thread_start(&worker->thread, work, worker);

	worker->started = error == 0;
	return error;
}

void worker_wake(struct worker *worker)
{
	sem_post(&worker->wake_ups);
}

void worker_stop(struct worker *worker)
{
	atomic_store(&worker->stopping, true);
	worker_wake(worker);
	if (worker->started)
		pthread_join(worker->thread, NULL);
}

void worker_close(struct worker *worker)
{
	while (worker->step(worker->context))
		;
	sem_destroy(&worker->wake_ups);
}
