/* Timing one thread's operations, with as few readings of the clock as will do. */
#ifndef TOOLS_KVBENCH_MEASURE_METER_H
#define TOOLS_KVBENCH_MEASURE_METER_H

#include "kv/base/clock.h"
#include "tools/kvbench/measure/progress.h"
#include "tools/kvbench/ycsb/generators.h"

struct meter {
	const struct workload *workload;
	bool chained;    /* a step begins when the one before it ended */
	uint64_t now_ns; /* as of the last timed step that ended */
	uint64_t until_timed;
	struct progress progress;
	struct measurements measured;
};

/* Of one operation. */
struct timing {
	bool timed;
	uint64_t due_ns; /* 0 without a target */
};

static inline void meter_init(struct meter *meter, const struct workload *workload, bool pipelined)
{
	meter->workload = workload;
	/* Only where next to nothing happens between two steps. */
	meter->chained = !pipelined && workload->sample == 1 && workload->target == 0 &&
	                 !workload->status && !workload->verify && !workload->data_integrity &&
	                 workload->field_length_distribution == DISTRIBUTION_CONSTANT;
}

/* The gaps vary: a fixed one could fall on the same place in every batch of a pipeline. */
static inline bool meter_times_next(struct meter *meter, struct rng *rng)
{
	if (meter->until_timed > 0) {
		meter->until_timed--;
		return false;
	}
	if (meter->workload->sample > 1)
		meter->until_timed = rng_below(rng, 2 * meter->workload->sample - 1);
	return true;
}

static inline uint64_t meter_begin(const struct meter *meter, const struct timing *timing)
{
	return meter->chained || !timing->timed ? meter->now_ns : clock_now_ns();
}

/* Counts what ended at the last meter_end. */
static inline void meter_record(struct meter *meter, size_t index, enum outcome outcome,
                                const struct timing *timing, uint64_t began_ns)
{
	struct group *group = &meter->measured.groups[index];

	group->outcomes[outcome]++;
	if (!timing->timed)
		return;

	const enum interval interval = meter->workload->interval;
	const uint64_t intended_ns =
		meter->now_ns - (timing->due_ns != 0 ? timing->due_ns : began_ns);
	const uint64_t latency_ns =
		interval == INTERVAL_INTENDED ? intended_ns : meter->now_ns - began_ns;

	if (outcome != OUTCOME_OK) {
		histogram_record(&group->failed, latency_ns);
		return;
	}
	histogram_record(&group->succeeded, latency_ns);
	if (interval == INTERVAL_BOTH && index != GROUP_VERIFY)
		histogram_record(&group->intended, intended_ns);
	if (meter->workload->status)
		progress_add_latency(&meter->progress, index, latency_ns);
}

static inline void meter_end(struct meter *meter, size_t index, enum outcome outcome,
                             const struct timing *timing, uint64_t began_ns)
{
	if (timing->timed)
		meter->now_ns = clock_now_ns();
	meter_record(meter, index, outcome, timing, began_ns);
}

static inline void meter_count_operation(struct meter *meter, bool failed)
{
	meter->measured.operations++;
	meter->measured.failed_operations += failed;
	if (meter->workload->status)
		progress_add_operation(&meter->progress);
}

#endif
