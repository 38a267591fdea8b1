/*
 * Who may have which segment, and how many live bytes the pool takes.
 *
 * The budget is what keeps a full pool working: it stops live bytes short of the log's size, so
 * that writes that add none always find space once the cleaner has run.
 */
#ifndef KV_SPACE_H
#define KV_SPACE_H

#include "kv/segment.h"

/* Free segments that only the cleaner may take. */
#define CLEANER_RESERVE 2

int64_t space_capacity(const struct store *store);

/* What a live record counts against the budget: its footprint, and its share of a wasted tail. */
static inline int64_t space_charge(const struct store *store, uint64_t record_bytes)
{
	const uint32_t bytes = footprint(record_bytes);

	if (bytes <= store->segment_bytes / 128 || bytes > store->segment_bytes)
		return bytes;
	return store->segment_bytes / (store->segment_bytes / bytes);
}

/* Makes the writer's credit at least `amount`, if the budget allows. */
bool space_borrow(struct writer *writer, int64_t amount);

/* Adds `amount` to the writer's credit, if that leaves `spare` in the budget. */
bool space_prepay(struct writer *writer, int64_t amount, int64_t spare);

/* Gives back the credit that the writer has no need of. */
void space_settle(struct writer *writer);

struct space_need {
	uint32_t bytes;
	bool cleaner;
	bool any_tail; /* take even a short tail, or one among data of the other temperature */
};

/* A segment with that much room, now USE_LEASED; or NULL. */
struct segment *space_take(struct store *store, struct space_need need);

/* Hands a segment back, as USE_FREE or USE_IDLE by its state. */
void space_return(struct store *store, struct segment *segment);

/* Hands back one that a client wrote. If it is still held, up to `*credit` stays with it. */
void space_return_from_client(struct store *store, struct segment *segment, int64_t *credit);

/* Keeps where the segment's lease ended, for a client that may have been cut off. */
void space_remember_end(struct store *store, const struct segment *segment);

struct held_count {
	uint32_t all;
	uint32_t unpaid; /* without a full deposit */
};

/* Looks again at held segments, and returns how many still are. */
struct held_count space_recheck_held(struct store *store);

#endif
