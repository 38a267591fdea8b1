/*
 * The cleaner copies the live records out of one segment at a time, and frees it.
 *
 * One at a time is what makes dropping a tombstone safe. A tombstone is forgotten once the cleaner
 * has passed the last value that it hides, but its bytes go only with that victim or a later one.
 */
#ifndef KV_RECLAIM_CLEAN_H
#define KV_RECLAIM_CLEAN_H

#include "kv/log/store.h"

/* Whether free segments are scarce enough for cleaning in the background. */
static inline bool clean_is_due(const struct store *store)
{
	return load_relaxed(&store->free_segments) <= store->scarce_segments;
}

/* A step in proportion to the bytes just written. Returns whether there was work. */
bool clean_step(struct store *store, uint64_t written_bytes);

/* A writer's share of the cleaning. */
void clean_after_writing(struct store *store, uint64_t written_bytes);

/* A step for a thread with nothing else to do. Returns whether there was work. */
bool clean_ahead(struct store *store);

/* Frees one segment now, if any would give back at least `least_gain` bytes. */
bool clean_one(struct store *store, uint32_t least_gain);

/* Under the cleaner's lock: makes this segment, which is taken and closed, the one to copy into. */
void clean_aim_at(struct store *store, struct segment *target);

/* Cleans and frees this segment, unless somebody is using it. */
void clean_segment(struct store *store, struct segment *segment);

/* Finishes the victim under way, and closes the cleaner's lease. */
void clean_rest(struct store *store);

/* Frees one of the first so many segments, however full it is, if there is room for its records. */
void clean_one_below(struct store *store, uint32_t limit);

#endif
