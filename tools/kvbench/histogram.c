#include "tools/kvbench/histogram.h"

#include <math.h>

#include "kv/base/bytes.h"

#define BUCKETS_PER_POWER (UINT64_C(1) << HISTOGRAM_PRECISION_BITS)

static size_t bucket_of(uint64_t value)
{
	const int shift =
		63 - HISTOGRAM_PRECISION_BITS - __builtin_clzll(value | BUCKETS_PER_POWER);

	return (size_t)shift * BUCKETS_PER_POWER + (value >> shift);
}

uint64_t histogram_bucket_top(size_t bucket)
{
	const size_t shift = max_u64(bucket / BUCKETS_PER_POWER, 1) - 1;

	return ((bucket - shift * BUCKETS_PER_POWER + 1) << shift) - 1;
}

void histogram_record(struct histogram *histogram, uint64_t value)
{
	histogram->min = histogram->count == 0 ? value : min_u64(histogram->min, value);
	histogram->max = max_u64(histogram->max, value);
	histogram->count++;
	histogram->sum += value;
	histogram->buckets[bucket_of(value)]++;
}

void histogram_merge(struct histogram *target, const struct histogram *source)
{
	if (source->count == 0)
		return;
	target->min = target->count == 0 ? source->min : min_u64(target->min, source->min);
	target->max = max_u64(target->max, source->max);
	target->count += source->count;
	target->sum += source->sum;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		target->buckets[i] += source->buckets[i];
}

uint64_t histogram_percentile(const struct histogram *histogram, double percentile)
{
	const uint64_t rank =
		max_u64((uint64_t)ceil(percentile * (double)histogram->count / 100), 1);
	uint64_t seen = 0;

	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->buckets[i];
		if (seen >= rank)
			return min_u64(histogram_bucket_top(i), histogram->max);
	}
	return histogram->max;
}
