/* Bounding a piece of work by time, so that its thread soon serves others again. */
#ifndef KV_LOG_STEP_H
#define KV_LOG_STEP_H

#include "kv/log/store.h"

/* The clock counts whole milliseconds, so a step has between one and two. */
#define STEP_TICKS_MS 2
#define UNITS_PER_LOOK 32

/* A unit is about one record's lookup. */
struct step {
	const struct store *store;
	uint64_t units;
	uint64_t most_units;
	uint64_t next_look;
	uint64_t until_ms; /* 0 until the first look, which a short step never takes */
};

static inline struct step step_begin(const struct store *store, uint64_t most_units)
{
	return (struct step){.store = store, .most_units = most_units, .next_look = 1};
}

static inline void step_add_units(struct step *step, uint64_t units)
{
	step->units += units;
}

/* Call it before each unit. It always allows the first. */
static inline bool step_goes_on(struct step *step)
{
	if (step->units >= step->most_units)
		return false;
	if (step->units++ < step->next_look)
		return true;

	const uint64_t now_ms = store_steady_ms(step->store);

	/* On a disk, any unit may have waited for a page. */
	step->next_look = step->units +
	                  (step->store->layout.platform.read_ahead != NULL ? 0 : UNITS_PER_LOOK);
	if (step->until_ms == 0)
		step->until_ms = now_ms + STEP_TICKS_MS;
	return now_ms < step->until_ms;
}

#endif
