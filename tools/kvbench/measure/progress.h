/* The status lines of -s, in YCSB's form. */
#ifndef TOOLS_KVBENCH_MEASURE_PROGRESS_H
#define TOOLS_KVBENCH_MEASURE_PROGRESS_H

#include "kv/base/wait.h"
#include "tools/kvbench/measure/measurements.h"

/* What a thread has done since the last line. Zeroed, it is empty. */
struct progress {
	struct lock lock;
	uint64_t operations;
	struct histogram latencies[GROUP_COUNT];
};

void progress_add_latency(struct progress *progress, size_t group, uint64_t latency_ns);
void progress_add_operation(struct progress *progress);

/* Zeroed, it stands at the start of the run. It is large: keep it off the stack. */
struct progress_printer {
	uint64_t operations;
	uint64_t elapsed_ns;
	struct progress interval;
};

/* Empties a running thread's progress into the next line. */
void progress_collect(struct progress_printer *printer, struct progress *progress);

/* To standard error. */
void progress_print(struct progress_printer *printer, const struct workload *workload,
                    uint64_t elapsed_ns);

#endif
