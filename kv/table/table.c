#include "kv/table/table.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"

#define FEWEST_SHARD_BITS 8
#define MOST_KEYS_PER_SHARD 40000
/* Beyond twice its share, so that a whole group fits in any shard of the smallest pool. */
#define SPARE_SLOTS 8192
#define SAMPLED_SHARDS 8
#define SMALL_TABLE_BYTES (12 * MIB)
#define PREFAULTED_PIECE (2 * MIB) /* a huge page */
#define INSERTS_PER_PREFAULT 64
/* How full a shard is, in sixteenths, when it grows and when that is near. */
#define GROWS_AT 12
#define GROWS_SOON_AT 11
#define FEWEST_CHANGE_COUNT_BITS 18

static uint64_t bytes_for(uint32_t shard_bits, uint32_t buckets)
{
	return (sizeof(struct shard) + (uint64_t)buckets * sizeof(struct bucket)) << shard_bits;
}

static void *reserve(uint64_t bytes, int fd)
{
	void *mapping =
		map_unforked(bytes, PROT_NONE,
	                     fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED, fd);

	return mapping == MAP_FAILED ? NULL : mapping;
}

static uint32_t buckets_for(const struct table *table, uint64_t most_keys)
{
	return (uint32_t)align_up((2 * (most_keys >> table->shard_bits) + SPARE_SLOTS) /
	                                  BUCKET_SLOTS,
	                          STRIPE_BUCKETS);
}

/* No table outgrows the machine's memory, and where address space is limited it takes none ahead.
 */
static uint32_t most_buckets_ahead(const struct table *table)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	struct rlimit limit;

	if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
		return 0;
	return (uint32_t)align_up((memory >> table->shard_bits) / sizeof(struct bucket),
	                          STRIPE_BUCKETS);
}

int table_raise_limit(struct table *table, uint64_t most_keys)
{
	const uint32_t buckets =
		(uint32_t)min_u64(buckets_for(table, most_keys), table->reserved_buckets);
	const uint64_t bytes = bytes_for(table->shard_bits, buckets);

	if (buckets <= table->most_buckets)
		return RPKV_OK;
	/* Still address space alone: pages cost memory only once a shard grows into them. */
	if ((table->fd >= 0 && ftruncate(table->fd, (off_t)bytes) != 0) ||
	    mprotect(table->shards, bytes, PROT_READ | PROT_WRITE) != 0 ||
	    mprotect(table->spare, buckets * sizeof(struct bucket), PROT_READ | PROT_WRITE) != 0)
		return fail_errno("cannot map the lookup table");
	table->mapped_bytes = bytes;
	table->most_buckets = buckets;
	return RPKV_OK;
}

static void set_width(struct table *table, size_t shard, uint32_t buckets)
{
	store_relaxed(&table->shards[shard].buckets, buckets);
	store_relaxed(&table->widths[shard], buckets);
	if (buckets > load_relaxed(&table->widest))
		store_relaxed(&table->widest, buckets);
}

int table_open(struct table *table, uint64_t most_keys, uint64_t most_keys_later, bool shareable)
{
	*table =
		(struct table){.shard_bits = FEWEST_SHARD_BITS, .fd = -1, .widest = STRIPE_BUCKETS};
	while (table->shard_bits < MOST_SHARD_BITS &&
	       most_keys >> table->shard_bits > MOST_KEYS_PER_SHARD)
		table->shard_bits++;
	table->reserved_buckets = (uint32_t)max_u64(
		buckets_for(table, most_keys),
		min_u64(buckets_for(table, most_keys_later), most_buckets_ahead(table)));

	const uint64_t reserved_bytes = bytes_for(table->shard_bits, table->reserved_buckets);

	if (shareable)
		table->fd = DESCRIPTOR_FROM(memfd_create("rpkv-table", MFD_CLOEXEC));
	if (!shareable || table->fd >= 0)
		table->shards = reserve(reserved_bytes, table->fd);
	table->spare = reserve(table->reserved_buckets * sizeof(struct bucket), -1);
	table->widths = calloc((size_t)1 << table->shard_bits, sizeof(*table->widths));

	const int status = table->shards == NULL || table->spare == NULL || table->widths == NULL
	                           ? fail_errno("cannot map the lookup table")
	                           : table_raise_limit(table, most_keys);

	if (status != RPKV_OK) {
		table_close(table);
		return status;
	}
	madvise(table->shards, reserved_bytes, MADV_HUGEPAGE);
	table->buckets = (struct bucket *)(table->shards + ((size_t)1 << table->shard_bits));
	for (size_t i = 0; i < (size_t)1 << table->shard_bits; i++)
		set_width(table, i, STRIPE_BUCKETS);
	return RPKV_OK;
}

