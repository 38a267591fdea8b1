#include "kv/reclaim/clean.h"

#include "kv/log/history.h"
#include "kv/log/read_ahead.h"
#include "kv/log/space.h"
#include "kv/read/pin.h"
#include "kv/read/snapshot.h"
#include "kv/reclaim/expire.h"

#define PREFETCH_AHEAD 8
/* Work is saved up to this much, so that a step is worth its fixed costs. */
#define SMALLEST_STEP 1024
/* Checking an entry costs about as much as passing this many bytes of records. */
#define BYTES_PER_CHECKED_ENTRY 4
/* Written bytes pay for the sweep too, at one entry for so many. */
#define BYTES_PER_SWEPT_ENTRY 32
#define AHEAD_STEP_BYTES (16 * KIB)
/* Gaps below this share of a segment are not worth a lease. The budget's slack covers them. */
#define SMALLEST_GAP_SHARE 64

static uint32_t dead_bytes(const struct store *store, const struct segment *segment)
{
	return (uint32_t)min_u64(load_relaxed(&segment->dead_bytes),
	                         store->segment_bytes - segment_room(store, segment));
}

static bool is_candidate(const struct segment *segment)
{
	return segment->use == USE_IDLE && !segment->client_locked;
}

/*
 * A tail that is only waiting for its next lease is a gain too, but not one to go out for. Nor is
 * the gap that large records are charged for, since they would leave it again wherever they went.
 */
static uint32_t gain_of(const struct store *store, const struct segment *segment, bool forced)
{
	if (!forced && segment->tail != 0)
		return dead_bytes(store, segment);
	return space_is_packed(store, segment) ? 0 : space_uncharged_room(store, segment);
}

static bool is_spared(const struct segment *segment, uint64_t spared_from)
{
	return load_relaxed(&segment->history.highest) > spared_from;
}

/*
 * Among those that give at least half of the best gain, the best gain for the copying, weighted by
 * age: a segment that was written lately will soon be emptier by itself.
 */
static struct segment *find_best(struct store *store, uint32_t least_gain, bool forced,
                                 uint64_t spared_from)
{
	const uint64_t serial = atomic_load(&store->serial);
	struct segment *best = NULL;
	double best_score = -1;
	uint64_t best_gain = 0;

	for (uint32_t i = 0; i < store->segment_count; i++)
		if (is_candidate(&store->segments[i]) &&
		    !is_spared(&store->segments[i], spared_from))
			best_gain = max_u64(best_gain, gain_of(store, &store->segments[i], forced));
	for (uint32_t i = 0; i < store->segment_count; i++) {
		struct segment *segment = &store->segments[i];

		if (!is_candidate(segment) || is_spared(segment, spared_from))
			continue;

		const uint32_t gain = gain_of(store, segment, forced);
		const uint64_t age = forced ? 1
		                            : serial - min_u64(segment->stored.serial, serial) +
		                                      store->segment_count;
		const double score = (double)gain * (double)age / (store->segment_bytes - gain + 1);

		if (gain >= max_u64(least_gain, best_gain / 2) && score > best_score) {
			best_score = score;
			best = segment;
		}
	}
	return best;
}

/* Cleaning a segment ends the history of all before it, so the oldest costs followers least. */
static struct segment *find_oldest(struct store *store, uint32_t least_gain, bool forced)
{
	struct segment *oldest = NULL;

	for (uint32_t i = 0; i < store->segment_count; i++) {
		struct segment *segment = &store->segments[i];

		if (is_candidate(segment) && gain_of(store, segment, forced) >= least_gain &&
		    (oldest == NULL || is_spared(oldest, load_relaxed(&segment->history.highest))))
			oldest = segment;
	}
	return oldest;
}

static bool is_urgent(const struct store *store)
{
	return load_relaxed(&store->free_segments) <= CLEANER_RESERVE + 1;
}

/* The newest history is spared while space allows. A writer that scrapes for room spares none. */
static struct segment *choose_victim(struct store *store, uint32_t least_gain, bool forced)
{
	const uint64_t spared_from =
		least_gain < store->segment_bytes / 16 ? UINT64_MAX : history_spared_from(store);

	space_recheck_client_locks(store);
	lock_acquire(&store->space_lock);

