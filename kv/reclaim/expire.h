/*
 * Giving back the space of expired keys. Readers never wait for this: they check the time. An
 * expired record stays in place as its own tombstone until the cleaner comes.
 */
#ifndef KV_RECLAIM_EXPIRE_H
#define KV_RECLAIM_EXPIRE_H

#include "kv/log/store.h"

/* Call it once the record's entry is in the segment. */
void expire_note(struct store *store, struct segment *segment, uint64_t expiry_ms);

/* Sweeps every segment that is due. */
void expire_all(struct store *store);

/* The rest need the cleaner's lock. */

/* Sweeps one segment, and all at most once a second. Returns nanoseconds until the next is due. */
uint64_t expire_some(struct store *store);

/* Needs the shard's lock too. Returns the record's expiry if it is live and stays so, else 0. */
uint64_t expire_entry(struct store *store, struct segment *segment, const struct entry *entry);

/* A live record has shrunk to `remaining_bytes`, or with 0 has gone. Under the cleaner's lock. */
void expire_uncharge(struct store *store, uint64_t record_bytes, uint64_t remaining_bytes);

#endif
