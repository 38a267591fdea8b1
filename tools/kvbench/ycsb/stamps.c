#include "tools/kvbench/ycsb/stamps.h"

#include "kv/base/bytes.h"
#include "tools/kvbench/ycsb/generators.h"

#define STAMP_MAGIC UINT32_C(0x7662f6ab)

/* The length is in the seed, so that a value cut short is not whole. */
static struct rng body_of(const struct stamp *stamp, size_t length)
{
	struct rng rng = {(uint64_t)stamp->run << 32 | length};

	rng.state = rng_next(&rng) ^ stamp->key_number;
	rng.state = rng_next(&rng) ^ stamp->version;
	rng.state = rng_next(&rng);
	return rng;
}

void stamp_write(struct stamp stamp, char *value, size_t length)
{
	struct rng body = body_of(&stamp, length);
	uint64_t word = rng_next(&body);
	size_t at = sizeof(stamp);

	stamp.magic = STAMP_MAGIC;
	memcpy(value, &stamp, sizeof(stamp));
	/* The last word is apart, since only a copy of a fixed length needs no call. */
	for (; length - at > sizeof(word); at += sizeof(word), word = rng_next(&body))
		memcpy(value + at, &word, sizeof(word));
	memcpy(value + at, &(uint64_t){word}, length - at);
}

enum stamp_state stamp_read(const char *value, size_t length, struct stamp *stamp)
{
	*stamp = (struct stamp){0};
	copy_bytes(stamp, value, min_u64(length, sizeof(*stamp)));
	if (stamp->magic != STAMP_MAGIC)
		return STAMP_ABSENT;
	if (length < MIN_STAMPED_BYTES)
		return STAMP_TORN;

	struct rng body = body_of(stamp, length);
	uint64_t word = rng_next(&body);
	size_t at = sizeof(*stamp);

	for (; length - at > sizeof(word); at += sizeof(word), word = rng_next(&body))
		if (memcmp(value + at, &word, sizeof(word)) != 0)
			return STAMP_TORN;
	return memcmp(value + at, &(uint64_t){word}, length - at) == 0 ? STAMP_WHOLE : STAMP_TORN;
}
