/* The one write path: lock the keys' shards in order, check, stamp, persist once, publish. */
#ifndef KV_WRITE_COMMIT_H
#define KV_WRITE_COMMIT_H

#include "kv/read/read.h"

#define MOST_GROUP_WRITES 4096

/* One record on its way in. A batch is a run of them, all but the last with RECORD_CONTINUES. */
struct write {
	struct record header;  /* a private copy; its stamp is the version afterwards */
	const uint8_t *record; /* in a message, or already in place in a client's lease */
	bool refers;           /* see reference.h */
	struct key key;
	struct origin *origin; /* NULL for an append that was acknowledged without the engine */
	size_t reply;          /* the caller's */
	int status;

	/* See addition.h. */
	bool adds;
	int64_t amount;
	int64_t sum;
	uint8_t *room;

	/* commit's own */
	int32_t earlier; /* the group's previous write to this key, or -1 */
	bool effective;
	uint32_t size;
	uint64_t expiry_ms;
	struct found before; /* what it supersedes */
	uint64_t location;
};

static inline uint64_t write_slot(const struct write *write)
{
	return write->location | (write->header.kind == RECORD_VALUE
	                                  ? slot_values_plus_one(write->before.slot)
	                                  : SLOT_GONE | (write->before.slot & SLOT_VALUES));
}

/* Where a group's records are. */
enum placement {
	IN_MESSAGES,
	IN_LEASE,
	IN_LEASE_FLUSHED, /* the writer says that they are durable, so only the stamps are not */
};

/* Fills in a write from a record of at most `room` bytes. False if the record is malformed. */
bool write_load(const struct store *store, const uint8_t *record, uint64_t room,
                struct write *write);

/* Gives each write its status. The caller holds the writer's lock. */
void commit(struct writer *writer, struct write *writes, size_t count, enum placement placement);

/* Commits records from messages through one of the engine's writers, by preference `*favourite`. */
void commit_messages(struct store *store, uint32_t *favourite, struct write *writes, size_t count);

#endif
