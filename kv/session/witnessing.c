/* A session's part in its client's witness: requests about it, and its recall. */
#include "kv/base/error.h"
#include "kv/session/clients.h"
#include "kv/session/session.h"
#include "kv/write/coverage.h"

/* The request comes here again until the ring is exposed, and has been granted on the loop. */
static int offer(struct session *session, enum frame_type type, int status)
{
	struct witness_offer offer = {.places = session->witness_places};

	if (status == RPKV_OK)
		status = witness_offer(session->store, &session->sender, &offer);
	if (status == RPKV_AGAIN)
		return session_stall(session, STALL_EXPOSURE);
	session->awaits_witness = false;
	if (status == RPKV_OK)
		return frame_append(&session->out, type, &offer, sizeof(offer));
	witness_abandon(session->store, &session->sender);
	return frame_append_failure(&session->out, type, status);
}

static int await_exposure(struct session *session, enum frame_type type, int status)
{
	if (status != RPKV_OK)
		return offer(session, type, status);
	session->awaits_witness = true;
	session->told_of_recall = false;
	return session_stall(session, STALL_STEP);
}

static int check_offer(const struct session *session)
{
	return session->host.apm_refusal == NULL
	               ? RPKV_OK
	               : fail(RPKV_UNSUPPORTED, "%s", session->host.apm_refusal);
}

int witnessing_begin(struct session *session, const struct commit_queue *queue)
{
	struct store *store = session->store;

	if (session->awaits_witness)
		return offer(session, FRAME_WITNESS, RPKV_OK);
	if (store->replicas == NULL || session->sender.witness_id != 0)
		return fail_malformed();

	int status = check_offer(session);

	/* At once, since an errand could stand still behind a write that waits for a member. */
	if (status == RPKV_OK && atomic_load(&store->replicas->witness_round) == 0)
		status = fail_no_witness();
	if (status == RPKV_OK && queue->defers)
		return NEEDS_ERRAND;
	if (status == RPKV_OK)
		status = coverage_begin(store, &session->sender, session->handle_id,
		                        &session->host.access, &session->witness_places);
	return await_exposure(session, FRAME_WITNESS, status);
}

int witnessing_join(struct session *session, const struct commit_queue *queue, const uint8_t *frame)
{
	struct store *store = session->store;
	struct join_request request;

	if (session->awaits_witness)
		return offer(session, FRAME_JOIN, RPKV_OK);
	if (session->greeted || !frame_payload(frame, &request, sizeof(request)))
		return fail_malformed();

	int status = check_offer(session);

	if (status == RPKV_OK && request.incarnation != store->replicas->incarnation)
		status = fail(RPKV_WRONG_STORE, "this is not the member that the primary named");
	if (status == RPKV_OK && queue->defers)
		return NEEDS_ERRAND;
	if (status == RPKV_OK)
		status = coverage_join(store, &session->sender, request.witness_id,
		                       &session->host.access);
	session->greeted = true;
	return await_exposure(session, FRAME_JOIN, status);
}

static int reply(struct session *session, struct cover_request request)
{
	struct store *store = session->store;
	struct cover_reply reply = {.end = witness_covered(store, &session->sender)};

	if (reply.end < request.end) {
		error_set("it named a range that holds no appends of its witness");
		return client_refuse_range(session);
	}
	if (request.is_last) {
		reply.state = atomic_load(&store->replicas->has_min_copies)
		                      ? WITNESS_ENDED
		                      : WITNESS_ENDED_IN_DOUBT;
		session->sender.witness_id = 0;
	} else if (!coverage_is_affordable(store) || atomic_load(&session->sender.lease_end) != 0) {
		reply.state = WITNESS_RECALLED;
	}
	return frame_append(&session->out, FRAME_COVER, &reply, sizeof(reply));
}

int witnessing_cover(struct session *session, const struct commit_queue *queue,
                     const uint8_t *frame)
{
	struct store *store = session->store;
	const struct sender *sender = &session->sender;
	struct cover_request request;

	if (sender->witness_id == 0 || !frame_payload(frame, &request, sizeof(request)))
		return fail_malformed();
	if (atomic_load(&sender->lease_end) != 0 ||
	    (!request.is_last && witness_covered(store, sender) >= request.end))
		return reply(session, request);
	if (queue->defers)
		return NEEDS_ERRAND;

	const int status =
		request.is_last ? coverage_end(store, sender) : coverage_advance(store, sender);

	if (status == RPKV_AGAIN)
		return session_stall(session, STALL_STEP);
	/* The client is dropped, and learns the end from whichever member then leads. */
	return status == RPKV_OK ? reply(session, request) : RPKV_IO;
}

int witnessing_report(struct session *session)
{
	if (!session_is_recalled(session) || session->told_of_recall)
		return RPKV_OK;
	session->told_of_recall = true;
	return frame_append(&session->out, FRAME_RECALL, NULL, 0);
}
