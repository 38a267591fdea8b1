/*
 * One client's leases: the one that it writes, and those that it holds ahead.
 *
 * The client fills them in order, and puts no append into a lease before all that it wrote into the
 * earlier ones is durable or answered. So an append in one lease proves that the earlier ones are
 * complete, and stamping the chain in order leaves no gap, now or after a crash.
 *
 * The caller of each function holds the lock of the chain's writer.
 */
#ifndef KV_WRITE_CHAIN_H
#define KV_WRITE_CHAIN_H

#include "kv/base/clock.h"
#include "kv/wire/message.h"
#include "kv/write/tail.h"

/* Well inside the 100 ms after which everyone must see an append. */
#define LEASE_IDLE_POLL_NS (20 * NS_PER_MS)

/* In sender->lease_end: the store failed before it could fix the end. */
#define LEASE_END_UNKNOWN UINT32_MAX

/* How a client's leases are made reachable. All of these run under the writer's lock. */
struct lease_access {
	void *context;
	/* Begins to expose the segment's free part, and to prepare the segment if it is not. */
	int (*expose)(void *context, const struct store *store, const struct segment *segment,
	              bool ahead, void **exposure);
	/* Gives the client's key. After RPKV_AGAIN, the host asks again once it is ready. */
	int (*grant)(void *context, void *exposure, uint8_t key[REGION_KEY_BYTES]);
	/* Any thread. The lease is over. */
	void (*release)(void *exposure);
	/*
	 * Any thread. Nothing that the client writes lands after this. It is NULL where the client
	 * reads the lease's guard; a NIC does not, and may give a freed key to the next lease.
	 */
	void (*disconnect)(void *context);
};

struct lease {
	struct segment *segment;
	void *exposure;
	uint32_t start;
};

struct lease_chain {
	_Alignas(CACHE_LINE) struct writer *writer;
	struct sender *owner; /* NULL: the chain is free, or a crash left it */
	struct lease_access access;
	struct lease leases[MOST_CHAINED_LEASES]; /* the oldest first */
	uint32_t count;
	uint32_t offered; /* the client knows of this many */
	uint64_t next_nonce;
	bool unused;
	bool contended; /* it has one of the last leases, so its client must be ready to give it up
	                 */
	uint64_t active_at_ms;
	bool announced; /* the client has committed something since the last poll */
	uint32_t skipped_polls;
	uint64_t polling_until; /* the nonce of the last lease that the poll under way will read */
};

/*
 * A lease keeps space from everyone else, so it is paid for from the budget: twice its room covers
 * any records, and one segment more covers a client that will not let go.
 */
static inline int64_t chain_lease_price(const struct store *store)
{
	return 3 * (int64_t)store->segment_bytes;
}

/* Begins a lease at the chain's end, on a segment that the caller has taken from the space. */
int chain_add(struct lease_chain *chain, struct segment *segment, enum segment_state state);

/* Whether there is a nonce for another lease. */
bool chain_can_grow(const struct lease_chain *chain);

/* Describes the first lease that the client does not know yet. A failure also closes that lease. */
int chain_offer(struct lease_chain *chain, struct lease_offer *offer);

/* Commits the oldest lease's records up to `end`, as tail_commit does. */
int chain_commit(struct lease_chain *chain, uint32_t end, enum placement placement,
                 bool reclaim_tried);

/* Closes the leases in front of the one with this nonce. RPKV_INVALID if there is no such lease. */
int chain_move(struct lease_chain *chain, uint64_t nonce);

/* Publishes some appends that have arrived. Returns the nanoseconds until the next look is due. */
uint64_t chain_poll(struct lease_chain *chain);

/* Publishes them all. */
int chain_drain(struct lease_chain *chain);

/*
 * Publishes the appends, fixes each lease's end and tells the owner. A client across a NIC must
 * have said that it is done, or have lost its link. lease_find_end knows the ends that are
 * remembered.
 */
void chain_close(struct lease_chain *chain, bool remember_ends);

/* Closes it at once, which costs a client across a NIC its link. */
void chain_seize(struct lease_chain *chain);

/* Closes it at once where that harms nobody. Otherwise it asks the owner, and returns false. */
bool chain_recall(struct lease_chain *chain);

/* Closes a lease that a crash left open, once the table is built. */
int chain_close_recovered(struct lease_chain *chain, struct segment *segment);

#endif
