#include "tests/sim/tally.h"

#include "tests/sim/peer.h"

static uint64_t *place_of(uint64_t *hashes, size_t capacity, uint64_t hash)
{
	size_t position = hash % capacity;

	while (hashes[position] != 0 && hashes[position] != hash)
		position = (position + 1) % capacity;
	return &hashes[position];
}

static void grow(struct tally *tally)
{
	const size_t capacity = 2 * tally->capacity + 1024;
	uint64_t *hashes = must_have(calloc(capacity, sizeof(*hashes)));

	for (size_t i = 0; i < tally->capacity; i++)
		if (tally->hashes[i] != 0)
			*place_of(hashes, capacity, tally->hashes[i]) = tally->hashes[i];
	free(tally->hashes);
	tally->hashes = hashes;
	tally->capacity = capacity;
}

void tally_state(struct tally *tally, uint64_t hash)
{
	if (tally->distinct_states >= tally->capacity / 2)
		grow(tally);

	uint64_t *place = place_of(tally->hashes, tally->capacity, hash);

	tally->distinct_states += *place != hash;
	*place = hash;
}

void tally_free(struct tally *tally)
{
	free(tally->hashes);
	*tally = (struct tally){0};
}
