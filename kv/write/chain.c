#include "kv/write/chain.h"

#include <errno.h>

#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/log/space.h"

#define ACTIVE_POLL_NS (100 * NS_PER_US)
#define POLL_STEP_BYTES (256 * KIB)

/* A client that commits by itself saves us flushing its appends again, so polling stands back. */
#define SKIPPED_POLL_NS (2 * NS_PER_MS)
#define MOST_SKIPPED_POLLS 10

static uint64_t nonce_of(const struct lease *lease)
{
	return lease->segment->stored.lease_nonce;
}

/* Points the writer at one of the leases. It keeps the others' price whole. */
static void turn_to(struct lease_chain *chain, uint32_t index)
{
	struct writer *writer = chain->writer;

	writer->segment = chain->count > 0 ? chain->leases[index].segment : NULL;
	writer->credit_ahead =
		chain->count > 0 ? (chain->count - 1) * chain_lease_price(writer->store) : 0;
}

static void note_use(struct lease_chain *chain)
{
	chain->active_at_ms = store_steady_ms(chain->writer->store);
	chain->unused = false;
}

static void revoke_lease(struct lease_chain *chain, const struct lease *lease)
{
	/*
	 * A client that shares the mapping flushes, fences and then reads the guard. We lower the
	 * guard, fence and then read its records. So we see every record that it calls durable.
	 */
	atomic_store(layout_guard(&chain->writer->store->layout, lease->segment->number), 0);
	flush_full_fence();
	if (lease->exposure != NULL)
		chain->access.release(lease->exposure);
}

/* `*end` is where it ended. Only so many ends can be remembered, so a busy writer's are not. */
static int close_lease(struct lease_chain *chain, uint32_t index, enum tail_reading reading,
                       bool remember_end, uint32_t *end)
{
	struct writer *writer = chain->writer;
	struct store *store = writer->store;
	struct lease *lease = &chain->leases[index];
	struct segment *segment = lease->segment;

	turn_to(chain, index);
	revoke_lease(chain, lease);

	/* If appends are left unpublished, the lease stays open for recovery to finish. */
	int status = tail_publish_appends(writer, reading, UINT32_MAX);

	if (status == RPKV_OK)
		status = segment_checkpoint(store, segment, SEGMENT_CLOSED, writer->last_stamp);
	*end = segment->tail;
	if (status == RPKV_OK && remember_end)
		space_remember_end(store, segment);
	/* A store that has failed stamps nothing more, so no later lease can pass this one. */
	if (status == RPKV_OK)
		space_return_from_client(store, segment, &writer->credit);
	else
		store_note_result(store, ENOMEM);

	memmove(lease, lease + 1, (--chain->count - index) * sizeof(*lease));
	chain->offered -= index < chain->offered;
	atomic_fetch_sub(&store->client_leases, 1);
	turn_to(chain, 0);
	if (chain->count == 0)
		writer->prepaid = false;
	space_settle(writer);
	return status;
}

static int close_unoffered(struct lease_chain *chain, uint32_t index, int status)
{
	uint32_t end;

	close_lease(chain, index, TAIL_LIVE, false, &end);
	if (chain->count == 0)
		chain->owner = NULL;
	return status;
}

bool chain_can_grow(const struct lease_chain *chain)
{
	return chain->count < MOST_CHAINED_LEASES &&
	       chain->next_nonce < UINT64_MAX - LEASE_NONCE_STEP;
}

int chain_add(struct lease_chain *chain, struct segment *segment, enum segment_state state)
{
	struct store *store = chain->writer->store;
	const bool ahead = chain->count > 0;

	/* Nonces rise along a chain, which is how recovery knows the order. None is zero. */
	if (!ahead) {
		chain->next_nonce = store_random(store) >> 1 | 1;
		chain->unused = true;
		chain->active_at_ms = store_steady_ms(store);
		chain->polling_until = 0;
	}

	int status = segment_lend(store, segment, state, chain->next_nonce);

	if (status != RPKV_OK)
		return status;

	struct lease *lease = &chain->leases[chain->count++];

	*lease = (struct lease){.segment = segment, .start = segment->tail};
	chain->next_nonce += LEASE_NONCE_STEP;
	turn_to(chain, 0);
	atomic_fetch_add(&store->client_leases, 1);
	atomic_store(layout_guard(&store->layout, segment->number), nonce_of(lease));
	status = chain->access.expose(chain->access.context, store, segment, ahead,
	                              &lease->exposure);
	return status == RPKV_OK ? status : close_unoffered(chain, chain->count - 1, status);
}

int chain_offer(struct lease_chain *chain, struct lease_offer *offer)
{
	const struct lease *lease = &chain->leases[chain->offered];
	struct segment *segment = lease->segment;

	*offer = (struct lease_offer){
		.nonce = nonce_of(lease),
		.start = segment->tail,
		.room = segment_room(chain->writer->store, segment),
		.flags = (segment->stored.state == SEGMENT_APPEND_LEASE ? LEASE_APPENDS : 0U) |
	                 (chain->writer->prepaid && !chain->contended ? 0U : LEASE_SCARCE),
	};

	const int status = chain->access.grant(chain->access.context, lease->exposure, offer->key);

	if (status == RPKV_AGAIN)
		return status;
	if (status != RPKV_OK)
		return close_unoffered(chain, chain->offered, status);
	segment->prepared_bytes = chain->writer->store->segment_bytes;
	chain->offered++;
	return RPKV_OK;
}

