/*
 * The lookup table in DRAM: from a key's hash to its newest record.
 *
 * It is cut into shards, each with a lock for writers and a version for readers, and each growing
 * on its own. The number of shards follows the pool's size, so no growth moves more than some
 * tens of thousands of slots. Shards interleave in one mapping, which therefore fills from the
 * front, never moves, and holds no pointers: a client can read it as it is.
 */
#ifndef KV_TABLE_TABLE_H
#define KV_TABLE_TABLE_H

#include "kv/wire/table_layout.h"

struct table {
	struct shard *shards; /* also the start of the mapping */
	struct bucket *buckets;
	/* Each shard's width again, for prefetching, in lines that writers leave alone. */
	_Atomic uint32_t *widths;
	uint32_t shard_bits;
	_Atomic uint32_t most_buckets; /* in one shard */
	uint32_t reserved_buckets;     /* likewise, however far the limit is raised */
	_Atomic uint64_t mapped_bytes;
	int fd;                  /* -1 unless the table can be handed to other processes */
	_Atomic uint32_t widest; /* the most buckets that any shard has */
	/* NULL unless table_count_changes was called. The keys that share one are of one shard. */
	_Atomic uint32_t *change_counts;
	uint32_t change_count_bits;
	bool locks_changes; /* see table_reading_lock */
	struct lock growth;
	_Atomic uint64_t prefaulted_bytes;
	struct bucket *spare; /* holds a shard while it grows */
};

int table_open(struct table *table, uint64_t most_keys, uint64_t most_keys_later, bool shareable);

/* For a pool that grows: as far towards `most_keys_later` as address space could be reserved. */
int table_raise_limit(struct table *table, uint64_t most_keys);

void table_close(struct table *table);

/* Before closing it in a forked child, which has neither its mappings nor its descriptor. */
void table_forget(struct table *table);

/* Before the table is used: makes it one that a client can read across a NIC in few round trips. */
int table_count_changes(struct table *table);

static inline uint64_t table_change_counts_bytes(const struct table *table)
{
	return sizeof(*table->change_counts) << table->change_count_bits;
}

/* Every write changes it. With `locks` it waits out commits; without, the caller holds all shards.
 */
uint64_t table_sum_stamps(const struct table *table, bool locks);

/* The slots of a few shards together. */
uint32_t table_sampled_slots(const struct table *table);

/* Slots in a typical shard, which is what table_presize takes. */
uint32_t table_typical_slots(const struct table *table);

/* Spares an empty table its growth. */
void table_presize(struct table *table, uint64_t slots);

/* Faults in one of so many equal parts of the memory that is in use. */
void table_prefault(const struct table *table, uint32_t part, uint32_t parts);

/* Grows the shards that an insert would soon have to. It takes their locks. */
void table_grow_ahead(struct table *table);

static inline struct shard *table_shard(const struct table *table, uint64_t hash)
{
	return &table->shards[shard_number(table->shard_bits, hash)];
}

static inline struct bucket *table_bucket(const struct table *table, uint32_t shard,
                                          uint32_t bucket)
{
	return &table->buckets[bucket_position(table->shard_bits, shard, bucket)];
}

/* A walk over the slots that carry one hash's tag. */
struct probe {
	const struct table *table;
	struct bucket *bucket;
	uint32_t shard;
	uint32_t tag;
	uint32_t buckets;
	uint32_t position;
	uint32_t steps;
	uint32_t matches; /* one bit for each slot of `bucket` that is yet to be returned */
	uint32_t current;
};

static inline uint32_t bucket_matches(struct bucket *bucket, uint32_t tag)
{
	uint32_t matches = 0;

#pragma GCC unroll 5
	for (uint32_t i = 0; i < BUCKET_SLOTS; i++)
		matches |= (uint32_t)(load_relaxed(&bucket->tags[i]) == tag) << i;
	return matches;
}

/* For prefetching: where the hash's slot most likely is. */
static inline const struct bucket *table_home(const struct table *table, uint64_t hash)
{
	const uint32_t shard = shard_number(table->shard_bits, hash);
	const uint32_t buckets = load_relaxed(&table->widths[shard]);

	return table_bucket(table, shard, home_bucket((uint32_t)hash, buckets));
}

static inline void table_prefetch(const struct table *table, uint64_t hash)
{
	const struct bucket *home = table_home(table, hash);

	__builtin_prefetch(home);
	__builtin_prefetch(home + 1);
}

