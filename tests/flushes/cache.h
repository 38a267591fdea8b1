/* A model of the caches under the real flush calls: what is durable, and what is not yet. */
#ifndef TESTS_FLUSHES_CACHE_H
#define TESTS_FLUSHES_CACHE_H

#include <stdbool.h>
#include <stddef.h>

/* Forgets all that was flushed. */
void cache_reset(void);

/* Whether the whole range was flushed or streamed and then fenced, or synced. */
bool cache_made_durable(const void *address, size_t length);

/* Whether a flush or a streaming copy still awaits its fence. */
bool cache_is_draining(void);

/* Runs once, at the next full fence: what another core does at the worst moment. */
void cache_at_full_fence(void (*action)(void *context), void *context);

#endif
