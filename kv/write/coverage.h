/*
 * Bringing witnesses' appends into a group's stream.
 *
 * A witness's coverage says how far that has come. It is a record of the engine's own, in the same
 * batch as the appends that it passes. So whichever member takes over finds in its own store where
 * to go on in its own ring, and never repeats an append over a later put.
 *
 * Unless they say otherwise, these calls may wait for the backups.
 */
#ifndef KV_WRITE_COVERAGE_H
#define KV_WRITE_COVERAGE_H

#include "kv/write/witness.h"

#define fail_no_witness()                                                                          \
	fail(RPKV_BUSY, "the group has no witnesses now; see kvcli group, and each --advertise")

/* Among the engine's own keys. A member takes no writer's name of this shape. */
static inline bool is_coverage_key(const uint8_t *key, size_t length)
{
	return length == 2 && key[0] == '\0';
}

/* On the primary: gives the holder a witness, which it must then join on each of `places`. */
int coverage_begin(struct store *store, struct sender *holder, uint64_t handle_id,
                   const struct lease_access *access, struct witness_places *places);

/* On a backup: gives the holder a ring for a witness that the stream has begun, and not ended. */
int coverage_join(struct store *store, struct sender *holder, uint64_t id,
                  const struct lease_access *access);

/* Publishes a step's worth of the holder's appends. */
int coverage_advance(struct store *store, const struct sender *holder);

/* For a holder that is done: publishes all its appends, and fixes the end. */
int coverage_end(struct store *store, const struct sender *holder);

/* The same for every witness whose holder is gone or barred. */
int coverage_end_orphans(struct store *store);

/* Publishes every append that has been acknowledged. */
int coverage_drain(struct store *store);

/* Publishes some, and lets go of what has ended. Returns the nanoseconds until it is due again. */
uint64_t coverage_poll(struct store *store);

/*
 * Ends every witness of earlier terms, with the appends that its ring here has beyond its coverage.
 * `*lost` counts the rings whose coverage is damaged. Outside a group, `term` is 0.
 */
int coverage_replay(struct store *store, uint64_t term, uint32_t *lost);

/* The rest never wait. Whether every member still has the budget for another lap of each ring. */
bool coverage_is_affordable(const struct store *store);

/* Where a recent witness ended. False if that is no longer known, or has too few copies. */
bool coverage_find_end(struct store *store, uint64_t id, uint32_t *end);

#endif