int table_count_changes(struct table *table)
{
	table->change_count_bits = (uint32_t)max_u64(table->shard_bits, FEWEST_CHANGE_COUNT_BITS);

	void *counts = map_unforked(table_change_counts_bytes(table), PROT_READ | PROT_WRITE,
	                            MAP_SHARED | MAP_ANONYMOUS, -1);

	if (counts == MAP_FAILED)
		return fail_errno("cannot map the lookup table");
	table->change_counts = counts;
	return RPKV_OK;
}

uint32_t table_sampled_slots(const struct table *table)
{
	uint32_t slots = 0;

	for (size_t i = 0; i < SAMPLED_SHARDS; i++)
		slots += load_relaxed(&table->shards[i].slots);
	return slots;
}

uint32_t table_typical_slots(const struct table *table)
{
	return table_sampled_slots(table) / SAMPLED_SHARDS;
}

void table_presize(struct table *table, uint64_t slots)
{
	/* Five eighths full, which leaves the fuller shards short of growing. */
	const uint64_t buckets = min_u64(align_up(slots * 8 / 5 / BUCKET_SLOTS, STRIPE_BUCKETS),
	                                 table->most_buckets);

	if (buckets <= STRIPE_BUCKETS)
		return;
	for (size_t i = 0; i < (size_t)1 << table->shard_bits; i++)
		set_width(table, i, (uint32_t)buckets);
}

/* One call in place of a fault for each page. Old kernels refuse it, and fault instead. */
static void prefault(const struct table *table, uint64_t start, uint64_t end)
{
	if (start < end)
		madvise((uint8_t *)table->shards + start, end - start, MADV_POPULATE_WRITE);
}

void table_prefault(const struct table *table, uint32_t part, uint32_t parts)
{
	const uint64_t used = table_used_bytes(table);
	const uint64_t each = align_up(used / parts + 1, PREFAULTED_PIECE);

	prefault(table, part * each, min_u64((part + 1) * each, used));
}

void table_forget(struct table *table)
{
	*table = (struct table){.widths = table->widths, .fd = -1};
}

void table_close(struct table *table)
{
	if (table->shards != NULL)
		munmap(table->shards, bytes_for(table->shard_bits, table->reserved_buckets));
	if (table->spare != NULL)
		munmap(table->spare, table->reserved_buckets * sizeof(struct bucket));
	if (table->change_counts != NULL)
		munmap(table->change_counts, table_change_counts_bytes(table));
	free(table->widths);
	descriptor_close(table->fd);
	*table = (struct table){.fd = -1};
}

static void place(struct table *table, uint32_t shard, uint32_t buckets, uint32_t tag,
                  uint64_t slot)
{
	for (uint32_t position = home_bucket(tag, buckets);;
	     position = position + 1 == buckets ? 0 : position + 1) {
		struct bucket *bucket = table_bucket(table, shard, position);
		uint32_t empty = 0;

#pragma GCC unroll 5
		for (uint32_t i = 0; i < BUCKET_SLOTS; i++)
			empty |= (uint32_t)(load_relaxed(&bucket->slots[i]) == 0) << i;
		if (empty != 0) {
			store_relaxed(&bucket->tags[__builtin_ctz(empty)], tag);
			store_relaxed(&bucket->slots[__builtin_ctz(empty)], slot);
			return;
		}
		store_relaxed(&bucket->overflow, load_relaxed(&bucket->overflow) + 1);
	}
}

static void move_bucket(struct bucket *target, struct bucket *source)
{
	for (uint32_t i = 0; i < BUCKET_SLOTS; i++) {
		store_relaxed(&target->tags[i], load_relaxed(&source->tags[i]));
		store_relaxed(&target->slots[i], load_relaxed(&source->slots[i]));
		store_relaxed(&source->slots[i], 0);
	}
	store_relaxed(&source->overflow, 0);
}

/*
 * By half, not double: that keeps the memory for each key under 32 bytes. A small table grows up to
 * eightfold, since its many short steps would cost its writers more than it saves. Not at the first
 * step, which one unlucky shard can take long before the others.
 */
static uint32_t next_width(const struct table *table, uint32_t buckets)
{
	const uint64_t small_width =
		(SMALL_TABLE_BYTES >> table->shard_bits) / sizeof(struct bucket);
	const uint64_t leap =
		buckets == STRIPE_BUCKETS ? 0 : min_u64(8 * (uint64_t)buckets, small_width);

	return (uint32_t)min_u64(align_up(max_u64(leap, buckets + buckets / 2), STRIPE_BUCKETS),
	                         table->most_buckets);
}

static bool is_filled_to(const struct table *table, const struct shard *shard, uint32_t sixteenths)
{
	const uint32_t buckets = load_relaxed(&shard->buckets);

	return load_relaxed(&shard->slots) >= buckets * BUCKET_SLOTS / 16 * sixteenths &&
	       buckets < table->most_buckets;
}

