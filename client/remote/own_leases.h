/*
 * The leases that a handle holds at one server: a chain, which it fills in order. A busy writer
 * asks for the next ones before it needs them, so it changes leases without waiting for the server.
 *
 * Requests are appended to `out`, the stream to that server.
 */
#ifndef CLIENT_REMOTE_OWN_LEASES_H
#define CLIENT_REMOTE_OWN_LEASES_H

#include "kv/wire/message.h"
#include "transport/transport.h"

/* Offsets are within the lease's segment. */
struct own_lease {
	uint64_t nonce;
	struct window *window;
	uint32_t start;
	uint32_t tail;
	uint32_t room;
};

/* Zeroed, it holds none. */
struct own_leases {
	struct own_lease chain[MOST_CHAINED_LEASES]; /* the oldest first */
	uint32_t count;
	uint32_t current; /* the one that is being filled */
	bool appends;
	bool scarce;
	bool revoked; /* nothing more may be written; the server will say where the chain ended */

	uint32_t wanted_ahead;
	uint32_t asks; /* for leases ahead, and not answered yet */
	bool refused;  /* since the last change of lease */

	/* What the server may be told of the oldest lease, and what it has been told. */
	uint32_t ready_end;
	uint32_t announced_end;
	bool ready_flushed;
	bool ready_awaits_reply;
};

/* Adds a lease to the chain. RPKV_IO is the link's failure; after any other, the link is good. */
int own_leases_take(struct own_leases *leases, struct link *link, const struct lease_offer *offer);

/* Lets go of them all. */
void own_leases_drop(struct own_leases *leases, struct link *link);

static inline const struct own_lease *own_leases_find(const struct own_leases *leases,
                                                      uint64_t nonce)
{
	const struct own_lease *lease = leases->chain;

	while (lease->nonce != nonce)
		lease++;
	return lease;
}

static inline bool own_leases_have_room(const struct own_leases *leases, uint32_t bytes)
{
	return leases->count > 0 && leases->chain[leases->current].room >= bytes;
}

/*
 * The writer needs another lease. Returns whether it had one ahead, which is now the current one.
 */
bool own_leases_move_on(struct own_leases *leases);

int own_leases_ask_ahead(struct own_leases *leases, struct buffer *out);

/*
 * Tells the server that the leases in front of this one are done, and lets go of them. All that was
 * written into them must have been noted as ready.
 */
int own_leases_leave_before(struct own_leases *leases, struct link *link, uint64_t nonce,
                            struct buffer *out);

/* Tells the server of the records that are ready. */
int own_leases_announce(struct own_leases *leases, struct buffer *out);

#endif
