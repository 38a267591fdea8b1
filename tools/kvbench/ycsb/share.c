#include "tools/kvbench/ycsb/share.h"

/* An even split, with the remainder going to the first threads. */
static uint64_t share_of(const struct workload *workload, uint64_t index)
{
	const uint64_t total = workload_operations(workload);

	if (total == 0)
		return UINT64_MAX;
	return total / workload->thread_count + (index < total % workload->thread_count ? 1 : 0);
}

static uint64_t scan_lengths_of(const struct workload *workload)
{
	return workload->max_scan_length - workload->min_scan_length + 1;
}

uint64_t share_scan_length(const struct share *share, struct rng *rng)
{
	const struct workload *workload = share->keys.workload;

	return workload->min_scan_length +
	       (workload->scan_length_distribution == DISTRIBUTION_ZIPFIAN
	                ? zipfian_rank(&share->scan_lengths, rng_unit(rng))
	                : rng_below(rng, scan_lengths_of(workload)));
}

void share_init(struct share *share, const struct key_chooser *keys, uint64_t index)
{
	const struct workload *workload = keys->workload;
	double weight = 0;

	share->remaining = share_of(workload, index);
	share->next_load_key = workload->insert_start + index;
	share->keys = *keys;
	if (workload->weights[OPERATION_SCAN] > 0 &&
	    workload->scan_length_distribution == DISTRIBUTION_ZIPFIAN)
		zipfian_init(&share->scan_lengths, scan_lengths_of(workload));
	for (size_t i = 0; i < OPERATION_KINDS; i++) {
		weight += workload->weights[i];
		share->cumulative_weights[i] = weight;
	}
}

static enum operation choose_operation(const struct share *share, struct rng *rng)
{
	const double *cumulative = share->cumulative_weights;
	const double drawn = rng_unit(rng) * cumulative[OPERATION_KINDS - 1];
	unsigned operation = 0;

	/* Counted rather than searched: the branch could not be predicted. */
	for (size_t i = 0; i < OPERATION_KINDS - 1; i++)
		operation += drawn >= cumulative[i];
	return (enum operation)operation;
}

enum operation share_next(struct share *share, struct rng *rng, uint64_t *key_number)
{
	const struct workload *workload = share->keys.workload;

	share->remaining--;
	if (workload->phase == PHASE_LOAD) {
		/* Threads interleave, so that they need no shared counter. */
		*key_number = share->next_load_key;
		share->next_load_key += workload->thread_count;
		return OPERATION_INSERT;
	}

	const enum operation operation = choose_operation(share, rng);

	*key_number = operation == OPERATION_INSERT ? key_space_claim_insert(share->keys.space)
	                                            : key_chooser_next(&share->keys, rng);
	return operation;
}
