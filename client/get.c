/* The calls that read by key. */
#include "client/queue.h"

static int encode_get(rpkv *db, const void *key, size_t key_len)
{
	const int status = queue_check_key(key, key_len);

	if (status != RPKV_OK)
		return status;

	uint8_t *target = frame_begin(&db->requests, (struct frame){(uint32_t)key_len, FRAME_GET,
	                                                            RPKV_OK, (uint16_t)key_len});

	if (target == NULL)
		return RPKV_IO;
	copy_bytes(target, key, key_len);
	return RPKV_OK;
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
