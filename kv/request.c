/* From frames to the engine's calls, and back. */
#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/clean.h"
#include "kv/segment.h"
#include "kv/session.h"
#include "kv/tail.h"

#define LARGEST_GREETING 1024
#define GETS_AHEAD 32

/* Whatever must see, or follow, the session's earlier writes. */
static void settle(const struct session *session, struct round *round)
{
	if (session->last_round == round->number)
		round_finish(round);
}

static int serve_get(struct session *session, struct round *round, const uint8_t *bytes)
{
	const struct frame frame = frame_at(bytes);

	if (frame.detail > RPKV_MAX_KEY || sizeof(frame) + frame.detail > frame.length)
		return fail_malformed();

	const struct key key = key_of(bytes + sizeof(frame), frame.detail, session->store->seed);

	table_prefetch(&session->store->table, key.hash);
	if (round_may_hold(round, session, key.hash))
		round_finish(round);

	const size_t start = buffer_length(&session->out);
	const int status = read_item(session->store, &key, &session->out);

	if (status == RPKV_OK)
		session_count_get(session, &key, start);
	return status;
}

/* Requests behind records that were never applied must not run ahead of them. */
static int announce_lease_end(struct session *session)
{
	const uint32_t end = atomic_load(&session->origin.lease_end);
	const struct lease_notice notice = {end - 1, end != LEASE_END_UNKNOWN};

	session->origin.lease = NULL;
	session->ignoring = true;
	return frame_append(&session->out, FRAME_LEASE_ENDED, &notice, sizeof(notice));
}

static int answer_lease_writes(struct session *session, const struct writer *writer)
{
	const struct write *writes = (const struct write *)buffer_data(&writer->writes);

	for (size_t i = 0; i < buffer_length(&writer->writes) / sizeof(*writes); i++) {
		if (writes[i].origin == NULL || writes[i].header.flags & RECORD_CONTINUES)
			continue;

		uint8_t *reply = buffer_extend(&session->out, WRITE_REPLY_BYTES);

		if (reply == NULL)
			return RPKV_IO;
		reply_to_write(reply, session->store, &writes[i], 0);
	}
	return RPKV_OK;
}

static int serve_commit(struct session *session, const uint8_t *frame)
{
	struct commit_request request;

	if (!frame_payload(frame, &request, sizeof(request)) || session->origin.lease == NULL)
		return fail_malformed();

	struct writer *writer = lease_lock(&session->origin);

	if (writer == NULL)
		return announce_lease_end(session);

	const uint32_t bytes = request.end - (uint32_t)min_u64(writer->segment->tail, request.end);
	int status =
		tail_commit(writer, request.end, request.flushed ? IN_LEASE_FLUSHED : IN_LEASE);

	if (status == RPKV_OK)
		status = answer_lease_writes(session, writer);
	lock_release(&writer->lock);
	if (status == RPKV_OK && clean_is_due(session->store))
		clean_step(session->store, bytes);
	return status;
}

static int serve_lease(struct session *session, const uint8_t *frame)
{
	struct lease_ask ask;
	struct lease_terms terms;

	if (!frame_payload(frame, &ask, sizeof(ask)) || session->host.access.expose == NULL ||
	    ask.bytes > session->store->segment_bytes)
		return fail_malformed();

	lease_surrender(&session->origin);

	const struct lease_request request = {
		.bytes = ask.bytes,
		.appends = ask.flags & LEASE_APPENDS && session->host.apm_refusal == NULL,
		.insistent = ask.flags & LEASE_INSISTENT,
		.ahead = ask.flags & LEASE_AHEAD,
	};
	const int status = lease_grant(session->store, &session->origin, request,
	                               &session->host.access, &terms);

	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_LEASE, status);

	struct lease_offer offer = {
		terms.nonce,
		terms.start,
		terms.room,
		(terms.appends ? LEASE_APPENDS : 0U) | (terms.scarce ? LEASE_SCARCE : 0U),
		0,
		{0}};

	memcpy(offer.key, session->lease_key, sizeof(offer.key));
	return frame_append(&session->out, FRAME_LEASE, &offer, sizeof(offer));
}

