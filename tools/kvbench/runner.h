/* Running a workload on its threads, and timing it. */
#ifndef TOOLS_KVBENCH_RUNNER_H
#define TOOLS_KVBENCH_RUNNER_H

#include "tools/kvbench/driver.h"
#include "tools/kvbench/measurements.h"

struct run_result {
	struct store_description store;
	uint64_t elapsed_ns; /* without opening and closing the store */
	struct measurements measured;
};

/* Fills a zeroed `result`. It fails if the run cannot begin; failed operations are results. */
int runner_run(const struct driver *driver, const struct store_settings *settings,
               const struct workload *workload, struct run_result *result);

#endif
