/* The calls that write: checking their arguments, and encoding them as records. */
#include <inttypes.h>

#include "client/queue.h"

/* One record to be. */
struct draft {
	struct record header;
	uint64_t expiry;
	const void *key;
	const void *value;
};

static int draft_record(const rpkv *db, enum record_kind kind, const void *key, size_t key_len,
                        const void *value, size_t value_len, struct draft *draft)
{
	const int status = queue_check_key(key, key_len);

	if (status != RPKV_OK)
		return status;
	if (value_len > db->store.max_value)
		return fail(RPKV_INVALID,
		            "the value has %zu bytes, and this pool's limit is %" PRIu32
		            "; split it, or make a pool with a larger --max-value",
		            value_len, db->store.max_value);
	if (value == NULL && value_len > 0)
		return fail(RPKV_INVALID, "the value is NULL but has a length; pass its bytes");
	*draft = (struct draft){
		.header = {.stamp = STAMP_PENDING,
	                   .kind = (uint8_t)kind,
	                   .key_length = (uint16_t)key_len,
	                   .value_length = (uint32_t)value_len},
		.key = key,
		.value = value,
	};
	return RPKV_OK;
}

static int encode_one(rpkv *db, enum record_kind kind, uint8_t flags, const void *key,
                      size_t key_len, const void *value, size_t value_len)
{
	struct draft draft;
	const int status = draft_record(db, kind, key, key_len, value, value_len, &draft);

	if (status != RPKV_OK)
		return status;
	draft.header.flags = flags;

	uint8_t *record =
		frame_begin(&db->requests, (struct frame){(uint32_t)record_size(&draft.header),
	                                                  FRAME_WRITE, RPKV_OK, 0});

	if (record == NULL)
		return RPKV_IO;
	record_build(record, &draft.header, 0, key, value);
	return RPKV_OK;
}

static int encode_append(rpkv *db, const void *key, size_t key_len, const void *value,
                         size_t value_len)
{
	if (db->append_failure != RPKV_OK)
		return handle_refuse_append(db);

	const int status =
		encode_one(db, RECORD_VALUE, RECORD_APPEND, key, key_len, value, value_len);

	if (status != RPKV_OK)
		handle_fail_appends(db, db->tail, status);
	return status;
}

int rpkv_put(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_VALUE, 0, key, key_len, value, value_len);
	return status != RPKV_OK ? status : queue_call(db, OP_WRITE, NULL, NULL);
}

int rpkv_append(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_append(db, key, key_len, value, value_len);
	return status != RPKV_OK ? status : queue_call(db, OP_APPEND, NULL, NULL);
}

int rpkv_delete(rpkv *db, const void *key, size_t key_len)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_TOMBSTONE, RECORD_MUST_EXIST, key, key_len, NULL, 0);
	return status != RPKV_OK ? status : queue_call(db, OP_WRITE, NULL, NULL);
}

int rpkv_submit_put(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len,
                    rpkv_callback *callback, void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_VALUE, 0, key, key_len, value, value_len);
	return status != RPKV_OK ? status : queue_submit(db, OP_WRITE, callback, context);
}

int rpkv_submit_append(rpkv *db, const void *key, size_t key_len, const void *value,
                       size_t value_len, rpkv_callback *callback, void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_append(db, key, key_len, value, value_len);
	return status != RPKV_OK ? status : queue_submit(db, OP_APPEND, callback, context);
}

int rpkv_submit_delete(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_TOMBSTONE, RECORD_MUST_EXIST, key, key_len, NULL, 0);
	return status != RPKV_OK ? status : queue_submit(db, OP_WRITE, callback, context);
}

int rpkv_sync(rpkv *db)
{
	const int status = queue_request(db, FRAME_SYNC, NULL, 0, NULL);

	if (status == RPKV_OK)
		db->append_failure = RPKV_OK;
	return status;
}
