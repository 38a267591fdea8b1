#include "tools/kvbench/measure/histogram.h"

#include <math.h>

uint64_t histogram_bucket_top(size_t bucket)
{
	const size_t shift = max_u64(bucket / BUCKETS_PER_POWER, 1) - 1;

	return ((bucket - shift * BUCKETS_PER_POWER + 1) << shift) - 1;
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
