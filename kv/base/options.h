/* Taking an options struct, which begins with its own size, from a program of any release. */
#ifndef KV_BASE_OPTIONS_H
#define KV_BASE_OPTIONS_H

#include "kv/base/bytes.h"
#include "kv/base/error.h"

#define LARGEST_OPTIONS 4096

#define fail_newer_option()                                                                        \
	fail(RPKV_UNSUPPORTED, "an option is newer than rpkv %s; upgrade the library", RPKV_VERSION)

/*
 * Fields that the caller lacks keep their values, and so does the size, so that the copy can be
 * passed on. What the caller has beyond `size` must be zero.
 */
static inline int options_copy(void *options, size_t size, const void *given,
                               const char *initialiser)
{
	const uint64_t given_size = load_u64(given);

	if (given_size < sizeof(size_t) || given_size > LARGEST_OPTIONS)
		return fail(RPKV_INVALID, "the options are not initialised; begin with %s",
		            initialiser);
	for (size_t i = size; i < given_size; i++)
		if (((const uint8_t *)given)[i] != 0)
			return fail_newer_option();
	memcpy((uint8_t *)options + sizeof(size_t), (const uint8_t *)given + sizeof(size_t),
	       min_u64(size, given_size) - sizeof(size_t));
	return RPKV_OK;
}

#endif
