/*
 * A snapshot gives the records that were current when it began, in the order of the log.
 *
 * It first lists where the table's records lie, and then takes them segment by segment. A record
 * that is listed and not yet taken is owed. The cleaner moves the debt along with the record, and a
 * writer that supersedes one first saves a copy, its preimage. So a snapshot holds no space in the
 * pool, and when its preimages grow too large, it is the snapshot that fails.
 */
#ifndef KV_READ_SNAPSHOT_H
#define KV_READ_SNAPSHOT_H

#include "kv/read/filter.h"
#include "kv/read/offset_set.h"

struct snapshot {
	const void *owner;
	uint64_t id;
	uint64_t history_position;
	uint64_t stamp;
	struct time_marks marks;
	struct filter filter;
	/* The rest is under the store's snapshots lock. */
	LIST_ENTRY(snapshot) entry;
	uint32_t listed_shards; /* passes a shard only under that shard's reading lock */
	uint64_t listed_records;
	uint64_t owed_records;
	struct offset_set *owed; /* for each segment */
	uint32_t segment;        /* that is being taken */
	bool fetching;           /* it has been read ahead */
	struct buffer preimages; /* item frames */
	uint64_t read_at_ms;
	const char *loss; /* why it was given up, or NULL */
	uint8_t prefix[];
};

/* It waits for every commit under way. */
int snapshot_open(struct store *store, const void *owner, struct filter filter, uint64_t *id);

/* Whether the record was a key's value at the snapshot's instant, given that it is so far. */
bool snapshot_holds(const struct snapshot *snapshot, const struct found *found);

/* NULL if this owner has none such. */
struct snapshot *snapshot_find(struct store *store, const void *owner, uint64_t id);

/* An id of 0 closes all of the owner's. */
void snapshot_close(struct store *store, const void *owner, uint64_t id);

/* Under the snapshots lock: frees what it holds, and makes its next step fail for this reason. */
void snapshot_give_up(const struct store *store, struct snapshot *snapshot, const char *loss);

#define SNAPSHOT_LACKS_MEMORY                                                                      \
	"the store ran out of memory for the snapshot; free some, and start again"

/* The rest are for a writer or the cleaner, within its change to the key's shard. */

static inline bool snapshots_are_open(const struct store *store)
{
	return load_relaxed(&store->snapshot_count) > 0;
}

/* `before` is about to stop counting. */
void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before);

/* The record that `slot` names has been copied to `location`. */
void snapshots_follow(struct store *store, uint64_t hash, uint64_t slot, uint64_t location);

#endif
