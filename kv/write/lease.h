/* Who gets a lease, and whose are taken back. */
#ifndef KV_WRITE_LEASE_H
#define KV_WRITE_LEASE_H

#include "kv/write/chain.h"

/* Gives one of the engine's writers a lease with that much room. */
int lease_renew(struct writer *writer, uint32_t bytes);

/* Closes the lease of one of the engine's writers. The caller holds the writer. */
int lease_close(struct writer *writer);

/* Takes a segment with that much room from the space, if that costs nobody a lease; or NULL. */
struct segment *lease_find_room(struct store *store, uint32_t bytes);

/*
 * Once the budget is down to this, prepaid leases across a NIC are recalled. Their holders then
 * have time to answer before another writer needs the credit, and would have to disconnect them.
 */
static inline int64_t leases_low_budget(const struct store *store)
{
	return (int64_t)min_u64(max_u64(store->segment_count / 16, 2), 32) * store->segment_bytes;
}

/* What a lease leaves in the budget if it is not to be recalled at once. */
static inline int64_t leases_ample_budget(const struct store *store)
{
	return leases_low_budget(store) + store->segment_bytes;
}

/* What the budget must hold for one more lease, or ring, to be granted. */
static inline int64_t leases_budget_for_another(const struct store *store)
{
	return chain_lease_price(store) + leases_ample_budget(store);
}

struct lease_request {
	uint32_t bytes;
	bool appends;     /* the client can flush */
	bool insistent;   /* it has no other way to write, so others' leases may be taken back */
	bool speculative; /* no write waits for it, so not even an unused lease is taken back */
};

/* Begins a chain, for a sender that has none. RPKV_BUSY if no lease is to be had now. */
int lease_grant(struct store *store, struct sender *sender, struct lease_request request,
                const struct lease_access *access);

/* Adds a whole segment to a chain that the caller has locked, if nobody will miss it. */
int lease_grant_next(struct lease_chain *chain);

/* Locks the writer of the sender's chain. NULL if it has none, or the chain has ended. */
struct lease_chain *lease_lock(struct sender *sender);

static inline void lease_unlock(struct lease_chain *chain)
{
	lock_release(&chain->writer->lock);
}

/*
 * Closes the sender's chain, if it has one. Its client has either said that it is done, or has lost
 * its link and may come back to ask where the chain ended.
 */
void lease_surrender(struct sender *sender, bool link_lost);

/* Where a recent lease ended. False if that is no longer known. */
bool lease_find_end(struct store *store, uint64_t nonce, uint32_t *end);

/*
 * For a writer that lacks budget: gives back some of that of expired keys or, when there is no
 * more, others' unspent credit. Returns whether that was the last of it.
 */
bool leases_reclaim_budget(struct writer *needy);

/* Publishes appends that have arrived. Returns the nanoseconds until the next look is due. */
uint64_t leases_poll(struct store *store);

/* Publishes every append that has been acknowledged. */
int leases_drain(struct store *store);

/* Waits out commits under way, and closes the leases of barred senders. */
void leases_evict_barred(struct store *store);

/* Closes every client's leases at once. */
void leases_seize_all(struct store *store);

#endif
