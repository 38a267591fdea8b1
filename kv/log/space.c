#include "kv/log/space.h"

/* The reserve, the cleaner's own lease, and one writer's. */
#define UNBUDGETED_SEGMENTS (CLEANER_RESERVE + 2)
/* Writers borrow this much at a time, so that they seldom touch the shared budget. */
#define CREDIT_STEP ((int64_t)(64 * KIB))

static int64_t capacity_of(const struct store *store, uint32_t segments)
{
	/* A sixteenth stays dead even in a full pool, which bounds the cleaner's work. */
	return (int64_t)(segments - UNBUDGETED_SEGMENTS) * store->segment_bytes / 16 * 15;
}

void space_set_segments(struct store *store, uint32_t count)
{
	for (uint32_t i = store->segment_count; i < count; i++) {
		struct segment *segment = &store->segments[i];

		segment->number = i;
		segment->base = layout_at(&store->layout,
		                          superblock_segment_offset(&store->layout.super, i));
		store_relaxed(&segment->next_expiry_ms, UINT64_MAX);
	}
	store->capacity = capacity_of(store, count);
	store->scarce_segments = CLEANER_RESERVE + 1 + count / 64;
	/* Last, since others go through the segments without a lock. */
	store->segment_count = count;
}

void space_add_segments(struct store *store, uint32_t count)
{
	const int64_t capacity = store->capacity;

	lock_acquire(&store->space_lock);
	atomic_fetch_add(&store->free_segments, count - store->segment_count);
	space_set_segments(store, count);
	lock_release(&store->space_lock);
	atomic_fetch_add(&store->budget, store->capacity - capacity);
}

static bool is_client_locked(const struct store *store, const struct segment *segment)
{
	const struct platform *platform = &store->layout.platform;

	return platform->is_client_locked(platform->context, segment->base, store->segment_bytes);
}

uint64_t space_free_bytes(struct store *store, uint64_t live_bytes, uint64_t live_charge)
{
	uint64_t taken = live_charge;
	uint64_t lost = 0; /* to gaps that no cleaning closes, and to damage */

	lock_acquire(&store->space_lock);
	for (uint32_t i = 0; i < store->segment_count; i++) {
		const struct segment *segment = &store->segments[i];

		/*
		 * A lease that its client will not let go of costs its deposit when it is recalled.
		 */
		if (segment->client_locked)
			taken += (uint64_t)segment->deposit;
		else if (segment->use == USE_LEASED && is_client_locked(store, segment))
			taken += store->segment_bytes;
		else if (segment->use == USE_DAMAGED ||
		         (segment->use == USE_IDLE && space_is_packed(store, segment)))
			lost += space_uncharged_room(store, segment);
	}
	lock_release(&store->space_lock);

	const uint64_t log_bytes =
		(uint64_t)(store->segment_count - CLEANER_RESERVE) * store->segment_bytes;
	const uint64_t limit =
		min_u64((uint64_t)store->capacity, log_bytes - min_u64(lost, log_bytes));
	const uint64_t left = limit - min_u64(taken, limit);

	if (live_bytes >= live_charge)
		return left;
	return (uint64_t)((double)left * (double)live_bytes / (double)live_charge);
}

static bool is_plentiful(const struct store *store, int64_t budget)
{
	return budget > 4 * CREDIT_STEP * store->engine_writers;
}

bool space_borrow_more(struct writer *writer, int64_t amount, bool overdraw)
{
	struct store *store = writer->store;
	const int64_t lacking = amount - writer->credit;
	int64_t budget = load_relaxed(&store->budget);
	int64_t taken;

	do {
		/* An append that its client already calls durable cannot be refused. */
		if (budget < lacking && !overdraw && !writer->prepaid)
			return false;
		taken = lacking + (is_plentiful(store, budget - lacking) ? CREDIT_STEP : 0);
	} while (!atomic_compare_exchange_weak(&store->budget, &budget, budget - taken));
	writer->credit += taken;
	return true;
}

bool space_withhold(struct store *store, int64_t amount, int64_t spare)
{
	int64_t budget = load_relaxed(&store->budget);

	do {
		if (budget < amount + spare)
			return false;
	} while (!atomic_compare_exchange_weak(&store->budget, &budget, budget - amount));
	return true;
}

bool space_prepay(struct writer *writer, int64_t amount, int64_t spare)
{
	if (!space_withhold(writer->store, amount, spare))
		return false;
	writer->credit += amount;
	return true;
}

