#include "kv/engine/rebuild.h"

#include "kv/base/error.h"
#include "kv/base/parallel.h"
#include "kv/log/read_ahead.h"
#include "kv/log/space.h"
#include "kv/read/read.h"
#include "kv/reclaim/expire.h"

#define BUCKETS_AHEAD 24
#define RECORDS_AHEAD 12
#define ENTRIES_AT_ONCE 4096
/* Fewer take less time than a thread needs to start. */
#define LEAST_ENTRIES_PER_PART 50000

/* Each thread reads all the indexes, and applies the entries of its own shards. */
struct tally {
	_Alignas(CACHE_LINE) uint32_t part;
	uint32_t parts;
	const char *damage; /* what stopped it, or NULL */
	int64_t keys;
	int64_t expiring_keys;
	int64_t live_bytes;
	int64_t live_charge;
	bool has_tombstones;
	uint32_t repeats; /* falls to 0 where entries have not been meeting their keys again */
};

struct rebuilding {
	struct store *store;
	uint32_t parts;
	struct tally tallies[MOST_PARTS];
};

/* By the hash's top bits, which a shard's keys share. */
static bool is_own(const struct tally *tally, const struct entry *entry)
{
	return (entry->hash >> 56) * tally->parts >> 8 == tally->part;
}

