/* A client's view of a server's table and pool, and what it remembers of them between gets. */
#ifndef CLIENT_REMOTE_DIRECT_H
#define CLIENT_REMOTE_DIRECT_H

#include "kv/table/table.h"
#include "kv/wire/message.h"
#include "transport/transport.h"

struct known_nonce {
	uint64_t nonce;
	uint64_t learned_at; /* the view's count of learned nonces, with this one */
};

/* A key that was read before. If its change count has not moved, it still has that record. */
struct recent_key {
	uint64_t hash;
	uint64_t location;
	uint64_t stamp; /* 0: the entry is empty */
	uint32_t change_count;
	uint32_t value_length;
};

/* Zeroed, it has no view. */
struct direct {
	struct link *link;
	struct window *table;
	struct window *pool; /* from the root on */
	struct view view;
	uint32_t segment_count;
	bool outgrown; /* the table or the pool has grown beyond its window */

	struct known_nonce *nonces; /* of the segments */
	uint64_t learned_nonces;
	struct shard_head *heads; /* as last read across a NIC; with no buckets if never */
	uint32_t last_value_length;
	uint32_t likely_value_length;

	/* Only from a server whose table counts changes, and marks the slots that are changing. */
	struct window *change_counts;
	uint32_t change_count_bits;
	struct recent_key *recent;
};

/* Takes the reply to FRAME_VIEW. RPKV_IO is the link's failure. */
int direct_attach(struct direct *direct, struct link *link, const uint8_t *frame);

/* Before the link closes, or with no read under way. */
void direct_detach(struct direct *direct);

/* Where a slot's record lies in the pool's window. */
uint64_t direct_record_offset(const struct direct *direct, uint64_t slot);

/* Where a segment's nonce lies there. */
uint64_t direct_nonce_offset(const struct direct *direct, uint32_t segment);

void direct_learn_nonce(struct direct *direct, uint32_t segment, uint64_t nonce);

/* A mapping outlives its server. False once a later engine has the pool. */
bool direct_is_current(const struct direct *direct);

/* An entry without a stamp if the key is not remembered. */
struct recent_key direct_recall_key(const struct direct *direct, uint64_t hash);

void direct_remember_key(struct direct *direct, struct recent_key key);

#endif
