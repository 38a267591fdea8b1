#include "tests/support/seeded.h"

#include <string.h>

/* SplitMix64, which gives unrelated streams even for neighbouring seeds. */
uint64_t seeded_next(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	uint64_t mixed = *state;
	mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
	return mixed ^ (mixed >> 31);
}

static size_t up_to_a_word(size_t length)
{
	return length < sizeof(uint64_t) ? length : sizeof(uint64_t);
}

void seeded_fill(void *target, size_t length, uint64_t seed)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = seeded_next(&seed);
		memcpy((char *)target + at, &word, up_to_a_word(length - at));
	}
}

bool seeded_matches(const void *bytes, size_t length, uint64_t seed)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = seeded_next(&seed);
		if (memcmp((const char *)bytes + at, &word, up_to_a_word(length - at)) != 0)
			return false;
	}
	return true;
}
