/* Processes as coroutines, and the clock and dice that they share. */
#ifndef TESTS_STACK_ACTOR_H
#define TESTS_STACK_ACTOR_H

#include <stdbool.h>
#include <ucontext.h>

#include "kv/base/clock.h"

struct actor {
	ucontext_t context;
	void *stack;
	void (*run)(struct actor *actor);
	bool alive;
	/* It has been killed, and runs on only to free its memory. Nothing that it does counts. */
	bool doomed;
	uint64_t doomed_sleep_ns;
	/* It sleeps until the first of these. */
	uint64_t wake_ns;
	bool (*has_news)(void *subject);
	void *subject;
	uint64_t stalled_until_ns;
	uint64_t stalled_ns; /* in all */
	/* Its streaming stores since its last fence: a range for each lease that it has written. */
	struct {
		const uint8_t *from;
		const uint8_t *to;
	} streamed[16];
	size_t streamed_count;
};

extern struct actor *running; /* NULL: the scheduler */
extern uint64_t simulated_ns;

void dice_seed(uint64_t seed);
uint64_t dice_word(void);

static inline uint32_t roll(uint64_t sides)
{
	return (uint32_t)(dice_word() % sides);
}

static inline bool one_in(uint64_t odds)
{
	return roll(odds) == 0;
}

static inline bool is_doomed(void)
{
	return running != NULL && running->doomed;
}

/* For the scheduler. */
void actor_start(struct actor *actor, void (*run)(struct actor *actor));
uint64_t actor_due_ns(const struct actor *actor);
void actor_resume(struct actor *actor);
void actor_stall(struct actor *actor, uint64_t duration_ns);
void actor_kill(struct actor *actor);

/* For the running actor. `has_news` may be NULL. */
void actor_sleep(uint64_t wake_ns, bool (*has_news)(void *subject), void *subject);
void actor_may_yield(void);

#endif