	struct segment *victim = find_best(store, least_gain, forced, spared_from);

	if (victim == NULL && spared_from != UINT64_MAX && (forced || is_urgent(store)))
		victim = find_oldest(store, least_gain, forced);
	if (victim != NULL)
		victim->use = USE_CLEANING;
	lock_release(&store->space_lock);
	return victim;
}

static bool begin_victim(struct store *store, struct segment *victim, bool packs)
{
	struct cleaner *cleaner = &store->cleaner;

	if (victim == NULL || history_give_up(store, victim) != RPKV_OK)
		return false;
	read_segment_ahead(store, victim);
	cleaner->victim = victim;
	cleaner->due_ms = time_due_ms(store);
	cleaner->next_entry = cleaner->summed_entries = 0;
	cleaner->index_sum = 0;
	cleaner->packs = packs;
	cleaner->in_tightest = false;
	if (!packs && cleaner->target != NULL)
		cleaner->target->packed = false;
	/* Half as fast again as the writers use up what it will give. */
	cleaner->pace = 1 + victim->tail * UINT64_C(3) / 2 /
	                            (dead_bytes(store, victim) + segment_room(store, victim) + 1);
	return true;
}

static int checkpoint_target(struct store *store, enum segment_state state)
{
	struct segment *target = store->cleaner.target;

	if (target == NULL || (target->tail == target->stored.end && state == target->stored.state))
		return RPKV_OK;

	const struct span copies = {target->base + target->stored.end,
	                            target->tail - target->stored.end, true};
	int status = store_persist(store, &copies, 1);

	if (status == RPKV_OK)
		status = segment_checkpoint(store, target, state, 0);
	if (status == RPKV_OK && state == SEGMENT_CLOSED) {
		space_return(store, target);
		store->cleaner.target = NULL;
	}
	return status;
}

/* An idle segment that the record fits more tightly than the target, or NULL. */
static struct segment *take_tighter(struct store *store, uint32_t bytes, bool target_fits)
{
	struct cleaner *cleaner = &store->cleaner;
	const bool is_small = !footprint_is_large(store, bytes);

	if (!cleaner->packs || (target_fits && is_small && cleaner->in_tightest))
		return NULL;
	cleaner->in_tightest = is_small;
	return space_take_tightest(
		store, (uint32_t)max_u64(bytes, store->segment_bytes / SMALLEST_GAP_SHARE),
		target_fits ? segment_room(store, cleaner->target) : UINT32_MAX);
}

static struct segment *take_target(struct store *store, uint32_t bytes)
{
	struct space_need need = {.bytes = bytes, .cleaner = true};
	struct segment *target = space_take(store, need);

	need.any_tail = true;
	if (target == NULL)
		target = space_take(store, need);
	if (target != NULL)
		target->packed = store->cleaner.packs && target->tail == 0;
	return target;
}

static int ensure_room(struct store *store, uint64_t record_bytes)
{
	struct cleaner *cleaner = &store->cleaner;
	const uint32_t bytes = footprint(record_bytes);
	const bool fits = cleaner->target != NULL && segment_room(store, cleaner->target) >= bytes;
	struct segment *tighter = take_tighter(store, bytes, fits);

	if (fits && tighter == NULL)
		return RPKV_OK;

	const int status = checkpoint_target(store, SEGMENT_CLOSED);

	if (status != RPKV_OK)
		return status;
	cleaner->target = tighter != NULL ? tighter : take_target(store, bytes);
	return cleaner->target == NULL
	               ? RPKV_FULL
	               : segment_lease(store, cleaner->target, SEGMENT_CLEANER_LEASE);
}

/*
 * What is carried forward. The checksum goes along unchanged, so a damaged value stays damaged. A
 * damaged header or key leaves a record that says only which hash was lost.
 */
static struct stamped plan_copy(const struct store *store, const struct entry *entry, bool gone)
{
	struct stamped copy;

