/* Spinning, sleeping and locking. */
#ifndef KV_BASE_WAIT_H
#define KV_BASE_WAIT_H

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>

#include "kv/base/rpkv_base.h"

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Takes the cache line from other cores in one step, not two. Any x86-64 since 2006 has it. */
static inline void prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Decides when a loop that finds no work stops spinning. Zeroed, it is adaptive. */
struct spinner {
	enum rpkv_wait mode;
	uint64_t idle_since; /* 0 while work keeps coming */

	uint32_t looks;
	uint32_t misses; /* recent spins that ended in a sleep */
	uint32_t skips;  /* waits left that go straight to sleep */
};

/* The loop found work. */
void spinner_progress(struct spinner *spinner);

/* The loop found none. True: look again. False: sleep now. */
bool spinner_continues(struct spinner *spinner, uint64_t now_ns);

/* Sleeps until a descriptor is ready, a signal arrives or the deadline passes. */
bool wait_for_descriptors(struct pollfd *descriptors, size_t count, uint64_t deadline_ns);

/* The same on an epoll set; a deadline of 0 only looks. Returns the number of events. */
size_t wait_for_events(int epoll_fd, struct epoll_event *events, size_t capacity,
                       uint64_t deadline_ns);

void wait_until(uint64_t deadline_ns);

/* A mutex of four bytes that spins before it sleeps. Zeroed, it is free. */
struct lock {
	_Atomic uint32_t state;
};

enum lock_state {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_AWAITED
};

void lock_acquire_contended(struct lock *lock);
void lock_wake(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
	uint32_t expected = LOCK_FREE;

	return atomic_compare_exchange_strong_explicit(&lock->state, &expected, LOCK_HELD,
	                                               memory_order_acquire, memory_order_relaxed);
}

static inline void lock_acquire(struct lock *lock)
{
	if (!lock_try(lock))
		lock_acquire_contended(lock);
}

static inline void lock_release(struct lock *lock)
{
	if (atomic_exchange_explicit(&lock->state, LOCK_FREE, memory_order_release) == LOCK_AWAITED)
		lock_wake(lock);
}

#endif
