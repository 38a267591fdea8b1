#include "kv/read/snapshot.h"

#include <stdlib.h>

#include "kv/base/error.h"

#define MOST_SNAPSHOTS 8
#define LEAST_ASIDE (128 * MIB)
#define MOST_ASIDE GIB
#define STALLED_AFTER_MS 30000

/* No commit and no sweep is under way between these. */
static void stop_writers(struct store *store)
{
	for (uint32_t i = 0; i < store->writer_count; i++)
		lock_acquire(&store->writers[i].lock);
	lock_acquire(&store->cleaner.lock);
}

static void resume_writers(struct store *store)
{
	lock_release(&store->cleaner.lock);
	for (uint32_t i = 0; i < store->writer_count; i++)
		lock_release(&store->writers[i].lock);
}

static void begin(struct store *store, struct snapshot *snapshot)
{
	stop_writers(store);
	for (uint32_t i = 0; i < store->writer_count; i++)
		snapshot->stamp = max_u64(snapshot->stamp, store->writers[i].last_stamp);
	/* From here on, every stamp is above the snapshot's. */
	for (uint32_t i = 0; i < store->writer_count; i++)
		store->writers[i].last_stamp = snapshot->stamp;
	snapshot->time_ms = store_wall_ms(store);
	time_marks_copy(store, &snapshot->marks);
	snapshot->read_at_ms = store_steady_ms(store);
	snapshot->next = store->snapshots;
	store->snapshots = snapshot;
	resume_writers(store);
}

static void give_up(struct snapshot *snapshot, const char *loss)
{
	snapshot->loss = loss;
	buffer_free(&snapshot->aside);
}

/* At the limit, a snapshot whose reader has stalled makes way. */
static bool make_room(struct store *store)
{
	const uint64_t now_ms = store_steady_ms(store);
	struct snapshot *idlest = NULL;
	size_t open = 0;

	lock_acquire(&store->aside_lock);
	for (struct snapshot *other = store->snapshots; other != NULL; other = other->next) {
		if (other->loss != NULL)
			continue;
		open++;
		if (idlest == NULL || other->read_at_ms < idlest->read_at_ms)
			idlest = other;
	}
	if (open == MOST_SNAPSHOTS && idlest->read_at_ms + STALLED_AFTER_MS <= now_ms) {
		give_up(idlest, "the snapshot went unread for 30 s, and another needed its place; "
		                "start again");
		open--;
	}
	lock_release(&store->aside_lock);
	return open < MOST_SNAPSHOTS;
}

static void discard(struct store *store, struct snapshot **link)
{
	struct snapshot *snapshot = *link;

	stop_writers(store);
	*link = snapshot->next;
	resume_writers(store);
	buffer_free(&snapshot->aside);
	free(snapshot);
}

/* Or one session could pile them up. */
static void discard_lost(struct store *store, const void *owner)
{
	for (struct snapshot **link = &store->snapshots; *link != NULL;) {
		lock_acquire(&store->aside_lock);

		const bool lost = (*link)->owner == owner && (*link)->loss != NULL;

		lock_release(&store->aside_lock);
		if (lost)
			discard(store, link);
		else
			link = &(*link)->next;
	}
}

int snapshot_open(struct store *store, const void *owner, struct filter filter, uint64_t *id)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot) + filter.prefix_length);

	if (snapshot == NULL)
		return fail_memory();
	snapshot->owner = owner;
	snapshot->id = *id = store_random(store);
	copy_bytes(snapshot->prefix, filter.prefix, filter.prefix_length);
	snapshot->filter = filter;
	snapshot->filter.prefix = snapshot->prefix;

	lock_acquire(&store->sessions_lock);
	discard_lost(store, owner);

	const bool has_room = make_room(store);

	if (has_room)
		begin(store, snapshot);
	lock_release(&store->sessions_lock);
	if (has_room)
		return RPKV_OK;
	free(snapshot);
	return fail(RPKV_BUSY,
	            "%d snapshots are being read already; wait for a dump or a copy to end",
	            MOST_SNAPSHOTS);
}

struct snapshot *snapshot_find(struct store *store, const void *owner, uint64_t id)
{
	lock_acquire(&store->sessions_lock);

	struct snapshot *snapshot = store->snapshots;

	while (snapshot != NULL && (snapshot->owner != owner || snapshot->id != id))
		snapshot = snapshot->next;
	lock_release(&store->sessions_lock);
	return snapshot;
}

void snapshot_close(struct store *store, const void *owner, uint64_t id)
{
	lock_acquire(&store->sessions_lock);
	for (struct snapshot **link = &store->snapshots; *link != NULL;) {
		if ((*link)->owner == owner && (id == 0 || (*link)->id == id))
			discard(store, link);
		else
			link = &(*link)->next;
	}
	lock_release(&store->sessions_lock);
}

bool snapshot_holds(struct store *store, const struct snapshot *snapshot, const struct found *found)
{
	return !(found->slot & SLOT_GONE) && (found->stamp & STAMP_SEQUENCE) <= snapshot->stamp &&
	       (found->expiry_ms == 0 ||
	        (found->expiry_ms > snapshot->time_ms &&
	         !time_marks_cover(&snapshot->marks, found->stamp, found->expiry_ms)) ||
	        !time_has_expired(store, found->stamp, found->expiry_ms));
}

/* All snapshots share one allowance, and the one that has taken most of it loses. */
static void keep_within_allowance(struct store *store)
{
	const uint64_t limit =
		min_u64(max_u64(store->layout.super.pool_bytes / 4, LEAST_ASIDE), MOST_ASIDE);
	struct snapshot *largest = store->snapshots;
	uint64_t total = 0;

	for (struct snapshot *snapshot = largest; snapshot != NULL; snapshot = snapshot->next) {
		total += buffer_length(&snapshot->aside);
		if (buffer_length(&snapshot->aside) > buffer_length(&largest->aside))
			largest = snapshot;
	}
	if (total > limit)
		give_up(largest, "writers changed more than the snapshot could keep aside; read it "
		                 "faster, or try again when there are fewer writes");
}

void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before)
{
	if (before->stamp & ENTRY_INTERNAL)
		return;
	for (struct snapshot *snapshot = store->snapshots; snapshot != NULL;
	     snapshot = snapshot->next) {
		if (scan_position_of(&store->table, hash) < load_relaxed(&snapshot->position) ||
		    !snapshot_holds(store, snapshot, before))
			continue;
		lock_acquire(&store->aside_lock);
		if (snapshot->loss == NULL &&
		    filter_append(store, &snapshot->filter, before, &snapshot->aside) != RPKV_OK)
			give_up(snapshot, "the store ran out of memory for the snapshot; "
			                  "free some, and start again");
		keep_within_allowance(store);
		lock_release(&store->aside_lock);
	}
}

int snapshot_drain(struct store *store, struct snapshot *snapshot, struct buffer *out, size_t limit,
                   bool *empty)
{
	struct buffer *aside = &snapshot->aside;

	lock_acquire(&store->aside_lock);
	snapshot->read_at_ms = store_steady_ms(store);

	int status = snapshot->loss == NULL ? RPKV_OK : fail(RPKV_BUSY, "%s", snapshot->loss);

	while (status == RPKV_OK && buffer_length(aside) > 0 && buffer_length(out) < limit) {
		const uint32_t length = frame_at(buffer_data(aside)).length;

		status = buffer_append(out, buffer_data(aside), length);
		buffer_consume(aside, length);
	}
	*empty = buffer_length(aside) == 0;
	lock_release(&store->aside_lock);
	return status;
}
