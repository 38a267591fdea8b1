/* Spreading one piece of work over the processor's cores. */
#ifndef KV_BASE_PARALLEL_H
#define KV_BASE_PARALLEL_H

#include <stdint.h>

#define MOST_PARTS 8

/* How many cores this thread may run on, up to MOST_PARTS. */
uint32_t parallel_cores(void);

/*
 * Calls `work` for each part, the first on this thread, and returns when all are done. A part that
 * gets no thread runs here too.
 */
void parallel_run(uint32_t parts, void (*work)(void *context, uint32_t part), void *context);

#endif
