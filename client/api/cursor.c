/* Walking keys, one bounded listing after another. */
#include "client/api/cursor.h"

#include <stdlib.h>

static int ask(const rpkv_cursor *cursor, enum frame_type type, const uint8_t **reply)
{
	const struct scan_request request = {cursor->listing.position, cursor->snapshot,
	                                     (uint32_t)cursor->prefix_length, cursor->keys_only, 0};
	uint8_t payload[sizeof(request) + RPKV_MAX_KEY];

	memcpy(payload, &request, sizeof(request));
	memcpy(payload + sizeof(request), cursor->prefix, cursor->prefix_length);
	return queue_request(cursor->db, type, payload, sizeof(request) + cursor->prefix_length,
	                     reply);
}

static int begin_walk(rpkv_cursor *cursor, bool as_snapshot)
{
	const uint8_t *reply = NULL;

	if (!as_snapshot)
		return RPKV_OK;

	const int status = ask(cursor, FRAME_SNAPSHOT, &reply);

	if (status == RPKV_OK && !frame_payload(reply, &cursor->snapshot, sizeof(cursor->snapshot)))
		return fail_malformed_reply();
	return status;
}

int rpkv_cursor_open(rpkv *db, const void *prefix, size_t prefix_len, unsigned flags,
                     rpkv_cursor **cursor)
{
	int status = queue_begin_call(db);

	if (cursor == NULL || flags > (RPKV_CURSOR_KEYS_ONLY | RPKV_CURSOR_SNAPSHOT))
		return fail(RPKV_INVALID,
		            "rpkv_cursor_open needs a place for the cursor, and flags from rpkv.h");
	*cursor = NULL;
	if (status == RPKV_OK)
		status = queue_check_key(prefix, prefix_len);
	if (status != RPKV_OK)
		return status;

	rpkv_cursor *opened = calloc(1, sizeof(*opened) + prefix_len);

	if (opened == NULL)
		return fail_memory();
	opened->db = db;
	opened->generation = fork_generation;
	opened->keys_only = flags & RPKV_CURSOR_KEYS_ONLY;
	opened->prefix_length = prefix_len;
	copy_bytes(opened->prefix, prefix, prefix_len);
	status = begin_walk(opened, flags & RPKV_CURSOR_SNAPSHOT);
	if (status != RPKV_OK) {
		free(opened);
		return status;
	}
	*cursor = opened;
	return RPKV_OK;
}

static int fetch(rpkv_cursor *cursor)
{
	const uint8_t *reply = NULL;
	struct listing listing;
	struct items items;
	int status = ask(cursor, FRAME_SCAN, &reply);

	if (status == RPKV_OK)
		status = decode_listing(reply, &listing, &items);
	if (status == RPKV_OK)
		status =
			buffer_append(&cursor->items, items.next, (size_t)(items.end - items.next));
	if (status == RPKV_OK)
		cursor->listing = listing;
	else if (cursor->snapshot != 0 && reply != NULL && frame_at(reply).status == RPKV_OK)
		cursor->lost = true;
	return status;
}

int rpkv_cursor_next(rpkv_cursor *cursor, rpkv_item *item)
{
	if (cursor == NULL || item == NULL)
		return fail(RPKV_INVALID,
		            "rpkv_cursor_next needs a cursor, and a place for the item");
	if (is_inherited(cursor->generation))
		return fail_inherited();
	while (!cursor->lost) {
		struct buffer *fetched = &cursor->items;
		int status;

		if (buffer_length(fetched) > 0) {
			struct items items = {buffer_data(fetched),
			                      buffer_data(fetched) + buffer_length(fetched)};

			status = decode_next_item(&items, (struct destination){0}, item);
			buffer_consume(fetched, (size_t)(items.next - buffer_data(fetched)));
			if (cursor->keys_only || item->status != RPKV_OK) {
				item->value = NULL;
				item->value_len = 0;
			}
			if (status == RPKV_OK)
				return item->status;
		} else if (cursor->listing.position == SCAN_END) {
			error_set_static("the cursor has passed the last key");
			return RPKV_NOT_FOUND;
		} else {
			status = fetch(cursor);
		}
		if (status != RPKV_OK)
			return status;
	}
	return fail(RPKV_BUSY, "the snapshot lost a part of its keys; start again");
}

void rpkv_cursor_close(rpkv_cursor *cursor)
{
	if (cursor == NULL)
		return;
	/* If this fails, the connection is gone and the snapshot with it. */
	if (cursor->snapshot != 0 && cursor->listing.position != SCAN_END &&
	    !is_inherited(cursor->generation))
		ask(cursor, FRAME_SNAPSHOT, NULL);
	buffer_free(&cursor->items);
	free(cursor);
}
