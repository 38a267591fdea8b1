/*
 * A member's witnesses. A witness is a ring in which one client's appends are durable until the
 * primary has stamped and shipped them. Each member that is listed has a copy, the primary too.
 * This file keeps the rings; coverage.h empties them.
 */
#ifndef KV_WRITE_WITNESS_H
#define KV_WRITE_WITNESS_H

#include "kv/write/chain.h"

struct witness {
	struct segment *segment; /* NULL: the place is unused. The ring begins at its tail */
	uint64_t id;
	uint32_t ring_bytes;
	_Atomic uint32_t covered; /* the ring offset up to which the appends are published */
	/* All 0 unless this member opened it as the primary. */
	uint64_t term;
	uint64_t round;
	uint64_t handle_id;
	/* These belong to the holders' lock. */
	struct sender *holder; /* NULL once its link is gone */
	struct lease_access access;
	void *exposure; /* NULL once it is revoked */
	bool is_offered;
};

struct witnesses {
	struct lock lock;         /* held through commits, so no serving loop may ask for it */
	struct lock holders_lock; /* held briefly; with both, a place is taken or given up */
	_Atomic uint32_t count;
	_Atomic uint32_t opened; /* by this member as the primary, or about to be */
	struct buffer writes;    /* these two for coverage.c */
	struct buffer records;
	uint32_t limit;
	struct witness places[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define FOR_EACH_WITNESS(witness, store)                                                           \
	for (struct witness *witness = (store)->witnesses->places;                                 \
	     witness < (store)->witnesses->places + (store)->witnesses->limit; witness++)          \
		if (witness->segment != NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether this member's clients may have acknowledged appends that are not published. */
static inline bool witnesses_are_open(const struct store *store)
{
	return atomic_load(&store->witnesses->opened) > 0;
}

int witnesses_open(struct store *store);
void witnesses_free(struct store *store);

/* No client calls an append durable after this. It needs no lock of the caller's. */
void witnesses_revoke_all(struct store *store);

/* Takes back a ring that the pool had when it was opened. */
int witness_recover(struct store *store, struct segment *segment);

/* For the holder's own thread, with no lock. */

/* Gives the ring's key. After RPKV_AGAIN, the host executes the session again once it is ready. */
int witness_offer(struct store *store, struct sender *holder, struct witness_offer *offer);

/* Its link is closed. */
void witness_abandon(struct store *store, struct sender *holder);

/* How far its appends are published, also once its witness has ended. */
uint32_t witness_covered(struct store *store, const struct sender *holder);

bool witnesses_have_handle(struct store *store, uint64_t handle_id);

/* The caller of the rest holds the witnesses' lock. */

/* Makes a ring like `wanted`, which gives its holder. RPKV_BUSY if the pool cannot spare one. */
int witness_add(struct store *store, const struct witness *wanted, struct witness **witness);

struct witness *witness_find(struct store *store, uint64_t id);

/* Whether its holder is gone, or may write no more. */
bool witness_is_orphaned(struct store *store, const struct witness *witness);

/* Whether revoking it now harms nobody. Otherwise this asks the holder to give it up. */
bool witness_recall(struct store *store, struct witness *witness);

/* Unless the holder has said that it is done, this costs one across a NIC its link. */
void witness_revoke(struct store *store, struct witness *witness, bool holder_is_done);

/* Revokes it, tells its holder where it ended, and frees its room. */
int witness_drop(struct store *store, struct witness *witness);

/* Loads the append that follows `*end` in the ring, if a whole one does, and moves `*end` on. */
bool witness_load_append(const struct store *store, const struct witness *witness, uint32_t *end,
                         struct write *write);

#endif
