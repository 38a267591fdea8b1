/* The end of --verify: reading every record, since the run may not have read what it lost. */
#ifndef TOOLS_KVBENCH_YCSB_SWEEP_H
#define TOOLS_KVBENCH_YCSB_SWEEP_H

#include "tools/kvbench/worker.h"

/* Adds what it finds to `measured`. The workers must have ended. */
void sweep_records(const struct job *job, void *handle, struct measurements *measured);

#endif