static int serve_sync(struct session *session)
{
	const int status = leases_drain(session->store);

	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_SYNC, status);
	session->origin.append_failure = RPKV_OK;
	return frame_append(&session->out, FRAME_SYNC, NULL, 0);
}

static int serve_view(struct session *session)
{
	const struct store *store = session->store;
	struct view view = {.epoch = store->epoch,
	                    .shard_bits = store->table.shard_bits,
	                    .super = store->layout.super};

	if (session->host.show == NULL)
		return fail_malformed();

	const int status = session->host.show(session->host.access.context, &view);

	return status == RPKV_OK ? frame_append(&session->out, FRAME_VIEW, &view, sizeof(view))
	                         : frame_append_failure(&session->out, FRAME_VIEW, status);
}

static int take_tally(struct session *session, const uint8_t *frame)
{
	uint64_t count;

	if (!frame_payload(frame, &count, sizeof(count)))
		return fail_malformed();
	counter_add(&session->one_sided_gets, (uint32_t)count);
	return RPKV_OK;
}

static int serve_in_order(struct session *session, enum frame_type type, const uint8_t *frame)
{
	switch (type) {
	case FRAME_COMMIT:
		return serve_commit(session, frame);
	case FRAME_LEASE:
		return serve_lease(session, frame);
	case FRAME_SYNC:
		return serve_sync(session);
	case FRAME_STATS:
		return session_report(session);
	case FRAME_READ:
		return query_read(session, frame);
	case FRAME_SCAN:
		return query_scan(session, frame);
	case FRAME_SNAPSHOT:
		return query_snapshot(session, frame);
	case FRAME_CHECK:
		return query_check(session, frame);
	case FRAME_VIEW:
		return serve_view(session);
	default:
		(void)fail(RPKV_UNSUPPORTED, "the server does not know request %u; upgrade it",
		           type);
		return frame_append_failure(&session->out, type, RPKV_UNSUPPORTED);
	}
}

static int serve(struct session *session, struct round *round, const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;

	if (session->greeted == (type == FRAME_HELLO))
		return fail(RPKV_INVALID, "it did not greet the server exactly once");
	if (type == FRAME_TALLY)
		return take_tally(session, frame);
	if (session->ignoring) {
		session->ignoring = type != FRAME_RESUME;
		return RPKV_OK;
	}
	round->requests[type < FRAME_TYPES ? type : 0]++;
	if (type == FRAME_WRITE || type == FRAME_ADD)
		return round_add(round, session, frame);
	if (type == FRAME_GET)
		return serve_get(session, round, frame);
	if (type == FRAME_HELLO)
		return session_greet(session, round, frame);
	settle(session, round);
	return serve_in_order(session, type, frame);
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

int session_execute(struct session *session, struct round *round, const uint8_t *bytes,
                    size_t length, size_t *consumed)
{
	size_t prefetched = 0;
	int status = RPKV_OK;

	*consumed = 0;
	if (session->origin.lease != NULL && atomic_load(&session->origin.lease_end) != 0)
		status = announce_lease_end(session);
	while (status == RPKV_OK && length - *consumed >= sizeof(struct frame) &&
	       (session->host.embedded || buffer_length(&session->out) < SESSION_OUTPUT_LIMIT)) {
		const struct frame frame = frame_at(bytes + *consumed);

		if (frame.length < sizeof(frame) || frame.length % 8 != 0 ||
		    frame.length >
		            (session->greeted ? session->store->segment_bytes : LARGEST_GREETING))
			return fail(RPKV_INVALID, "it sent a frame of %" PRIu32 " bytes",
			            frame.length);
		if (frame.length > length - *consumed)
			break;
		if (frame.type == FRAME_GET && *consumed >= prefetched &&
		    frame.length < length - *consumed)
			prefetched = *consumed + prefetch_gets(session->store, bytes + *consumed,
			                                       length - *consumed);
		status = serve(session, round, bytes + *consumed);
		*consumed += frame.length;
	}
	return status;
}
