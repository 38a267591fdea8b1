#include "kv/write/lease.h"

#include "kv/base/error.h"
#include "kv/log/space.h"
#include "kv/reclaim/clean.h"
#include "kv/reclaim/expire.h"

/* A lease that was used this recently is not taken back for another client. */
#define FAIR_TENURE_MS 5

#define MOST_CLEANING_ATTEMPTS 128
#define MOST_FRUITLESS_ATTEMPTS 3

#define fail_no_lease_left()                                                                       \
	fail(RPKV_BUSY, "the pool has no lease left for one-sided writes; "                        \
	                "use method auto, fewer writers or a larger pool")

int lease_close(struct writer *writer)
{
	int status = RPKV_OK;

	if (writer->segment != NULL) {
		status = segment_checkpoint(writer->store, writer->segment, SEGMENT_CLOSED,
		                            writer->last_stamp);
		if (status == RPKV_OK)
			space_return(writer->store, writer->segment);
	}
	writer->segment = NULL;
	space_settle(writer);
	return status;
}

/* What a writer in need takes from the others. */
enum demand {
	DEMAND_CREDIT,
	DEMAND_SEGMENTS,
	DEMAND_SEGMENTS_NOW, /* even at the cost of a client's link */
};

static void meet_demand(struct store *store, uint32_t number, enum demand demand)
{
	struct writer *writer = &store->writers[number];

	if (number < store->engine_writers) {
		if (demand != DEMAND_CREDIT)
			lease_close(writer);
	} else if (demand == DEMAND_SEGMENTS) {
		chain_recall(&store->chains[number - store->engine_writers]);
	} else if (demand == DEMAND_SEGMENTS_NOW || writer->prepaid) {
		chain_seize(&store->chains[number - store->engine_writers]);
	}
	if (!writer->prepaid) {
		atomic_fetch_add(&store->budget, writer->credit);
		writer->credit = 0;
	}
}

static void demand_of_others(struct writer *needy, enum demand demand)
{
	struct store *store = needy->store;

	for (uint32_t i = 0; i < store->writer_count; i++) {
		if (&store->writers[i] == needy || !lock_try(&store->writers[i].lock))
			continue;
		meet_demand(store, i, demand);
		lock_release(&store->writers[i].lock);
	}
	space_recheck_client_locks(store);
}

bool leases_reclaim_budget(struct writer *needy)
{
	if (!expire_for_room(needy->store))
		return false;
	demand_of_others(needy, DEMAND_CREDIT);
	return true;
}

/* Sweeps only as far as it takes to find a victim. */
static bool clean_one_cheaply(struct store *store)
{
	for (bool all_swept = false; !all_swept;) {
		all_swept = expire_for_room(store);
		if (clean_one(store, store->segment_bytes / 16))
			return true;
	}
	return false;
}

/*
 * For when the cleaner's small steps have not kept up. Each attempt frees a segment or gives up.
 * Others' leases are taken only for an `insistent` writer, which may be NULL.
 */
static struct segment *find_room(struct store *store, struct writer *insistent,
                                 struct space_need need)
{
	struct segment *segment = space_take(store, need);
	int fruitless = 0;

	for (int attempt = 0; segment == NULL && attempt < MOST_CLEANING_ATTEMPTS; attempt++) {
		bool freed = clean_one_cheaply(store);

		if (!freed && insistent != NULL) {
			/* What is left to gain is in leases, in short tails, or spread thin. */
			demand_of_others(insistent,
			                 fruitless == 0 && attempt < MOST_CLEANING_ATTEMPTS / 2
			                         ? DEMAND_SEGMENTS
			                         : DEMAND_SEGMENTS_NOW);
			need.any_tail = true;
			segment = space_take(store, need);
			freed = segment != NULL ||
			        clean_one(store, store->segment_bytes / SMALLEST_GAIN_SHARE);
			if (!freed)
				clean_rest(store);
		}
		if (segment == NULL)
			segment = space_take(store, need);
		if (!freed && (insistent == NULL || ++fruitless == MOST_FRUITLESS_ATTEMPTS))
			break;
	}
	return segment;
}

struct segment *lease_find_room(struct store *store, uint32_t bytes)
{
	return find_room(store, NULL, (struct space_need){.bytes = bytes});
}

int lease_renew(struct writer *writer, uint32_t bytes)
{
	int status = lease_close(writer);

	if (status != RPKV_OK)
		return status;

	struct segment *segment =
		find_room(writer->store, writer, (struct space_need){.bytes = bytes});

	if (segment == NULL)
		return RPKV_FULL;

	struct worker *background = atomic_load(&writer->store->background);

	if (background != NULL)
		worker_wake(background);
	status = segment_lease(writer->store, segment, SEGMENT_ENGINE_LEASE);
	if (status == RPKV_OK)
		writer->segment = segment;
	return status;
}

