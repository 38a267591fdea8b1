#include "kv/log/history.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/log/stamps.h"

static uint64_t stamp_of_entry(const struct store *store, const struct segment *segment,
                               uint32_t number)
{
	return segment_entry(store, segment, number)->stamp & STAMP_SEQUENCE;
}

static void enlist(struct store *store, struct segment *segment, uint32_t first_entry)
{
	segment->history.first_entry = first_entry;
	segment->history.bytes = 0;
	segment->history.lowest = stamp_of_entry(store, segment, first_entry);
	TAILQ_INSERT_TAIL(&store->history.segments, segment, history.entry);
}

/* What its earlier leases wrote is older than its place in the list says, and does not count. */
static void count_bytes(const struct store *store, struct segment *segment, uint32_t first_entry)
{
	if (segment->history.lease_nonce != segment->stored.lease_nonce)
		segment->history.bytes = 0;
	segment->history.lease_nonce = segment->stored.lease_nonce;
	segment->history.bytes +=
		segment->tail - segment_entry(store, segment, first_entry)->offset;
}

static void delist(struct kept_history *history, struct segment *segment)
{
	TAILQ_REMOVE(&history->segments, segment, history.entry);
	store_relaxed(&segment->history.highest, 0);
}

struct found_segment {
	struct segment *segment;
	uint64_t highest;
	uint32_t first_entry;
};

static int by_highest(const void *a, const void *b)
{
	const uint64_t ours = ((const struct found_segment *)a)->highest;
	const uint64_t theirs = ((const struct found_segment *)b)->highest;

	return (ours > theirs) - (ours < theirs);
}

static struct found_segment look_into(struct store *store, struct segment *segment,
                                      uint64_t horizon)
{
	struct found_segment found = {.segment = segment};

	for (uint32_t i = load_relaxed(&segment->count); i-- > 0;) {
		if (stamp_of_entry(store, segment, i) > horizon) {
			found.highest = max_u64(found.highest, stamp_of_entry(store, segment, i));
			found.first_entry = i;
		}
	}
	return found;
}

int history_load(struct store *store)
{
	struct kept_history *history = &store->history;
	const uint64_t horizon = pool_state_horizon(&store->state);
	size_t count = 0;

	if (store->layout.super.history_bytes == 0)
		return RPKV_OK;

	struct found_segment *found = malloc(store->segment_count * sizeof(*found));

	if (found == NULL)
		return fail_memory();
	for (uint32_t i = 0; i < store->segment_count; i++) {
		found[count] = look_into(store, &store->segments[i], horizon);
		count += found[count].highest != 0;
	}
	qsort(found, count, sizeof(*found), by_highest);
	for (size_t i = 0; i < count; i++) {
		enlist(store, found[i].segment, found[i].first_entry);
		store_relaxed(&found[i].segment->history.highest, found[i].highest);
		count_bytes(store, found[i].segment, found[i].first_entry);
	}
	store_relaxed(&history->horizon, horizon);
	store_relaxed(&history->position, count > 0 ? found[count - 1].highest : horizon);
	store_relaxed(&history->wanted_bytes, store->layout.super.history_bytes);
	free(found);
	return RPKV_OK;
}

static int write_horizon(struct store *store, uint64_t horizon)
{
	lock_acquire(&store->state_lock);
	pool_state_set_horizon(&store->state, horizon);

	const int status = store_write_state(store);

	lock_release(&store->state_lock);
	return status;
}

int history_begin(struct store *store)
{
	struct kept_history *history = &store->history;
	uint64_t newest = 0;

	/* A pool that has never been written can be followed from 0. */
	for (uint32_t i = 0; i < store->writer_count && load_relaxed(&store->stamp_ceiling) > 1;
	     i++)
		newest = max_u64(newest, store->writers[i].last_stamp);

	/* The ceiling first, so that no restart issues a stamp at or below the horizon. */
	int status = stamps_cover(store, newest);

	if (status == RPKV_OK)
		status = write_horizon(store, newest);
	if (status != RPKV_OK)
		return status;
	lock_acquire(&history->lock);
	atomic_store(&history->horizon, newest);
	atomic_store(&history->position, newest);
	lock_release(&history->lock);
	return RPKV_OK;
}

