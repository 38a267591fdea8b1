/*
 * Keeping stamps, which are the versions that users see, from ever repeating.
 *
 * Within one pool, a durable ceiling does that. A restored backup has an old ceiling, and cannot
 * know how far its source went on. So each open also starts from the clock, which runs faster than
 * writers use stamps up.
 */
#ifndef KV_LOG_STAMPS_H
#define KV_LOG_STAMPS_H

#include "kv/log/store.h"

/* Sets where the writers begin, once the pool's state has been read. */
void stamps_begin(struct store *store);

/* Makes the durable ceiling exceed `stamp`. */
int stamps_cover(struct store *store, uint64_t stamp);

/* The ceiling for a copy of a pool that has this one. */
uint64_t stamps_ceiling_of_copy(const struct store *store, uint64_t source_ceiling);

#endif
