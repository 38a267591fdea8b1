/*
 * Giving back the space of expired keys. Readers never wait for this: they check the time. An
 * expired record stays in place as its own tombstone until the cleaner comes.
 */
#ifndef KV_RECLAIM_EXPIRE_H
#define KV_RECLAIM_EXPIRE_H

#include "kv/log/store.h"

/* Call it once the record's entry is in the segment. */
void expire_note(struct store *store, struct segment *segment, uint64_t expiry_ms);

#define SWEEP_STEP_ENTRIES 4096

/* Whether keys that have expired may still be counted. It takes no lock. */
bool expire_is_behind(const struct store *store);

/*
 * One step towards having swept all that was due at the first call, which takes `*pass` as 0.
 * Returns whether that is reached.
 */
bool expire_catch_up(struct store *store, uint64_t *pass);

/* Sweeps until a segment's worth has expired. Returns true if it came to the end instead. */
bool expire_for_room(struct store *store);

/* The rest need the cleaner's lock. */

/* One step; a pass begins at most once a second. Returns nanoseconds until the next is due. */
uint64_t expire_some(struct store *store, uint64_t most_entries);

/* Before the segment is freed. */
void expire_forget(struct store *store, const struct segment *segment);

/* Needs the shard's lock too. Returns the record's expiry if it is live and stays so, else 0. */
uint64_t expire_entry(struct store *store, struct segment *segment, const struct entry *entry);

/* A live record has shrunk to `remaining_bytes`, or with 0 has gone. Under the cleaner's lock. */
void expire_uncharge(struct store *store, uint64_t record_bytes, uint64_t remaining_bytes);

#endif
