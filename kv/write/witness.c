#include "kv/write/witness.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/log/space.h"
#include "kv/wire/ring.h"
#include "kv/write/lease.h"

#define MOST_WITNESSES 128

int witnesses_open(struct store *store)
{
	const uint32_t limit = (uint32_t)min_u64(store->chain_count, MOST_WITNESSES);

	store->witnesses = calloc(1, sizeof(struct witnesses) + limit * sizeof(struct witness));
	if (store->witnesses == NULL)
		return fail_memory();
	store->witnesses->limit = limit;
	return RPKV_OK;
}

void witnesses_free(struct store *store)
{
	if (store->witnesses == NULL)
		return;
	buffer_free(&store->witnesses->writes);
	buffer_free(&store->witnesses->records);
	free(store->witnesses);
}

static bool is_within_reach_of_nic(const struct witness *witness)
{
	return witness->exposure != NULL && witness->is_offered &&
	       witness->access.disconnect != NULL;
}

static void withdraw(struct witness *witness)
{
	if (witness->exposure != NULL)
		witness->access.release(witness->exposure);
	witness->exposure = NULL;
}

/* As with a lease: whoever reads the ring after this sees every append that was called durable. */
static void revoke_locked(const struct store *store, struct witness *witness, bool holder_is_done)
{
	atomic_store(layout_guard(&store->layout, witness->segment->number), 0);
	flush_full_fence();
	if (!holder_is_done && is_within_reach_of_nic(witness))
		witness->access.disconnect(witness->access.context);
	withdraw(witness);
}

void witness_revoke(struct store *store, struct witness *witness, bool holder_is_done)
{
	lock_acquire(&store->witnesses->holders_lock);
	revoke_locked(store, witness, holder_is_done);
	lock_release(&store->witnesses->holders_lock);
}

void witnesses_revoke_all(struct store *store)
{
	lock_acquire(&store->witnesses->holders_lock);
	FOR_EACH_WITNESS (witness, store)
		revoke_locked(store, witness, false);
	lock_release(&store->witnesses->holders_lock);
}

bool witness_recall(struct store *store, struct witness *witness)
{
	lock_acquire(&store->witnesses->holders_lock);

	const bool must_ask = is_within_reach_of_nic(witness);

	if (must_ask && !atomic_exchange(&witness->holder->recalled, true))
		witness->holder->wake(witness->holder);
	lock_release(&store->witnesses->holders_lock);
	return !must_ask;
}

bool witness_is_orphaned(struct store *store, const struct witness *witness)
{
	lock_acquire(&store->witnesses->holders_lock);

	const bool is_orphaned =
		witness->exposure == NULL || load_relaxed(&witness->holder->barred) != RPKV_OK;

	lock_release(&store->witnesses->holders_lock);
	return is_orphaned;
}

static struct witness *take_place(struct store *store, const struct witness *wanted,
                                  struct segment *segment)
{
	struct witnesses *witnesses = store->witnesses;
	struct witness *witness = witnesses->places;

	lock_acquire(&witnesses->holders_lock);
	while (witness->segment != NULL)
		witness++;
	*witness = *wanted;
	witness->segment = segment;
	atomic_fetch_add(&witnesses->count, 1);
	atomic_fetch_add(&witnesses->opened, witness->term != 0);
	lock_release(&witnesses->holders_lock);
	return witness;
}

int witness_recover(struct store *store, struct segment *segment)
{
	if (load_relaxed(&store->witnesses->count) == store->witnesses->limit)
		return fail(RPKV_CORRUPT, "the pool has more witnesses than it could have made; "
		                          "remove it, and let the member take a copy");
	segment->use = USE_LEASED;
	atomic_fetch_sub(&store->budget, chain_lease_price(store));
	witness_revoke(
		store,
		take_place(store, &(struct witness){.id = segment->stored.lease_nonce}, segment),
		true);
	return RPKV_OK;
}

/* It is paid for like a lease: the ring itself, and the appends in it, which cannot be refused. */
static struct segment *take_room(struct store *store, uint32_t ring_bytes)
{
	if (load_relaxed(&store->witnesses->count) == store->witnesses->limit ||
	    !space_withhold(store, chain_lease_price(store), leases_ample_budget(store)))
		return NULL;

	struct segment *segment = lease_find_room(store, ring_bytes);

	if (segment == NULL)
		atomic_fetch_add(&store->budget, chain_lease_price(store));
	return segment;
}

