/* Running a workload on its threads, and timing it. */
#ifndef TOOLS_KVBENCH_RUNNER_H
#define TOOLS_KVBENCH_RUNNER_H

#include "tools/kvbench/driver.h"
#include "tools/kvbench/measure/measurements.h"

struct run_result {
	struct store_description store;
	uint64_t elapsed_ns; /* without opening and closing the store */
	uint64_t client_cpu_ns;
	uint64_t server_cpu_ns;
	bool knows_server_cpu; /* not of an embedded store, nor of a server that went away */
	struct measurements measured;
};

/* Fills a zeroed `result`. It fails if the run cannot begin; failed operations are results. */
int runner_run(const struct driver *driver, const struct store_settings *settings,
               const struct workload *workload, struct run_result *result);

#endif
