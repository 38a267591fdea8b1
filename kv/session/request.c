/* From frames to the engine's calls, and back. */
#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/session/session.h"
#include "kv/write/tail.h"

#define LARGEST_GREETING 1024
#define GETS_AHEAD 32

/* After committing this much of a client's leases, a session lets the others have their turn. */
#define COMMIT_STEP_BYTES (256 * KIB)

/* Whatever must see, or follow, the session's earlier writes. */
static void settle(const struct session *session, struct commit_queue *queue)
{
	if (session->last_drain == queue->number)
		commit_queue_drain(queue);
}

static int serve_get(struct session *session, struct commit_queue *queue, const uint8_t *bytes)
{
	const struct frame frame = frame_at(bytes);

	if (frame.detail > RPKV_MAX_KEY || sizeof(frame) + frame.detail > frame.length)
		return fail_malformed();

	const struct key key = key_of(bytes + sizeof(frame), frame.detail, session->store->seed);

	table_prefetch(&session->store->table, key.hash);
	if (commit_queue_may_hold(queue, session, key.hash))
		commit_queue_drain(queue);

	const size_t start = buffer_length(&session->out);
	const int status =
		read_item(session->store, &key, session_destination(session, bytes), &session->out);

	if (status == RPKV_OK)
		session_count_get(session, &key, start);
	return status;
}

static int serve_sync(struct session *session)
{
	const int status = leases_drain(session->store);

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

static int serve_in_order(struct session *session, enum frame_type type, const uint8_t *frame)
{
	switch (type) {
	case FRAME_COMMIT:
	case FRAME_LEASE:
	case FRAME_MOVE:
	case FRAME_RELEASE:
		return lending_serve(session, frame);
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
		return session_serve_view(session);
	default:
		(void)fail(RPKV_UNSUPPORTED, "the server does not know request %u; upgrade it",
		           type);
		return frame_append_failure(&session->out, type, RPKV_UNSUPPORTED);
	}
}

static int serve(struct session *session, struct commit_queue *queue, const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;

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
	queue->requests[type < FRAME_TYPES ? type : 0] += !session->awaits_view;
	if (type == FRAME_WRITE || type == FRAME_ADD)
		return commit_queue_add(queue, session, frame);
	if (type == FRAME_GET)
		return serve_get(session, queue, frame);
	if (type == FRAME_HELLO)
		return session_greet(session, queue, frame);
	settle(session, queue);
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

static bool may_go_on(const struct session *session)
{
	return session->host.embedded ||
	       (buffer_length(&session->out) < SESSION_OUTPUT_LIMIT &&
	        session->committed_bytes < COMMIT_STEP_BYTES && !session->awaits_first_lease);
}

int session_execute(struct session *session, struct commit_queue *queue, const uint8_t *bytes,
                    size_t length, size_t *consumed)
{
	size_t prefetched = 0;
	int status = RPKV_OK;

	*consumed = 0;
	session->committed_bytes = 0;
	if (session->sender.chain != NULL)
		status = lending_report(session);
	while (status == RPKV_OK && length - *consumed >= sizeof(struct frame) &&
	       may_go_on(session)) {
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
		status = serve(session, queue, bytes + *consumed);
		session->awaits_view = status == RPKV_AGAIN;
		if (session->awaits_view)
			return RPKV_OK;
		*consumed += frame.length;
	}
	return status;
}