int witness_add(struct store *store, const struct witness *wanted, struct witness **witness)
{
	space_recheck_client_locks(store);

	struct segment *segment = take_room(store, wanted->ring_bytes);
	struct witness made = *wanted;

	if (segment == NULL)
		return fail(RPKV_BUSY, "the pool has no room for another witness; grow it");

	int status = segment_lend(store, segment, SEGMENT_WITNESS, made.id);

	if (status != RPKV_OK)
		return status;
	atomic_store(layout_guard(&store->layout, segment->number), made.id);
	status = made.access.expose(made.access.context, store, segment, false, &made.exposure);
	*witness = take_place(store, &made, segment);
	atomic_store(&made.holder->lease_end, 0);
	atomic_store(&made.holder->recalled, false);
	if (status != RPKV_OK)
		witness_drop(store, *witness);
	return status;
}

int witness_drop(struct store *store, struct witness *witness)
{
	struct witnesses *witnesses = store->witnesses;
	struct segment *segment = witness->segment;
	int64_t price = chain_lease_price(store);

	lock_acquire(&witnesses->holders_lock);
	revoke_locked(store, witness, false);
	if (witness->holder != NULL) {
		atomic_store(&witness->holder->lease_end, 1 + atomic_load(&witness->covered));
		atomic_store(&witness->holder->recalled, false);
		witness->holder->wake(witness->holder);
	}
	if (witness->is_offered)
		segment->prepared_bytes = store->segment_bytes;
	atomic_fetch_sub(&witnesses->opened, witness->term != 0);
	atomic_fetch_sub(&witnesses->count, 1);
	*witness = (struct witness){0};
	lock_release(&witnesses->holders_lock);

	const int status = segment_checkpoint(store, segment, SEGMENT_CLOSED, 0);

	if (status == RPKV_OK)
		space_return_from_client(store, segment, &price);
	atomic_fetch_add(&store->budget, price);
	return status;
}

struct witness *witness_find(struct store *store, uint64_t id)
{
	FOR_EACH_WITNESS (witness, store)
		if (witness->id == id)
			return witness;
	return NULL;
}

int witness_offer(struct store *store, struct sender *holder, struct witness_offer *offer)
{
	int status = fail(RPKV_BUSY, "the witness was taken back");

	lock_acquire(&store->witnesses->holders_lock);

	struct witness *witness = witness_find(store, holder->witness_id);

	if (witness != NULL && witness->exposure != NULL) {
		offer->id = witness->id;
		offer->ring_bytes = witness->ring_bytes;
		status = witness->access.grant(witness->access.context, witness->exposure,
		                               offer->key);
		witness->is_offered |= status == RPKV_OK;
	}
	lock_release(&store->witnesses->holders_lock);
	return status;
}

void witness_abandon(struct store *store, struct sender *holder)
{
	lock_acquire(&store->witnesses->holders_lock);

	struct witness *witness = witness_find(store, holder->witness_id);

	if (witness != NULL) {
		withdraw(witness);
		witness->holder = NULL;
	}
	holder->witness_id = 0;
	lock_release(&store->witnesses->holders_lock);
}

uint32_t witness_covered(struct store *store, const struct sender *holder)
{
	lock_acquire(&store->witnesses->holders_lock);

	const struct witness *witness = witness_find(store, holder->witness_id);
	const uint32_t covered = witness != NULL ? atomic_load(&witness->covered)
	                                         : atomic_load(&holder->lease_end) - 1;

	lock_release(&store->witnesses->holders_lock);
	return covered;
}

bool witnesses_have_handle(struct store *store, uint64_t handle_id)
{
	bool any = false;

	lock_acquire(&store->witnesses->holders_lock);
	FOR_EACH_WITNESS (witness, store)
		any |= witness->handle_id == handle_id;
	lock_release(&store->witnesses->holders_lock);
	return any;
}

static bool load_at(const struct store *store, const struct witness *witness, uint32_t previous_end,
                    uint32_t start, struct write *write)
{
	const uint32_t offset = start % witness->ring_bytes;
	const uint32_t room = witness->ring_bytes - offset;
	const uint8_t *record = witness->segment->base + witness->segment->tail + offset;
	const struct record *header = &write->header;

	return load_u64(record) == witness->id + previous_end &&
	       write_load(store, record, min_u64(room, ring_largest_record(witness->ring_bytes)),
	                  write) &&
	       header->kind == RECORD_VALUE && header->flags == RECORD_APPEND &&
	       start == ring_record_start(witness->ring_bytes, previous_end, write->size) &&
	       header->lease_check ==
	               record_lease_check(header, write->key.hash, witness->id, previous_end) &&
	       record_body_is_intact(header, record);
}

bool witness_load_append(const struct store *store, const struct witness *witness, uint32_t *end,
                         struct write *write)
{
	const uint32_t next_lap = *end - *end % witness->ring_bytes + witness->ring_bytes;

	if (*end > LAST_RING_OFFSET)
		return false;
	if (load_at(store, witness, *end, *end, write))
		*end += write->size;
	else if (load_at(store, witness, *end, next_lap, write))
		*end = next_lap + write->size;
	else
		return false;
	return true;
}
