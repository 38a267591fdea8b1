/* Glancing at a pipeline's next requests, from the one that is about to run. */
#ifndef SERVER_REDIS_AHEAD_H
#define SERVER_REDIS_AHEAD_H

#include "server/redis/base/client.h"

/*
 * A transaction reads as it runs, so a pipeline of them would wait for each cache miss in turn.
 * Returns the place in the input up to which this has overlapped them.
 */
size_t ahead_prefetch_keys(const struct redis *redis);

/* If all that have come, or those in `most_bytes`, have this name: where they end. Otherwise 0. */
size_t ahead_find_run(const struct redis *redis, struct word name, size_t most_bytes);

#endif
