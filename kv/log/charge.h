/* What a live record counts against the pool's capacity. docs/design.md gives the argument. */
#ifndef KV_LOG_CHARGE_H
#define KV_LOG_CHARGE_H

#include "kv/log/store.h"

/* What a record takes of a segment. */
static inline uint32_t footprint(uint64_t record_bytes)
{
	return (uint32_t)(record_bytes + sizeof(struct entry));
}

/* Whether a record can waste more of a segment's end than the budget's slack covers. */
static inline bool footprint_is_large(const struct store *store, uint32_t bytes)
{
	return bytes > store->segment_bytes / 128;
}

/* Its footprint, and its share of the gap that it may leave at a segment's end. */
static inline int64_t charge_of(const struct store *store, uint64_t record_bytes)
{
	const uint64_t segment = store->segment_bytes;
	const uint32_t bytes = footprint(record_bytes);

	if (!footprint_is_large(store, bytes) || bytes > segment)
		return bytes;
	/*
	 * Format 1 keeps the share that holds among equals, so that its pools hold what they did.
	 */
	if (superblock_first_format(&store->layout.super) < FORMAT_WITH_MIXED_CHARGES ||
	    bytes > segment / 2)
		return (int64_t)(segment / (segment / bytes));
	return (int64_t)(bytes * segment / (segment - min_u64(bytes, (segment - bytes) / 2)));
}

static inline uint32_t surcharge_of(const struct store *store, uint64_t record_bytes)
{
	return (uint32_t)charge_of(store, record_bytes) - footprint(record_bytes);
}

#endif
