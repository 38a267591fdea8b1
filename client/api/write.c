/* The calls that write: checking their arguments, and encoding them as records. */
#include <inttypes.h>

#include "client/queue.h"

static int check_write(const rpkv *db, const void *key, size_t key_len, const void *value,
                       size_t value_len)
{
	if (db->options.read_only) {
		error_set_unwritable(POOL_WAS_OPENED_TO_READ);
		return RPKV_READ_ONLY;
	}
	if (value_len > db->store.max_value)
		return fail(RPKV_INVALID,
		            "the value has %zu bytes, and this pool's limit is %" PRIu32
		            "; split it, or make a pool with a larger --max-value",
		            value_len, db->store.max_value);
	if (value == NULL && value_len > 0)
		return fail(RPKV_INVALID, "the value is NULL but has a length; pass its bytes");
	return queue_check_key(key, key_len);
}

static struct record header_of(enum record_kind kind, uint8_t flags, size_t key_len,
                               size_t value_len)
{
	return (struct record){.stamp = STAMP_PENDING,
	                       .value_length = (uint32_t)value_len,
	                       .key_length = (uint16_t)key_len,
	                       .kind = (uint8_t)kind,
	                       .flags = flags};
}

/*
 * Whether a call may leave its large values where they are, until its operation has finished. A
 * lent value is read twice, to checksum it and to move it, so its caller must have promised not to
 * change it.
 */
enum values {
	VALUES_COPIED,
	VALUES_LENT,
};

static void build(uint8_t *encoded, struct record *header, uint64_t expiry, const void *key,
                  const void *value, bool refers)
{
	if (value_is_referred(header, refers))
		record_build_referring(encoded, header, expiry, key, value);
	else
		record_build(encoded, header, expiry, key, value);
}

static int encode_one(rpkv *db, enum record_kind kind, uint8_t flags, const void *key,
                      size_t key_len, const void *value, size_t value_len, enum values values)
{
	struct record header = header_of(kind, flags, key_len, value_len);
	const bool refers = value_is_referred(&header, values == VALUES_LENT) &&
	                    !handle_holds_result(db, value);
	const int status = check_write(db, key, key_len, value, value_len);

	if (status != RPKV_OK)
		return status;

	uint8_t *encoded = frame_begin(
		&db->requests, (struct frame){(uint32_t)record_encoded_size(&header, refers),
	                                      FRAME_WRITE, refers ? REQUEST_REFERS : 0, 0});

	if (encoded == NULL)
		return RPKV_IO;
	build(encoded, &header, 0, key, value, refers);
	return queue_close_frame(db, RPKV_OK);
}

static int check_change(const rpkv *db, const rpkv_change *change)
{
	if (change->kind > RPKV_DELETE || change->condition > RPKV_IF_VERSION ||
	    change->reserved[0] != 0 || change->reserved[1] != 0)
		return fail(RPKV_INVALID, "a change has an unknown kind, condition or field; "
		                          "zero it before filling it in");
	if (change->version != 0 && change->condition != RPKV_IF_VERSION)
		return fail(RPKV_INVALID, "a change has a version but no use for it; "
		                          "set its condition to RPKV_IF_VERSION");
	if (change->ttl_ms != 0 && change->expires_at_ms != 0)
		return fail(RPKV_INVALID, "a change has both a ttl and a time of expiry; give one");
	if (change->kind == RPKV_DELETE &&
	    (change->value_len != 0 || change->ttl_ms != 0 || change->expires_at_ms != 0))
		return fail(RPKV_INVALID, "a delete has a value or an expiry; leave them zero");
	return check_write(db, change->key, change->key_len, change->value, change->value_len);
}