static inline struct probe probe_start(const struct table *table, uint64_t hash)
{
	struct probe probe = {.table = table,
	                      .shard = shard_number(table->shard_bits, hash),
	                      .tag = (uint32_t)hash};

	probe.buckets = load_relaxed(&table->shards[probe.shard].buckets);
	probe.position = home_bucket(probe.tag, probe.buckets);
	probe.bucket = table_bucket(table, probe.shard, probe.position);
	probe.matches = bucket_matches(probe.bucket, probe.tag);
	return probe;
}

/* The next slot, or 0. */
static inline uint64_t probe_next(struct probe *probe)
{
	for (;;) {
		while (probe->matches != 0) {
			probe->current = (uint32_t)__builtin_ctz(probe->matches);
			probe->matches &= probe->matches - 1;

			const uint64_t slot = load_relaxed(&probe->bucket->slots[probe->current]);

			if (slot != 0)
				return slot;
		}
		if (load_relaxed(&probe->bucket->overflow) == 0 || ++probe->steps >= probe->buckets)
			return 0;
		probe->position = probe->position + 1 == probe->buckets ? 0 : probe->position + 1;
		probe->bucket = table_bucket(probe->table, probe->shard, probe->position);
		probe->matches = bucket_matches(probe->bucket, probe->tag);
	}
}

/* Leaves the probe on the slot that names `location`, and returns it; 0 if there is none. */
static inline uint64_t probe_seek(struct probe *probe, uint64_t location)
{
	uint64_t slot;

	while ((slot = probe_next(probe)) != 0 && (slot & SLOT_LOCATION) != location)
		;
	return slot;
}

static inline void shard_begin(struct shard *shard)
{
	store_relaxed(&shard->version, load_relaxed(&shard->version) + 1);
	atomic_thread_fence(memory_order_release);
}

static inline void shard_end(struct shard *shard)
{
	atomic_store_explicit(&shard->version, load_relaxed(&shard->version) + 1,
	                      memory_order_release);
}

/* Changes need the shard's lock, and go between these. Several shards are taken by number. */
static inline void table_begin_change(const struct table *table, struct shard *shard)
{
	if (table->locks_changes)
		lock_acquire(&shard->change_lock);
	shard_begin(shard);
}

static inline void table_end_change(const struct table *table, struct shard *shard)
{
	shard_end(shard);
	if (table->locks_changes)
		lock_release(&shard->change_lock);
}

/*
 * What a reader takes to keep a shard still. Writers hold the shard's own lock while they persist,
 * so where that is slow, readers get a second one that is held only for the change itself.
 */
static inline struct lock *table_reading_lock(const struct table *table, struct shard *shard)
{
	return table->locks_changes ? &shard->change_lock : &shard->lock;
}

/* A reader notes the version, reads, and trusts what it read if shard_unchanged. */
static inline uint64_t shard_version(struct shard *shard)
{
	return atomic_load_explicit(&shard->version, memory_order_acquire);
}

static inline bool shard_unchanged(struct shard *shard, uint64_t version)
{
	atomic_thread_fence(memory_order_acquire);
	return version % 2 == 0 && load_relaxed(&shard->version) == version;
}

static inline void probe_replace(const struct probe *probe, uint64_t slot)
{
	store_relaxed(&probe->bucket->slots[probe->current], slot);
}

void probe_remove(const struct probe *probe);

/*
 * For a table that counts changes: comes before a write replaces the slot that names `location`,
 * and for a batch before it replaces any. So a slot without SLOT_CHANGING is current whatever the
 * shard's version says, and a key whose count stands still has kept its value.
 */
void table_announce_change(const struct table *table, uint64_t hash, uint64_t location);

/* Fails only for keys that were chosen to collide. */
static inline bool table_has_room(const struct table *table, uint64_t hash, size_t more)
{
	return load_relaxed(&table_shard(table, hash)->slots) + more <
	       (size_t)table->most_buckets * BUCKET_SLOTS;
}

/* May grow the shard, which ends any probe in it. */
void table_insert(struct table *table, uint64_t hash, uint64_t slot);

/* Puts shard numbers in the order for locking, each once. Returns how many are left. */
size_t table_sort_shards(uint32_t *shards, size_t count);

/* The front of the mapping that is in use. */
uint64_t table_used_bytes(const struct table *table);

#endif
