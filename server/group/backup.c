/* A member's answers to a primary: being fenced, and taking its shipments. */
#include <inttypes.h>

#include "kv/base/clock.h"
#include "kv/engine/configure.h"
#include "kv/log/time_mark.h"
#include "kv/session/session.h"
#include "server/group/member.h"

int backup_promise(struct member *member, uint64_t epoch)
{
	struct membership membership = store_membership(member->store);

	member->source = NULL;
	if (epoch <= membership.promised_epoch)
		return RPKV_OK;
	membership.promised_epoch = epoch;
	return configure_membership(member->store, &membership);
}

int backup_forget_older_grants(struct member *member)
{
	if (member->older_grants_end_ns == 0 || clock_lease_ns() < member->older_grants_end_ns)
		return RPKV_OK;

	struct membership membership = store_membership(member->store);

	member->older_grants_end_ns = 0;
	membership.longest_lease_ms = (uint32_t)(member->failover_ns / NS_PER_MS);
	return configure_membership(member->store, &membership);
}

static bool is_of_pool(const struct member *member, const struct fence_request *request)
{
	return memcmp(request->identity.pool_id, member->store->layout.super.pool_id,
	              sizeof(request->identity.pool_id)) == 0;
}

static int check_fence(const struct member *member, const struct fence_request *request)
{
	if (request->protocol != PROTOCOL_VERSION)
		return fail(RPKV_UNSUPPORTED,
		            "it speaks another protocol; upgrade the older member");
	if (strcmp(request->group, member->group) != 0 ||
	    strcmp(request->member, member->name) != 0)
		return fail(RPKV_WRONG_STORE,
		            "its address leads to member %s of group %s; check each --advertise",
		            member->name, member->group);
	if (request->epoch != 0 && !is_of_pool(member, request) && member_has_data(member))
		return fail(RPKV_WRONG_STORE, "its pool holds other data; give it an empty one");
	return RPKV_OK;
}

/* With the stream lock. Whatever it says of its stream must stay true until that primary ships. */
static int submit(struct member *member, struct session *session,
                  const struct fence_request *request, struct member_state *state)
{
	struct store *store = member->store;
	struct lineage lineage;

	/* A term that began after this member heard of the epoch has not been ended yet. */
	atomic_store(&member->replicas.term, 0);

	int status = replica_become_backup(store);

	if (status == RPKV_OK)
		status = backup_promise(member, request->epoch);
	if (status != RPKV_OK)
		return status;
	member->source = session;
	member->source_epoch = request->epoch;
	member->source_connection = request->connection;
	member->identity = request->identity;
	member->stream_position = atomic_load(&store->history.position);
	lineage_read(store, &lineage);
	if (atomic_load(&member->contents) == CONTENTS_EMPTIED
	            ? member->copied_bytes > 0 || !is_of_pool(member, request)
	            : store_membership(store).is_filling)
		atomic_store(&member->contents, CONTENTS_NONE);
	state->contents = atomic_load(&member->contents);
	state->offers_ranges = session->host.access.expose != NULL;
	state->stream_id = lineage_stream_id(&lineage);
	state->position = member->stream_position;
	state->marks = time_marks_stored(store);
	session->greeted = session->sender.answers_recalls = true;
	session->is_primary = true;
	atomic_store(&member->source_is_known, true);
	atomic_store(&member->heard_at_ns, clock_lease_ns());
	view_note_primary(member, request->epoch, request->primary_address);
	return RPKV_OK;
}

static int take_fence(struct member *member, struct session *session,
                      const struct fence_request *request, struct member_state *state)
{
	state->promised_epoch = atomic_load(&member->highest_epoch);
	if (request->epoch < state->promised_epoch)
		return RPKV_OK;
	if (atomic_load(&member->wants_emptying) ||
	    (request->epoch == member->source_epoch &&
	     request->connection < member->source_connection))
		return fail(RPKV_AGAIN, "it is emptying its pool, or has a newer link");
	return submit(member, session, request, state);
}

int backup_serve_fence(struct member *member, struct session *session, bool may_wait,
                       const uint8_t *frame)
{
	struct member_state state = member_describe_pool(member);
	struct fence_request request;

	if (!frame_payload(frame, &request, sizeof(request)))
		return fail_malformed();
	END_TEXT(request.group);
	END_TEXT(request.member);
	END_TEXT(request.primary_address);

	int status = check_fence(member, &request);

	if (status == RPKV_OK && request.epoch != 0) {
		/* Here and now, since the errand would queue behind a commit that only this can
		 * end. */
		member_hear_of_epoch(member, request.epoch);
		if (!may_wait)
			return NEEDS_ERRAND;
		lock_acquire(&member->stream_lock);
		status = take_fence(member, session, &request, &state);
		lock_release(&member->stream_lock);
	}
	return status == RPKV_OK ? frame_append(&session->out, FRAME_FENCE, &state, sizeof(state))
	                         : frame_append_failure(&session->out, FRAME_FENCE, status);
}

