/* Field lengths drawn from YCSB's histogram file: `BlockSize N`, then lines of `BUCKET COUNT`. */
#ifndef TOOLS_KVBENCH_YCSB_LENGTHS_H
#define TOOLS_KVBENCH_YCSB_LENGTHS_H

#include <stddef.h>

#include "tools/kvbench/ycsb/generators.h"

#define MAX_LENGTH_BUCKETS 4096

struct length_histogram {
	size_t count;
	uint64_t longest;
	uint32_t lengths[MAX_LENGTH_BUCKETS];
	uint64_t cumulative[MAX_LENGTH_BUCKETS];
};

int length_histogram_load(struct length_histogram *histogram, const char *path);
uint64_t length_histogram_draw(const struct length_histogram *histogram, struct rng *rng);

#endif
