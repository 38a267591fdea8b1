/* Defines CHECKSUMMER, on the widest vectors that the compiler may use in the including file. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kv/format/checksum.h"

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

/* XXH3 takes a long input in stripes, and scrambles its sums after each block of them. */
#define STRIPE ((size_t)XXH_STRIPE_LEN)
#define LAST_SECRET (XXH3_kSecret + sizeof(XXH3_kSecret) - STRIPE)
#define STRIPES_IN_BLOCK ((sizeof(XXH3_kSecret) - STRIPE) / XXH_SECRET_CONSUME_RATE)
#define BLOCK (STRIPES_IN_BLOCK * STRIPE)

/* The copy begins this far ahead, so that no load waits for the store that it depends on. */
#define COPY_LEAD (BLOCK + 8 * STRIPE)
#define PREFETCH_LEAD 8192

_Static_assert(COPY_LEAD <= FUSED_FROM_BYTES, "the first part is copied unasked");

static inline void add_stripe(uint64_t *sums, size_t number, const uint8_t *stripe)
{
	XXH3_accumulate_512(sums, stripe,
	                    XXH3_kSecret + number % STRIPES_IN_BLOCK * XXH_SECRET_CONSUME_RATE);
	if (number % STRIPES_IN_BLOCK == STRIPES_IN_BLOCK - 1)
		XXH3_scrambleAcc(sums, LAST_SECRET);
}

/* xxhash has no call that copies, so this drives its steps. test_checksum.c holds it to theirs. */
static uint64_t of_copy(const uint8_t *key, size_t key_length, uint8_t *copy, const uint8_t *value,
                        size_t value_length)
{
	_Alignas(STRIPE) uint64_t sums[] = XXH3_INIT_ACC;
	const size_t key_rest = key_length % STRIPE;
	size_t copied = COPY_LEAD - (uintptr_t)copy % STRIPE;
	size_t summed = 0;
	size_t number = 0;

	memcpy(copy, value, copied);
	for (; number < key_length / STRIPE; number++)
		add_stripe(sums, number, key + number * STRIPE);
	if (key_rest > 0) {
		uint8_t joint[STRIPE];

		summed = STRIPE - key_rest;
		memcpy(joint, key + number * STRIPE, key_rest);
		memcpy(joint + key_rest, copy, summed);
		add_stripe(sums, number++, joint);
	}
	for (; number % STRIPES_IN_BLOCK != 0; summed += STRIPE)
		add_stripe(sums, number++, copy + summed);
	for (; copied + BLOCK <= value_length; copied += BLOCK, summed += BLOCK) {
		const size_t lead =
			copied + BLOCK + PREFETCH_LEAD <= value_length ? PREFETCH_LEAD : 0;

#pragma GCC unroll 16
		for (size_t i = 0; i < STRIPES_IN_BLOCK; i++) {
			__builtin_prefetch(value + copied + i * STRIPE + lead, 0, 2);
			memcpy(copy + copied + i * STRIPE, value + copied + i * STRIPE, STRIPE);
			add_stripe(sums, i, copy + summed + i * STRIPE);
		}
	}
	memcpy(copy + copied, value + copied, value_length - copied);
	for (; summed + STRIPE < value_length; summed += STRIPE)
		add_stripe(sums, number++, copy + summed);
	XXH3_accumulate_512(sums, copy + value_length - STRIPE,
	                    LAST_SECRET - XXH_SECRET_LASTACC_START);
	return XXH3_mergeAccs(sums, XXH3_kSecret + XXH_SECRET_MERGEACCS_START,
	                      (key_length + value_length) * XXH_PRIME64_1);
}

const struct checksummer CHECKSUMMER = {of_one, of_pair, of_copy};
