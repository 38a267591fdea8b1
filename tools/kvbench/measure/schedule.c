#include "tools/kvbench/measure/schedule.h"

#include <sys/prctl.h>
#include <time.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"

void schedule_start(struct schedule *schedule, const struct workload *workload, uint64_t index)
{
	*schedule = (struct schedule){.spins = workload->spin_sleep};
	if (workload->target == 0)
		return;
	/* The usual slack of 50 us would be added to every intended latency. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	schedule->tick_ns = (double)(NS_PER_S * workload->thread_count) / (double)workload->target;
	/* The threads take turns, rather than all starting on the same tick. */
	schedule->start_ns = clock_now_ns() + index * NS_PER_S / workload->target;
	schedule->due_ns = schedule->start_ns;
}

void schedule_wait(const struct schedule *schedule, uint64_t deadline_ns)
{
	const uint64_t until_ns = min_u64(schedule->due_ns, deadline_ns);
	const struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};

	while (clock_now_ns() < until_ns)
		if (!schedule->spins)
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}
