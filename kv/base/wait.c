#include "kv/base/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"

#define SPIN_NS (60 * NS_PER_US)
/* On a slow machine a reply takes longer too, so a spin also lasts this many looks. */
#define FEWEST_LOOKS 256

#define MISSES_FORGIVEN 3
#define MOST_MISSES 9
#define LOCK_SPINS 200

void spinner_progress(struct spinner *spinner)
{
	if (spinner->idle_since != 0 && spinner->misses > 0)
		spinner->misses--;
	spinner->idle_since = 0;
}

bool spinner_continues(struct spinner *spinner, uint64_t now_ns)
{
	if (spinner->mode == RPKV_WAIT_SLEEP)
		return false;
	if (spinner->idle_since == 0) {
		if (spinner->skips > 0) {
			spinner->skips--;
			return false;
		}
		spinner->idle_since = now_ns;
		spinner->looks = 0;
	}
	if (++spinner->looks < FEWEST_LOOKS || now_ns - spinner->idle_since <= SPIN_NS) {
		cpu_relax();
		return true;
	}
	spinner->idle_since = 0;
	/* Never when adaptive: unlike a sleep, a yield gives a busy thread a whole time slice. */
	if (spinner->mode == RPKV_WAIT_BUSY) {
		sched_yield();
		return true;
	}
	/* Where spinning keeps failing, on a disk or with few cores, try it ever more rarely. */
	if (spinner->misses < MOST_MISSES)
		spinner->misses++;
	if (spinner->misses > MISSES_FORGIVEN)
		spinner->skips = 1U << (spinner->misses - MISSES_FORGIVEN);
	return false;
}

static uint64_t time_left(uint64_t deadline_ns)
{
	const uint64_t now = deadline_ns == 0 ? 0 : clock_now_ns();

	return deadline_ns > now ? deadline_ns - now : 0;
}

bool wait_for_descriptors(struct pollfd *descriptors, size_t count, uint64_t deadline_ns)
{
	const uint64_t left = time_left(deadline_ns);
	const struct timespec timeout = {(time_t)(left / NS_PER_S), (long)(left % NS_PER_S)};

	return ppoll(descriptors, count, deadline_ns == NEVER ? NULL : &timeout, NULL) > 0;
}

size_t wait_for_events(int epoll_fd, struct epoll_event *events, size_t capacity,
                       uint64_t deadline_ns)
{
	int timeout_ms = -1;

	if (deadline_ns != NEVER)
		timeout_ms =
			(int)min_u64((time_left(deadline_ns) + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);

	const int count = epoll_wait(epoll_fd, events, (int)capacity, timeout_ms);

	return count > 0 ? (size_t)count : 0;
}

void wait_until(uint64_t deadline_ns)
{
	while (clock_now_ns() < deadline_ns)
		wait_for_descriptors(NULL, 0, deadline_ns);
}

void lock_acquire_contended(struct lock *lock)
{
	for (int spin = 0; spin < LOCK_SPINS; spin++) {
		cpu_relax();
		if (atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_FREE &&
		    lock_try(lock))
			return;
	}
	while (atomic_exchange_explicit(&lock->state, LOCK_AWAITED, memory_order_acquire) !=
	       LOCK_FREE)
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED, NULL, NULL, 0);
}

void lock_wake(struct lock *lock)
{
	syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
