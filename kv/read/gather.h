/*
 * Reading many keys at once. Each key costs two cache misses, its bucket's and its record's, and a
 * CPU overlaps only those that are a few instructions apart. So the work goes stage by stage over
 * a run of keys, and not key by key.
 */
#ifndef KV_READ_GATHER_H
#define KV_READ_GATHER_H

#include "kv/read/read.h"

#define GATHER_MOST_KEYS 128

struct gather {
	size_t count;
	struct key keys[GATHER_MOST_KEYS]; /* the caller fills in these two fields */

	size_t located;
	uint64_t shard_versions[GATHER_MOST_KEYS];
	uint64_t slots[GATHER_MOST_KEYS]; /* the first with the key's tag, or 0 */
	const uint8_t *records[GATHER_MOST_KEYS];
};

/* Starts fetching the keys' buckets. */
void gather_begin(const struct store *store, struct gather *gather);

/* Makes sure that this key has its slot, and fetches the records of the next few. */
void gather_locate(const struct store *store, struct gather *gather, size_t index);

/*
 * Appends the items of a few keys from `first` on, while `out` is shorter than `limit`, and
 * returns how many. It stops before a key that needs any judgement: one that is absent, damaged,
 * long or perhaps expired, or that a writer is near. That one is for read_item.
 */
size_t gather_items(const struct store *store, struct gather *gather, size_t first, size_t limit,
                    struct buffer *out);

#endif
