/*
 * A lock whose own state the GIL guards, so a lone thread pays no atomic instruction. It is handed
 * over in order: with a mutex, a thread that puts in a loop would take it back before a sleeping
 * one woke. Hold the GIL for each call.
 */
#ifndef CLIENT_PYTHON_NATIVE_TURN_H
#define CLIENT_PYTHON_NATIVE_TURN_H

#include "interpreter.h"

#include <sys/queue.h>

struct turn {
	bool is_taken;
	STAILQ_HEAD(, waiter) waiters;
};

void turn_reset(struct turn *turn);
bool turn_await(struct turn *turn);
void turn_hand_over(struct turn *turn);

/* False only while the interpreter ends, when the holder is a daemon thread that will never run. */
static inline bool turn_take(struct turn *turn)
{
	if (turn->is_taken)
		return turn_await(turn);
	turn->is_taken = true;
	return true;
}

static inline void turn_give(struct turn *turn)
{
	if (STAILQ_EMPTY(&turn->waiters))
		turn->is_taken = false;
	else
		turn_hand_over(turn);
}

#endif
