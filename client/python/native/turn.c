#include "turn.h"

#include <semaphore.h>

struct waiter {
	STAILQ_ENTRY(waiter) entry;
	sem_t is_next;
};

void turn_reset(struct turn *turn)
{
	turn->is_taken = false;
	STAILQ_INIT(&turn->waiters);
}

static void sleep_through_signals(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

bool turn_await(struct turn *turn)
{
	struct waiter waiter;

	if (!Py_IsInitialized())
		return false;
	sem_init(&waiter.is_next, 0, 0);
	STAILQ_INSERT_TAIL(&turn->waiters, &waiter, entry);
	WITHOUT_GIL(sleep_through_signals(&waiter.is_next));
	sem_destroy(&waiter.is_next);
	return true;
}

void turn_hand_over(struct turn *turn)
{
	struct waiter *next = STAILQ_FIRST(&turn->waiters);

	STAILQ_REMOVE_HEAD(&turn->waiters, entry);
	sem_post(&next->is_next);
}