static void count(const struct store *store, struct tally *tally, uint64_t stamp, uint32_t size,
                  int64_t sign)
{
	if (stamp & ENTRY_TOMBSTONE)
		return;
	tally->live_bytes += sign * footprint(size);
	tally->live_charge += sign * charge_of(store, size);
	if (!(stamp & ENTRY_INTERNAL))
		tally->keys += sign;
	if (stamp & ENTRY_EXPIRES)
		tally->expiring_keys += sign;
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

static void apply(struct store *store, struct segment *segment, const struct entry *entry,
                  struct tally *tally)
{
	const bool tombstone = entry->stamp & ENTRY_TOMBSTONE;
	const uint64_t place =
		location_of(segment->number, entry->offset) | (tombstone ? SLOT_GONE : 0);
	struct probe probe = probe_start(&store->table, entry->hash);
	struct found found = {.slot = probe_next(&probe)};

	tally->repeats = found.slot != 0 ? RECORDS_AHEAD : tally->repeats - (tally->repeats > 0);
	if (found.slot != 0) {
		read_ahead_if_popular(store, segment);
		read_ahead_if_popular(store, &store->segments[slot_segment(found.slot)]);

		const struct key key = read_key_of_entry(store, segment, entry);

		read_find(store, &key, &probe, &found);
	}
	if (found.slot == 0) {
		if (!table_has_room(&store->table, entry->hash, 1)) {
			tally->damage = "more keys than it can hold; rescue them";
			return;
		}
		table_insert(&store->table, entry->hash, place | (tombstone ? 0 : SLOT_ONE_VALUE));
		count(store, tally, entry->stamp, entry->size, 1);
		return;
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

/* Returns the flags of their stamps, combined. */
static uint64_t apply_entries(struct store *store, struct segment *segment,
                              const struct entry *const *entries, size_t count, struct tally *tally)
{
	uint64_t flags = 0;

	for (size_t i = 0; i < count && i < BUCKETS_AHEAD; i++)
		table_prefetch(&store->table, entries[i]->hash);
	for (size_t i = 0; i < count && tally->damage == NULL; i++) {
		const struct entry *entry = entries[i];

		if (i + BUCKETS_AHEAD < count)
			table_prefetch(&store->table, entries[i + BUCKETS_AHEAD]->hash);
		if (i + RECORDS_AHEAD < count && tally->repeats > 0)
			prefetch_rivals(store, segment, entries[i + RECORDS_AHEAD]);
		if (!segment_entry_is_sound(segment, entry)) {
			tally->damage = "records that cannot exist; rescue the rest";
			break;
		}
		segment_add_surcharge(store, segment, entry->size);
		flags |= entry->stamp;
		if (entry->stamp & STAMP_VOID)
			segment_add_dead(store, segment, entry->size);
		else
			apply(store, segment, entry, tally);
	}
	return flags;
}

static void apply_segment(struct store *store, struct segment *segment, struct tally *tally)
{
	const uint32_t count = load_relaxed(&segment->count);
	const struct entry *own[ENTRIES_AT_ONCE];
	uint64_t flags = 0;

	for (uint32_t next = 0; next < count && tally->damage == NULL;) {
		size_t taken = 0;

		/* Without a branch, which could not be predicted. */
		for (; next < count && taken < ENTRIES_AT_ONCE; next++) {
			own[taken] = segment_entry(store, segment, next);
			taken += is_own(tally, own[taken]) ? 1 : 0;
		}
		flags |= apply_entries(store, segment, own, taken, tally);
	}
	tally->has_tombstones |= (flags & ENTRY_TOMBSTONE) != 0;
	/* The times are in the records, so the first sweep finds them out. */
	if (flags & ENTRY_EXPIRES)
		expire_note(store, segment, 0);
}

/* A tombstone with no value left to hide is dead. */
static void drop_needless_tombstones(struct store *store, struct segment *segment,
                                     const struct tally *tally)
{
	for (uint32_t i = 0; i < load_relaxed(&segment->count); i++) {
		const struct entry *entry = segment_entry(store, segment, i);

		if (!(entry->stamp & ENTRY_TOMBSTONE) || !is_own(tally, entry))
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

static void rebuild_part(void *context, uint32_t part)
{
	struct rebuilding *rebuilding = context;
	struct store *store = rebuilding->store;
	struct tally *tally = &rebuilding->tallies[part];

	*tally = (struct tally){.part = part, .parts = rebuilding->parts};
	table_prefault(&store->table, part, rebuilding->parts);
	for (uint32_t i = 0; i < store->segment_count && tally->damage == NULL; i++) {
		read_indexes_ahead(store, i);
		apply_segment(store, &store->segments[i], tally);
	}
	for (uint32_t i = 0;
	     i < store->segment_count && tally->has_tombstones && tally->damage == NULL; i++) {
		read_indexes_ahead(store, i);
		drop_needless_tombstones(store, &store->segments[i], tally);
	}
}

static uint64_t count_entries(const struct store *store)
{
	uint64_t entries = 0;

	for (uint32_t i = 0; i < store->segment_count; i++)
		entries += load_relaxed(&store->segments[i].count);
	return entries;
}

uint32_t rebuild_parts(const struct store *store)
{
	const uint64_t useful = count_entries(store) / LEAST_ENTRIES_PER_PART;

	return store->options.opens_in_parallel && useful > 1
	               ? (uint32_t)min_u64(useful, parallel_cores())
	               : 1;
}

int rebuild_table(struct store *store)
{
	struct rebuilding rebuilding = {.store = store, .parts = rebuild_parts(store)};
	struct live_counts *live = &store->writers[0].live;

	table_presize(&store->table, min_u64(store->shard_slots_at_open,
	                                     count_entries(store) >> store->table.shard_bits));
	for (uint32_t i = 0; i < store->segment_count; i++)
		store_relaxed(&store->segments[i].surcharge, 0);
	parallel_run(rebuilding.parts, rebuild_part, &rebuilding);
	for (uint32_t i = 0; i < rebuilding.parts; i++) {
		const struct tally *tally = &rebuilding.tallies[i];

		if (tally->damage != NULL)
			return fail(RPKV_CORRUPT,
			            "the pool's index names %s with kvcli copy --salvage",
			            tally->damage);
		counter_add(&live->keys, tally->keys);
		counter_add(&live->expiring_keys, tally->expiring_keys);
		counter_add(&live->bytes, tally->live_bytes);
		counter_add(&live->charge, tally->live_charge);
	}
	store_relaxed(&store->budget, store->capacity - load_relaxed(&live->charge));
	return RPKV_OK;
}
