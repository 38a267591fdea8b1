#include "server/worker.h"

void worker_open(struct worker *worker, bool (*step)(void *context), void *context)
{
	*worker = (struct worker){.step = step, .context = context};
	sem_init(&worker->wake_ups, 0, 0);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	while (!atomic_load(&worker->stopping))
		if (!worker->step(worker->context))
			sem_wait(&worker->wake_ups);
	return NULL;
}

int worker_start(struct worker *worker)
{
	const int error = pthread_create(&worker->thread, NULL, work, worker);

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
