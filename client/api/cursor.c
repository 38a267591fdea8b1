/* Walking keys, one bounded listing after another. */
#include "client/api/cursor.h"

#include <stdlib.h>

static int ask_to_scan(const rpkv_cursor *cursor, enum frame_type type, const uint8_t **reply)
{
	const struct bound *prefix = &cursor->bounds.low;
	const struct scan_request request = {cursor->listing.position, cursor->snapshot,
	                                     (uint32_t)prefix->length, cursor->keys_only, 0};
	uint8_t payload[sizeof(request) + RPKV_MAX_KEY];

	memcpy(payload, &request, sizeof(request));
	memcpy(payload + sizeof(request), prefix->bytes, prefix->length);
	return queue_request(cursor->db, type, payload, sizeof(request) + prefix->length, reply);
}

static int ask_for_range(const rpkv_cursor *cursor, const uint8_t **reply)
{
	const struct bounds *bounds = &cursor->bounds;
	const struct range_request request = {
		.flags = cursor->range_flags | (bounds->has_high ? RANGE_HAS_HIGH : 0) |
	                 (cursor->keys_only ? RANGE_KEYS_ONLY : 0),
		.most_keys = (uint16_t)min_u64(cursor->keys_left, UINT16_MAX),
		.low_length = (uint16_t)bounds->low.length,
		.high_length = (uint16_t)bounds->high.length,
	};
	uint8_t payload[sizeof(request) + 2 * sizeof(bounds->low.bytes)];

	memcpy(payload, &request, sizeof(request));
	memcpy(payload + sizeof(request), bounds->low.bytes, request.low_length);
	memcpy(payload + sizeof(request) + request.low_length, bounds->high.bytes,
	       request.high_length);
	return queue_request(cursor->db, FRAME_RANGE, payload,
	                     sizeof(request) + request.low_length + request.high_length, reply);
}

static int open_snapshot(rpkv_cursor *cursor)
{
	const uint8_t *reply = NULL;
	const int status = ask_to_scan(cursor, FRAME_SNAPSHOT, &reply);
	struct snapshot_reply opened = {0};

	if (status != RPKV_OK)
		return status;
	if (!frame_payload(reply, &opened, sizeof(opened)) &&
	    !frame_payload(reply, &opened, offsetof(struct snapshot_reply, history_position)))
		return fail_malformed_reply();
	cursor->snapshot = opened.id;
	cursor->history_position = opened.history_position;
	return RPKV_OK;
}