static bool is_idle(const struct lease_chain *chain, uint64_t now_ms)
{
	return now_ms - chain->active_at_ms >= FAIR_TENURE_MS;
}

/* It holds a lease that it has never written. */
static bool has_lease_to_spare(const struct lease_chain *chain)
{
	return chain->unused || chain->count > 1;
}

/* Recalls the chain that has been idle for longest, unless all are in use or one is due back. */
static void take_back_idlest(struct store *store, bool insistent)
{
	struct lease_chain *idlest = NULL;
	const uint64_t now_ms = store_steady_ms(store);
	bool due_back = false;

	for (uint32_t i = 0; i < store->chain_count; i++) {
		struct lease_chain *chain = &store->chains[i];

		if (!lock_try(&chain->writer->lock))
			continue;
		due_back |= chain->owner != NULL && atomic_load(&chain->owner->recalled);
		if (chain->owner != NULL && (insistent || has_lease_to_spare(chain)) &&
		    is_idle(chain, now_ms) &&
		    (idlest == NULL || chain->active_at_ms < idlest->active_at_ms)) {
			struct lease_chain *passed_over = idlest;

			idlest = chain;
			chain = passed_over;
		}
		if (chain != NULL)
			lease_unlock(chain);
	}
	if (idlest == NULL)
		return;
	if (!due_back)
		chain_recall(idlest);
	lease_unlock(idlest);
}

/*
 * The last quarter of the leases is never lent ahead. A client that shares the mapping lets go of
 * one of those after each call, so that any number of writers can take turns in them.
 */
static bool leases_are_few(const struct store *store, uint32_t taken)
{
	return taken >= store->chain_count - store->chain_count / 4;
}

/*
 * When the budget is too low to pay for a lease, one client at a time may have one in which every
 * record is judged on arrival. The chain is returned locked.
 */
static struct lease_chain *claim_chain(struct store *store, const struct lease_access *access)
{
	const struct client_locked_count client_locked = space_recheck_client_locks(store);
	const uint32_t leases = load_relaxed(&store->client_leases);

	if (client_locked.all + leases >= store->chain_count)
		return NULL;
	for (uint32_t i = 0; i < store->chain_count; i++) {
		struct lease_chain *chain = &store->chains[i];
		struct writer *writer = chain->writer;

		if (!lock_try(&writer->lock))
			continue;
		if (chain->count == 0) {
			chain->contended = leases_are_few(store, client_locked.all + leases);
			writer->prepaid = space_prepay(
				writer, chain_lease_price(store),
				access->disconnect != NULL ? leases_ample_budget(store) : 0);
			if (writer->prepaid || client_locked.unpaid + leases == 0)
				return chain;
			lease_unlock(chain);
			return NULL;
		}
		lease_unlock(chain);
	}
	return NULL;
}

/* For a client that has mapped only the front of a pool that has grown since. */
static struct segment *find_mapped_room(struct store *store, struct space_need need)
{
	struct segment *segment = space_take(store, need);

	for (int attempt = 0; segment == NULL && attempt < MOST_FRUITLESS_ATTEMPTS; attempt++) {
		if (clean_is_due(store))
			clean_one_cheaply(store);
		clean_one_below(store, need.below);
		segment = space_take(store, need);
	}
	return segment;
}

static int add_lease(struct lease_chain *chain, const struct sender *sender, uint32_t bytes,
                     bool insistent, enum segment_state state)
{
	struct store *store = chain->writer->store;
	const struct space_need need = {.bytes = bytes, .below = sender->mapped_segments};
	struct segment *segment =
		need.below != 0 && need.below < store->segment_count
			? find_mapped_room(store, need)
			: find_room(store, insistent ? chain->writer : NULL, need);

	if (segment == NULL)
		return fail(RPKV_FULL,
		            "the pool has no room for a lease; "
		            "delete keys, or make it larger with kvcli grow or kvcli copy");
	return chain_add(chain, segment, state);
}

