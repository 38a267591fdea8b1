/*
 * Who may have which segment, and how many live bytes the pool takes.
 *
 * The budget is what keeps a full pool working: it stops live bytes short of the log's size, so
 * that writes that add none always find space once the cleaner has run.
 */
#ifndef KV_LOG_SPACE_H
#define KV_LOG_SPACE_H

#include "kv/log/segment.h"

/* Free segments that only the cleaner may take. */
#define CLEANER_RESERVE 2

/* The cleaner does not go out for less than this share of a segment. */
#define SMALLEST_GAIN_SHARE 256

/* Whether cleaning it would only make the same segment again. The caller holds the space lock. */
static inline bool space_is_packed(const struct store *store, const struct segment *segment)
{
	return segment->packed &&
	       load_relaxed(&segment->dead_bytes) < store->segment_bytes / SMALLEST_GAIN_SHARE;
}

/* The room in it that its live records are not charged for. */
static inline uint32_t space_uncharged_room(const struct store *store,
                                            const struct segment *segment)
{
	const uint32_t room = (uint32_t)min_u64((uint64_t)segment_room(store, segment) +
	                                                load_relaxed(&segment->dead_bytes),
	                                        store->segment_bytes);

	return room - (uint32_t)min_u64(load_relaxed(&segment->surcharge), room);
}

/* At opening, which then reads their descriptors. */
void space_set_segments(struct store *store, uint32_t count);

/* After growth: the segments up to `count` are free. */
void space_add_segments(struct store *store, uint32_t count);

/* How many more live bytes the pool takes, in records of the sizes that it holds now. */
uint64_t space_free_bytes(struct store *store, uint64_t live_bytes, uint64_t live_charge);

bool space_borrow_more(struct writer *writer, int64_t amount, bool overdraw);

/*
 * Makes the writer's credit at least `amount`, if the budget allows. With `overdraw`, the budget
 * may go below zero.
 */
static inline bool space_borrow(struct writer *writer, int64_t amount, bool overdraw)
{
	return amount <= writer->credit || space_borrow_more(writer, amount, overdraw);
}

/* Takes `amount` from the budget, if that leaves `spare`. */
bool space_withhold(struct store *store, int64_t amount, int64_t spare);

/* The same, into the writer's credit. */
bool space_prepay(struct writer *writer, int64_t amount, int64_t spare);

/* Gives back the credit that the writer has no need of. */
void space_settle(struct writer *writer);

struct space_need {
	uint32_t bytes;
	uint32_t below; /* if not 0, only a segment with a lower number will do */
	bool cleaner;
	bool any_tail; /* take even a short tail, or one among data of the other temperature */
};

/* A segment with that much room, now USE_LEASED; or NULL. */
struct segment *space_take(struct store *store, struct space_need need);

/* A free one, even of the reserve, if more than `spared` are free. */
struct segment *space_take_free(struct store *store, uint32_t spared);

/* The idle one with the least room from `least` bytes to below `limit`; or NULL. */
struct segment *space_take_tightest(struct store *store, uint32_t least, uint32_t limit);

/* Hands a segment back, as USE_FREE or USE_IDLE by its state. */
void space_return(struct store *store, struct segment *segment);

/*
 * Hands back one that a client wrote. If it is still locked by that client, up to `*credit` stays
 * with it.
 */
void space_return_from_client(struct store *store, struct segment *segment, int64_t *credit);

/* Keeps where the segment's lease ended, for a client that may have been cut off. */
void space_remember_end(struct store *store, const struct segment *segment);

struct client_locked_count {
	uint32_t all;
	uint32_t unpaid; /* without a full deposit */
};

/* Looks again at segments that clients had locked, and returns how many still are. */
struct client_locked_count space_recheck_client_locks(struct store *store);

#endif
