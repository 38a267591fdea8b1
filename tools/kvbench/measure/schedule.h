/* When one thread's operations are due under -target. After a stall it catches up, as YCSB does. */
#ifndef TOOLS_KVBENCH_MEASURE_SCHEDULE_H
#define TOOLS_KVBENCH_MEASURE_SCHEDULE_H

#include "tools/kvbench/ycsb/workload.h"

struct schedule {
	uint64_t start_ns;
	double tick_ns;
	uint64_t taken;
	uint64_t due_ns; /* of the next operation; 0 without a target */
	bool spins;
};

/* Call it on the thread that will wait. `index` counts the threads from 0. */
void schedule_start(struct schedule *schedule, const struct workload *workload, uint64_t index);

/* When the next operation was due; moves on to the one after it. */
static inline uint64_t schedule_take(struct schedule *schedule)
{
	const uint64_t due_ns = schedule->due_ns;

	if (due_ns != 0)
		schedule->due_ns = schedule->start_ns +
		                   (uint64_t)((double)++schedule->taken * schedule->tick_ns);
	return due_ns;
}

/* Until the next operation is due, or the deadline if that is sooner. */
void schedule_wait(const struct schedule *schedule, uint64_t deadline_ns);

#endif
