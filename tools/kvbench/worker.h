/* One thread's share of a workload, on its own handle. */
#ifndef TOOLS_KVBENCH_WORKER_H
#define TOOLS_KVBENCH_WORKER_H

#include "tools/kvbench/driver.h"
#include "tools/kvbench/keys.h"
#include "tools/kvbench/measurements.h"

struct worker;

/* The worker owns `handle` if this succeeds. `index` counts the threads from 0. */
int worker_create(const struct driver *driver, void *handle, uint32_t depth,
                  const struct key_chooser *keys, uint64_t index, struct worker **created);

/* Works until its share is done, the deadline passes or the store stops taking requests. */
void worker_run(struct worker *worker, uint64_t deadline_ns);

const struct measurements *worker_measurements(const struct worker *worker);

/* Takes NULL. */
void worker_destroy(struct worker *worker);

#endif
