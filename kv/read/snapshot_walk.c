#include "kv/read/snapshot_walk.h"

#include "kv/base/error.h"
#include "kv/log/read_ahead.h"
#include "kv/log/step.h"

#define STEP_UNITS 32768
/* Preimages take memory, so they leave faster than the log is read. */
#define PREIMAGE_ROOMS 8

/* The table says what is current. The indexes could say so only as long as they are undamaged. */
static uint32_t list_shard(struct store *store, struct snapshot *snapshot)
{
	const struct table *table = &store->table;
	const uint32_t number = snapshot->listed_shards;
	struct lock *lock = table_reading_lock(table, &table->shards[number]);

	lock_acquire(lock);
	lock_acquire(&store->snapshots_lock);

	const uint32_t buckets = load_relaxed(&table->shards[number].buckets);

	for (uint32_t i = 0; i < buckets * BUCKET_SLOTS && snapshot->loss == NULL; i++) {
		const uint64_t slot = load_relaxed(
			&table_bucket(table, number, i / BUCKET_SLOTS)->slots[i % BUCKET_SLOTS]);

		if (slot == 0 || slot & SLOT_GONE)
			continue;
		snapshot->listed_records++;
		snapshot->owed_records++;
		if (!offset_set_add(&snapshot->owed[slot_segment(slot)], slot_offset(slot)))
			snapshot_give_up(store, snapshot, SNAPSHOT_LACKS_MEMORY);
	}
	snapshot->listed_shards++;
	lock_release(&store->snapshots_lock);
	lock_release(lock);
	return buckets;
}

static int take_preimages(struct snapshot *snapshot, size_t limit, struct buffer *out)
{
	struct buffer *preimages = &snapshot->preimages;
	int status = RPKV_OK;

	while (status == RPKV_OK && buffer_length(preimages) > 0 && buffer_length(out) < limit) {
		const uint32_t length = frame_at(buffer_data(preimages)).length;

		status = buffer_append(out, buffer_data(preimages), length);
		buffer_consume(preimages, length);
	}
	return status;
}

/* Where the next owed record is. The cleaner may put some behind the walk, so it goes round. */
static bool find_owed(struct store *store, struct snapshot *snapshot, uint32_t *offset)
{
	lock_acquire(&store->snapshots_lock);

	const bool any = snapshot->owed_records > 0;

	while (any && snapshot->owed[snapshot->segment].count == 0) {
		snapshot->segment = (snapshot->segment + 1) % store->segment_count;
		snapshot->fetching = false;
	}
	if (any) {
		struct offset_set *owed = &snapshot->owed[snapshot->segment];
		const uint8_t *base = store->segments[snapshot->segment].base;

		*offset = offset_set_any(owed);
		for (size_t line = 0; line < READ_RECORD_LINES; line++)
			__builtin_prefetch(base + offset_set_upcoming(owed) + line * CACHE_LINE);
	}
	lock_release(&store->snapshots_lock);
	return any;
}

/* Waits for the disk without the lock, which writers need. */
static void fetch(const struct store *store, struct snapshot *snapshot, uint32_t offset)
{
	if (!reads_may_wait(store))
		return;
	if (!snapshot->fetching)
		read_segments_ahead(store, snapshot->segment);
	snapshot->fetching = true;
	touch_pool(store->segments[snapshot->segment].base + offset);
}

/* A record that is still owed is still in place, since whoever moves it needs the lock first. */
static int take_record(struct store *store, struct snapshot *snapshot, uint32_t offset,
                       struct buffer *out)
{
	struct found found;
	int status = RPKV_OK;

	lock_acquire(&store->snapshots_lock);
	if (offset_set_remove(&snapshot->owed[snapshot->segment], offset)) {
		snapshot->owed_records--;
		read_match(store, location_of(snapshot->segment, offset) | SLOT_ONE_VALUE,
		           &(struct key){0}, &found);
		if (snapshot_holds(snapshot, &found))
			status = filter_append(store, &snapshot->filter, &found, out);
	}
	lock_release(&store->snapshots_lock);
	return status;
}

int snapshot_step(struct store *store, struct snapshot *snapshot, size_t room,
                  struct listing *listing, struct buffer *out)
{
	const uint32_t shards = UINT32_C(1) << store->table.shard_bits;
	const size_t start = buffer_length(out);
	struct step step = step_begin(store, STEP_UNITS);
	uint32_t offset = 0;
	int status = RPKV_OK;

	while (snapshot->listed_shards < shards && step_goes_on(&step))
		step_add_units(&step, list_shard(store, snapshot));
	while (status == RPKV_OK && snapshot->listed_shards == shards &&
	       buffer_length(out) - start < room && step_goes_on(&step) &&
	       find_owed(store, snapshot, &offset)) {
		fetch(store, snapshot, offset);
		status = take_record(store, snapshot, offset, out);
	}

	lock_acquire(&store->snapshots_lock);
	snapshot->read_at_ms = store_steady_ms(store);
	if (snapshot->loss != NULL)
		status = fail(RPKV_BUSY, "%s", snapshot->loss);
	if (status == RPKV_OK)
		status = take_preimages(snapshot, start + (1 + PREIMAGE_ROOMS) * room, out);
	*listing = (struct listing){.span = snapshot->listed_records + 1};
	if (snapshot->listed_shards == shards)
		listing->position =
			snapshot->owed_records == 0 && buffer_length(&snapshot->preimages) == 0
				? SCAN_END
				: snapshot->listed_records - snapshot->owed_records;
	lock_release(&store->snapshots_lock);
	return status;
}
