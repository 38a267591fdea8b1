#include "kv/base/clock.h"

#include <sys/random.h>
#include <time.h>

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_lease_ns(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

uint64_t clock_wall_ms(void)
{
	return read_clock(CLOCK_REALTIME) / NS_PER_MS;
}

uint64_t clock_cpu_ns(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void random_fill(void *target, size_t length)
{
	/* Only a signal can cut getrandom short. */
	for (size_t done = 0; done < length;) {
		const ssize_t got = getrandom((char *)target + done, length - done, 0);

		if (got > 0)
			done += (size_t)got;
	}
}
