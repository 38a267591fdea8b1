/*
 * The range that a backup leases to its primary, so that large shipments come by one-sided writes
 * and are committed where they land. Asks, offers and returns all ride on shipments and receipts.
 */
#include "kv/base/clock.h"
#include "kv/log/segment.h"
#include "kv/reclaim/clean.h"
#include "kv/session/session.h"
#include "server/group/member.h"

#define GRANT_AGAIN_NS NS_PER_S

/* Locked; or NULL if the store has taken it back. */
static struct lease_chain *lock_range(struct session *session, uint64_t nonce)
{
	struct lease_chain *chain = lease_lock(&session->sender);

	if (chain == NULL ||
	    (chain->offered > 0 && chain->writer->segment->stored.lease_nonce == nonce))
		return chain;
	lease_unlock(chain);
	return NULL;
}

int backup_range_apply(struct member *member, struct session *session,
                       const struct shipment *shipment)
{
	struct store *store = member->store;
	struct lease_chain *chain = lock_range(session, shipment->range_nonce);

	/* The primary then connects anew, and sends the records as a message. */
	if (chain == NULL)
		return fail(RPKV_AGAIN, "it has taken back the range that it had leased");

	const struct segment *segment = chain->writer->segment;
	const struct shipped_records records = {segment->base + segment->tail,
	                                        shipment->range_bytes, chain->writer};
	const int status =
		records.length <= segment_room(store, segment) &&
				checksum_of(records.bytes, records.length) == shipment->checksum
			? replica_apply(store, &records, &member->stream_position, &member->writes)
			: fail_damaged_shipment();

	lease_unlock(chain);
	if (status == RPKV_OK && clean_is_due(store))
		clean_step(store, records.length);
	return status;
}

static void grant(struct member *member, struct session *session)
{
	struct store *store = member->store;
	const uint64_t now_ns = clock_now_ns();
	const struct lease_request request = {.bytes = store->segment_bytes, .speculative = true};

	if (now_ns >= member->grants_range_at_ns &&
	    atomic_load(&store->budget) >=
	            chain_lease_price(store) + 2 * leases_ample_budget(store) &&
	    lease_grant(store, &session->sender, request, &session->host.access) != RPKV_OK)
		member->grants_range_at_ns = now_ns + GRANT_AGAIN_NS;
}

bool backup_range_settle(struct member *member, struct session *session,
                         const struct shipment *shipment, struct shipment_receipt *receipt,
                         struct lease_offer *offer)
{
	struct sender *sender = &session->sender;
	struct lease_chain *chain = shipment->flags & SHIP_RETURNS_RANGE
	                                    ? lock_range(session, shipment->range_nonce)
	                                    : NULL;

	if (chain != NULL)
		lease_unlock(chain);
	if (chain != NULL || atomic_load(&sender->lease_end) != 0)
		lease_surrender(sender, false);
	if (sender->chain == NULL && shipment->flags & SHIP_ASKS_RANGE &&
	    session->host.access.expose != NULL)
		grant(member, session);
	chain = lease_lock(sender);
	/* Well before the budget is so low that the store would take it, and the link with it. */
	receipt->wants_range_back =
		chain == NULL || atomic_load(&sender->recalled) ||
		atomic_load(&member->store->budget) < leases_ample_budget(member->store);
	if (chain == NULL)
		return false;

	const int status = chain->offered == 0 ? chain_offer(chain, offer) : RPKV_AGAIN;

	if (status != RPKV_OK && status != RPKV_AGAIN) {
		sender->chain = NULL;
		member->grants_range_at_ns = clock_now_ns() + GRANT_AGAIN_NS;
	}
	lease_unlock(chain);
	return status == RPKV_OK;
}
