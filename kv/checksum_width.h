/* Defines CHECKSUMMER, on the widest vectors that the compiler may use in the including file. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kv/checksum.h"

static uint64_t of_one(const void *bytes, size_t length)
{
	return XXH3_64bits(bytes, length);
}

static uint64_t of_pair(const void *key, size_t key_length, const void *value, size_t value_length)
{
	XXH3_state_t state;

	XXH3_INITSTATE(&state);
	XXH3_64bits_reset(&state);
	XXH3_64bits_update(&state, key, key_length);
	XXH3_64bits_update(&state, value, value_length);
	return XXH3_64bits_digest(&state);
}

const struct checksummer CHECKSUMMER = {of_one, of_pair};
