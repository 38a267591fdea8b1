/*
 * Having a disk fetch the log in long runs. The pool's mapping by itself fetches one page at a
 * time, which suits a get and nothing else. On memory these do nothing.
 */
#ifndef KV_LOG_READ_AHEAD_H
#define KV_LOG_READ_AHEAD_H

#include "kv/base/race.h"
#include "kv/log/store.h"

/* Below this, asking costs more than it can be expected to save. */
#define READ_AHEAD_FROM_BYTES (32 * KIB)

static inline bool reads_may_wait(const struct store *store)
{
	return store->layout.platform.read_ahead != NULL;
}

static inline void read_range_ahead(const struct store *store, const void *address, size_t length)
{
	if (reads_may_wait(store))
		store->layout.platform.read_ahead(store->layout.platform.context, address, length);
}

static inline void read_record_ahead(const struct store *store, const uint8_t *record, size_t size)
{
	if (size >= READ_AHEAD_FROM_BYTES)
		read_range_ahead(store, record, size);
}

/* Waits for the page, so that whoever reads it next, under a lock, does not. */
static inline void touch_pool(const uint8_t *address)
{
	speculation_begin();
	(void)*(const volatile uint8_t *)address;
	speculation_end();
}

void read_segment_ahead(const struct store *store, const struct segment *segment);

/* For a walk that enters this segment: keeps the disk busy with those that follow, too. */
void read_segments_ahead(const struct store *store, uint32_t first);

/* The same for a walk over all the indexes, from the first. */
void read_indexes_ahead(const struct store *store, uint32_t segment);

void read_ahead_count_touch(const struct store *store, struct segment *segment);

/* For a walk in no order, before each record: a segment that it keeps meeting is fetched, once. */
static inline void read_ahead_if_popular(const struct store *store, struct segment *segment)
{
	if (reads_may_wait(store))
		read_ahead_count_touch(store, segment);
}

#endif
