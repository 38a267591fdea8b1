/* A session's part in its client's leases: requests about them, and news of them. */
#include "kv/base/error.h"
#include "kv/reclaim/clean.h"
#include "kv/session/clients.h"
#include "kv/session/session.h"

/* Requests behind records that were never applied must not run ahead of them. */
static int send_notice(struct session *session, struct lease_notice notice)
{
	session->ignoring = true;
	session->unanswered_asks = 0;
	session->awaits_first_lease = false;
	return frame_append(&session->out, FRAME_LEASE_ENDED, &notice, sizeof(notice));
}

static int announce_end(struct session *session)
{
	struct sender *sender = &session->sender;
	const uint32_t end = atomic_load(&sender->lease_end);

	sender->chain = NULL;
	return send_notice(session, (struct lease_notice){end - 1, end != LEASE_END_UNKNOWN,
	                                                  sender->last_lease_nonce});
}

static bool is_release_1_0(const struct session *session)
{
	return !session->sender.answers_recalls;
}

/*
 * A client of release 1.0 knows no recall. But it stops writing when it hears of its lease's end,
 * and its FRAME_RESUME then says that it is done.
 */
static int announce_recall(struct session *session)
{
	session->told_of_recall = true;
	if (!is_release_1_0(session))
		return frame_append(&session->out, FRAME_RECALL, NULL, 0);

	struct lease_chain *chain = lease_lock(&session->sender);

	if (chain == NULL)
		return announce_end(session);

	/* Without appends only a commit moves the end, and commits are ignored from here on. */
	const struct segment *segment = chain->leases[0].segment;
	const struct lease_notice notice = {.end = segment->tail,
	                                    .known = segment->stored.state != SEGMENT_APPEND_LEASE};

	lease_unlock(chain);
	/*
	 * One with a view would read before its last appends are published, so it loses its link.
	 */
	return session->has_view && !notice.known ? RPKV_OK : send_notice(session, notice);
}

static int offer_leases(struct session *session)
{
	struct lease_chain *chain = lease_lock(&session->sender);
	struct lease_offer offer;
	int status = RPKV_OK;

	if (chain == NULL)
		return announce_end(session);
	while (status == RPKV_OK && session->unanswered_asks > 0) {
		const int outcome = chain_offer(chain, &offer);

		if (outcome == RPKV_AGAIN)
			break;
		session->unanswered_asks--;
		session->awaits_first_lease = false;
		status = outcome == RPKV_OK
		                 ? frame_append(&session->out, FRAME_LEASE, &offer, sizeof(offer))
		                 : frame_append_failure(&session->out, FRAME_LEASE, outcome);
	}
	if (chain->owner == NULL)
		session->sender.chain = NULL;
	lease_unlock(chain);
	return status;
}

int lending_report(struct session *session)
{
	if (session->sender.chain == NULL || session->ignoring)
		return RPKV_OK;
	if (atomic_load(&session->sender.lease_end) != 0)
		return announce_end(session);
	if (session_is_recalled(session) && !session->told_of_recall)
		return announce_recall(session);
	return session->unanswered_asks > 0 ? offer_leases(session) : RPKV_OK;
}

static int answer_writes(struct session *session, const struct writer *writer)
{
	const struct write *writes = (const struct write *)buffer_data(&writer->writes);

	for (size_t i = 0; i < buffer_length(&writer->writes) / sizeof(*writes); i++) {
		if (writes[i].sender == NULL || writes[i].header.flags & RECORD_CONTINUES)
			continue;

		uint8_t *reply = buffer_extend(&session->out, WRITE_REPLY_BYTES);

		if (reply == NULL)
			return RPKV_IO;
		reply_to_write(reply, session->store, &writes[i], 0);
	}
	return RPKV_OK;
}