static int encode_change(rpkv *db, const rpkv_change *change, bool continues, bool refers)
{
	static const uint8_t condition_flags[] = {
		[RPKV_ALWAYS] = 0,
		[RPKV_IF_ABSENT] = RECORD_IF_VERSION,
		[RPKV_IF_PRESENT] = RECORD_IF_PRESENT,
		[RPKV_IF_VERSION] = RECORD_IF_VERSION,
	};
	const uint64_t expiry =
		change->ttl_ms != 0 ? EXPIRY_RELATIVE | min_u64(change->ttl_ms, EXPIRY_RELATIVE - 1)
				    : min_u64(change->expires_at_ms, EXPIRY_RELATIVE - 1);
	struct record header =
		header_of(change->kind == RPKV_PUT ? RECORD_VALUE : RECORD_TOMBSTONE,
	                  condition_flags[change->condition] | (continues ? RECORD_CONTINUES : 0) |
	                          (expiry != 0 ? RECORD_EXPIRES : 0),
	                  change->key_len, change->value_len);
	uint8_t *record = buffer_extend(&db->requests, record_encoded_size(&header, refers));

	if (record == NULL)
		return RPKV_IO;
	header.stamp |= min_u64(change->version, STAMP_SEQUENCE);
	build(record, &header, expiry, change->key, change->value, refers);
	return RPKV_OK;
}

static int encode_batch(rpkv *db, const rpkv_change *changes, size_t count, enum values values)
{
	uint64_t bytes = 0;

	if (changes == NULL || count == 0 || count > RPKV_MAX_BATCH)
		return fail(RPKV_INVALID, "a batch has %zu changes; give from 1 to %d",
		            changes == NULL ? 0 : count, RPKV_MAX_BATCH);
	for (size_t i = 0; i < count; i++) {
		const int status = check_change(db, &changes[i]);

		if (status != RPKV_OK)
			return status;
		bytes += changes[i].key_len + changes[i].value_len;
		if (handle_holds_result(db, changes[i].value))
			values = VALUES_COPIED;
	}
	if (count > 1 && bytes > db->store.max_value)
		return fail(RPKV_INVALID,
		            "the batch's keys and values total %" PRIu64
		            " bytes, and this pool's limit is %" PRIu32 "; split it",
		            bytes, db->store.max_value);

	const bool refers = values == VALUES_LENT && bytes >= REFERRED_FROM_BYTES;
	const struct frame frame = {0, FRAME_WRITE, refers ? REQUEST_REFERS : 0, 0};
	int status = frame_begin(&db->requests, frame) != NULL ? RPKV_OK : RPKV_IO;

	for (size_t i = 0; i < count && status == RPKV_OK; i++)
		status = encode_change(db, &changes[i], i + 1 < count, refers);
	return queue_close_frame(db, status);
}

static int encode_append(rpkv *db, const void *key, size_t key_len, const void *value,
                         size_t value_len, enum values values)
{
	if (db->append_failure != RPKV_OK)
		return handle_refuse_append(db);

	const int status =
		encode_one(db, RECORD_VALUE, RECORD_APPEND, key, key_len, value, value_len, values);

	if (status != RPKV_OK)
		handle_fail_appends(db, db->tail, status);
	return status;
}

static int put(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len,
               enum values values)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_VALUE, 0, key, key_len, value, value_len, values);
	return status != RPKV_OK ? status : queue_call(db, OP_WRITE, NULL, NULL);
}

FLATTENED int rpkv_put(rpkv *db, const void *key, size_t key_len, const void *value,
                       size_t value_len)
{
	return put(db, key, key_len, value, value_len, VALUES_COPIED);
}

int rpkv_put_from(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	return put(db, key, key_len, value, value_len, VALUES_LENT);
}

static int append(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len,
                  enum values values)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_append(db, key, key_len, value, value_len, values);
	return status != RPKV_OK ? status : queue_call(db, OP_APPEND, NULL, NULL);
}

int rpkv_append(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	return append(db, key, key_len, value, value_len, VALUES_COPIED);
}

int rpkv_append_from(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	return append(db, key, key_len, value, value_len, VALUES_LENT);
}

int rpkv_delete(rpkv *db, const void *key, size_t key_len)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_TOMBSTONE, RECORD_MUST_EXIST, key, key_len, NULL, 0,
		                    VALUES_COPIED);
	return status != RPKV_OK ? status : queue_call(db, OP_WRITE, NULL, NULL);
}

