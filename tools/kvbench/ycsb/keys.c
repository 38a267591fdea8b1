#include "tools/kvbench/ycsb/keys.h"

#include <math.h>

void key_space_init(struct key_space *space, const struct workload *workload)
{
	memset(space, 0, sizeof(*space));
	space->settled = workload->record_count;
	space->next_insert = workload->record_count;
}

uint64_t key_space_claim_insert(struct key_space *space)
{
	return atomic_fetch_add_explicit(&space->next_insert, 1, memory_order_relaxed);
}

bool key_space_fits_insert(const struct key_space *space, uint64_t number)
{
	return number - space->settled < INSERT_WINDOW;
}

void key_space_finish_insert(struct key_space *space, uint64_t number)
{
	lock_acquire(&space->lock);

	uint64_t settled = space->settled;

	space->finished[number % INSERT_WINDOW] = true;
	while (space->finished[settled % INSERT_WINDOW])
		space->finished[settled++ % INSERT_WINDOW] = false;
	atomic_store_explicit(&space->settled, settled, memory_order_release);
	lock_release(&space->lock);
}

void key_chooser_init(struct key_chooser *chooser, const struct workload *workload,
                      struct key_space *space)
{
	const double expected_inserts =
		(double)workload->operation_count * fmin(workload->weights[OPERATION_INSERT], 1000);

	*chooser = (struct key_chooser){.workload = workload, .space = space};
	if (workload->phase == PHASE_LOAD)
		return;
	/* The extra key is YCSB's inclusive bound, and it decides which keys are hot. */
	chooser->scrambled_keys = workload->insert_count + (uint64_t)(2 * expected_inserts) + 1;
	chooser->hot_keys =
		(uint64_t)((double)workload->insert_count * workload->hot_data_fraction);
	chooser->exponential_mean =
		(double)workload->record_count * workload_exponential_mean(workload);
	if (workload->request_distribution == DISTRIBUTION_LATEST)
		zipfian_init(&chooser->zipfian, max_u64(workload->record_count - 1, 1));
	else
		zipfian_init_scrambled(&chooser->zipfian);
}

static uint64_t draw_hotspot(const struct key_chooser *chooser, struct rng *rng)
{
	const uint64_t hot = chooser->hot_keys;
	const uint64_t cold = chooser->workload->insert_count - hot;

	if (cold == 0 || (hot > 0 && rng_unit(rng) < chooser->workload->hot_operation_fraction))
		return rng_below(rng, hot);
	return hot + rng_below(rng, cold);
}

/* It may lie above `newest`, and is then drawn again. */
static uint64_t draw(struct key_chooser *chooser, struct rng *rng, uint64_t newest)
{
	const uint64_t first = chooser->workload->insert_start;
	const uint64_t count = chooser->workload->insert_count;

	switch (chooser->workload->request_distribution) {
	case DISTRIBUTION_ZIPFIAN:
		return first + ycsb_hash(zipfian_rank(&chooser->zipfian, rng_unit(rng))) %
		                       chooser->scrambled_keys;
	case DISTRIBUTION_LATEST:
		zipfian_grow(&chooser->zipfian, newest);
		return newest - zipfian_rank(&chooser->zipfian, rng_unit(rng));
	case DISTRIBUTION_HOTSPOT:
		return first + draw_hotspot(chooser, rng);
	case DISTRIBUTION_SEQUENTIAL:
		return first + chooser->space->next_sequential++ % count;
	default: { /* exponential */
		const double age = -log(1 - rng_unit(rng)) * chooser->exponential_mean;

		return age < (double)(newest + 1) ? newest - (uint64_t)age : UINT64_MAX;
	}
	}
}

/* Out of line, so that the uniform draw does not pay for its registers. */
__attribute__((noinline)) static uint64_t draw_until_settled(struct key_chooser *chooser,
                                                             struct rng *rng)
{
	for (;;) {
		const uint64_t newest =
			atomic_load_explicit(&chooser->space->settled, memory_order_acquire) - 1;
		const uint64_t number = draw(chooser, rng, newest);

		if (number <= newest)
			return number;
	}
}

uint64_t key_chooser_next(struct key_chooser *chooser, struct rng *rng)
{
	const struct workload *workload = chooser->workload;

	if (workload->request_distribution != DISTRIBUTION_UNIFORM)
		return draw_until_settled(chooser, rng);
	return workload->insert_start + rng_below(rng, workload->insert_count);
}
