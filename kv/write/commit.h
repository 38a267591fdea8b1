/* The one write path: lock the keys' shards in order, check, stamp, persist once, publish. */
#ifndef KV_WRITE_COMMIT_H
#define KV_WRITE_COMMIT_H

#include "kv/write/write.h"

#define MOST_GROUP_WRITES 4096

/* Where a group's records are. */
enum placement {
	IN_MESSAGES,
	IN_LEASE,
	IN_LEASE_FLUSHED, /* the writer says that they are durable, so only the stamps are not */
};

/* Fills in a write from a record of at most `room` bytes. False if the record is malformed. */
bool write_load(const struct store *store, const uint8_t *record, uint64_t room,
                struct write *write);

/* How far a commit came, and what the next write lacks. */
struct commit_progress {
	size_t done;         /* so many writes have their status */
	uint32_t needs_room; /* a lease with this many bytes; or 0 */
	bool needs_budget;
};

/*
 * Commits the writes in order, as far as the writer's lease and the budget go. The caller holds the
 * writer's lock, gets what is lacking, and calls again. With `reclaim_tried`, a batch that lacks
 * budget is refused instead.
 */
struct commit_progress commit(struct writer *writer, struct write *writes, size_t count,
                              enum placement placement, bool reclaim_tried);

/* Gives writes their status without committing them. */
void commit_refuse(struct writer *writer, struct write *writes, size_t count, int status);

#endif
