/* Granting, closing and taking back leases. */
#ifndef KV_LEASE_H
#define KV_LEASE_H

#include "kv/base/clock.h"
#include "kv/commit.h"

/* Well inside the 100 ms after which everyone must see an append. */
#define LEASE_IDLE_POLL_NS (20 * NS_PER_MS)

/* In origin->lease_end: the store failed before it could fix the end. */
#define LEASE_END_UNKNOWN UINT32_MAX

/* How a client's lease is made reachable, and unreachable again. Both run under its lock. */
struct lease_access {
	void *context;
	int (*expose)(void *context, const struct store *store, const struct segment *segment,
	              void **exposure);
	void (*revoke)(void *exposure);
};

struct lease_request {
	uint32_t bytes;
	bool appends;   /* the client can flush */
	bool insistent; /* it has no other way to write, so others' leases may be taken back */
	bool ahead;     /* no write waits for it, so not even an unused lease is taken back */
};

struct lease_terms {
	uint64_t nonce;
	uint32_t start;
	uint32_t room; /* for records and their index entries */
	bool appends;
	bool scarce; /* the only one that a nearly full pool can give */
};

/* RPKV_BUSY if none is to be had now. The origin's earlier lease must have ended. */
int lease_grant(struct store *store, struct origin *origin, struct lease_request request,
                const struct lease_access *access, struct lease_terms *terms);

/* Locks the origin's lease. NULL if it has none, or the lease has ended. */
struct writer *lease_lock(struct origin *origin);

/* Closes the origin's lease, if it has one. */
void lease_surrender(struct origin *origin);

/* Fences the client, publishes its appends and fixes the end. The caller holds the writer. */
void lease_close(struct writer *writer);

/* Closes a lease that a crash left open, once the table is built. */
int lease_close_recovered(struct store *store, struct segment *segment);

/* Where a recent lease ended. False if that is no longer known. */
bool lease_find_end(struct store *store, uint64_t nonce, uint32_t *end);

/* Gives one of the engine's writers a lease with that much room. */
int lease_renew(struct writer *writer, uint32_t bytes);

/* Brings unspent credit back to the budget, for a writer that lacks it. */
void leases_recall_credit(struct writer *needy);

/* Publishes appends that have arrived. Returns the nanoseconds until the next look is due. */
uint64_t leases_poll(struct store *store);

/* Publishes every append that has been acknowledged. */
int leases_drain(struct store *store);

/* Waits out commits under way, and closes the leases of barred origins. */
void leases_evict_barred(struct store *store);

#endif
