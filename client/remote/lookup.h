/*
 * One-sided gets. A lookup goes in rounds: it posts together the reads that depend on no answer,
 * and waits for them all. Reads within a round are in no order, so each conclusion rests on a read
 * and on what was known from an earlier round. docs/design.md gives the argument.
 *
 * In any lasting doubt a lookup gives up, and the server is asked.
 */
#ifndef CLIENT_REMOTE_LOOKUP_H
#define CLIENT_REMOTE_LOOKUP_H

#include "client/remote/direct.h"

/* Their reads fit in a link's send queue. */
#define MOST_LOOKUPS 32

#define BUCKETS_AT_ONCE 4
#define MOST_ROUND_READS 6

enum lookup_stage {
	LOOKUP_IDLE,
	LOOKUP_ANSWERED,
	LOOKUP_GIVEN_UP,
	/* In these it has reads under way. */
	LOOKUP_FIND,    /* the shard's head, the buckets, and a remembered record */
	LOOKUP_FETCH,   /* the record */
	LOOKUP_REST,    /* of a value that is longer than was guessed */
	LOOKUP_CONFIRM, /* the head again, before it calls the key absent */
};

struct planned_read {
	struct window *window;
	uint64_t offset;
	uint8_t *target;
	size_t left;
};

struct lookup {
	enum lookup_stage stage;
	uint32_t tries;
	struct planned_read reads[MOST_ROUND_READS];
	uint32_t planned;
	uint32_t posted;
	uint64_t ticket;

	/* Known before this try's first read. */
	struct shard_head head_before;
	uint64_t nonces_before;
	struct recent_key remembered;

	struct shard_head head;
	uint32_t change_count;
	uint32_t position; /* of the first of `buckets` */
	uint32_t bucket_count;
	uint32_t passed_buckets;
	struct bucket buckets[BUCKETS_AT_ONCE];
	uint64_t slot;
	uint64_t slot_place; /* in the table's window */
	uint64_t slot_again;
	uint64_t nonce;

	struct buffer record; /* its header and key; and its value, unless that goes elsewhere */
	struct record header;
	uint32_t value_bytes; /* read so far */
	struct buffer item;   /* the answer, until its turn comes */
};

/* One for each operation that may be under way. Zeroed, there are none. */
struct lookups {
	struct lookup *ring;
	uint32_t count;
};

/* What a lookup is after. The key's bytes may move between calls. */
struct wanted_key {
	struct key key;
	struct destination destination;
	struct buffer *out; /* for the item; NULL: the lookup keeps it for lookup_deliver */
};

/* What a step did. */
struct lookup_news {
	bool progressed;
	bool blocked;
	uint32_t round_trips;
};

int lookups_open(struct lookups *lookups, uint32_t count);

static inline struct lookup *lookups_at(const struct lookups *lookups, uint64_t number)
{
	return &lookups->ring[number & (lookups->count - 1)];
}

static inline bool lookup_is_reading(const struct lookup *lookup)
{
	return lookup->stage >= LOOKUP_FIND;
}

/* Once their link is closed, or none is reading. Items that await their turn are kept. */
void lookups_abandon(struct lookups *lookups);

void lookups_free(struct lookups *lookups);

/*
 * Begins an idle lookup, or takes one as far as the link's completed ticket allows. A failure is
 * the link's.
 */
int lookup_step(struct lookup *lookup, struct direct *direct, const struct wanted_key *wanted,
                uint64_t completed_ticket, struct lookup_news *news);

/* Moves the item that it kept, if any, to `out`. */
int lookup_deliver(struct lookup *lookup, struct buffer *out);

#endif