static int take_records(struct member *member, const struct shipment *shipment,
                        const struct shipped_records *records)
{
	const size_t length = records->length + shipment->range_bytes;
	const bool is_copy = shipment->kind == SHIP_COPY;
	const enum contents contents = atomic_load(&member->contents);

	if (length == 0 && shipment->kind == SHIP_CHANGES)
		return RPKV_OK;
	if (contents == CONTENTS_EMPTIED && member->copied_bytes == 0)
		member->stream_position = shipment->previous;
	if (contents == CONTENTS_NONE || shipment->previous != member->stream_position ||
	    (shipment->kind != SHIP_CHANGES && contents != CONTENTS_EMPTIED) ||
	    (shipment->range_bytes != 0 && contents != CONTENTS_STREAM))
		return fail(RPKV_INVALID, "it shipped what does not follow position %" PRIu64,
		            member->stream_position);
	member->copied_bytes += length;

	/* The marks first: the records may have been judged by them. */
	int status = time_marks_adopt(member->store, &shipment->marks);

	if (status == RPKV_OK && shipment->range_bytes != 0)
		status = backup_range_apply(member, member->source, shipment);
	else if (status == RPKV_OK)
		status = replica_apply(member->store, records,
		                       is_copy ? NULL : &member->stream_position, &member->writes);
	if (status != RPKV_OK || shipment->kind != SHIP_COPY_END)
		return status;
	status = replica_end_copy(member->store, member->stream_position, shipment->history_bytes);
	if (status == RPKV_OK)
		atomic_store(&member->contents, CONTENTS_STREAM);
	return status;
}

/* Only a member with a stream has settings worth keeping up. */
static int take_settings(struct member *member, const struct shipment *shipment)
{
	struct store *store = member->store;

	if (atomic_load(&member->contents) != CONTENTS_STREAM ||
	    !(shipment->flags & SHIP_IN_STREAM))
		return RPKV_OK;

	const int status = time_marks_adopt(store, &shipment->marks);

	return status != RPKV_OK ||
	                       shipment->history_bytes == load_relaxed(&store->history.wanted_bytes)
	               ? status
	               : configure_history(store, shipment->history_bytes);
}

static int take_shipment(struct member *member, const struct shipment *shipment,
                         const struct shipped_records *records)
{
	switch (shipment->kind) {
	case SHIP_EMPTY:
		member->source = NULL;
		atomic_store(&member->contents, CONTENTS_NONE);
		atomic_store(&member->wants_emptying, true);
		member->host.halt(member->host.context);
		return RPKV_OK;
	case SHIP_TAKE_OVER:
		if (shipment->flags & SHIP_RETURNS_LEASE)
			atomic_store(&member->granted_until_ns, 0);
		atomic_store(&member->invited_epoch, member->source_epoch);
		member_ring(member);
		return RPKV_OK;
	case SHIP_CHANGES:
	case SHIP_COPY:
	case SHIP_COPY_END:
		break;
	default:
		return fail_malformed();
	}

	int status = take_records(member, shipment, records);

	if (status == RPKV_OK)
		status = backup_forget_older_grants(member);
	return status == RPKV_OK ? take_settings(member, shipment) : status;
}

static int check_source(struct member *member, const struct session *session)
{
	if (member->source != session || member->source_epoch < atomic_load(&member->highest_epoch))
		return fail(RPKV_FENCED, "it has heard from a newer primary, or on a newer link");
	return store_note_result(member->store, load_relaxed(&member->store->failure));
}

int backup_serve_shipment(struct member *member, struct session *session, bool may_wait,
                          const uint8_t *frame)
{
	const size_t head = sizeof(struct frame) + sizeof(struct shipment);
	struct shipment shipment;

	if (!session->is_primary || !frame_payload(frame, &shipment, sizeof(shipment)))
		return fail_malformed();
	if (!may_wait && member->store->layout.platform.persists_slowly)
		return NEEDS_ERRAND;

	const struct shipped_records records = {frame + head, frame_at(frame).length - head, NULL};
	struct {
		struct shipment_receipt receipt;
		struct lease_offer offer;
	} reply = {.receipt.sent_at_ns = shipment.sent_at_ns};
	bool has_offer = false;

	if (shipment.range_bytes == 0 &&
	    checksum_of(records.bytes, records.length) != shipment.checksum)
		return fail_damaged_shipment();
	lock_acquire(&member->stream_lock);

	int status = check_source(member, session);

	if (status == RPKV_OK) {
		atomic_store(&member->is_applying, true);
		status = take_shipment(member, &shipment, &records);

		const uint64_t now_ns = clock_lease_ns();

		atomic_store(&member->heard_at_ns, now_ns);
		atomic_store(&member->is_applying, false);
		store_relaxed(&member->is_said_to_be_listed,
		              (shipment.flags & SHIP_IS_LISTED) != 0);
		/* Under the lock, so that a takeover by this member finds the grant, or prevents
		 * it. */
		if (status == RPKV_OK && shipment.flags & SHIP_ASKS_LEASE) {
			reply.receipt.lease_ns = member->failover_ns;
			atomic_store(&member->granted_until_ns,
			             max_u64(atomic_load(&member->granted_until_ns),
			                     now_ns + reply.receipt.lease_ns));
		}
		if (status == RPKV_OK)
			has_offer = backup_range_settle(member, session, &shipment, &reply.receipt,
			                                &reply.offer);
		else
			member->source = NULL;
	}
	reply.receipt.position = member->stream_position;
	reply.receipt.budget = atomic_load(&member->store->budget);
	lock_release(&member->stream_lock);
	return status == RPKV_OK ? frame_append(&session->out, FRAME_SHIP, &reply,
	                                        has_offer ? sizeof(reply) : sizeof(reply.receipt))
	                         : frame_append_failure(&session->out, FRAME_SHIP, status);
}
