/* A platform on memory that loses nothing, with a seeded generator and a clock that tests set. */
#ifndef TESTS_SIM_PLAIN_MEMORY_H
#define TESTS_SIM_PLAIN_MEMORY_H

#include "kv/format/layout.h"
#include "tests/support/seeded.h"

/* The platform's context. A test that replaces a call can put this first in a larger one. */
struct plain_memory {
	uint64_t now_ms;
	int64_t wrong_by_ms; /* how much of `now_ms` comes from setting the clock */
	uint64_t random;
};

static inline int plain_write(void *context, void *target, const void *source, size_t length)
{
	(void)context;
	memcpy(target, source, length);
	return 0;
}

static inline int plain_prepare(void *context, void *address, size_t length, bool unused)
{
	(void)context;
	if (unused)
		memset(address, 0, length);
	return 0;
}

static inline bool plain_is_held(void *context, const void *address, size_t length)
{
	(void)context;
	(void)address;
	(void)length;
	return false;
}

static inline uint64_t plain_wall_ms(void *context)
{
	return ((struct plain_memory *)context)->now_ms;
}

static inline uint64_t plain_steady_ms(void *context)
{
	const struct plain_memory *memory = context;

	return memory->now_ms - (uint64_t)memory->wrong_by_ms;
}

static inline uint64_t plain_random(void *context)
{
	return seeded_next(&((struct plain_memory *)context)->random) | 1;
}

/* The caller adds `persist`, which is where each test looks. */
static inline struct platform plain_platform(struct plain_memory *memory)
{
	*memory = (struct plain_memory){.now_ms = 1000};
	return (struct platform){.context = memory,
	                         .write = plain_write,
	                         .prepare = plain_prepare,
	                         .is_client_locked = plain_is_held,
	                         .wall_ms = plain_wall_ms,
	                         .steady_ms = plain_steady_ms,
	                         .random = plain_random};
}

#endif
