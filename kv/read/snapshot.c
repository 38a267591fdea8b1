#include "kv/read/snapshot.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/log/history.h"

#define MOST_SNAPSHOTS 8
#define LEAST_PREIMAGE_BYTES (128 * MIB)
#define MOST_PREIMAGE_BYTES GIB
#define STALLED_AFTER_MS 30000

void snapshot_give_up(const struct store *store, struct snapshot *snapshot, const char *loss)
{
	snapshot->loss = loss;
	snapshot->owed_records = 0;
	buffer_free(&snapshot->preimages);
	for (uint32_t i = 0; i < store->segment_count; i++)
		offset_set_free(&snapshot->owed[i]);
}

static void discard(struct store *store, struct snapshot *snapshot)
{
	LIST_REMOVE(snapshot, entry);
	atomic_fetch_sub(&store->snapshot_count, 1);
	snapshot_give_up(store, snapshot, NULL);
	free(snapshot->owed);
	free(snapshot);
}

/*
 * At the limit, a snapshot whose reader has stalled makes way. A lost one no longer counts, so its
 * owner's are discarded here, or a session could keep any number.
 */
static bool make_room(struct store *store, const void *owner)
{
	struct snapshot *idlest = NULL;
	size_t open = 0;

	for (struct snapshot *other = LIST_FIRST(&store->snapshots), *next; other != NULL;
	     other = next) {
		next = LIST_NEXT(other, entry);
		if (other->loss == NULL) {
			open++;
			if (idlest == NULL || other->read_at_ms < idlest->read_at_ms)
				idlest = other;
		} else if (other->owner == owner) {
			discard(store, other);
		}
	}
	if (open < MOST_SNAPSHOTS)
		return true;
	if (idlest->read_at_ms + STALLED_AFTER_MS > store_steady_ms(store))
		return false;
	snapshot_give_up(store, idlest,
	                 "the snapshot went unread for 30 s, and another needed its place; "
	                 "start again");
	return true;
}

static void fix_instant(struct store *store, struct snapshot *snapshot)
{
	for (uint32_t i = 0; i < store->writer_count; i++)
		snapshot->stamp = max_u64(snapshot->stamp, store->writers[i].last_stamp);
	/* From here on, every stamp is above the snapshot's. */
	for (uint32_t i = 0; i < store->writer_count; i++)
		store->writers[i].last_stamp = snapshot->stamp;
	/* What it leaves out as expired must stay so, and its walk must not wait for a sync. */
	if (load_relaxed(&store->cleaner.sweep.under_way) ||
	    atomic_load(&store->next_expiry_ms) <= store_wall_ms(store))
		time_mark_now(store);
	snapshot->history_position =
		history_is_kept(store) ? load_relaxed(&store->history.position) : 0;
	time_marks_copy(store, &snapshot->marks);
	snapshot->read_at_ms = store_steady_ms(store);
}

static bool begin(struct store *store, struct snapshot *snapshot)
{
	store_stop_writers(store);
	fix_instant(store, snapshot);
	lock_acquire(&store->snapshots_lock);

	const bool has_room = make_room(store, snapshot->owner);

	if (has_room) {
		LIST_INSERT_HEAD(&store->snapshots, snapshot, entry);
		atomic_fetch_add(&store->snapshot_count, 1);
	}
	lock_release(&store->snapshots_lock);
	store_resume_writers(store);
	return has_room;
}

int snapshot_open(struct store *store, const void *owner, struct filter filter, uint64_t *id)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot) + filter.prefix_length);
	struct offset_set *owed = calloc(store->most_segments, sizeof(*owed));
	int status = RPKV_OK;

	if (snapshot == NULL || owed == NULL) {
		status = fail_memory();
	} else {
		snapshot->owner = owner;
		snapshot->id = *id = store_random(store);
		snapshot->owed = owed;
		copy_bytes(snapshot->prefix, filter.prefix, filter.prefix_length);
		snapshot->filter = filter;
		snapshot->filter.prefix = snapshot->prefix;
		if (begin(store, snapshot))
			return RPKV_OK;
		status = fail(
			RPKV_BUSY,
			"%d snapshots are being read already; wait for a dump or a copy to end",
			MOST_SNAPSHOTS);
	}
	free(owed);
	free(snapshot);
	return status;
}

