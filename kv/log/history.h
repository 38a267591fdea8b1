/*
 * The log as a history of changes. While it is kept, one group commits at a time and stamps come
 * from one counter, so a stamp is also a position. Every record above the horizon is still where it
 * was written, since the horizon passes a segment before the cleaner touches it.
 */
#ifndef KV_LOG_HISTORY_H
#define KV_LOG_HISTORY_H

#include "kv/log/store.h"

/* It changes only while all writers and the cleaner are stopped. */
static inline bool history_is_kept(const struct store *store)
{
	return load_relaxed(&store->history.wanted_bytes) != 0;
}

/* At recovery, once the indexes are whole. */
int history_load(struct store *store);

/* With all writers stopped: nothing before this call can be followed. */
int history_begin(struct store *store);
void history_end(struct store *store);

/* Around a group, before its shards are locked and after it is published up to `position`. */
void history_lock_for_group(struct writer *writer);
void history_unlock_after_group(struct writer *writer, uint32_t first_entry, uint64_t position);

/* The cleaner should leave alone the segments whose highest position is above this. */
uint64_t history_spared_from(struct store *store);

/* Before the cleaner copies anything out of the segment. */
int history_give_up(struct store *store, const struct segment *segment);

/* Wakes the watcher's sender once, at the next change. False if one has come after `position`. */
bool history_watch(struct store *store, struct watcher *watcher, uint64_t position);
void history_unwatch(struct store *store, struct watcher *watcher);

#endif
