#include "kv/engine/rebuild.h"

#include "kv/base/error.h"
#include "kv/log/space.h"
#include "kv/read/read.h"
#include "kv/reclaim/expire.h"

#define BUCKETS_AHEAD 24
#define RECORDS_AHEAD 12

struct tally {
	int64_t keys;
	int64_t live_bytes;
	int64_t live_charge;
	uint64_t tombstones;
	uint32_t repeats; /* falls to 0 where entries have not been meeting their keys again */
};

static void count(const struct store *store, struct tally *tally, uint64_t stamp, uint32_t size,
                  int64_t sign)
{
	if (stamp & ENTRY_TOMBSTONE)
		return;
	tally->live_bytes += sign * footprint(size);
	tally->live_charge += sign * charge_of(store, size);
	if (!(stamp & ENTRY_INTERNAL))
		tally->keys += sign;
}

/* Equal stamps are a record and the cleaner's copy of it. The copy has the later checkpoint. */
static bool is_newer(const struct store *store, const struct segment *segment,
                     const struct entry *entry, const struct found *found)
{
	const uint64_t stamp = entry->stamp & STAMP_SEQUENCE;
	const uint64_t other = found->stamp & STAMP_SEQUENCE;

	if (stamp != other)
		return stamp > other;
	if ((entry->stamp ^ found->stamp) & ENTRY_TOMBSTONE)
		return entry->stamp & ENTRY_TOMBSTONE;
	return segment->stored.serial >= store->segments[slot_segment(found->slot)].stored.serial;
}

static int apply(struct store *store, struct segment *segment, const struct entry *entry,
                 struct tally *tally)
{
	const bool tombstone = entry->stamp & ENTRY_TOMBSTONE;
	const uint64_t place =
		location_of(segment->number, entry->offset) | (tombstone ? SLOT_GONE : 0);
	struct probe probe = probe_start(&store->table, entry->hash);
	struct found found = {.slot = probe_next(&probe)};

	tally->repeats = found.slot != 0 ? RECORDS_AHEAD : tally->repeats - (tally->repeats > 0);
	if (found.slot != 0) {
		const struct key key = read_key_of_entry(store, segment, entry);

		read_find(store, &key, &probe, &found);
	}
	if (found.slot == 0) {
		if (!table_has_room(&store->table, entry->hash, 1))
			return fail(RPKV_CORRUPT,
			            "the pool's index names more keys than it can hold; "
			            "rescue them with kvcli copy --salvage");
		table_insert(&store->table, entry->hash, place | (tombstone ? 0 : SLOT_ONE_VALUE));
		count(store, tally, entry->stamp, entry->size, 1);
		return RPKV_OK;
	}

	const uint64_t values =
		tombstone ? found.slot & SLOT_VALUES : slot_values_plus_one(found.slot);

	if (is_newer(store, segment, entry, &found)) {
		probe_replace(&probe, place | values);
		count(store, tally, entry->stamp, entry->size, 1);
		count(store, tally, found.stamp, found.size, -1);
		segment_add_dead(store, &store->segments[slot_segment(found.slot)], found.size);
	} else {
		probe_replace(&probe, (found.slot & ~SLOT_VALUES) | values);
		segment_add_dead(store, segment, entry->size);
	}
	return RPKV_OK;
}

static void prefetch_rivals(const struct store *store, const struct segment *segment,
                            const struct entry *entry)
{
	if (read_prefetch(store, entry->hash, READ_KEY_LINES) &&
	    entry->offset < store->segment_bytes) {
		__builtin_prefetch(segment->base + entry->offset);
		__builtin_prefetch(segment->base + entry->offset + CACHE_LINE - 8);
	}
}

static int apply_segment(struct store *store, struct segment *segment, struct tally *tally)
{
	const uint32_t entries = load_relaxed(&segment->count);
	bool has_expiries = false;
	int status = RPKV_OK;

	store_relaxed(&segment->surcharge, 0);
	for (uint32_t i = 0; i < entries && status == RPKV_OK; i++) {
		const struct entry *entry = segment_entry(store, segment, i);

		if (i + BUCKETS_AHEAD < entries)
			table_prefetch(&store->table,
			               segment_entry(store, segment, i + BUCKETS_AHEAD)->hash);
		if (i + RECORDS_AHEAD < entries && tally->repeats > 0)
			prefetch_rivals(store, segment,
			                segment_entry(store, segment, i + RECORDS_AHEAD));
		if (!segment_entry_is_sound(segment, entry))
			return fail(RPKV_CORRUPT,
			            "the pool's index names records that cannot exist; "
			            "rescue the rest with kvcli copy --salvage");
		segment_add_surcharge(store, segment, entry->size);
		if (entry->stamp & ENTRY_EXPIRES)
			has_expiries = true;
		tally->tombstones += (entry->stamp & ENTRY_TOMBSTONE) != 0;
		if (entry->stamp & STAMP_VOID)
			segment_add_dead(store, segment, entry->size);
		else
			status = apply(store, segment, entry, tally);
	}
	/* The times are in the records, so the first sweep finds them out. */
	if (has_expiries)
		expire_note(store, segment, 0);
	return status;
}

/* A tombstone with no value left to hide is dead. */
static void drop_needless_tombstones(struct store *store, struct segment *segment)
{
	for (uint32_t i = 0; i < load_relaxed(&segment->count); i++) {
		const struct entry *entry = segment_entry(store, segment, i);

		if (!(entry->stamp & ENTRY_TOMBSTONE))
			continue;

		struct probe probe = probe_start(&store->table, entry->hash);
		const uint64_t slot =
			probe_seek(&probe, location_of(segment->number, entry->offset));

		if (slot != 0 && (slot & SLOT_VALUES) == 0) {
			probe_remove(&probe);
			segment_add_dead(store, segment, entry->size);
		}
	}
}

int rebuild_table(struct store *store)
{
	struct tally tally = {0};
	uint64_t entries = 0;
	int status = RPKV_OK;

	for (uint32_t i = 0; i < store->segment_count; i++)
		entries += load_relaxed(&store->segments[i].count);
	table_presize(&store->table,
	              min_u64(store->shard_slots_at_open, entries >> store->table.shard_bits));
	for (uint32_t i = 0; i < store->segment_count && status == RPKV_OK; i++)
		status = apply_segment(store, &store->segments[i], &tally);
	for (uint32_t i = 0; i < store->segment_count && tally.tombstones > 0 && status == RPKV_OK;
	     i++)
		drop_needless_tombstones(store, &store->segments[i]);
	store_relaxed(&store->writers[0].live.keys, tally.keys);
	store_relaxed(&store->writers[0].live.bytes, tally.live_bytes);
	store_relaxed(&store->writers[0].live.charge, tally.live_charge);
	store_relaxed(&store->budget, store->capacity - tally.live_charge);
	return status;
}
