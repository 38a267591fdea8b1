/* Requests whose replies hold many items: multi-get, scans and checks. */
#include "kv/base/error.h"
#include "kv/engine/check.h"
#include "kv/read/scan.h"
#include "kv/session/session.h"

/* Begins a reply whose length is not known yet. */
static int open_listing(struct buffer *out, enum frame_type type)
{
	return frame_append(out, type, &(struct listing){0}, sizeof(struct listing));
}

/* Completes it, or replaces it by the failure. */
static int close_listing(struct buffer *out, size_t start, enum frame_type type, int status,
                         struct listing listing)
{
	if (status != RPKV_OK) {
		buffer_truncate(out, start);
		return frame_append_failure(out, type, status);
	}

	const struct frame frame = {(uint32_t)(buffer_length(out) - start), (uint8_t)type, RPKV_OK,
	                            0};

	memcpy(buffer_data(out) + start, &frame, sizeof(frame));
	memcpy(buffer_data(out) + start + sizeof(frame), &listing, sizeof(listing));
	return RPKV_OK;
}

/* The keys of a multi-get, which are get frames. */
struct wanted {
	const uint8_t *first;
	const uint8_t *end;
	bool presence_alone;
};

static struct key key_at(const struct store *store, const uint8_t *frame)
{
	return key_of(frame + sizeof(struct frame), frame_at(frame).detail, store->seed);
}

static bool is_well_formed(struct wanted wanted)
{
	size_t count = 0;

	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length) {
		const struct frame frame = frame_at(next);

		if (++count > RPKV_MAX_BATCH || frame.length % 8 != 0 ||
		    frame.length > wanted.end - next || frame.detail > RPKV_MAX_KEY ||
		    sizeof(frame) + frame.detail > frame.length)
			return false;
	}
	return true;
}

static int tell_presence(struct store *store, const struct key *key, struct buffer *out)
{
	struct probe probe;
	struct found found;

	read_find(store, key, &probe, &found);
	return item_append_failure(out, read_is_visible(store, &found) ? RPKV_OK : RPKV_NOT_FOUND,
	                           0, NULL);
}

/* Call it without the shards' locks, since logging damage can block. */
static void count_gets(struct session *session, struct wanted wanted, size_t item)
{
	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length) {
		const struct key key = {next + sizeof(struct frame), frame_at(next).detail, 0};

		session_count_get(session, &key, item);
		item += frame_at(buffer_data(&session->out) + item).length;
	}
}

/* Takes the keys' shards in the writers' order, which makes the reads one instant. */
static int read_together(struct session *session, struct wanted wanted)
{
	struct store *store = session->store;
	uint32_t shards[RPKV_MAX_BATCH];
	const size_t first_item = buffer_length(&session->out);
	const size_t limit = first_item + LARGEST_REPLY - 2 * KIB;
	size_t count = 0;
	uint64_t value_bytes = 0;
	int status = RPKV_OK;

	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length) {
		const uint64_t hash = key_at(store, next).hash;

		table_prefetch(&store->table, hash);
		shards[count++] = shard_number(store->table.shard_bits, hash);
	}
	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length)
		read_prefetch(store, key_at(store, next).hash, READ_RECORD_LINES);
	count = table_sort_shards(shards, count);
	for (size_t i = 0; i < count; i++)
		lock_acquire(&store->table.shards[shards[i]].lock);
	for (const uint8_t *next = wanted.first; next < wanted.end && status == RPKV_OK;
	     next += frame_at(next).length) {
		const struct key key = key_at(store, next);
		const size_t start = buffer_length(&session->out);
		struct item item;

		status = wanted.presence_alone
		                 ? tell_presence(store, &key, &session->out)
		                 : read_item_unguarded(store, &key,
		                                       session_destination(session, next),
		                                       &session->out);
		if (status == RPKV_OK && item_parse(buffer_data(&session->out) + start, &item))
			value_bytes += item.value_length;
		if (status == RPKV_OK &&
		    (value_bytes > RPKV_LARGEST_MAX_VALUE || buffer_length(&session->out) > limit))
			status = fail(RPKV_INVALID,
			              "the values total more than 64 MiB; read fewer keys at once");
	}
	for (size_t i = 0; i < count; i++)
		lock_release(&store->table.shards[shards[i]].lock);
	if (status == RPKV_OK)
		count_gets(session, wanted, first_item);
	return status;
}

int query_read(struct session *session, const uint8_t *frame)
{
	const struct wanted wanted = {frame + sizeof(struct frame), frame + frame_at(frame).length,
	                              frame_at(frame).detail == READ_PRESENCE};
	const size_t start = buffer_length(&session->out);

	if (!is_well_formed(wanted))
		return fail_malformed();

	int status = open_listing(&session->out, FRAME_READ);

	if (status == RPKV_OK)
		status = read_together(session, wanted);
	return close_listing(&session->out, start, FRAME_READ, status, (struct listing){0});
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

int query_scan(struct session *session, const uint8_t *frame)
{
	struct store *store = session->store;
	struct scan_request request;
	struct scan scan = {0};
	const size_t start = buffer_length(&session->out);

	if (!load_scan_request(frame, &request, &scan.filter))
		return fail_malformed();
	scan.position = request.position;
	scan.keys_left = request.most_keys;
	if (request.snapshot != 0)
		scan.snapshot = snapshot_find(store, session, request.snapshot);

	int status = open_listing(&session->out, FRAME_SCAN);

	if (status == RPKV_OK && request.snapshot != 0 && scan.snapshot == NULL)
		status = fail(
			RPKV_BUSY,
			"the snapshot was given up, or ended with its connection; start again");
	if (status == RPKV_OK)
		status = scan_step(store, &scan, &session->out);
	/* What a failed step had taken is lost, so a snapshot cannot go on. */
	if (scan.snapshot != NULL && (status != RPKV_OK || scan.position == SCAN_END))
		snapshot_close(store, session, request.snapshot);
	return close_listing(
		&session->out, start, FRAME_SCAN, status,
		(struct listing){scan.position, UINT64_C(1) << (32 + store->table.shard_bits), 0});
}

int query_snapshot(struct session *session, const uint8_t *frame)
{
	struct scan_request request;
	struct filter filter;
	int status = RPKV_OK;

	if (!load_scan_request(frame, &request, &filter))
		return fail_malformed();

	uint64_t id = request.snapshot;

	if (id != 0)
		snapshot_close(session->store, session, id);
	else if ((status = leases_drain(session->store)) == RPKV_OK)
		status = snapshot_open(session->store, session, filter, &id);
	return status == RPKV_OK ? frame_append(&session->out, FRAME_SNAPSHOT, &id, sizeof(id))
	                         : frame_append_failure(&session->out, FRAME_SNAPSHOT, status);
}

int query_check(struct session *session, const uint8_t *frame)
{
	const uint32_t segments = session->store->segment_count;
	const size_t start = buffer_length(&session->out);
	uint64_t position;
	uint32_t records = 0;

	if (!frame_payload(frame, &position, sizeof(position)) || position >= segments)
		return fail_malformed();

	int status = open_listing(&session->out, FRAME_CHECK);

	if (status == RPKV_OK)
		status = check_segment(session->store, (uint32_t)position++, &session->out,
		                       &records);
	return close_listing(
		&session->out, start, FRAME_CHECK, status,
		(struct listing){position == segments ? SCAN_END : position, segments, records});
}