static int write_batch(rpkv *db, const rpkv_change *changes, size_t count, enum values values,
                       uint64_t *version)
{
	rpkv_result result = {0};
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = encode_batch(db, changes, count, values);
	if (status == RPKV_OK)
		status = queue_call(db, OP_WRITE, &result, NULL);
	if (version != NULL)
		*version = result.version;
	return status;
}

int rpkv_write(rpkv *db, const rpkv_change *changes, size_t count, uint64_t *version)
{
	return write_batch(db, changes, count, VALUES_COPIED, version);
}

int rpkv_write_from(rpkv *db, const rpkv_change *changes, size_t count, uint64_t *version)
{
	return write_batch(db, changes, count, VALUES_LENT, version);
}

static int submit_put(rpkv *db, const void *key, size_t key_len, const void *value,
                      size_t value_len, enum values values, rpkv_callback *callback, void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_VALUE, 0, key, key_len, value, value_len, values);
	return status != RPKV_OK ? status : queue_submit(db, OP_WRITE, callback, context);
}

int rpkv_submit_put(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len,
                    rpkv_callback *callback, void *context)
{
	return submit_put(db, key, key_len, value, value_len, VALUES_COPIED, callback, context);
}

int rpkv_submit_put_from(rpkv *db, const void *key, size_t key_len, const void *value,
                         size_t value_len, rpkv_callback *callback, void *context)
{
	return submit_put(db, key, key_len, value, value_len, VALUES_LENT, callback, context);
}

static int submit_append(rpkv *db, const void *key, size_t key_len, const void *value,
                         size_t value_len, enum values values, rpkv_callback *callback,
                         void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_append(db, key, key_len, value, value_len, values);
	return status != RPKV_OK ? status : queue_submit(db, OP_APPEND, callback, context);
}

int rpkv_submit_append(rpkv *db, const void *key, size_t key_len, const void *value,
                       size_t value_len, rpkv_callback *callback, void *context)
{
	return submit_append(db, key, key_len, value, value_len, VALUES_COPIED, callback, context);
}

int rpkv_submit_append_from(rpkv *db, const void *key, size_t key_len, const void *value,
                            size_t value_len, rpkv_callback *callback, void *context)
{
	return submit_append(db, key, key_len, value, value_len, VALUES_LENT, callback, context);
}

int rpkv_submit_delete(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_one(db, RECORD_TOMBSTONE, RECORD_MUST_EXIST, key, key_len, NULL, 0,
		                    VALUES_COPIED);
	return status != RPKV_OK ? status : queue_submit(db, OP_WRITE, callback, context);
}

static int submit_write(rpkv *db, const rpkv_change *changes, size_t count, enum values values,
                        rpkv_callback *callback, void *context)
{
	int status = queue_begin_submission(db);

	if (status == RPKV_OK)
		status = encode_batch(db, changes, count, values);
	return status != RPKV_OK ? status : queue_submit(db, OP_WRITE, callback, context);
}

int rpkv_submit_write(rpkv *db, const rpkv_change *changes, size_t count, rpkv_callback *callback,
                      void *context)
{
	return submit_write(db, changes, count, VALUES_COPIED, callback, context);
}

int rpkv_submit_write_from(rpkv *db, const rpkv_change *changes, size_t count,
                           rpkv_callback *callback, void *context)
{
	return submit_write(db, changes, count, VALUES_LENT, callback, context);
}

int rpkv_sync(rpkv *db)
{
	const int status = queue_request(db, FRAME_SYNC, NULL, 0, NULL);

	if (db == NULL || is_inherited(db->generation))
		return status;
	if (db->appends_lost) {
		db->appends_lost = false;
		return fail(RPKV_CORRUPT, BAD_RECORD_TEXT);
	}
	if (status == RPKV_OK)
		db->append_failure = RPKV_OK;
	return status;
}
