/*
 * Walking the keys in the order of their hashes, which no resize and no cleaning changes.
 *
 * A snapshot is such a walk that takes only records stamped before it began. A writer that is about
 * to supersede one that the walk has yet to reach first copies it aside. So a snapshot pins no
 * space, and when too much lies aside it is the snapshot that fails.
 */
#ifndef KV_SCAN_H
#define KV_SCAN_H

#include "kv/message.h"
#include "kv/read.h"

struct snapshot {
	struct snapshot *next; /* changed with every writer locked */
	const void *owner;
	uint64_t id;
	uint64_t stamp;
	_Atomic uint64_t position; /* moves within a shard only under that shard's lock */
	struct lock lock;
	struct buffer aside; /* item frames */
	bool overrun;
};

struct scan {
	uint64_t position; /* SCAN_END once all are passed */
	struct snapshot *snapshot;
	const uint8_t *prefix;
	size_t prefix_length;
	bool keys_only;
};

/* Appends a bounded number of item frames, perhaps none, and moves the position. */
int scan_step(struct store *store, struct scan *scan, struct buffer *out);

int snapshot_open(struct store *store, const void *owner, uint64_t *id);

/* NULL if this owner has none such. */
struct snapshot *snapshot_find(struct store *store, const void *owner, uint64_t id);

/* An id of 0 closes all of the owner's. */
void snapshot_close(struct store *store, const void *owner, uint64_t id);

/* For commit, under the key's shard lock, before `before` is superseded. */
void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before);

/* Moves a bounded number of items from aside to `out`. RPKV_BUSY if the snapshot was overrun. */
int snapshot_drain(struct snapshot *snapshot, struct buffer *out, size_t limit, bool *empty);

static inline uint64_t scan_position_of(const struct table *table, uint64_t hash)
{
	return (uint64_t)shard_number(table->shard_bits, hash) << 32 | (uint32_t)hash;
}

#endif