	if (!segment_load_stamped(store, store->cleaner.victim, entry->offset, &copy) ||
	    record_is_lost(&copy.header)) {
		copy = (struct stamped){.key.hash = entry->hash, .header.checksum = entry->hash};
		copy.header.kind = gone ? RECORD_LOST_TOMBSTONE : RECORD_LOST;
		copy.header.flags = entry->stamp & ENTRY_INTERNAL ? RECORD_INTERNAL : 0;
	} else if (gone && copy.header.kind == RECORD_VALUE) {
		copy.header.kind = RECORD_TOMBSTONE;
		copy.header.flags &= RECORD_INTERNAL;
		copy.header.value_length = 0;
		copy.header.checksum = checksum_of(copy.key.bytes, copy.key.length);
		copy.expiry_ms = 0;
	}
	copy.header.flags &= RECORD_EXPIRES | RECORD_INTERNAL;
	copy.header.stamp = entry->stamp & STAMP_SEQUENCE;
	copy.header.lease_check = 0;
	return copy;
}

/* Readers may use the copy before it is durable, since the original stays until it is. */
static int move_record(struct store *store, const struct entry *entry, const struct probe *probe,
                       uint64_t slot)
{
	struct cleaner *cleaner = &store->cleaner;
	struct stamped copy = plan_copy(store, entry, slot & SLOT_GONE);
	struct record *header = &copy.header;
	const uint64_t size = record_size(header);
	int status = ensure_room(store, size);

	if (status == RPKV_OK)
		status = segment_prepare(store, cleaner->target,
		                         cleaner->target->tail + (uint32_t)size);
	if (status != RPKV_OK)
		return status;

	struct segment *target = cleaner->target;
	const uint32_t offset = target->tail;
	uint8_t *record = target->base + offset;
	struct shard *shard = table_shard(&store->table, entry->hash);

	header->stamp_check = record_stamp_check(header, entry->hash, copy.expiry_ms,
	                                         target->stored.nonce, offset);
	record_assemble(record, header, copy.expiry_ms, copy.key.bytes,
	                header->value_length == 0 ? NULL : copy.key.bytes + copy.key.length);
	segment_add(store, target, record_entry(header, entry->hash, offset));
	if (copy.expiry_ms != 0)
		expire_note(store, target, copy.expiry_ms);
	if (!(slot & SLOT_GONE) && size != entry->size)
		expire_uncharge(store, entry->size, size);
	counter_add(&cleaner->copied_bytes, (int64_t)size);

	table_begin_change(&store->table, shard);
	if (snapshots_are_open(store))
		snapshots_follow(store, entry->hash, slot, location_of(target->number, offset));
	probe_replace(probe, (slot & ~SLOT_LOCATION) | location_of(target->number, offset));
	table_end_change(&store->table, shard);
	return RPKV_OK;
}

static uint64_t one_value_less(uint64_t slot)
{
	return (slot & SLOT_VALUES) == SLOT_VALUES ? slot : slot - SLOT_ONE_VALUE;
}

static void remove_slot(struct store *store, const struct probe *probe, uint64_t hash)
{
	struct shard *shard = table_shard(&store->table, hash);

	table_begin_change(&store->table, shard);
	probe_remove(probe);
	table_end_change(&store->table, shard);
}

/* A superseded value leaves the pool. With the last one, its key's tombstone is dead too. */
static void forget_value(struct store *store, const struct entry *entry)
{
	struct probe probe = probe_start(&store->table, entry->hash);
	struct found found = {.slot = probe_next(&probe)};
	struct probe further = probe;

	/* Every value's key has a slot, so a lone slot with this tag is the one. */
	if (found.slot != 0 && probe_next(&further) != 0) {
		const struct key key = read_key_of_entry(store, store->cleaner.victim, entry);

		read_find(store, &key, &probe, &found);
	}
	if (found.slot == 0)
		return;
	if ((found.slot & SLOT_VALUES) > SLOT_ONE_VALUE) {
		probe_replace(&probe, one_value_less(found.slot));
	} else if (found.slot & SLOT_GONE) {
		read_match(store, found.slot, &(struct key){NULL, 0, entry->hash}, &found);
		segment_add_dead(store, &store->segments[slot_segment(found.slot)], found.size);
		remove_slot(store, &probe, entry->hash);
	}
}

