/* Requests that walk the store, one listing at a time: scans, ranges, snapshots, changes, checks.
 */
#include "kv/base/error.h"
#include "kv/engine/check.h"
#include "kv/log/history.h"
#include "kv/read/changes.h"
#include "kv/read/range.h"
#include "kv/read/scan.h"
#include "kv/read/snapshot_walk.h"
#include "kv/session/session.h"
#include "kv/write/coverage.h"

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
	*filter = (struct filter){.prefix = frame + head,
	                          .prefix_length = request->prefix_length,
	                          .keys_only = request->keys_only != 0};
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

int query_range(struct session *session, const uint8_t *frame)
{
	const uint8_t *bounds = frame + sizeof(struct frame) + sizeof(struct range_request);
	const size_t start = buffer_length(&session->out);
	struct range_request request;

	if (!frame_payload(frame, &request, sizeof(request)) || request.most_keys == 0 ||
	    request.low_length + request.high_length > frame + frame_at(frame).length - bounds)
		return fail_malformed();
	if (!(request.flags & RANGE_KEYS_ONLY) &&
	    !session_affords(session, store_max_value(session->store)))
		return session_stall(session, STALL_MEMORY);

	struct range range = {.low = {bounds, request.low_length},
	                      .high = {bounds + request.low_length, request.high_length},
	                      .flags = request.flags,
	                      .keys_left = request.most_keys,
	                      .room = min_u64(session->room, LISTING_BYTES),
	                      .time_is_marked = session->progress.time_is_marked};
	int status = listing_open(&session->out, FRAME_RANGE);

	if (status == RPKV_OK)
		status = range_step(session->store, &range, &session->out);
	return listing_close(
		&session->out, start, FRAME_RANGE, status,
		(struct listing){.position = range.has_ended ? SCAN_END : 0, .span = 1});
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
	else if ((status = leases_drain(session->store)) == RPKV_OK &&
	         (status = coverage_drain(session->store)) == RPKV_OK)
		status = snapshot_open(session->store, session, filter, &id);
	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_SNAPSHOT, status);

	const struct snapshot *opened = snapshot_find(session->store, session, id);
	const struct snapshot_reply reply = {id, opened != NULL ? opened->history_position : 0};

	return frame_append(&session->out, FRAME_SNAPSHOT, &reply, sizeof(reply));
}

/* Where that reaches the newest change, and `type` is a reply's, the session watches for the next.
 */
static int list_changes(struct session *session, enum frame_type type, uint64_t position,
                        struct filter filter)
{
	const size_t start = buffer_length(&session->out);
	struct changes changes = {position, filter, min_u64(session->room, LISTING_BYTES)};
	int status = listing_open(&session->out, type);

	if (status == RPKV_OK)
		status = changes_step(session->store, &changes, &session->out);

	const bool is_watched = status == RPKV_OK && type == FRAME_FOLLOW &&
	                        history_watch(session->store, &session->watcher, changes.position);

	session->watched_position = is_watched ? changes.position : FOLLOW_FROM_NOW;
	return listing_close(
		&session->out, start, type, status,
		(struct listing){changes.position, position, is_watched ? FOLLOW_IS_WATCHED : 0});
}

/* The last batch of a listing may be of any size. */
static bool affords_changes(const struct session *session)
{
	return session_affords(session, store_max_value(session->store));
}

static struct filter watched_filter(const struct session *session)
{
	return (struct filter){.prefix = buffer_data(&session->watched_prefix),
	                       .prefix_length = buffer_length(&session->watched_prefix),
	                       .keys_only = false};
}

int query_changes(struct session *session, const uint8_t *frame)
{
	const size_t head = sizeof(struct frame) + sizeof(struct follow_request);
	struct follow_request request;

	if (!frame_payload(frame, &request, sizeof(request)) ||
	    request.prefix_length > RPKV_MAX_KEY ||
	    head + request.prefix_length > frame_at(frame).length)
		return fail_malformed();
	if (!affords_changes(session))
		return session_stall(session, STALL_MEMORY);
	buffer_clear(&session->watched_prefix);
	if (buffer_append(&session->watched_prefix, frame + head, request.prefix_length) != RPKV_OK)
		return RPKV_IO;
	return list_changes(session, FRAME_FOLLOW, request.position, watched_filter(session));
}

int query_announce_changes(struct session *session)
{
	if (session->watched_position == FOLLOW_FROM_NOW || !affords_changes(session))
		return frame_append(&session->out, FRAME_CHANGED, NULL, 0);
	return list_changes(session, FRAME_CHANGED, session->watched_position,
	                    watched_filter(session));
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
