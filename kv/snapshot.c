#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/scan.h"

#define MOST_SNAPSHOTS 8
#define LEAST_ASIDE (128 * MIB)
#define MOST_ASIDE GIB

/* No commit is under way between these, and none lasts longer than one persist. */
static void stop_writers(struct store *store)
{
	for (uint32_t i = 0; i < store->writer_count; i++)
		lock_acquire(&store->writers[i].lock);
}

static void resume_writers(struct store *store)
{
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
	snapshot->next = store->snapshots;
	store->snapshots = snapshot;
	resume_writers(store);
}

int snapshot_open(struct store *store, const void *owner, uint64_t *id)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	size_t open = 0;

	if (snapshot == NULL)
		return fail_memory();
	snapshot->owner = owner;
	snapshot->id = *id = store_random(store);

	lock_acquire(&store->sessions_lock);
	for (const struct snapshot *other = store->snapshots; other != NULL; other = other->next)
		open++;
	if (open < MOST_SNAPSHOTS)
		begin(store, snapshot);
	lock_release(&store->sessions_lock);
	if (open < MOST_SNAPSHOTS)
		return RPKV_OK;
	free(snapshot);
	return fail(RPKV_BUSY, "%d snapshots are open already; wait for a dump or a copy to end",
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
		struct snapshot *snapshot = *link;

		if (snapshot->owner != owner || (id != 0 && snapshot->id != id)) {
			link = &snapshot->next;
			continue;
		}
		stop_writers(store);
		*link = snapshot->next;
		resume_writers(store);
		buffer_free(&snapshot->aside);
		free(snapshot);
	}
	lock_release(&store->sessions_lock);
}

void snapshots_preserve(struct store *store, uint64_t hash, const struct found *before)
{
	const uint64_t limit =
		min_u64(max_u64(store->layout.super.pool_bytes / 4, LEAST_ASIDE), MOST_ASIDE);

	if (before->stamp & ENTRY_INTERNAL || !read_is_visible(store, before))
		return;
	for (struct snapshot *snapshot = store->snapshots; snapshot != NULL;
	     snapshot = snapshot->next) {
		if ((before->stamp & STAMP_SEQUENCE) > snapshot->stamp ||
		    scan_position_of(&store->table, hash) < load_relaxed(&snapshot->position))
			continue;
		lock_acquire(&snapshot->lock);
		if (!snapshot->overrun &&
		    (buffer_length(&snapshot->aside) > limit ||
		     read_append_found(store, before, &snapshot->aside) != RPKV_OK)) {
			snapshot->overrun = true;
			buffer_free(&snapshot->aside);
		}
		lock_release(&snapshot->lock);
	}
}

int snapshot_drain(struct snapshot *snapshot, struct buffer *out, size_t limit, bool *empty)
{
	struct buffer *aside = &snapshot->aside;
	int status = RPKV_OK;

	lock_acquire(&snapshot->lock);
	if (snapshot->overrun)
		status = fail(RPKV_BUSY,
		              "writers changed more than the snapshot could keep aside; read "
		              "it faster, or try again when there are fewer writes");
	while (status == RPKV_OK && buffer_length(aside) > 0 && buffer_length(out) < limit) {
		const uint32_t length = frame_at(buffer_data(aside)).length;

		status = buffer_append(out, buffer_data(aside), length);
		buffer_consume(aside, length);
	}
	*empty = buffer_length(aside) == 0;
	lock_release(&snapshot->lock);
	return status;
}
