#include "tools/kvbench/measurements.h"

#include <string.h>

static void merge_paths(rpkv_path_counts *target, const rpkv_path_counts *source)
{
	target->embedded_writes += source->embedded_writes;
	target->apm_appends += source->apm_appends;
	target->apm_puts += source->apm_puts;
	target->gpspm_writes += source->gpspm_writes;
	target->gpspm_messages += source->gpspm_messages;
	target->embedded_gets += source->embedded_gets;
	target->one_sided_gets += source->one_sided_gets;
	target->served_gets += source->served_gets;
	target->work_requests += source->work_requests;
	target->reconnects += source->reconnects;
}

static void merge_group(struct group *target, const struct group *source)
{
	for (size_t i = 0; i < OUTCOME_KINDS; i++)
		target->outcomes[i] += source->outcomes[i];
	histogram_merge(&target->succeeded, &source->succeeded);
	histogram_merge(&target->failed, &source->failed);
}

void measurements_merge(struct measurements *target, const struct measurements *source)
{
	target->operations += source->operations;
	target->failed_operations += source->failed_operations;
	if (target->first_failure[0] == '\0')
		memcpy(target->first_failure, source->first_failure, sizeof(target->first_failure));
	merge_paths(&target->paths, &source->paths);
	for (size_t i = 0; i < GROUP_COUNT; i++)
		merge_group(&target->groups[i], &source->groups[i]);
}
