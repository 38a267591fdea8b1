#include "kv/reclaim/expire.h"

#include "kv/base/clock.h"
#include "kv/log/space.h"
#include "kv/log/time_mark.h"
#include "kv/read/snapshot.h"

#define PASS_EVERY_MS 1000

static void lower_to(_Atomic uint64_t *time_ms, uint64_t earlier_ms)
{
	uint64_t current = atomic_load(time_ms);

	while (earlier_ms < current && !atomic_compare_exchange_weak(time_ms, &current, earlier_ms))
		;
}

void expire_note(struct store *store, struct segment *segment, uint64_t expiry_ms)
{
	/* A sweep resets these, then reads the entries: it sees the entry or keeps the time. */
	atomic_thread_fence(memory_order_seq_cst);
	lower_to(&segment->next_expiry_ms, expiry_ms);
	lower_to(&store->next_expiry_ms, expiry_ms);
}

void expire_uncharge(struct store *store, uint64_t record_bytes, uint64_t remaining_bytes)
{
	const bool remains = remaining_bytes != 0;
	const int64_t charge =
		charge_of(store, record_bytes) - (remains ? charge_of(store, remaining_bytes) : 0);

	counter_add(&store->cleaner.live.keys, remains ? 0 : -1);
	counter_add(&store->cleaner.live.bytes,
	            (remains ? footprint(remaining_bytes) : 0) - (int64_t)footprint(record_bytes));
	counter_add(&store->cleaner.live.charge, -charge);
	atomic_fetch_add(&store->budget, charge);
}

uint64_t expire_entry(struct store *store, struct segment *segment, const struct entry *entry)
{
	struct probe probe = probe_start(&store->table, entry->hash);
	const uint64_t slot = probe_seek(&probe, location_of(segment->number, entry->offset));
	struct shard *shard = table_shard(&store->table, entry->hash);
	struct stamped stamped;

	if (slot == 0 || slot & SLOT_GONE ||
	    !segment_load_stamped(store, segment, entry->offset, &stamped) ||
	    stamped.expiry_ms == 0)
		return 0;
	if (!time_has_expired(store, stamped.header.stamp, stamped.expiry_ms))
		return stamped.expiry_ms;
	if (!LIST_EMPTY(&store->snapshots)) {
		struct found found;

		read_match(store, slot, &(struct key){0}, &found);
		snapshots_preserve(store, entry->hash, &found);
	}
	shard_begin(shard);
	probe_replace(&probe, slot | SLOT_GONE);
	shard_end(shard);
	segment_add_dead(store, segment, entry->size);
	expire_uncharge(store, entry->size, 0);
	return 0;
}

static void sweep(struct store *store, struct segment *segment)
{
	uint64_t next_ms = UINT64_MAX;

	atomic_store(&segment->next_expiry_ms, UINT64_MAX);

	const uint32_t count = atomic_load(&segment->count);

	for (uint32_t i = 0; i < count; i++) {
		const struct entry entry = *segment_entry(store, segment, i);
		struct shard *shard = table_shard(&store->table, entry.hash);

		if (!(entry.stamp & ENTRY_EXPIRES))
			continue;
		lock_acquire(&shard->lock);

		const uint64_t expiry_ms = expire_entry(store, segment, &entry);

		lock_release(&shard->lock);
		if (expiry_ms != 0)
			next_ms = min_u64(next_ms, expiry_ms);
	}
	lower_to(&segment->next_expiry_ms, next_ms);
}

/* Goes on with the pass, up to and including the next segment that is due. */
static void continue_pass(struct store *store, uint64_t now_ms)
{
	struct cleaner *cleaner = &store->cleaner;
	bool swept = false;

	while (cleaner->unswept > 0 && !swept) {
		struct segment *segment = &store->segments[--cleaner->unswept];

		swept = atomic_load(&segment->next_expiry_ms) <= now_ms;
		if (swept)
			sweep(store, segment);
		lower_to(&store->next_expiry_ms, atomic_load(&segment->next_expiry_ms));
	}
}

static void begin_pass(struct store *store, uint64_t now_ms)
{
	atomic_store(&store->next_expiry_ms, UINT64_MAX);
	store->cleaner.unswept = store->segment_count;
	store->cleaner.pass_began_ms = now_ms;
}

uint64_t expire_some(struct store *store)
{
	struct cleaner *cleaner = &store->cleaner;
	const uint64_t next_ms = atomic_load(&store->next_expiry_ms);

	if (cleaner->unswept == 0 && next_ms == UINT64_MAX)
		return NEVER;

	const uint64_t now_ms = time_due_ms(store);

	if (cleaner->unswept == 0) {
		if (next_ms > now_ms || now_ms - cleaner->pass_began_ms < PASS_EVERY_MS)
			return PASS_EVERY_MS * NS_PER_MS;
		begin_pass(store, now_ms);
	}
	continue_pass(store, now_ms);
	return NS_PER_MS;
}

void expire_all(struct store *store)
{
	lock_acquire(&store->cleaner.lock);

	const uint64_t now_ms = time_due_ms(store);

	if (store->cleaner.unswept > 0 || atomic_load(&store->next_expiry_ms) <= now_ms) {
		begin_pass(store, now_ms);
		while (store->cleaner.unswept > 0)
			continue_pass(store, now_ms);
	}
	lock_release(&store->cleaner.lock);
}
