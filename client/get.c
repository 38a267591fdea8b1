/* The calls that read by key. */
#include "client/queue.h"

static int encode_get(rpkv *db, const void *key, size_t key_len)
{
	const int status = queue_check_key(key, key_len);

	return status != RPKV_OK ? status : frame_append_get(&db->requests, key, key_len);
}

int rpkv_get(rpkv *db, const void *key, size_t key_len, const void **value, size_t *value_len)
{
	rpkv_result result = {0};
	int status = queue_begin_call(db);

	if (value == NULL || value_len == NULL)
		return fail(RPKV_INVALID, "rpkv_get needs places for the value and its length");
	if (status == RPKV_OK)
		status = encode_get(db, key, key_len);
	if (status == RPKV_OK)
		status = queue_call(db, OP_GET, &result, NULL);
	*value = result.value;
	*value_len = result.value_len;
	return status;
}

int rpkv_submit_get(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                    void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_get(db, key, key_len);
	return status != RPKV_OK ? status : queue_submit(db, OP_GET, callback, context);
}

static int encode_read(rpkv *db, const rpkv_item *items, size_t count)
{
	uint64_t key_bytes = 0;

	if (count > RPKV_MAX_BATCH || (items == NULL && count > 0))
		return fail(RPKV_INVALID, "a multi-get takes up to %d items; split it",
		            RPKV_MAX_BATCH);

	int status = frame_append(&db->requests, FRAME_READ, NULL, 0);

	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		status = encode_get(db, items[i].key, items[i].key_len);
		key_bytes += items[i].key_len;
		if (status == RPKV_OK && key_bytes > db->store.max_value)
			status = fail(RPKV_INVALID,
			              "the keys total more than the pool's value limit; "
			              "read fewer at once");
	}
	return queue_close_frame(db, status);
}

int rpkv_read(rpkv *db, rpkv_item *items, size_t count)
{
	const uint8_t *reply = NULL;
	struct listing listing;
	struct items found;
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_read(db, items, count);
	if (status == RPKV_OK)
		status = queue_call(db, OP_REQUEST, NULL, &reply);
	if (status == RPKV_OK)
		status = decode_listing(reply, &listing, &found);
	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		const rpkv_item asked = items[i];

		status = decode_next_item(&found, &items[i]);
		items[i].key = asked.key;
		items[i].key_len = asked.key_len;
	}
	return status;
}
