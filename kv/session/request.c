/* From frames to the engine's calls, and back. */
#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/log/step.h"
#include "kv/session/clients.h"
#include "kv/session/long_reply.h"
#include "kv/session/session.h"
#include "kv/session/term.h"
#include "kv/write/coverage.h"

#define LARGEST_GREETING 1024
#define GETS_AHEAD 32

/* After committing this much of a client's leases, a session lets the others have their turn. */
#define COMMIT_STEP_BYTES (256 * KIB)
/* Likewise after so many requests, or so many bytes of them. */
#define STEP_REQUESTS 8192
#define STEP_REQUEST_BYTES (2 * MIB)

/* For whatever must see, or follow, the session's earlier writes. */
static int settle(struct session *session, struct commit_queue *queue)
{
	if (!commit_queue_holds(queue, session))
		return RPKV_OK;
	if (queue->defers)
		return session_stall(session, STALL_COMMIT);
	commit_queue_drain(queue);
	return RPKV_OK;
}

static int serve_get(struct session *session, struct commit_queue *queue, const uint8_t *bytes)
{
	const struct frame frame = frame_at(bytes);

	if (frame.detail > RPKV_MAX_KEY || sizeof(frame) + frame.detail > frame.length)
		return fail_malformed();

	const struct key key = key_of(bytes + sizeof(frame), frame.detail, session->store->seed);

	table_prefetch(&session->store->table, key.hash);
	if (commit_queue_may_hold(queue, session, key.hash) && settle(session, queue) != RPKV_OK)
		return RPKV_AGAIN;

	const int status = session_get(session, &key, session_destination(session, bytes));

	return status == RPKV_FULL ? multi_get(session, bytes) : status;
}

static int serve_sync(struct session *session, const struct commit_queue *queue)
{
	const bool has_witnesses = witnesses_are_open(session->store);

	if (has_witnesses && queue->defers)
		return NEEDS_ERRAND;

	const int status =
		has_witnesses ? coverage_drain(session->store) : leases_drain(session->store);

	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_SYNC, status);
	session->sender.append_failure = RPKV_OK;
	return frame_append(&session->out, FRAME_SYNC, NULL, 0);
}

static int take_tally(struct session *session, const uint8_t *frame)
{
	uint64_t count;

	if (!frame_payload(frame, &count, sizeof(count)))
		return fail_malformed();
	counter_add(&session->one_sided_gets, (uint32_t)count);
	return RPKV_OK;
}

static int serve_in_order(struct session *session, const struct commit_queue *queue,
                          const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;

	switch (type) {
	case FRAME_COMMIT:
	case FRAME_LEASE:
	case FRAME_MOVE:
	case FRAME_RELEASE:
		return lending_serve(session, frame);
	case FRAME_SYNC:
		return serve_sync(session, queue);
	case FRAME_WITNESS:
		return witnessing_begin(session, queue);
	case FRAME_COVER:
		return witnessing_cover(session, queue, frame);
	case FRAME_STATS:
		return session_report(session, queue);
	case FRAME_READ:
		return multi_get(session, frame);
	case FRAME_SCAN:
		return query_scan(session, frame);
	case FRAME_RANGE:
		return query_range(session, frame);
	case FRAME_SNAPSHOT:
		return query_snapshot(session, queue, frame);
	case FRAME_FOLLOW:
		return query_changes(session, frame);
	case FRAME_CONFIGURE:
		return session_configure(session, queue, frame);
	case FRAME_CHECK:
		return query_check(session, frame);
	case FRAME_CLIENTS:
	case FRAME_DISMISS:
		return clients_serve(session, frame);
	case FRAME_VIEW:
		return session_serve_view(session);
	default:
		(void)fail(RPKV_UNSUPPORTED, "the server does not know request %u; upgrade it",
		           type);
		return frame_append_failure(&session->out, type, RPKV_UNSUPPORTED);
	}
}

static int serve_group(struct session *session, struct commit_queue *queue, const uint8_t *frame)
{
	const struct replicas *replicas = session->store->replicas;
	const enum frame_type type = frame_at(frame).type;

	if (replicas == NULL) {
		(void)fail(RPKV_UNSUPPORTED, "the store is in no group; see kvserver's --group");
		return frame_append_failure(&session->out, type, RPKV_UNSUPPORTED);
	}
	if (type == FRAME_JOIN)
		return witnessing_join(session, queue, frame);
	if (type == FRAME_WHERE || type == FRAME_FENCE ? session->greeted : !session->greeted)
		return fail_malformed();
	if (type == FRAME_WHERE)
		return term_send_on(session);
	return settle(session, queue) == RPKV_OK
	               ? replicas->calls->serve(replicas->context, session, !queue->defers, frame)
	               : RPKV_AGAIN;
}

