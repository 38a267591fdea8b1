#include "kv/read/snapshot.h"

#include <stdlib.h>

#include "kv/base/error.h"

#define MOST_SNAPSHOTS 8
#define LEAST_PREIMAGE_BYTES (128 * MIB)
#define MOST_PREIMAGE_BYTES GIB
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
	LIST_INSERT_HEAD(&store->snapshots, snapshot, entry);
	resume_writers(store);
}

static void give_up(struct snapshot *snapshot, const char *loss)
{
	snapshot->loss = loss;
	buffer_free(&snapshot->preimages);
}

/* At the limit, a snapshot whose reader has stalled makes way. */
static bool make_room(struct store *store)
{
	const uint64_t now_ms = store_steady_ms(store);
	struct snapshot *idlest = NULL;
	size_t open = 0;

	lock_acquire(&store->preimages_lock);
	struct snapshot *other;

	LIST_FOREACH (other, &store->snapshots, entry) {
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
	lock_release(&store->preimages_lock);
	return open < MOST_SNAPSHOTS;
}

static void discard(struct store *store, struct snapshot *snapshot)
{
	stop_writers(store);
	LIST_REMOVE(snapshot, entry);
	resume_writers(store);
	buffer_free(&snapshot->preimages);
	free(snapshot);
}

/* A lost snapshot no longer counts against the limit, so a session could keep any number. */
static void discard_lost(struct store *store, const void *owner)
{
	for (struct snapshot *snapshot = LIST_FIRST(&store->snapshots), *next; snapshot != NULL;
	     snapshot = next) {
		next = LIST_NEXT(snapshot, entry);
		lock_acquire(&store->preimages_lock);

		const bool lost = snapshot->owner == owner && snapshot->loss != NULL;

		lock_release(&store->preimages_lock);
		if (lost)
			discard(store, snapshot);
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

	struct snapshot *snapshot = LIST_FIRST(&store->snapshots);

	while (snapshot != NULL && (snapshot->owner != owner || snapshot->id != id))
		snapshot = LIST_NEXT(snapshot, entry);
	lock_release(&store->sessions_lock);
	return snapshot;
}

void snapshot_close(struct store *store, const void *owner, uint64_t id)
{
	lock_acquire(&store->sessions_lock);
	for (struct snapshot *snapshot = LIST_FIRST(&store->snapshots), *next; snapshot != NULL;
	     snapshot = next) {
		next = LIST_NEXT(snapshot, entry);
		if (snapshot->owner == owner && (id == 0 || snapshot->id == id))
			discard(store, snapshot);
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
		min_u64(max_u64(store->layout.super.pool_bytes / 4, LEAST_PREIMAGE_BYTES),
	                MOST_PREIMAGE_BYTES);
	struct snapshot *largest = LIST_FIRST(&store->snapshots);
	struct snapshot *snapshot;
	uint64_t total = 0;

	LIST_FOREACH (snapshot, &store->snapshots, entry) {
		total += buffer_length(&snapshot->preimages);
		if (buffer_length(&snapshot->preimages) > buffer_length(&largest->preimages))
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
	struct snapshot *snapshot;

	LIST_FOREACH (snapshot, &store->snapshots, entry) {
		if (scan_position_of(&store->table, hash) < load_relaxed(&snapshot->position) ||
		    !snapshot_holds(store, snapshot, before))
			continue;
		lock_acquire(&store->preimages_lock);
		if (snapshot->loss == NULL && filter_append(store, &snapshot->filter, before,
		                                            &snapshot->preimages) != RPKV_OK)
			give_up(snapshot, "the store ran out of memory for the snapshot; "
			                  "free some, and start again");
		keep_within_allowance(store);
		lock_release(&store->preimages_lock);
	}
}

int snapshot_drain(struct store *store, struct snapshot *snapshot, struct buffer *out, size_t limit,
                   bool *empty)
{
	struct buffer *preimages = &snapshot->preimages;

	lock_acquire(&store->preimages_lock);
	snapshot->read_at_ms = store_steady_ms(store);

	int status = snapshot->loss == NULL ? RPKV_OK : fail(RPKV_BUSY, "%s", snapshot->loss);

	while (status == RPKV_OK && buffer_length(preimages) > 0 && buffer_length(out) < limit) {
		const uint32_t length = frame_at(buffer_data(preimages)).length;

		status = buffer_append(out, buffer_data(preimages), length);
		buffer_consume(preimages, length);
	}
	*empty = buffer_length(preimages) == 0;
	lock_release(&store->preimages_lock);
	return status;
}
