/* Small arithmetic on sizes, and unaligned access to stored and sent fields. */
#ifndef KV_BASE_BYTES_H
#define KV_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
               "the pool and the protocol are little-endian structs, and pools are mapped whole");

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define CACHE_LINE 64
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* On the path of every call: all that it calls in its own file is compiled into it. */
#define FLATTENED __attribute__((flatten))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline uint64_t load_u64(const void *source)
{
	uint64_t value;

	memcpy(&value, source, sizeof(value));
	return value;
}

/* memcpy that takes NULL for an empty source, as the public calls do. */
static inline void copy_bytes(void *target, const void *source, size_t length)
{
	if (length > 0)
		memcpy(target, source, length);
}

#endif
