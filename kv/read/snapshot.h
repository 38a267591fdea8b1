/*
 * A snapshot is a scan that takes only the records stamped before it began. A writer that is about
 * to supersede one that the scan has yet to reach first saves a copy, its preimage. So a snapshot
 * pins no space in the pool, and when its preimages grow too large, it is the snapshot that fails.
 */
#ifndef KV_READ_SNAPSHOT_H
#define KV_READ_SNAPSHOT_H

#include "kv/read/filter.h"

struct snapshot {
	LIST_ENTRY(snapshot) entry; /* changed with every writer and the cleaner locked */
	const void *owner;
	uint64_t id;
	uint64_t stamp;
	uint64_t time_ms;
	struct time_marks marks;
	struct filter filter;
	_Atomic uint64_t position; /* moves within a shard only under that shard's lock */
	/* Under the store's aside lock. */
	struct buffer preimages; /* item frames */
	uint64_t read_at_ms;
	const char *loss; /* why it was given up, or NULL */
	uint8_t prefix[];
};

int snapshot_open(struct store *store, const void *owner, struct filter filter, uint64_t *id);

/* Whether the record was a key's value at the snapshot's instant, given that it is so far. */
bool snapshot_holds(struct store *store, const struct snapshot *snapshot,
                    const struct found *found);

/* NULL if this owner has none such. */
struct snapshot *snapshot_find(struct store *store, const void *owner, uint64_t id);

/* An id of 0 closes all of the owner's. */
void snapshot_close(struct store *store, const void *owner, uint64_t id);

/* Under the key's shard lock, and a writer's or the cleaner's, before `before` stops counting. */
void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before);

/* Moves a bounded number of items from aside to `out`. RPKV_BUSY if the snapshot was given up. */
int snapshot_drain(struct store *store, struct snapshot *snapshot, struct buffer *out, size_t limit,
                   bool *empty);

static inline uint64_t scan_position_of(const struct table *table, uint64_t hash)
{
	return (uint64_t)shard_number(table->shard_bits, hash) << 32 | (uint32_t)hash;
}

#endif
