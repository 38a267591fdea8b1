/* Committing what a client has written at its lease's tail. The caller holds the writer. */
#ifndef KV_WRITE_TAIL_H
#define KV_WRITE_TAIL_H

#include "kv/write/commit.h"

/*
 * Commits the lease's records up to `end`, and leaves them in writer->writes with their statuses.
 * RPKV_INVALID if the bytes there are not such records. RPKV_AGAIN if it has committed only the
 * first of them, and the next lacks budget; see commit.
 */
int tail_commit(struct writer *writer, struct sender *owner, uint32_t end, enum placement placement,
                bool reclaim_tried);

enum tail_reading {
	TAIL_LIVE,        /* the client's bytes may still be landing */
	TAIL_AFTER_CRASH, /* a stamp may have been torn */
};

/*
 * Commits appends up to the first record that is not a whole one, or until it has passed
 * `most_bytes`. Nothing behind such a record has been acknowledged, since a client acknowledges in
 * order.
 */
int tail_publish_appends(struct writer *writer, enum tail_reading reading, uint32_t most_bytes);

/* Whether a client has begun to write an append at the segment's tail. */
bool tail_has_append(const struct store *store, const struct segment *segment);

#endif