static int serve(struct session *session, struct commit_queue *queue, const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;

	if (session->was_sent_on)
		return RPKV_OK;
	if (session->card.reads_only && !reader_may_send(frame))
		return reader_refuse(session, frame);
	if (type >= FRAME_WHERE && type <= FRAME_JOIN)
		return serve_group(session, queue, frame);
	if (session->store->replicas != NULL && session->sender.term == 0 && session->greeted &&
	    term_is_needed_for(session, frame))
		return term_send_on(session);
	if (session->greeted == (type == FRAME_HELLO))
		return fail(RPKV_INVALID, "it did not greet the server exactly once");
	if (type == FRAME_TALLY)
		return take_tally(session, frame);
	if (session->ignoring) {
		session->ignoring = type != FRAME_RESUME;
		if (!session->ignoring)
			lease_surrender(&session->sender, false);
		return RPKV_OK;
	}
	queue->requests[type < FRAME_TYPES ? type : 0] += !session->progress.counted;
	counter_add(&session->card.operations,
	            !session->progress.counted && !session->host.builds_records);
	session->progress.counted = true;
	if (type == FRAME_WRITE || type == FRAME_ADD)
		return commit_queue_add(queue, session, frame);
	if (type == FRAME_GET)
		return serve_get(session, queue, frame);
	if (type == FRAME_HELLO)
		return session_greet(session, queue, frame);
	return settle(session, queue) == RPKV_OK ? serve_in_order(session, queue, frame)
	                                         : RPKV_AGAIN;
}

/* Serves the request until it ends or stalls, or would have to wait where its queue defers. */
static int attempt(struct session *session, struct commit_queue *queue, const uint8_t *frame)
{
	session->stall = STALL_NONE;

	int status = serve(session, queue, frame);

	while (status == RPKV_AGAIN) {
		if (session->stall == STALL_NONE && queue->defers)
			return NEEDS_ERRAND;
		session->progress.time_is_marked = session->stall == STALL_NONE;
		if (session->progress.time_is_marked)
			time_mark_now(session->store);
		else if (session->stall != STALL_STEP || !session->host.embedded)
			return RPKV_AGAIN;
		session->stall = STALL_NONE;
		status = serve(session, queue, frame);
	}
	if (status != NEEDS_ERRAND)
		session->progress = (struct request_progress){0};
	return status;
}

static int attempt_as_errand(const struct errand *errand, struct commit_queue *queue)
{
	size_t *consumed = errand->context;
	const int status = attempt(errand->session, queue, errand->frame);

	if (status == RPKV_AGAIN)
		return RPKV_OK;
	*consumed += frame_at(errand->frame).length;
	return status;
}

/* Overlaps the cache misses of the gets at the front of `bytes`. Returns how far it looked. */
static size_t prefetch_gets(const struct store *store, const uint8_t *bytes, size_t length)
{
	uint64_t hashes[GETS_AHEAD];
	size_t count = 0;
	size_t offset = 0;

	while (count < GETS_AHEAD && length - offset >= sizeof(struct frame)) {
		const struct frame frame = frame_at(bytes + offset);

		if (frame.length < sizeof(frame) + frame.detail || frame.length > length - offset)
			break;
		if (frame.type == FRAME_GET) {
			hashes[count] =
				key_of(bytes + offset + sizeof(frame), frame.detail, store->seed)
					.hash;
			table_prefetch(&store->table, hashes[count++]);
		}
		offset += frame.length;
	}
	for (size_t i = 0; i < count; i++)
		read_prefetch(store, hashes[i], READ_RECORD_LINES);
	return offset;
}

static bool may_go_on(const struct session *session, size_t consumed, struct step *step)
{
	return session->host.embedded ||
	       (buffer_length(&session->out) < session_output_limit(session) &&
	        session->long_reply == NULL && session->committed_bytes < COMMIT_STEP_BYTES &&
	        !session->awaits_first_lease && consumed < STEP_REQUEST_BYTES &&
	        step_goes_on(step));
}

/* What the session owes its peer before it takes another request. */
static int catch_up(struct session *session)
{
	int status = session->long_reply != NULL ? long_reply_continue(session) : RPKV_OK;

	/* No news may come in the middle of a reply. */
	if (status != RPKV_OK || session->long_reply != NULL)
		return status;
	/* An embedded handle has been told by its host already. */
	if (load_relaxed(&session->watcher.was_woken) && !session->host.embedded &&
	    atomic_exchange(&session->watcher.was_woken, false))
		status = query_announce_changes(session);
	if (status == RPKV_OK && session->sender.witness_id != 0)
		return witnessing_report(session);
	return status == RPKV_OK && session->sender.chain != NULL && !session->is_primary
	               ? lending_report(session)
	               : status;
}

FLATTENED int session_execute(struct session *session, struct commit_queue *queue,
                              const uint8_t *bytes, size_t length, size_t *consumed)
{
	struct step step = step_begin(session->store, STEP_REQUESTS);
	size_t prefetched = 0;

	*consumed = 0;
	session->committed_bytes = 0;
	session->stall = STALL_NONE;
	session_update_room(session);

	int status = catch_up(session);

	while (status == RPKV_OK && length - *consumed >= sizeof(struct frame) &&
	       may_go_on(session, *consumed, &step)) {
		const uint8_t *next = bytes + *consumed;
		const struct frame frame = frame_at(next);

		if (frame.length < sizeof(frame) || frame.length % 8 != 0 ||
		    frame.length >
		            (session->greeted ? session->store->segment_bytes : LARGEST_GREETING))
			return fail(RPKV_INVALID, "it sent a frame of %" PRIu32 " bytes",
			            frame.length);
		if (frame.length > length - *consumed)
			break;
		if (frame.type == FRAME_GET && *consumed >= prefetched &&
		    frame.length < length - *consumed)
			prefetched =
				*consumed + prefetch_gets(session->store, next, length - *consumed);
		status = attempt(session, queue, next);
		if (status == NEEDS_ERRAND)
			status = commit_queue_add_errand(
				queue, (struct errand){attempt_as_errand, session, consumed, next});
		if (status == RPKV_AGAIN)
			return RPKV_OK;
		*consumed += frame.length;
	}
	return status;
}