static int clean_entry(struct store *store, const struct entry *entry)
{
	struct segment *victim = store->cleaner.victim;
	const bool is_value = !(entry->stamp & ENTRY_TOMBSTONE);

	if (entry->stamp & ENTRY_EXPIRES)
		expire_entry(store, victim, entry);

	struct probe probe = probe_start(&store->table, entry->hash);
	uint64_t slot = probe_seek(&probe, location_of(victim->number, entry->offset));

	if (slot == 0) {
		if (is_value)
			forget_value(store, entry);
		return RPKV_OK;
	}
	/* An expired value goes on as a tombstone, if older ones need hiding. */
	if (slot & SLOT_GONE && is_value)
		slot = one_value_less(slot);
	if ((slot & SLOT_VALUES) != 0)
		return move_record(store, entry, &probe, slot);
	remove_slot(store, &probe, entry->hash);
	return RPKV_OK;
}

static int release_victim(struct store *store)
{
	struct cleaner *cleaner = &store->cleaner;
	/* The copies become durable first; the originals are all that a crash would leave. */
	int status = checkpoint_target(store, SEGMENT_CLEANER_LEASE);

	if (status != RPKV_OK)
		return status;
	pin_move_aside(store, cleaner->victim);
	expire_forget(store, cleaner->victim);
	status = segment_release(store, cleaner->victim);
	if (status != RPKV_OK)
		return status;
	space_return(store, cleaner->victim);
	cleaner->victim = NULL;
	counter_add(&cleaner->freed_segments, 1);
	return RPKV_OK;
}

/* RPKV_AGAIN until it has come to the end, over as many calls as `bytes` makes it take. */
static int check_index(struct store *store, uint64_t bytes)
{
	struct cleaner *cleaner = &store->cleaner;
	struct segment *victim = cleaner->victim;
	const uint32_t first = cleaner->summed_entries;

	if (first == victim->stored.count)
		return RPKV_OK;
	cleaner->summed_entries =
		(uint32_t)min_u64(first + bytes / BYTES_PER_CHECKED_ENTRY, victim->stored.count);
	cleaner->index_sum += segment_sum_entries(store, victim, first, cleaner->summed_entries);
	if (cleaner->summed_entries < victim->stored.count)
		return RPKV_AGAIN;
	if (cleaner->index_sum == victim->stored.index_sum ||
	    segment_rebuild_index(store, victim) == RPKV_OK)
		return RPKV_OK;
	lock_acquire(&store->space_lock);
	victim->use = USE_DAMAGED;
	lock_release(&store->space_lock);
	counter_add(&cleaner->damaged_segments, 1);
	cleaner->victim = NULL;
	return RPKV_AGAIN;
}

/* Works through about `bytes` of the victim. */
static int advance(struct store *store, uint64_t bytes)
{
	struct cleaner *cleaner = &store->cleaner;
	const struct segment *victim = cleaner->victim;
	const uint32_t count = victim->stored.count;

	if (check_index(store, bytes) != RPKV_OK)
		return RPKV_OK;
	for (uint64_t passed = 0; cleaner->next_entry < count; cleaner->next_entry++) {
		const struct entry entry = *segment_entry(store, victim, cleaner->next_entry);
		struct shard *shard = table_shard(&store->table, entry.hash);

		if (passed >= bytes)
			return RPKV_OK;
		passed += entry.size;
		if (cleaner->next_entry + PREFETCH_AHEAD < count) {
			const struct entry *ahead =
				segment_entry(store, victim, cleaner->next_entry + PREFETCH_AHEAD);

			table_prefetch(&store->table, ahead->hash);
			__builtin_prefetch(victim->base + ahead->offset);
		}
		if (entry.stamp & STAMP_VOID)
			continue;
		lock_acquire(&shard->lock);

		int status = clean_entry(store, &entry);
		const struct segment *target = cleaner->target;

		lock_release(&shard->lock);
		if (status == RPKV_OK && target != NULL &&
		    segment_checkpoint_is_due(store, target, target->tail - target->stored.end))
			status = checkpoint_target(store, SEGMENT_CLEANER_LEASE);
		if (status != RPKV_OK)
			return status;
	}
	return release_victim(store);
}