static int serve_commit(struct session *session, struct lease_chain *chain, const uint8_t *frame)
{
	struct commit_request request;

	if (!frame_payload(frame, &request, sizeof(request)))
		return fail_malformed();
	session->committed_bytes +=
		request.end - min_u64(chain->leases[0].segment->tail, request.end);

	/* Across a NIC, release 1.0 flushes only its last word if the flush is a native one. */
	const bool flushed =
		request.flushed && (!is_release_1_0(session) || chain->access.disconnect == NULL);
	const enum placement placement = flushed ? IN_LEASE_FLUSHED : IN_LEASE;
	int status = chain_commit(chain, request.end, placement, false);

	while (status == RPKV_AGAIN && (status = answer_writes(session, chain->writer)) == RPKV_OK)
		status = chain_commit(chain, request.end, placement,
		                      leases_reclaim_budget(chain->writer));

	if (status == RPKV_INVALID && !is_release_1_0(session))
		return client_refuse_range(session);
	return status == RPKV_OK ? answer_writes(session, chain->writer) : status;
}

static int serve_move(struct lease_chain *chain, const uint8_t *frame)
{
	uint64_t nonce;

	return frame_payload(frame, &nonce, sizeof(nonce)) ? chain_move(chain, nonce)
	                                                   : fail_malformed();
}

static int take_grant(struct session *session, int status)
{
	session->unanswered_asks += status == RPKV_OK;
	return status == RPKV_OK ? status
	                         : frame_append_failure(&session->out, FRAME_LEASE, status);
}

static int serve_next_lease(struct session *session, struct lease_chain *chain)
{
	/* Release 1.0 would recover a chain's leases in any order. */
	if (session->store->format < FORMAT_WITH_LEASE_CHAINS)
		return fail_malformed();
	return take_grant(session, lease_grant_next(chain));
}

static int serve_first_lease(struct session *session, struct lease_ask ask)
{
	const struct lease_request request = {
		.bytes = ask.bytes,
		.appends = ask.flags & LEASE_APPENDS && session->host.apm_refusal == NULL,
		.insistent = ask.flags & LEASE_INSISTENT,
		.speculative = ask.flags & LEASE_AHEAD,
	};

	/* A client waits for all its answers before it asks to begin anew. */
	if (session->unanswered_asks > 0 || ask.bytes > session->store->segment_bytes)
		return fail_malformed();
	lease_surrender(&session->sender, false);
	session->told_of_recall = false;

	const int status =
		lease_grant(session->store, &session->sender, request, &session->host.access);

	session->awaits_first_lease = status == RPKV_OK;
	return take_grant(session, status);
}

static int serve_on_chain(struct session *session, const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;
	const uint64_t committed_before = session->committed_bytes;
	int status = RPKV_OK;

	/* A recall may have crossed an ask for a new lease, which was then refused. */
	if (session->sender.chain == NULL)
		return type == FRAME_RELEASE
		               ? send_notice(session, (struct lease_notice){.known = true})
		               : fail_malformed();

	struct lease_chain *chain = lease_lock(&session->sender);

	if (chain == NULL)
		return announce_end(session);
	if (type == FRAME_COMMIT)
		status = serve_commit(session, chain, frame);
	else if (type == FRAME_MOVE)
		status = serve_move(chain, frame);
	else if (type == FRAME_LEASE)
		status = serve_next_lease(session, chain);
	else
		chain_close(chain, true);
	lease_unlock(chain);

	if (status == RPKV_OK && type == FRAME_COMMIT && clean_is_due(session->store))
		clean_step(session->store, session->committed_bytes - committed_before);
	return status;
}

int lending_serve(struct session *session, const uint8_t *frame)
{
	const bool asks = frame_at(frame).type == FRAME_LEASE;
	struct lease_ask ask = {0};

	if (session->host.access.expose == NULL || session->store->replicas != NULL ||
	    (asks && !frame_payload(frame, &ask, sizeof(ask))))
		return fail_malformed();

	const int status = asks && !(ask.flags & LEASE_NEXT) ? serve_first_lease(session, ask)
	                                                     : serve_on_chain(session, frame);

	return status == RPKV_OK ? lending_report(session) : status;
}
