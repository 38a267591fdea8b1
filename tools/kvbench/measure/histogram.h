/* Latencies in nanoseconds. Each power of two has 128 buckets, so the error is under 0.8%. */
#ifndef TOOLS_KVBENCH_MEASURE_HISTOGRAM_H
#define TOOLS_KVBENCH_MEASURE_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

#include "kv/base/bytes.h"

#define HISTOGRAM_PRECISION_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS)

/* Zeroed, it is empty. */
struct histogram {
	uint64_t count;
	uint64_t sum;
	uint64_t min;
	uint64_t max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

#define BUCKETS_PER_POWER (UINT64_C(1) << HISTOGRAM_PRECISION_BITS)

static inline size_t histogram_bucket_of(uint64_t value)
{
	const int shift =
		63 - HISTOGRAM_PRECISION_BITS - __builtin_clzll(value | BUCKETS_PER_POWER);

	return (size_t)shift * BUCKETS_PER_POWER + (value >> shift);
}

static inline void histogram_record(struct histogram *histogram, uint64_t value)
{
	histogram->min = histogram->count == 0 ? value : min_u64(histogram->min, value);
	histogram->max = max_u64(histogram->max, value);
	histogram->count++;
	histogram->sum += value;
	histogram->buckets[histogram_bucket_of(value)]++;
}

void histogram_merge(struct histogram *target, const struct histogram *source);

/* The largest value that the bucket counts. */
uint64_t histogram_bucket_top(size_t bucket);

/* The top of the bucket that holds the percentile, or the maximum if that is less. */
uint64_t histogram_percentile(const struct histogram *histogram, double percentile);

#endif
