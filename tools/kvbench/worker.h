/* One thread's share of a workload, on its own handle. */
#ifndef TOOLS_KVBENCH_WORKER_H
#define TOOLS_KVBENCH_WORKER_H

#include "tools/kvbench/driver.h"
#include "tools/kvbench/measure/progress.h"
#include "tools/kvbench/ycsb/keys.h"
#include "tools/kvbench/ycsb/verifier.h"

/* What the workers have in common. */
struct job {
	const struct driver *driver;
	const struct store_settings *settings;
	const struct workload *workload;
	struct key_chooser keys;
	struct verifier *verifier; /* NULL without --verify */
};

struct worker;

/* The worker owns `handle` if this succeeds. `index` counts the threads from 0. */
int worker_create(const struct job *job, void *handle, uint64_t index, struct worker **created);

/* Works until its share is done, the deadline passes or the store stops taking requests. */
void worker_run(struct worker *worker, uint64_t deadline_ns);

/* Works until the deadline without using up its share. If nothing fails, it counts nothing. */
void worker_warm_up(struct worker *worker, uint64_t deadline_ns);

const struct measurements *worker_measurements(const struct worker *worker);
struct progress *worker_progress(struct worker *worker);

/* Takes NULL. */
void worker_destroy(struct worker *worker);

#endif
