/* A record on its way into the log, with what the write path learns about it. */
#ifndef KV_WRITE_WRITE_H
#define KV_WRITE_WRITE_H

#include "kv/read/read.h"

/* A batch may begin with conditions that have no record, and so no size. */
enum __attribute__((packed)) check {
	CHECK_NONE,
	CHECK_KEY,
	CHECK_STORE, /* nothing was written since table_sum_stamps gave the header's stamp */
};

/* One record on its way in. A batch is a run of them, all but the last with RECORD_CONTINUES. */
struct write {
	struct record header;  /* a private copy; its stamp is the version afterwards */
	const uint8_t *record; /* in a message, or already in place in a client's lease */
	bool refers;           /* see reference.h */
	bool is_stamped;       /* by another store, which has also judged it */
	enum check check;
	uint32_t
		builds_on; /* if not 0, its version must be that of the write so many places back */
	struct key key;
	struct sender *sender; /* NULL for an append that was acknowledged without the engine */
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

static inline void write_prefetch(const struct store *store, const struct write *write)
{
	table_prefetch(&store->table, write->key.hash);
	prefetch_to_write(table_shard(&store->table, write->key.hash));
	if (store->table.change_counts != NULL)
		prefetch_to_write(&store->table.change_counts[shard_number(
			store->table.change_count_bits, write->key.hash)]);
}

static inline uint64_t write_slot(const struct write *write)
{
	return write->location | (write->header.kind == RECORD_VALUE
	                                  ? slot_values_plus_one(write->before.slot)
	                                  : SLOT_GONE | (write->before.slot & SLOT_VALUES));
}

/* How many writes belong with the first: one, or its batch. */
static inline size_t batch_length(const struct write *writes)
{
	size_t length = 1;

	while (writes[length - 1].header.flags & RECORD_CONTINUES)
		length++;
	return length;
}

#endif