int lease_grant(struct store *store, struct sender *sender, struct lease_request request,
                const struct lease_access *access)
{
	struct lease_chain *chain = claim_chain(store, access);

	if (chain == NULL && !request.speculative) {
		take_back_idlest(store, request.insistent);
		chain = claim_chain(store, access);
	}
	if (chain == NULL)
		return fail_no_lease_left();

	/* Read under the writer's lock, so that leases_evict_barred cannot miss this lease. */
	int status = load_relaxed(&sender->barred);
	const bool appends = request.appends && chain->writer->prepaid;

	chain->access = *access;
	status = status == RPKV_OK
	                 ? add_lease(chain, sender, request.bytes, request.insistent,
	                             appends ? SEGMENT_APPEND_LEASE : SEGMENT_CLIENT_LEASE)
	                 : fail(status, "a later handle has taken this one's place; close it");
	if (status == RPKV_OK) {
		chain->owner = sender;
		sender->chain = chain;
		atomic_store(&sender->lease_end, 0);
		atomic_store(&sender->recalled, false);
	} else {
		chain->writer->prepaid = false;
		space_settle(chain->writer);
	}
	lease_unlock(chain);
	return status;
}

int lease_grant_next(struct lease_chain *chain)
{
	struct writer *writer = chain->writer;
	struct store *store = writer->store;
	const uint32_t leases =
		load_relaxed(&store->client_leases) + space_recheck_client_locks(store).all;

	if (!chain_can_grow(chain) || !writer->prepaid || atomic_load(&chain->owner->recalled) ||
	    leases_are_few(store, leases) ||
	    !space_prepay(writer, chain_lease_price(store), leases_ample_budget(store)))
		return fail_no_lease_left();

	const int status = add_lease(chain, chain->owner, store->segment_bytes, false,
	                             chain->leases[0].segment->stored.state);

	space_settle(writer);
	return status;
}

struct lease_chain *lease_lock(struct sender *sender)
{
	struct lease_chain *chain = sender->chain;

	if (chain == NULL)
		return NULL;
	lock_acquire(&chain->writer->lock);
	if (chain->owner == sender)
		return chain;
	lease_unlock(chain);
	return NULL;
}

void lease_surrender(struct sender *sender, bool link_lost)
{
	struct lease_chain *chain = lease_lock(sender);

	if (chain != NULL) {
		chain->owner = NULL;
		chain_close(chain, link_lost);
		lease_unlock(chain);
	}
	sender->chain = NULL;
}

bool lease_find_end(struct store *store, uint64_t nonce, uint32_t *end)
{
	bool known = false;

	lock_acquire(&store->space_lock);
	for (size_t i = 0; i < REMEMBERED_LEASES && !known; i++) {
		known = store->ended[i].nonce == nonce;
		*end = store->ended[i].end;
	}
	lock_release(&store->space_lock);
	return known;
}

/* A client of release 1.0 would lose the outcome of the writes that it has under way. */
static void recall_if_budget_is_low(struct store *store, struct lease_chain *chain)
{
	if (chain->writer->prepaid && chain->access.disconnect != NULL &&
	    load_relaxed(&store->budget) < leases_low_budget(store) &&
	    (chain->owner->answers_recalls || is_idle(chain, store_steady_ms(store))))
		chain_recall(chain);
}

uint64_t leases_poll(struct store *store)
{
	uint64_t delay = NEVER;

	if (load_relaxed(&store->client_leases) == 0)
		return delay;
	for (uint32_t i = 0; i < store->chain_count; i++) {
		struct lease_chain *chain = &store->chains[i];

		if (!lock_try(&chain->writer->lock)) {
			delay = min_u64(delay, NS_PER_MS);
			continue;
		}
		delay = min_u64(delay, chain_poll(chain));
		recall_if_budget_is_low(store, chain);
		lease_unlock(chain);
	}
	return delay;
}

int leases_drain(struct store *store)
{
	int status = RPKV_OK;

	if (atomic_load(&store->client_leases) == 0)
		return RPKV_OK;
	for (uint32_t i = 0; i < store->chain_count && status == RPKV_OK; i++) {
		lock_acquire(&store->chains[i].writer->lock);
		status = chain_drain(&store->chains[i]);
		lease_unlock(&store->chains[i]);
	}
	return status;
}

void leases_seize_all(struct store *store)
{
	for (uint32_t i = 0; i < store->chain_count; i++) {
		lock_acquire(&store->chains[i].writer->lock);
		chain_seize(&store->chains[i]);
		lease_unlock(&store->chains[i]);
	}
}

void leases_evict_barred(struct store *store)
{
	for (uint32_t i = 0; i < store->engine_writers; i++) {
		lock_acquire(&store->writers[i].lock);
		lock_release(&store->writers[i].lock);
	}
	for (uint32_t i = 0; i < store->chain_count; i++) {
		struct lease_chain *chain = &store->chains[i];

		lock_acquire(&chain->writer->lock);
		if (chain->owner != NULL && load_relaxed(&chain->owner->barred) != RPKV_OK)
			chain_seize(chain);
		lease_unlock(chain);
	}
}
