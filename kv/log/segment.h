/* One segment: records from the bottom up, and their hash index from the top down. */
#ifndef KV_LOG_SEGMENT_H
#define KV_LOG_SEGMENT_H

#include "kv/log/charge.h"

#define MOST_UNFLUSHED_ENTRY_BYTES (512 * KIB)
/* Lower, since a cleaner fills this so often that its flushes would make the tail of the puts. */
#define MOST_UNFLUSHED_RECORD_BYTES (32 * KIB)

static inline struct entry *segment_entry(const struct store *store, const struct segment *segment,
                                          uint32_t number)
{
	return (struct entry *)(segment->base + store->segment_bytes) - 1 - number;
}

/* Where the index begins. */
static inline uint32_t segment_limit(const struct store *store, const struct segment *segment)
{
	return store->segment_bytes -
	       load_relaxed(&segment->count) * (uint32_t)sizeof(struct entry);
}

static inline uint32_t segment_room(const struct store *store, const struct segment *segment)
{
	return segment_limit(store, segment) - segment->tail;
}

static inline uint64_t segment_entry_check(const struct segment *segment, const struct entry *entry,
                                           uint32_t number)
{
	return seeded_checksum_of(entry, sizeof(*entry), segment->stored.nonce + number);
}

static inline void segment_add_surcharge(const struct store *store, struct segment *segment,
                                         uint64_t record_bytes)
{
	if (footprint_is_large(store, footprint(record_bytes)))
		atomic_fetch_add(&segment->surcharge, surcharge_of(store, record_bytes));
}

/* Indexes the record at the tail, and moves the tail past it. The entry is not yet durable. */
static inline void segment_add(const struct store *store, struct segment *segment,
                               struct entry entry)
{
	const uint32_t count = load_relaxed(&segment->count);

	*segment_entry(store, segment, count) = entry;
	/*
	 * Summed from our own copy, so that damage before the next checkpoint is not vouched for.
	 */
	segment->unsealed_sum += segment_entry_check(segment, &entry, count);
	segment_add_surcharge(store, segment, entry.size);
	segment->tail += entry.size;
	atomic_store_explicit(&segment->count, count + 1, memory_order_release);
}

static inline void segment_add_dead(const struct store *store, struct segment *segment,
                                    uint64_t record_bytes)
{
	atomic_fetch_add_explicit(&segment->dead_bytes, footprint(record_bytes),
	                          memory_order_relaxed);
	if (footprint_is_large(store, footprint(record_bytes)))
		atomic_fetch_sub(&segment->surcharge, surcharge_of(store, record_bytes));
}

static inline bool segment_entry_is_sound(const struct segment *segment, const struct entry *entry)
{
	return entry->offset % 8 == 0 && entry->size % 8 == 0 &&
	       entry->size >= sizeof(struct record) &&
	       (uint64_t)entry->offset + entry->size <= segment->tail;
}

/* The entry of the record at `offset`, or NULL. */
const struct entry *segment_find_entry(const struct store *store, const struct segment *segment,
                                       uint32_t offset);

/* A stored record whose header and key agree with the engine's check. */
struct stamped {
	struct record header;
	struct key key;
	uint64_t expiry_ms;
};

bool segment_load_stamped(const struct store *store, const struct segment *segment, uint32_t offset,
                          struct stamped *stamped);

/* The same for a record that the writer of the present lease wrote. */
bool segment_load_from_lease(const struct store *store, const struct segment *segment,
                             uint32_t offset, struct stamped *stamped);

/* Begins one of the engine's own leases at the tail, with a fresh nonce. */
int segment_lease(struct store *store, struct segment *segment, enum segment_state state);

int segment_prepare_more(struct store *store, struct segment *segment, uint32_t end);

/* Before the engine writes up to `end`. A large segment is prefaulted a piece at a time. */
static inline int segment_prepare(struct store *store, struct segment *segment, uint32_t end)
{
	return end <= segment->prepared_bytes ? RPKV_OK : segment_prepare_more(store, segment, end);
}

/*
 * On memory a checkpoint takes as long as what it flushes, so it is moved before that is much. On a
 * disk it takes three syncs however little it covers.
 */
static inline bool segment_checkpoint_is_due(const struct store *store,
                                             const struct segment *segment,
                                             uint64_t unflushed_record_bytes)
{
	const uint64_t entries = load_relaxed(&segment->count) - segment->stored.count;

	return (entries * sizeof(struct entry) >= MOST_UNFLUSHED_ENTRY_BYTES ||
	        unflushed_record_bytes >= MOST_UNFLUSHED_RECORD_BYTES) &&
	       !store->layout.platform.persists_slowly;
}

/* Begins a client's. Whoever exposes the segment also prepares it, away from the serving thread. */
int segment_lend(struct store *store, struct segment *segment, enum segment_state state,
                 uint64_t lease_nonce);

/*
 * Makes the index durable and moves the checkpoint to the tail, below which every record must
 * be durable already. With SEGMENT_CLOSED, that fixes the lease's end.
 */
int segment_checkpoint(struct store *store, struct segment *segment, enum segment_state state,
                       uint64_t last_stamp);

/* Durably forgets the segment's records. */
int segment_release(struct store *store, struct segment *segment);

/* The index's check is a sum, so that it can be taken a few entries at a time. */
uint64_t segment_sum_entries(const struct store *store, const struct segment *segment,
                             uint32_t first, uint32_t end);

/* Whether the entries below the checkpoint are as they were written. */
bool segment_index_is_intact(const struct store *store, const struct segment *segment);

/* Rebuilds them from the records. RPKV_CORRUPT if that damage cannot be traced to a key. */
int segment_rebuild_index(struct store *store, struct segment *segment);

#endif