static bool step(struct store *store, uint64_t written_bytes)
{
	struct cleaner *cleaner = &store->cleaner;

	cleaner->owed_bytes += written_bytes;
	if (load_relaxed(&cleaner->sweep.under_way))
		expire_some(store, written_bytes / BYTES_PER_SWEPT_ENTRY + 1);
	if (cleaner->victim == NULL) {
		const bool urgent = is_urgent(store);

		/* After finding none, wait for more writes before looking again. */
		if (cleaner->found_none && cleaner->owed_bytes < store->segment_bytes / 8)
			return false;
		expire_some(store, 1);
		cleaner->owed_bytes = written_bytes;
		cleaner->found_none = !begin_victim(
			store,
			choose_victim(store, store->segment_bytes / (urgent ? 16 : 4), false),
			false);
		if (cleaner->found_none)
			return false;
	}

	const uint64_t bytes = cleaner->owed_bytes * cleaner->pace;

	if (bytes < SMALLEST_STEP)
		return true;
	cleaner->owed_bytes = 0;
	return advance(store, bytes) == RPKV_OK;
}

bool clean_step(struct store *store, uint64_t written_bytes)
{
	if (load_relaxed(&store->failure) != 0 || !lock_try(&store->cleaner.lock))
		return false;

	const bool worked = step(store, written_bytes);

	lock_release(&store->cleaner.lock);
	return worked;
}

void clean_after_writing(struct store *store, uint64_t written_bytes)
{
	/* With a thread for it, writers help only once that has fallen behind. */
	if (load_relaxed(&store->background) == NULL ||
	    load_relaxed(&store->free_segments) <= CLEANER_RESERVE)
		clean_step(store, written_bytes);
}

bool clean_ahead(struct store *store)
{
	struct cleaner *cleaner = &store->cleaner;

	lock_acquire(&cleaner->lock);
	cleaner->found_none = false;

	const bool worked = load_relaxed(&store->failure) == 0 && step(store, AHEAD_STEP_BYTES);

	lock_release(&cleaner->lock);
	return worked;
}

bool clean_one(struct store *store, uint32_t least_gain)
{
	struct cleaner *cleaner = &store->cleaner;

	lock_acquire(&cleaner->lock);

	const bool freed = load_relaxed(&store->failure) == 0 &&
	                   (cleaner->victim != NULL ||
	                    begin_victim(store, choose_victim(store, least_gain, true), true)) &&
	                   advance(store, UINT64_MAX) == RPKV_OK;

	lock_release(&cleaner->lock);
	return freed;
}

static void rest(struct store *store)
{
	if (store->cleaner.victim != NULL && load_relaxed(&store->failure) == 0)
		advance(store, UINT64_MAX);
	if (load_relaxed(&store->failure) == 0)
		checkpoint_target(store, SEGMENT_CLOSED);
}

void clean_aim_at(struct store *store, struct segment *target)
{
	rest(store);
	if (store->cleaner.target == NULL &&
	    segment_lease(store, target, SEGMENT_CLEANER_LEASE) == RPKV_OK)
		store->cleaner.target = target;
}

void clean_segment(struct store *store, struct segment *segment)
{
	/* A victim that found no room before may find it now. */
	if (store->cleaner.victim != NULL)
		advance(store, UINT64_MAX);
	lock_acquire(&store->space_lock);

	const bool taken = store->cleaner.victim == NULL && is_candidate(segment);

	if (taken)
		segment->use = USE_CLEANING;
	lock_release(&store->space_lock);
	if (taken && begin_victim(store, segment, false))
		advance(store, UINT64_MAX);
}

void clean_one_below(struct store *store, uint32_t limit)
{
	struct segment *emptiest = NULL;

	lock_acquire(&store->cleaner.lock);
	lock_acquire(&store->space_lock);
	for (struct segment *segment = store->segments; segment < store->segments + limit;
	     segment++)
		if (is_candidate(segment) &&
		    (emptiest == NULL ||
		     space_uncharged_room(store, segment) > space_uncharged_room(store, emptiest)))
			emptiest = segment;
	lock_release(&store->space_lock);
	if (emptiest != NULL && load_relaxed(&store->failure) == 0)
		clean_segment(store, emptiest);
	lock_release(&store->cleaner.lock);
}

void clean_rest(struct store *store)
{
	lock_acquire(&store->cleaner.lock);
	rest(store);
	lock_release(&store->cleaner.lock);
}
