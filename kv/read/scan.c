#include "kv/read/scan.h"

#include "kv/log/read_ahead.h"
#include "kv/log/step.h"

#define STEP_TAGS 8192
#define TAGS_END (UINT64_C(1) << 32)

/* The lowest tag from `from` on that has the same home bucket; else the next bucket's first. */
static uint64_t next_tag(const struct table *table, uint32_t shard, uint32_t from, bool *present)
{
	const uint32_t buckets = load_relaxed(&table->shards[shard].buckets);
	const uint32_t home = home_bucket(from, buckets);
	uint64_t lowest = ((home + 1) * TAGS_END + buckets - 1) / buckets;

	*present = false;
	for (uint32_t steps = 0; steps < buckets; steps++) {
		struct bucket *bucket = table_bucket(table, shard, (home + steps) % buckets);

		for (uint32_t i = 0; i < BUCKET_SLOTS; i++) {
			const uint32_t tag = load_relaxed(&bucket->tags[i]);
			const uint64_t slot = load_relaxed(&bucket->slots[i]);

			if (slot != 0 && !(slot & SLOT_GONE) && tag >= from && tag < lowest) {
				lowest = tag;
				*present = true;
			}
		}
		if (load_relaxed(&bucket->overflow) == 0)
			break;
	}
	return lowest;
}

static int emit(struct store *store, const struct scan *scan, uint64_t slot, struct buffer *out)
{
	struct found found;

	read_ahead_if_popular(store, &store->segments[slot_segment(slot)]);
	read_match(store, slot, &(struct key){0}, &found);
	if (scan->filter.as_records_up_to != 0) {
		found.header.flags &= (uint8_t)~RECORD_CONTINUES;
		return slot & SLOT_GONE ? RPKV_OK
		                        : filter_append(store, &scan->filter, &found, out);
	}
	if (found.stamp & ENTRY_INTERNAL)
		return RPKV_OK;
	if (scan->includes_expired)
		found.expiry_ms = 0;

	const int presence = read_presence(store, &found, scan->time_is_marked);

	if (presence != RPKV_OK)
		return presence == RPKV_NOT_FOUND ? RPKV_OK : presence;
	return filter_append(store, &scan->filter, &found, out);
}

/* Keys that share a tag share a position, so they leave together. */
static int pass_tag(struct store *store, struct scan *scan, struct buffer *out)
{
	const struct table *table = &store->table;
	const uint32_t number = (uint32_t)(scan->position >> 32);
	struct lock *lock = table_reading_lock(table, &table->shards[number]);
	bool present;
	int status = RPKV_OK;

	lock_acquire(lock);

	const uint64_t tag = next_tag(table, number, (uint32_t)scan->position, &present);

	if (present) {
		struct probe probe =
			probe_start(table, (uint64_t)number << (64 - table->shard_bits) | tag);
		uint64_t slot;

		while (status == RPKV_OK && (slot = probe_next(&probe)) != 0)
			status = emit(store, scan, slot, out);
	}
	scan->keys_left -= present;
	scan->position = number * TAGS_END + tag + present;
	lock_release(lock);
	return status;
}

int scan_step(struct store *store, struct scan *scan, struct buffer *out)
{
	const uint64_t end = TAGS_END << store->table.shard_bits;
	const size_t limit = buffer_length(out) + scan->room;
	struct step step = step_begin(store, STEP_TAGS);
	int status = RPKV_OK;

	if (scan->keys_left == 0)
		scan->keys_left = STEP_TAGS;
	while (status == RPKV_OK && scan->keys_left > 0 && scan->position < end &&
	       buffer_length(out) < limit && step_goes_on(&step))
		status = pass_tag(store, scan, out);
	if (scan->position >= end)
		scan->position = SCAN_END;
	return status;
}