static int open_cursor(rpkv *db, const rpkv_range *range, unsigned flags, unsigned known_flags,
                       rpkv_cursor **cursor)
{
	int status = queue_begin_call(db);

	if (cursor != NULL)
		*cursor = NULL;
	if (cursor == NULL || (flags & ~known_flags) != 0)
		return fail(RPKV_INVALID,
		            "opening a cursor needs a place for it, and only the flags "
		            "that rpkv.h gives for that call");
	if (status != RPKV_OK)
		return status;

	rpkv_cursor *opened = malloc(sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	/* Not the bounds, which are large. */
	memset(opened, 0, offsetof(rpkv_cursor, bounds));
	opened->db = db;
	opened->generation = fork_generation;
	opened->keys_only = flags & RPKV_CURSOR_KEYS_ONLY;
	opened->keys_left = range != NULL && range->limit != 0 ? range->limit : UINT64_MAX;
	status = bounds_of_range(range, &opened->bounds);
	if (status == RPKV_OK && flags & RPKV_CURSOR_SNAPSHOT)
		status = open_snapshot(opened);
	if (status == RPKV_OK)
		*cursor = opened;
	else
		free(opened);
	return status;
}

int rpkv_cursor_open(rpkv *db, const void *prefix, size_t prefix_len, unsigned flags,
                     rpkv_cursor **cursor)
{
	const rpkv_range range = {.prefix = prefix, .prefix_len = prefix_len};
	const int status = open_cursor(db, &range, flags,
	                               RPKV_CURSOR_KEYS_ONLY | RPKV_CURSOR_SNAPSHOT, cursor);

	if (status == RPKV_OK && prefix_len > 0 && !(flags & RPKV_CURSOR_SNAPSHOT)) {
		(*cursor)->is_ordered = true;
		(*cursor)->range_flags = RANGE_IF_BUILT;
	}
	return status;
}

int rpkv_cursor_open_range(rpkv *db, const rpkv_range *range, unsigned flags, rpkv_cursor **cursor)
{
	const int status =
		open_cursor(db, range, flags, RPKV_CURSOR_KEYS_ONLY | RPKV_CURSOR_REVERSE, cursor);

	if (status == RPKV_OK) {
		(*cursor)->is_ordered = true;
		(*cursor)->range_flags =
			RANGE_FIRST_STEP | (flags & RPKV_CURSOR_REVERSE ? RANGE_REVERSE : 0);
	}
	return status;
}

static int ask(rpkv_cursor *cursor, const uint8_t **reply)
{
	if (cursor->is_ordered) {
		const int status = ask_for_range(cursor, reply);

		/* A prefix walk does without the order, as it must on a server of release 1.0. */
		if (status != RPKV_UNSUPPORTED || !(cursor->range_flags & RANGE_IF_BUILT))
			return status;
		cursor->is_ordered = false;
	}
	return ask_to_scan(cursor, FRAME_SCAN, reply);
}

static int fetch(rpkv_cursor *cursor)
{
	const uint8_t *reply = NULL;
	struct listing listing;
	struct items items;
	int status = ask(cursor, &reply);

	if (status == RPKV_OK)
		status = decode_listing(reply, &listing, &items);
	/* A position in the hashes' order means something only in a table of the same shape. */
	if (status == RPKV_OK && !cursor->is_ordered && cursor->snapshot == 0 &&
	    cursor->listing.position != 0 && listing.span != cursor->listing.span)
		status = fail(RPKV_BUSY, "another member has taken over, or the pool was grown and "
		                         "reopened; begin the walk again");
	if (status == RPKV_OK)
		status = queue_keep_items(cursor->db, items, &cursor->items);
	if (status == RPKV_OK)
		cursor->listing = listing;
	else if (cursor->snapshot != 0 && reply != NULL && frame_at(reply).status == RPKV_OK)
		cursor->lost = true;
	if (buffer_length(&cursor->items) > 0)
		cursor->range_flags &= (uint16_t) ~(RANGE_FIRST_STEP | RANGE_IF_BUILT);
	return status;
}

/* RPKV_AGAIN for an item that only says where to go on. */
static int take_item(rpkv_cursor *cursor, rpkv_item *item)
{
	struct buffer *fetched = &cursor->items;
	struct items items = {buffer_data(fetched), buffer_data(fetched) + buffer_length(fetched)};
	const int status = decode_next_item(&items, (struct destination){0}, item);

	buffer_consume(fetched, (size_t)(items.next - buffer_data(fetched)));
	if (cursor->keys_only || item->status != RPKV_OK) {
		item->value = NULL;
		item->value_len = 0;
	}
	if (status != RPKV_OK || !cursor->is_ordered || item->key == NULL)
		return status != RPKV_OK ? status : item->status;
	if (buffer_length(fetched) == 0)
		bounds_pass(&cursor->bounds, item->key, item->key_len,
		            cursor->range_flags & RANGE_REVERSE);
	if (item->status == RPKV_NOT_FOUND)
		return RPKV_AGAIN;
	cursor->keys_left--;
	return item->status;
}

FLATTENED int rpkv_cursor_next(rpkv_cursor *cursor, rpkv_item *item)
{
	if (cursor == NULL || item == NULL)
		return fail(RPKV_INVALID,
		            "rpkv_cursor_next needs a cursor, and a place for the item");
	if (is_inherited(cursor->generation))
		return fail_inherited();
	while (!cursor->lost) {
		const bool has_items = buffer_length(&cursor->items) > 0;

		if (cursor->keys_left == 0 ||
		    (!has_items && cursor->listing.position == SCAN_END)) {
			error_set_static("the cursor has passed the last key");
			return RPKV_NOT_FOUND;
		}

		const int status = has_items ? take_item(cursor, item) : fetch(cursor);

		if (status != (has_items ? RPKV_AGAIN : RPKV_OK))
			return status;
	}
	return fail(RPKV_BUSY, "the snapshot lost a part of its keys; start again");
}

uint64_t rpkv_cursor_position(const rpkv_cursor *cursor)
{
	return cursor == NULL ? 0 : cursor->history_position;
}

void rpkv_cursor_close(rpkv_cursor *cursor)
{
	if (cursor == NULL)
		return;
	if (!is_inherited(cursor->generation)) {
		/* If this fails, the connection is gone and the snapshot with it. */
		if (cursor->snapshot != 0 && cursor->listing.position != SCAN_END)
			ask_to_scan(cursor, FRAME_SNAPSHOT, NULL);
		queue_take_back_memory(cursor->db, &cursor->items);
	}
	buffer_free(&cursor->items);
	free(cursor);
}