/* Shards interleave, so the first to grow would otherwise fault in the new part of all. */
static bool prefault_for_growth(struct table *table, const struct shard *shard)
{
	const uint64_t end =
		bytes_for(table->shard_bits, next_width(table, load_relaxed(&shard->buckets)));
	const uint64_t start =
		max_u64(load_relaxed(&table->prefaulted_bytes),
	                table_used_bytes(table) / PREFAULTED_PIECE * PREFAULTED_PIECE);

	if (start >= end)
		return false;
	store_relaxed(&table->prefaulted_bytes, start + PREFAULTED_PIECE);
	prefault(table, start, min_u64(start + PREFAULTED_PIECE, end));
	return true;
}

static void grow(struct table *table, uint32_t shard)
{
	const uint32_t before = load_relaxed(&table->shards[shard].buckets);
	const uint32_t after = next_width(table, before);

	lock_acquire(&table->growth);
	for (uint32_t i = 0; i < before; i++)
		move_bucket(&table->spare[i], table_bucket(table, shard, i));
	for (uint32_t i = 0; i < before; i++) {
		for (uint32_t j = 0; j < BUCKET_SLOTS; j++) {
			const uint64_t slot = load_relaxed(&table->spare[i].slots[j]);

			if (slot != 0)
				place(table, shard, after, load_relaxed(&table->spare[i].tags[j]),
				      slot);
		}
	}
	set_width(table, shard, after);
	lock_release(&table->growth);
}

void table_insert(struct table *table, uint64_t hash, uint64_t slot)
{
	const uint32_t number = shard_number(table->shard_bits, hash);
	struct shard *shard = &table->shards[number];
	const uint32_t slots = load_relaxed(&shard->slots);

	if (is_filled_to(table, shard, GROWS_AT))
		grow(table, number);
	else if (slots % INSERTS_PER_PREFAULT == 0 && is_filled_to(table, shard, GROWS_SOON_AT))
		prefault_for_growth(table, shard);
	place(table, number, load_relaxed(&shard->buckets), (uint32_t)hash, slot);
	store_relaxed(&shard->slots, slots + 1);
}

void table_grow_ahead(struct table *table)
{
	for (uint32_t number = 0; number < UINT32_C(1) << table->shard_bits; number++) {
		struct shard *shard = &table->shards[number];

		if (!is_filled_to(table, shard, GROWS_SOON_AT))
			continue;
		while (prefault_for_growth(table, shard))
			;
		lock_acquire(&shard->lock);
		table_begin_change(table, shard);
		if (is_filled_to(table, shard, GROWS_SOON_AT))
			grow(table, number);
		table_end_change(table, shard);
		lock_release(&shard->lock);
	}
}

void probe_remove(const struct probe *probe)
{
	struct shard *shard = &probe->table->shards[probe->shard];

	probe_replace(probe, 0);
	store_relaxed(&shard->slots, load_relaxed(&shard->slots) - 1);
	for (uint32_t position = home_bucket(probe->tag, probe->buckets);
	     position != probe->position;
	     position = position + 1 == probe->buckets ? 0 : position + 1) {
		struct bucket *passed = table_bucket(probe->table, probe->shard, position);

		store_relaxed(&passed->overflow, load_relaxed(&passed->overflow) - 1);
	}
}

void table_announce_change(const struct table *table, uint64_t hash, uint64_t location)
{
	_Atomic uint32_t *count =
		&table->change_counts[shard_number(table->change_count_bits, hash)];
	struct probe probe = probe_start(table, hash);
	const uint64_t slot = probe_seek(&probe, location);

	/*
	 * The slot first: a reader that has seen the new count must not find the old slot as it
	 * was.
	 */
	probe_replace(&probe, slot | SLOT_CHANGING);
	atomic_store_explicit(count, load_relaxed(count) + 1, memory_order_release);
	atomic_thread_fence(memory_order_release);
}

static int compare_numbers(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

size_t table_sort_shards(uint32_t *shards, size_t count)
{
	size_t distinct = 0;

	qsort(shards, count, sizeof(*shards), compare_numbers);
	for (size_t i = 0; i < count; i++)
		if (distinct == 0 || shards[i] != shards[distinct - 1])
			shards[distinct++] = shards[i];
	return distinct;
}

uint64_t table_used_bytes(const struct table *table)
{
	return bytes_for(table->shard_bits, load_relaxed(&table->widest));
}

uint64_t table_sum_stamps(const struct table *table, bool locks)
{
	uint64_t sum = 0;

	for (struct shard *shard = table->shards; shard < table->shards + (1U << table->shard_bits);
	     shard++) {
		if (locks)
			lock_acquire(&shard->lock);
		sum += shard->last_stamp;
		if (locks)
			lock_release(&shard->lock);
	}
	return sum;
}
