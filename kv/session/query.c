/* Requests that walk the store, one listing at a time: scans, snapshots and checks. */
#include "kv/base/error.h"
#include "kv/engine/check.h"
#include "kv/read/scan.h"
#include "kv/read/snapshot_walk.h"
#include "kv/session/session.h"

#define LISTING_BYTES (128 * KIB)

int listing_open(struct buffer *out, enum frame_type type)
{
	return frame_append(out, type, &(struct listing){0}, sizeof(struct listing));
}

int listing_close(struct buffer *out, size_t start, enum frame_type type, int status,
                  struct listing listing)
{
	if (status != RPKV_OK) {
		buffer_truncate(out, start);
		return status == RPKV_AGAIN ? status : frame_append_failure(out, type, status);
	}

	const struct frame frame = {(uint32_t)(buffer_length(out) - start), (uint8_t)type, RPKV_OK,
	                            0};

	memcpy(buffer_data(out) + start, &frame, sizeof(frame));
	memcpy(buffer_data(out) + start + sizeof(frame), &listing, sizeof(listing));
	return RPKV_OK;
}

static bool load_scan_request(const uint8_t *frame, struct scan_request *request,
                              struct filter *filter)
{
	const size_t head = sizeof(struct frame) + sizeof(*request);

	if (!frame_payload(frame, request, sizeof(*request)) ||
	    request->prefix_length > RPKV_MAX_KEY ||
	    head + request->prefix_length > frame_at(frame).length)
		return false;
	*filter = (struct filter){frame + head, request->prefix_length, request->keys_only != 0};
	return true;
}

static int walk_snapshot(struct session *session, uint64_t id, size_t room, struct listing *listing)
{
	struct snapshot *snapshot = snapshot_find(session->store, session, id);

	if (snapshot == NULL)
		return fail(RPKV_BUSY,
		            "the snapshot was given up, or ended with its connection; start again");

	const int status = snapshot_step(session->store, snapshot, room, listing, &session->out);

	/* What a failed step had taken is lost, so a snapshot cannot go on. */
	if (status != RPKV_OK || listing->position == SCAN_END)
		snapshot_close(session->store, session, id);
	return status;
}

int query_scan(struct session *session, const uint8_t *frame)
{
	struct store *store = session->store;
	struct scan_request request;
	struct scan scan = {.room = min_u64(session->room, LISTING_BYTES),
	                    .time_is_marked = session->progress.time_is_marked};
	struct listing listing = {.span = UINT64_C(1) << (32 + store->table.shard_bits)};
	const size_t start = buffer_length(&session->out);

	if (!load_scan_request(frame, &request, &scan.filter))
		return fail_malformed();
	/* Its last item may be of any size. */
	if ((request.snapshot != 0 || !scan.filter.keys_only) &&
	    !session_affords(session, store_max_value(store)))
		return session_stall(session, STALL_MEMORY);
	scan.position = request.position;
	scan.keys_left = request.most_keys;

	int status = listing_open(&session->out, FRAME_SCAN);

	if (status == RPKV_OK && request.snapshot != 0) {
		status = walk_snapshot(session, request.snapshot, scan.room, &listing);
	} else if (status == RPKV_OK) {
		status = scan_step(store, &scan, &session->out);
		listing.position = scan.position;
	}
	return listing_close(&session->out, start, FRAME_SCAN, status, listing);
}

int query_snapshot(struct session *session, const struct commit_queue *queue, const uint8_t *frame)
{
	struct scan_request request;
	struct filter filter;
	int status = RPKV_OK;

	if (!load_scan_request(frame, &request, &filter))
		return fail_malformed();

	uint64_t id = request.snapshot;

	if (id != 0)
		snapshot_close(session->store, session, id);
	else if (queue->defers)
		return NEEDS_ERRAND;
	else if ((status = leases_drain(session->store)) == RPKV_OK)
		status = snapshot_open(session->store, session, filter, &id);
	return status == RPKV_OK ? frame_append(&session->out, FRAME_SNAPSHOT, &id, sizeof(id))
	                         : frame_append_failure(&session->out, FRAME_SNAPSHOT, status);
}

int query_check(struct session *session, const uint8_t *frame)
{
	struct listing listing = {.span = check_span(session->store)};
	const size_t start = buffer_length(&session->out);

	if (!frame_payload(frame, &listing.position, sizeof(listing.position)) ||
	    listing.position >= listing.span)
		return fail_malformed();

	int status = listing_open(&session->out, FRAME_CHECK);

	if (status == RPKV_OK)
		status = check_step(session->store, &listing, &session->out);
	return listing_close(&session->out, start, FRAME_CHECK, status, listing);
}
