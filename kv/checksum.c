#include "kv/checksum.h"

/* This header turns the calls below into ones that choose by the CPU. Only x86 has a choice. */
#if __has_include(<xxh_x86dispatch.h>) && defined(__x86_64__)
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include "kv/base/error.h"

uint64_t checksum_of_long(const void *bytes, size_t length)
{
	return XXH3_64bits(bytes, length);
}

int checksum_of_pair(const void *key, size_t key_length, const void *value, size_t value_length,
                     uint64_t *checksum)
{
	XXH3_state_t *state = XXH3_createState();

	if (state == NULL)
		return fail_memory();
	XXH3_64bits_reset(state);
	XXH3_64bits_update(state, key, key_length);
	XXH3_64bits_update(state, value, value_length);
	*checksum = XXH3_64bits_digest(state);
	XXH3_freeState(state);
	return RPKV_OK;
}
