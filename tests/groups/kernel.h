/*
 * What an operating system gives the real servers and clients, made of coroutines and dice:
 * threads, clocks, locks and descriptors to wait on.
 */
#ifndef TESTS_GROUPS_KERNEL_H
#define TESTS_GROUPS_KERNEL_H

#include <stdbool.h>

#include "kv/base/clock.h"

#define RATE_SCALE 1024

struct process {
	uint32_t machine;
	uint32_t threads;
	struct device *device; /* a member's; after a crash it keeps that as scrap */
	/* It has crashed, and runs on only to free its memory. Nothing that it does counts. */
	bool doomed;
	uint64_t paused_until_ns;
	uint64_t rate;         /* of its clocks, in 1/RATE_SCALE */
	uint64_t suspended_ns; /* which only the lease clock has counted */
};

extern uint64_t simulated_ns;

void kernel_reset(uint64_t seed);

/* From now on no thread is starved. */
void kernel_mend(void);

uint64_t dice_word(void);

static inline uint32_t roll(uint64_t sides)
{
	return (uint32_t)(dice_word() % sides);
}

static inline bool one_in(uint64_t odds)
{
	return roll(odds) == 0;
}

/* NULL in the scheduler. */
struct process *current_process(void);

uint64_t process_lease_clock_ns(const struct process *process);

void thread_spawn(struct process *process, void *(*run)(void *argument), void *argument);

/* Runs one of the threads that can run. Otherwise it lowers `*due_ns` to when one can. */
bool kernel_step(uint64_t *due_ns);

/* For the running thread. `is_over` may be NULL. */
void thread_sleep(uint64_t until_ns, bool (*is_over)(const void *subject), const void *subject);
void thread_may_yield(void);

/* A descriptor whose poll events `readiness` gives. */
int descriptor_make(short (*readiness)(const void *subject), const void *subject);

#endif