struct snapshot *snapshot_find(struct store *store, const void *owner, uint64_t id)
{
	lock_acquire(&store->snapshots_lock);

	struct snapshot *snapshot = LIST_FIRST(&store->snapshots);

	while (snapshot != NULL && (snapshot->owner != owner || snapshot->id != id))
		snapshot = LIST_NEXT(snapshot, entry);
	lock_release(&store->snapshots_lock);
	return snapshot;
}

void snapshot_close(struct store *store, const void *owner, uint64_t id)
{
	lock_acquire(&store->snapshots_lock);
	for (struct snapshot *snapshot = LIST_FIRST(&store->snapshots), *next; snapshot != NULL;
	     snapshot = next) {
		next = LIST_NEXT(snapshot, entry);
		if (snapshot->owner == owner && (id == 0 || snapshot->id == id))
			discard(store, snapshot);
	}
	lock_release(&store->snapshots_lock);
}

bool snapshot_holds(const struct snapshot *snapshot, const struct found *found)
{
	return !(found->slot & SLOT_GONE) && !(found->stamp & ENTRY_INTERNAL) &&
	       (found->stamp & STAMP_SEQUENCE) <= snapshot->stamp &&
	       (found->expiry_ms == 0 ||
	        !time_marks_cover(&snapshot->marks, found->stamp, found->expiry_ms));
}

/* All snapshots share one allowance, and the one that has taken most of it loses. */
static void keep_within_allowance(struct store *store)
{
	const uint64_t limit =
		min_u64(max_u64(store->pool_bytes / 4, LEAST_PREIMAGE_BYTES), MOST_PREIMAGE_BYTES);
	struct snapshot *largest = LIST_FIRST(&store->snapshots);
	struct snapshot *snapshot;
	uint64_t total = 0;

	LIST_FOREACH (snapshot, &store->snapshots, entry) {
		total += buffer_length(&snapshot->preimages);
		if (buffer_length(&snapshot->preimages) > buffer_length(&largest->preimages))
			largest = snapshot;
	}
	if (total > limit)
		snapshot_give_up(store, largest,
		                 "writers changed more than the snapshot could keep aside; read it "
		                 "faster, or try again when there are fewer writes");
}

static bool is_listed(const struct store *store, const struct snapshot *snapshot, uint64_t hash)
{
	return shard_number(store->table.shard_bits, hash) < snapshot->listed_shards;
}

static bool cancel_debt(struct snapshot *snapshot, uint64_t slot)
{
	const bool was_owed =
		offset_set_remove(&snapshot->owed[slot_segment(slot)], slot_offset(slot));

	snapshot->owed_records -= was_owed;
	return was_owed;
}

void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before)
{
	struct snapshot *snapshot;

	lock_acquire(&store->snapshots_lock);
	LIST_FOREACH (snapshot, &store->snapshots, entry) {
		if (snapshot->loss != NULL ||
		    (is_listed(store, snapshot, hash) && !cancel_debt(snapshot, before->slot)) ||
		    !snapshot_holds(snapshot, before))
			continue;
		if (filter_append(store, &snapshot->filter, before, &snapshot->preimages) !=
		    RPKV_OK)
			snapshot_give_up(store, snapshot, SNAPSHOT_LACKS_MEMORY);
		keep_within_allowance(store);
	}
	lock_release(&store->snapshots_lock);
}

void snapshots_follow(struct store *store, uint64_t hash, uint64_t slot, uint64_t location)
{
	struct snapshot *snapshot;

	lock_acquire(&store->snapshots_lock);
	LIST_FOREACH (snapshot, &store->snapshots, entry) {
		if (!is_listed(store, snapshot, hash) || !cancel_debt(snapshot, slot))
			continue;
		snapshot->owed_records++;
		if (!offset_set_add(&snapshot->owed[slot_segment(location)], slot_offset(location)))
			snapshot_give_up(store, snapshot, SNAPSHOT_LACKS_MEMORY);
	}
	lock_release(&store->snapshots_lock);
}
