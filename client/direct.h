/*
 * One-sided gets. The client reads as the engine's own readers do: the shard's version, the bucket,
 * the record, and the version again. In any doubt it gives up, and the server is asked.
 */
#ifndef CLIENT_DIRECT_H
#define CLIENT_DIRECT_H

#include "kv/message.h"
#include "kv/table.h"
#include "transport/transport.h"

enum direct_stage {
	DIRECT_IDLE,
	DIRECT_SHARD,
	DIRECT_BUCKET,
	DIRECT_RECORD,
	DIRECT_NONCE,
	DIRECT_RECHECK,
};

enum direct_outcome {
	DIRECT_FOUND,
	DIRECT_ABSENT,
	DIRECT_DOUBT,
};

/* The front of a struct shard. */
struct shard_head {
	uint64_t version;
	uint32_t buckets;
	uint32_t unused;
};

/* Bytes on their way from a window. */
struct transfer {
	struct window *window;
	uint64_t offset;
	uint8_t *target;
	size_t left;
	uint64_t ticket;
};

/* Zeroed, it has no view. */
struct direct {
	struct link *link;
	struct window *table;
	struct window *pool; /* from the root on */
	struct view view;
	uint64_t *nonces; /* of the segments, as last read */
	bool outgrown;    /* the table has grown beyond its window */
	uint32_t likely_size;

	enum direct_stage stage;
	enum direct_outcome outcome;
	struct transfer transfer;
	uint32_t tries;
	struct shard_head head;
	struct shard_head head_after;
	struct bucket bucket;
	uint32_t position;
	uint32_t steps;
	uint64_t slot;
	struct record header;
	struct buffer record;
};

/* Takes the reply to FRAME_VIEW. RPKV_IO is the link's failure. */
int direct_attach(struct direct *direct, struct link *link, const uint8_t *frame);

/* Before the link closes, or with no get under way. */
void direct_detach(struct direct *direct);

/* Once the link has closed. */
void direct_free(struct direct *direct);

/*
 * Begins or goes on with one get. RPKV_AGAIN: call again with the same key once the link has news.
 * RPKV_OK: the item is in `out`, if `*answered`. Anything else is the link's failure.
 */
int direct_get(struct direct *direct, const struct key *key, struct buffer *out, bool *answered,
               bool *blocked);

#endif