int chain_commit(struct lease_chain *chain, uint32_t end, enum placement placement,
                 bool reclaim_tried)
{
	turn_to(chain, 0);
	note_use(chain);
	chain->announced = true;
	return tail_commit(chain->writer, chain->owner, end, placement, reclaim_tried);
}

int chain_move(struct lease_chain *chain, uint64_t nonce)
{
	uint32_t left = 0;
	uint32_t end;
	int status = RPKV_OK;

	while (left < chain->offered && nonce_of(&chain->leases[left]) != nonce)
		left++;
	if (left == chain->offered)
		return fail(RPKV_INVALID, "it moved to a lease that it does not hold");
	for (; left > 0 && status == RPKV_OK; left--)
		status = close_lease(chain, 0, TAIL_LIVE, false, &end);
	return status;
}

/*
 * The nonce of the last lease that has an append. It must be taken before the earlier leases are
 * read: it is what shows that no more will land in them.
 */
static uint64_t find_last_written(const struct lease_chain *chain)
{
	uint32_t index = chain->offered - 1;

	while (index > 0 && chain->leases[index].segment->tail == chain->leases[index].start &&
	       !tail_has_append(chain->writer->store, chain->leases[index].segment))
		index--;
	atomic_thread_fence(memory_order_acquire);
	return nonce_of(&chain->leases[index]);
}

/* Goes through the leases up to that nonce in order, and counts off the bytes that it publishes. */
static int publish_until(struct lease_chain *chain, uint64_t last_nonce, int64_t *bytes_left)
{
	int status = RPKV_OK;

	for (uint32_t i = 0; i < chain->offered && nonce_of(&chain->leases[i]) <= last_nonce &&
	                     *bytes_left > 0 && status == RPKV_OK;
	     i++) {
		const struct segment *segment = chain->leases[i].segment;
		const uint32_t before = segment->tail;

		turn_to(chain, i);
		status = tail_publish_appends(chain->writer, TAIL_LIVE, (uint32_t)*bytes_left);
		*bytes_left -= segment->tail - before;
		if (segment->tail != before)
			note_use(chain);
	}
	return status;
}

uint64_t chain_poll(struct lease_chain *chain)
{
	const bool announced = chain->announced;
	int64_t bytes_left = POLL_STEP_BYTES;

	if (chain->count == 0 || chain->leases[0].segment->stored.state != SEGMENT_APPEND_LEASE)
		return NEVER;
	if (chain->offered == 0)
		return LEASE_IDLE_POLL_NS;
	chain->announced = false;
	if (chain->polling_until == 0) {
		if (announced && ++chain->skipped_polls < MOST_SKIPPED_POLLS)
			return SKIPPED_POLL_NS;
		chain->skipped_polls = 0;
		chain->polling_until = find_last_written(chain);
	}
	publish_until(chain, chain->polling_until, &bytes_left);
	if (bytes_left <= 0)
		return 0;
	chain->polling_until = 0;
	return bytes_left == POLL_STEP_BYTES && !announced ? LEASE_IDLE_POLL_NS : ACTIVE_POLL_NS;
}

int chain_drain(struct lease_chain *chain)
{
	int64_t bytes_left = UINT32_MAX;

	return chain->offered == 0 ? RPKV_OK
	                           : publish_until(chain, find_last_written(chain), &bytes_left);
}

/*
 * Oldest first, each revoked before it is read. A client that finds a guard down goes no further,
 * so if it has reached a later lease, we have seen all that it wrote in this one.
 */
void chain_close(struct lease_chain *chain, bool remember_ends)
{
	struct sender *owner = chain->owner;
	uint64_t last_nonce = 0;
	uint32_t last_end = 0;
	bool known = true;

	while (chain->count > 0) {
		const uint64_t nonce = nonce_of(chain->leases);
		const uint32_t start = chain->leases->start;
		uint32_t end;

		known &= close_lease(chain, 0, TAIL_LIVE, remember_ends, &end) == RPKV_OK;
		if (last_nonce == 0 || end != start) {
			last_nonce = nonce;
			last_end = end;
		}
	}
	chain->owner = NULL;
	if (owner == NULL)
		return;
	owner->last_lease_nonce = last_nonce;
	atomic_store(&owner->lease_end, known ? 1 + last_end : LEASE_END_UNKNOWN);
	owner->wake(owner);
}

static bool is_within_reach_of_nic(const struct lease_chain *chain)
{
	return chain->offered > 0 && chain->access.disconnect != NULL;
}

void chain_seize(struct lease_chain *chain)
{
	if (is_within_reach_of_nic(chain))
		chain->access.disconnect(chain->access.context);
	chain_close(chain, true);
}

bool chain_recall(struct lease_chain *chain)
{
	if (!is_within_reach_of_nic(chain)) {
		chain_close(chain, true);
		return true;
	}
	if (!atomic_exchange(&chain->owner->recalled, true))
		chain->owner->wake(chain->owner);
	return false;
}

int chain_close_recovered(struct lease_chain *chain, struct segment *segment)
{
	uint32_t end;

	chain->leases[chain->count++] = (struct lease){.segment = segment};
	chain->writer->prepaid = true;
	atomic_fetch_add(&chain->writer->store->client_leases, 1);
	return close_lease(chain, 0, TAIL_AFTER_CRASH, true, &end);
}
