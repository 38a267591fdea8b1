/* The calls that read by key. */
#include "client/queue.h"

static int encode_get(rpkv *db, const void *key, size_t key_len, struct destination destination)
{
	const int status = queue_check_key(key, key_len);

	if (status != RPKV_OK)
		return status;
	if (destination.bytes != NULL && db->backend->in_process)
		return frame_append_get_into(&db->requests, key, key_len, destination);
	return frame_append_get(&db->requests, key, key_len);
}

/* A caller who only asks for a length needs no buffer, but a destination always has an address. */
static int take_buffer(rpkv_buffer buffer, struct destination *destination)
{
	static uint8_t nowhere;

	if (buffer.data == NULL && buffer.capacity > 0)
		return fail(RPKV_INVALID, "the buffer is NULL but has a capacity; pass its memory");
	*destination =
		(struct destination){buffer.data != NULL ? buffer.data : &nowhere, buffer.capacity};
	return RPKV_OK;
}

static int encode_get_into(rpkv *db, const void *key, size_t key_len, rpkv_buffer buffer)
{
	const int status = take_buffer(buffer, &db->destination);

	return status != RPKV_OK ? status : encode_get(db, key, key_len, db->destination);
}

/* A lone get is mostly two cache misses, and the queue would put its own work in front of them. */
static int get(rpkv *db, const void *key, size_t key_len, rpkv_result *result)
{
	const size_t start = buffer_length(db->results);
	int status = queue_check_key(key, key_len);

	if (status != RPKV_OK)
		return status;
	if (db->backend->get_at_once != NULL && db->finished == db->tail &&
	    !handle_holds_result(db, key) && db->backend->get_at_once(db, key, key_len)) {
		status = decode_get(buffer_data(db->results) + start, (struct destination){0},
		                    result);
		buffer_truncate(db->results, start);
		return status;
	}
	status = frame_append_get(&db->requests, key, key_len);
	return status != RPKV_OK ? status : queue_call(db, OP_GET, result, NULL);
}

FLATTENED int rpkv_get(rpkv *db, const void *key, size_t key_len, const void **value,
                       size_t *value_len)
{
	rpkv_result result = {0};
	int status = queue_begin_call(db);

	if (value == NULL || value_len == NULL)
		return fail(RPKV_INVALID, "rpkv_get needs places for the value and its length");
	if (status == RPKV_OK)
		status = get(db, key, key_len, &result);
	*value = result.value;
	*value_len = result.value_len;
	return status;
}

int rpkv_get_into(rpkv *db, const void *key, size_t key_len, void *buffer, size_t capacity,
                  size_t *value_len)
{
	rpkv_result result = {0};
	int status = queue_begin_call(db);

	if (value_len == NULL)
		return fail(RPKV_INVALID, "rpkv_get_into needs a place for the value's length");
	if (status == RPKV_OK)
		status = encode_get_into(db, key, key_len, (rpkv_buffer){buffer, capacity});
	if (status == RPKV_OK)
		status = queue_call(db, OP_GET, &result, NULL);
	*value_len = result.value_len;
	return status;
}

int rpkv_submit_get(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                    void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_get(db, key, key_len, (struct destination){0});
	return status != RPKV_OK ? status : queue_submit(db, OP_GET, callback, context);
}

int rpkv_submit_get_into(rpkv *db, const void *key, size_t key_len, void *buffer, size_t capacity,
                         rpkv_callback *callback, void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_get_into(db, key, key_len, (rpkv_buffer){buffer, capacity});
	return status != RPKV_OK ? status : queue_submit(db, OP_GET, callback, context);
}

/* `buffers` may be NULL. */
static int encode_read(rpkv *db, const rpkv_item *items, const rpkv_buffer *buffers, size_t count)
{
	struct destination destination = {0};
	uint64_t key_bytes = 0;

	if (count > RPKV_MAX_BATCH || (items == NULL && count > 0))
		return fail(RPKV_INVALID, "a multi-get takes up to %d items; split it",
		            RPKV_MAX_BATCH);

	int status = frame_append(&db->requests, FRAME_READ, NULL, 0);

	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		if (buffers != NULL)
			status = take_buffer(buffers[i], &destination);
		if (status == RPKV_OK)
			status = encode_get(db, items[i].key, items[i].key_len, destination);
		key_bytes += items[i].key_len;
		if (status == RPKV_OK && key_bytes > db->store.max_value)
			status = fail(RPKV_INVALID,
			              "the keys total more than the pool's value limit; "
			              "read fewer at once");
	}
	return queue_close_frame(db, status);
}

static int read_items(rpkv *db, rpkv_item *items, const rpkv_buffer *buffers, size_t count)
{
	const uint8_t *reply = NULL;
	struct destination destination = {0};
	struct listing listing;
	struct items found;
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_read(db, items, buffers, count);
	if (status == RPKV_OK)
		status = queue_call(db, OP_REQUEST, NULL, &reply);
	if (status == RPKV_OK)
		status = decode_listing(reply, &listing, &found);
	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		const rpkv_item asked = items[i];

		if (buffers != NULL)
			take_buffer(buffers[i], &destination);
		status = decode_next_item(&found, destination, &items[i]);
		items[i].key = asked.key;
		items[i].key_len = asked.key_len;
	}
	return status;
}

int rpkv_read(rpkv *db, rpkv_item *items, size_t count)
{
	return read_items(db, items, NULL, count);
}

int rpkv_read_into(rpkv *db, rpkv_item *items, const rpkv_buffer *buffers, size_t count)
{
	if (buffers == NULL && count > 0)
		return fail(RPKV_INVALID, "rpkv_read_into needs a buffer for each item");
	return read_items(db, items, buffers, count);
}
