#include "kv/reclaim/expire.h"

#include "kv/base/clock.h"
#include "kv/log/read_ahead.h"
#include "kv/log/space.h"
#include "kv/log/step.h"
#include "kv/log/time_mark.h"
#include "kv/read/order.h"
#include "kv/read/snapshot.h"

#define PASS_EVERY_MS 1000
#define PREFETCH_AHEAD 8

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
	counter_add(&store->cleaner.live.expiring_keys, remains ? 0 : -1);
	counter_add(&store->cleaner.live.bytes,
	            (remains ? footprint(remaining_bytes) : 0) - (int64_t)footprint(record_bytes));
	counter_add(&store->cleaner.live.charge, -charge);
	atomic_fetch_add(&store->budget, charge);
}

/* By a time that stands still, or each record that expired during a sync would cost another. */
static bool is_due(const struct store *store, const struct stamped *stamped)
{
	return stamped->expiry_ms <= store->cleaner.due_ms ||
	       time_marks_cover(&store->marks, stamped->header.stamp, stamped->expiry_ms);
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
	if (!is_due(store, &stamped) ||
	    !time_has_expired(store, stamped.header.stamp, stamped.expiry_ms))
		return stamped.expiry_ms;
	table_begin_change(&store->table, shard);
	if (snapshots_are_open(store)) {
		struct found found;

		read_match(store, slot, &(struct key){0}, &found);
		snapshots_preserve(store, entry->hash, &found);
	}
	probe_replace(&probe, slot | SLOT_GONE);
	if (order_is_kept(store))
		order_remove(store, &stamped.key, false);
	table_end_change(&store->table, shard);
	segment_add_dead(store, segment, entry->size);
	expire_uncharge(store, entry->size, 0);
	counter_add(&store->cleaner.expired_keys, 1);
	return 0;
}

static void sweep_entry(struct store *store, struct segment *segment, const struct entry *entry)
{
	struct shard *shard = table_shard(&store->table, entry->hash);
	struct stamped stamped;

	/* The record comes first: it is the next in the log, and often makes the lookup needless.
	 */
	if (!segment_load_stamped(store, segment, entry->offset, &stamped) ||
	    (!is_due(store, &stamped) &&
	     stamped.expiry_ms >= atomic_load(&segment->next_expiry_ms)))
		return;
	lock_acquire(&shard->lock);

	const uint64_t expiry_ms = expire_entry(store, segment, entry);

	lock_release(&shard->lock);
	if (expiry_ms != 0)
		lower_to(&segment->next_expiry_ms, expiry_ms);
}

static bool needs_sweep(const struct store *store, uint32_t segment)
{
	return segment < store->segment_count &&
	       atomic_load(&store->segments[segment].next_expiry_ms) <= store->cleaner.due_ms;
}

static void enter_segment(struct store *store, struct segment *segment)
{
	read_segment_ahead(store, segment);
	if (needs_sweep(store, segment->number + 1))
		read_segment_ahead(store, segment + 1);
	atomic_store(&segment->next_expiry_ms, UINT64_MAX);
	store->cleaner.sweep.entries = atomic_load(&segment->count);
}

static void leave_segment(struct store *store)
{
	struct sweep *sweep = &store->cleaner.sweep;

	lower_to(&store->next_expiry_ms,
	         atomic_load(&store->segments[sweep->segment].next_expiry_ms));
	sweep->next_entry = sweep->entries = 0;
	if (++sweep->segment == store->segment_count)
		atomic_store(&sweep->under_way, false);
}

static void continue_pass(struct store *store, uint64_t most_entries)
{
	struct sweep *sweep = &store->cleaner.sweep;
	struct step step = step_begin(store, most_entries);

	while (load_relaxed(&sweep->under_way)) {
		struct segment *segment = &store->segments[sweep->segment];

		if (sweep->entries == 0 && needs_sweep(store, sweep->segment))
			enter_segment(store, segment);
		for (; sweep->next_entry < sweep->entries; sweep->next_entry++) {
			const struct entry entry =
				*segment_entry(store, segment, sweep->next_entry);
			const uint32_t ahead = sweep->next_entry + PREFETCH_AHEAD;

			if (!step_goes_on(&step))
				return;
			if (!(entry.stamp & ENTRY_EXPIRES))
				continue;
			if (ahead < sweep->entries)
				table_prefetch(&store->table,
				               segment_entry(store, segment, ahead)->hash);
			sweep_entry(store, segment, &entry);
		}
		leave_segment(store);
	}
}

static void begin_pass(struct store *store, uint64_t now_ms)
{
	struct sweep *sweep = &store->cleaner.sweep;

	/* In this order, so that expire_is_behind sees one or the other. */
	atomic_store(&sweep->under_way, true);
	atomic_store(&store->next_expiry_ms, UINT64_MAX);
	sweep->passes++;
	sweep->segment = 0;
	sweep->began_ms = store->cleaner.due_ms = now_ms;
}

void expire_forget(struct store *store, const struct segment *segment)
{
	struct sweep *sweep = &store->cleaner.sweep;

	if (sweep->segment == segment->number)
		sweep->next_entry = sweep->entries = 0;
}

uint64_t expire_some(struct store *store, uint64_t most_entries)
{
	const struct sweep *sweep = &store->cleaner.sweep;

	if (!load_relaxed(&sweep->under_way)) {
		const uint64_t next_ms = atomic_load(&store->next_expiry_ms);

		if (next_ms == UINT64_MAX)
			return NEVER;

		const uint64_t now_ms = time_due_ms(store);

		if (next_ms > now_ms || now_ms - sweep->began_ms < PASS_EVERY_MS)
			return PASS_EVERY_MS * NS_PER_MS;
		begin_pass(store, now_ms);
	}
	continue_pass(store, most_entries);
	return NS_PER_MS;
}

bool expire_is_behind(const struct store *store)
{
	const _Atomic bool *under_way = &store->cleaner.sweep.under_way;

	/* The time means nothing during a pass, which may begin or end between these looks. */
	return atomic_load(under_way) ||
	       atomic_load(&store->next_expiry_ms) <= time_due_ms(store) || atomic_load(under_way);
}

static bool has_finished(const struct sweep *sweep, uint64_t pass)
{
	return sweep->passes - load_relaxed(&sweep->under_way) >= pass;
}

bool expire_catch_up(struct store *store, uint64_t *pass)
{
	const struct sweep *sweep = &store->cleaner.sweep;

	lock_acquire(&store->cleaner.lock);
	if (*pass == 0)
		*pass = sweep->passes + 1;

	bool caught_up = has_finished(sweep, *pass) || !expire_is_behind(store);

	if (!caught_up) {
		if (!load_relaxed(&sweep->under_way))
			begin_pass(store, time_due_ms(store));
		continue_pass(store, SWEEP_STEP_ENTRIES);
		caught_up = has_finished(sweep, *pass);
	}
	lock_release(&store->cleaner.lock);
	return caught_up;
}

bool expire_for_room(struct store *store)
{
	const _Atomic int64_t *charge = &store->cleaner.live.charge;
	const int64_t enough = load_relaxed(charge) - store->segment_bytes;
	uint64_t pass = 0;

	while (!expire_catch_up(store, &pass))
		if (load_relaxed(charge) <= enough)
			return false;
	return true;
}
