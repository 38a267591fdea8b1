#include "kv/log/stamps.h"

#define CLOCK_START_MS UINT64_C(1767225600000) /* the first day of 2026 */
/* At this rate, versions fit a double, as in JSON, until 2060, and a stamp until 2095. */
#define STAMPS_PER_MS 8192
#define HIGHEST_CLOCK_STAMP (STAMP_SEQUENCE / 4)

#define SMALLEST_STEP (UINT64_C(1) << 10)
#define LARGEST_STEP (UINT64_C(1) << 20)
#define COPY_GAP (UINT64_C(1) << 40)

/* 0 if the clock is plainly wrong. */
static uint64_t stamp_by_clock(const struct store *store)
{
	const uint64_t elapsed_ms = store_wall_ms(store) - CLOCK_START_MS;

	return elapsed_ms < HIGHEST_CLOCK_STAMP / STAMPS_PER_MS ? elapsed_ms * STAMPS_PER_MS : 0;
}

void stamps_begin(struct store *store)
{
	const uint64_t ceiling = store->state.stamp_ceiling;
	const uint64_t by_clock = stamp_by_clock(store);

	store_relaxed(&store->stamp_ceiling, ceiling);
	/* Where the clock is no help, chance makes it unlikely that two copies begin alike. */
	store->stamp_at_open =
		by_clock >= ceiling ? by_clock : ceiling - 1 + store_random(store) % LARGEST_STEP;
	for (uint32_t i = 0; i < store->writer_count; i++)
		store->writers[i].last_stamp = store->stamp_at_open;
}

int stamps_cover(struct store *store, uint64_t stamp)
{
	/* The step grows with use, or many short opens would carry the ceiling past the clock. */
	const uint64_t used = stamp - min_u64(store->stamp_at_open, stamp);
	int status = RPKV_OK;

	lock_acquire(&store->state_lock);
	if (stamp >= load_relaxed(&store->stamp_ceiling)) {
		store->state.stamp_ceiling =
			stamp + min_u64(max_u64(used, SMALLEST_STEP), LARGEST_STEP);
		status = store_write_state(store);
		if (status == RPKV_OK)
			atomic_store(&store->stamp_ceiling, store->state.stamp_ceiling);
	}
	lock_release(&store->state_lock);
	return status;
}

/*
 * Where the source is ahead of the clock, the clock will not part the two. The copy then leaps,
 * by a random distance so that two restores of one backup are parted too.
 */
uint64_t stamps_ceiling_of_copy(const struct store *store, uint64_t source_ceiling)
{
	if (source_ceiling <= stamp_by_clock(store))
		return source_ceiling;
	return source_ceiling + COPY_GAP + store_random(store) % COPY_GAP;
}