void space_settle(struct writer *writer)
{
	struct store *store = writer->store;
	int64_t kept = 0;

	if (writer->segment != NULL && writer->prepaid)
		kept = 2 * (int64_t)segment_room(store, writer->segment) + store->segment_bytes +
		       writer->credit_ahead;
	else if (writer->segment != NULL && writer->credit <= 2 * CREDIT_STEP &&
	         is_plentiful(store, load_relaxed(&store->budget)))
		return;
	if (writer->credit > kept + (kept > 0 ? CREDIT_STEP : 0)) {
		atomic_fetch_add(&store->budget, writer->credit - kept);
		writer->credit = kept;
	}
}

static bool tail_suits(const struct store *store, const struct segment *segment,
                       struct space_need need)
{
	const uint32_t room = segment_room(store, segment);

	if (room < need.bytes)
		return false;
	return need.any_tail ||
	       (room >= store->segment_bytes / 16 && (segment->stored.cold != 0) == need.cleaner);
}

struct segment *space_take(struct store *store, struct space_need need)
{
	struct segment *roomiest = NULL;
	struct segment *first_free = NULL;

	lock_acquire(&store->space_lock);
	for (uint32_t i = 0; i < (need.below != 0 ? need.below : store->segment_count); i++) {
		struct segment *segment = &store->segments[i];

		if (segment->use == USE_FREE && first_free == NULL)
			first_free = segment;
		if (segment->use == USE_IDLE && !segment->client_locked &&
		    tail_suits(store, segment, need) &&
		    (roomiest == NULL ||
		     segment_room(store, segment) > segment_room(store, roomiest)))
			roomiest = segment;
	}

	struct segment *chosen = roomiest;

	if (chosen == NULL && first_free != NULL &&
	    (need.cleaner || load_relaxed(&store->free_segments) > CLEANER_RESERVE)) {
		chosen = first_free;
		atomic_fetch_sub(&store->free_segments, 1);
	}
	if (chosen != NULL) {
		chosen->use = USE_LEASED;
		chosen->packed = false;
	}
	lock_release(&store->space_lock);
	return chosen;
}

struct segment *space_take_free(struct store *store, uint32_t spared)
{
	struct segment *chosen = NULL;

	lock_acquire(&store->space_lock);
	if (load_relaxed(&store->free_segments) > spared) {
		for (chosen = store->segments; chosen->use != USE_FREE;)
			chosen++;
		atomic_fetch_sub(&store->free_segments, 1);
		chosen->use = USE_LEASED;
		chosen->packed = false;
	}
	lock_release(&store->space_lock);
	return chosen;
}

struct segment *space_take_tightest(struct store *store, uint32_t least, uint32_t limit)
{
	struct segment *chosen = NULL;

	lock_acquire(&store->space_lock);
	for (uint32_t i = 0; i < store->segment_count; i++) {
		struct segment *segment = &store->segments[i];

		if (segment->use != USE_IDLE || segment->client_locked)
			continue;

		const uint32_t room = segment_room(store, segment);

		if (room >= least && room < limit) {
			chosen = segment;
			limit = room;
		}
	}
	if (chosen != NULL)
		chosen->use = USE_LEASED;
	lock_release(&store->space_lock);
	return chosen;
}

void space_return(struct store *store, struct segment *segment)
{
	lock_acquire(&store->space_lock);
	segment->use = segment->stored.state == SEGMENT_FREE ? USE_FREE : USE_IDLE;
	if (segment->use == USE_FREE)
		atomic_fetch_add(&store->free_segments, 1);
	lock_release(&store->space_lock);
}

void space_return_from_client(struct store *store, struct segment *segment, int64_t *credit)
{
	/* The guard is already down, so a client that locks the range after this writes nothing. */
	const bool client_locked = is_client_locked(store, segment);

	lock_acquire(&store->space_lock);
	segment->use = USE_IDLE;
	segment->client_locked = client_locked;
	segment->deposit =
		client_locked ? (int64_t)min_u64((uint64_t)*credit, store->segment_bytes) : 0;
	*credit -= segment->deposit;
	lock_release(&store->space_lock);
}

void space_remember_end(struct store *store, const struct segment *segment)
{
	lock_acquire(&store->space_lock);
	store->ended[store->ended_count++ % REMEMBERED_LEASES] =
		(struct ended_lease){segment->stored.lease_nonce, segment->tail};
	lock_release(&store->space_lock);
}

struct client_locked_count space_recheck_client_locks(struct store *store)
{
	struct client_locked_count client_locked = {0};

	lock_acquire(&store->space_lock);
	for (uint32_t i = 0; i < store->segment_count; i++) {
		struct segment *segment = &store->segments[i];

		if (segment->client_locked && !is_client_locked(store, segment)) {
			segment->client_locked = false;
			atomic_fetch_add(&store->budget, segment->deposit);
		}
		client_locked.all += segment->client_locked;
		client_locked.unpaid +=
			segment->client_locked && segment->deposit < store->segment_bytes;
	}
	lock_release(&store->space_lock);
	return client_locked;
}
