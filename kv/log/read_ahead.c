#include "kv/log/read_ahead.h"

#include "kv/log/segment.h"

#define INDEXES_AHEAD 32
#define WALK_AHEAD_BYTES (8 * MIB)
/* So many single pages take a disk about as long as a whole segment. */
#define POPULAR_TOUCHES 16

void read_segment_ahead(const struct store *store, const struct segment *segment)
{
	if (load_relaxed(&segment->count) > 0)
		read_range_ahead(store, segment->base, store->segment_bytes);
}

void read_segments_ahead(const struct store *store, uint32_t first)
{
	const uint64_t end =
		min_u64(first + 2 + WALK_AHEAD_BYTES / store->segment_bytes, store->segment_count);

	for (uint32_t i = first; i < end && reads_may_wait(store); i++)
		read_segment_ahead(store, &store->segments[i]);
}

void read_indexes_ahead(const struct store *store, uint32_t segment)
{
	const uint64_t end = min_u64(segment + INDEXES_AHEAD + 1, store->segment_count);

	for (uint32_t i = segment == 0 ? 0 : segment + INDEXES_AHEAD; i < end; i++) {
		const uint32_t limit = segment_limit(store, &store->segments[i]);

		read_range_ahead(store, store->segments[i].base + limit,
		                 store->segment_bytes - limit);
	}
}

void read_ahead_count_touch(const struct store *store, struct segment *segment)
{
	if (load_relaxed(&segment->touches) < POPULAR_TOUCHES &&
	    atomic_fetch_add(&segment->touches, 1) + 1 == POPULAR_TOUCHES)
		read_segment_ahead(store, segment);
}