static void wake_watchers(struct kept_history *history)
{
	while (!LIST_EMPTY(&history->watchers)) {
		struct watcher *watcher = LIST_FIRST(&history->watchers);

		LIST_REMOVE(watcher, entry);
		watcher->is_listed = false;
		atomic_store(&watcher->was_woken, true);
		watcher->sender->wake(watcher->sender);
	}
}

void history_end(struct store *store)
{
	struct kept_history *history = &store->history;

	lock_acquire(&history->lock);
	/* The cleaner will no longer raise it, and a follower that is reading checks only this. */
	atomic_store(&history->horizon, UINT64_MAX);
	while (!TAILQ_EMPTY(&history->segments))
		delist(history, TAILQ_FIRST(&history->segments));
	wake_watchers(history);
	lock_release(&history->lock);
}

void history_lock_for_group(struct writer *writer)
{
	struct kept_history *history = &writer->store->history;

	lock_acquire(&history->commit_lock);
	writer->last_stamp = max_u64(writer->last_stamp, load_relaxed(&history->position));
}

void history_unlock_after_group(struct writer *writer, uint32_t first_entry, uint64_t position)
{
	struct kept_history *history = &writer->store->history;
	struct segment *segment = writer->segment;

	if (load_relaxed(&segment->count) > first_entry) {
		lock_acquire(&history->lock);
		if (load_relaxed(&segment->history.highest) == 0) {
			enlist(writer->store, segment, first_entry);
		} else if (TAILQ_NEXT(segment, history.entry) != NULL) {
			TAILQ_REMOVE(&history->segments, segment, history.entry);
			TAILQ_INSERT_TAIL(&history->segments, segment, history.entry);
		}
		count_bytes(writer->store, segment, first_entry);
		store_relaxed(&segment->history.highest, position);
		store_relaxed(&history->position, position);
		wake_watchers(history);
		lock_release(&history->lock);
	}
	lock_release(&history->commit_lock);
}

uint64_t history_spared_from(struct store *store)
{
	struct kept_history *history = &store->history;
	struct segment *segment;
	uint64_t bytes = 0;

	if (!history_is_kept(store))
		return UINT64_MAX;
	lock_acquire(&history->lock);
	TAILQ_FOREACH_REVERSE (segment, &history->segments, history_segments, history.entry) {
		if (bytes >= load_relaxed(&history->wanted_bytes))
			break;
		bytes += segment->history.bytes;
	}

	const uint64_t from = segment == NULL ? 0 : load_relaxed(&segment->history.highest);

	lock_release(&history->lock);
	return from;
}

int history_give_up(struct store *store, const struct segment *segment)
{
	struct kept_history *history = &store->history;
	const uint64_t horizon = load_relaxed(&segment->history.highest);

	if (horizon == 0)
		return RPKV_OK;

	/* Durable first: after a crash, a copy above the horizon would be followed a second time.
	 */
	const int status = write_horizon(store, horizon);

	if (status != RPKV_OK)
		return status;
	lock_acquire(&history->lock);
	atomic_store(&history->horizon, horizon);
	while (!TAILQ_EMPTY(&history->segments) &&
	       load_relaxed(&TAILQ_FIRST(&history->segments)->history.highest) <= horizon)
		delist(history, TAILQ_FIRST(&history->segments));
	lock_release(&history->lock);
	return RPKV_OK;
}

bool history_watch(struct store *store, struct watcher *watcher, uint64_t position)
{
	struct kept_history *history = &store->history;

	lock_acquire(&history->lock);

	const bool is_at_end = load_relaxed(&history->position) == position &&
	                       load_relaxed(&history->horizon) <= position;

	if (is_at_end && !watcher->is_listed) {
		LIST_INSERT_HEAD(&history->watchers, watcher, entry);
		watcher->is_listed = true;
	}
	lock_release(&history->lock);
	return is_at_end;
}

void history_unwatch(struct store *store, struct watcher *watcher)
{
	lock_acquire(&store->history.lock);
	if (watcher->is_listed)
		LIST_REMOVE(watcher, entry);
	watcher->is_listed = false;
	lock_release(&store->history.lock);
}
