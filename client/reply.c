#include "client/reply.h"

#include <inttypes.h>

#include "kv/base/text.h"

const char *reply_text(const uint8_t *frame, size_t offset, char text[ERROR_TEXT_BYTES])
{
	const char *bytes = (const char *)frame + offset;

	return escape_bytes(bytes, strnlen(bytes, frame_at(frame).length - offset), text,
	                    ERROR_TEXT_BYTES);
}

int reply_status(const uint8_t *frame)
{
	const int status = frame_at(frame).status;
	char text[ERROR_TEXT_BYTES];

	if (status == RPKV_OK)
		return RPKV_OK;

	const char *cause = reply_text(frame, sizeof(struct frame), text);

	if (cause[0] == '\0')
		return fail(status, "%s, and the server did not say why; see its log",
		            rpkv_strerror(status));
	return fail(status, "%s", cause);
}

static int fail_not_found(void)
{
	error_set_static("the key does not exist");
	return RPKV_NOT_FOUND;
}

static int explain_write(int status, int cause)
{
	switch (status) {
	case RPKV_NOT_FOUND:
		return fail_not_found();
	case RPKV_CONFLICT:
		error_set_static(
			"the condition was not met, and nothing was written; read the key again");
		return status;
	case RPKV_FULL:
		return fail(status, "the pool is full; delete keys, or make it larger with kvcli "
		                    "grow SIZE or kvcli copy DEST --size SIZE");
	case RPKV_FENCED:
		return fail(status, "a later handle has taken this writer's name; stop writing, "
		                    "and close this one");
	case RPKV_READ_ONLY:
	case RPKV_UNKNOWN:
		error_set_unwritable(cause);
		return fail(status, "%s: %s", rpkv_strerror(status), rpkv_errmsg());
	case RPKV_DENIED:
		return fail_reader();
	case RPKV_IO:
		return fail(status, "the store ran out of memory; free some, and write again");
	default:
		return fail(status, "the store refused the write: %s", rpkv_strerror(status));
	}
}

static const uint8_t *parse_item(const uint8_t *frame, struct destination destination,
                                 struct item *item)
{
	return destination.bytes == NULL && frame_at(frame).detail & ITEM_DELIVERED
	               ? NULL
	               : item_parse(frame, item);
}

int decode_get(const uint8_t *frame, struct destination destination, rpkv_result *result)
{
	struct item item;
	const uint8_t *key = parse_item(frame, destination, &item);
	const int status = frame_at(frame).status;

	if (key == NULL)
		return fail_malformed_reply();
	result->version = item.version;
	if (status == RPKV_NOT_FOUND)
		return fail_not_found();
	if (status != RPKV_OK)
		return fail(
			status,
			"the key's record is damaged; put or delete the key, or restore a copy");
	result->value_len = item.value_length;
	result->expires_at_ms = item.expiry_ms;
	if (destination.bytes == NULL) {
		result->value = key + item.key_length;
		return RPKV_OK;
	}
	if (item.value_length > destination.capacity)
		return fail(RPKV_INVALID,
		            "the value has %" PRIu32
		            " bytes, and the buffer %zu; pass a larger one",
		            item.value_length, destination.capacity);
	if (!(frame_at(frame).detail & ITEM_DELIVERED))
		memcpy(destination.bytes, key + item.key_length, item.value_length);
	result->value = destination.bytes;
	return RPKV_OK;
}

FLATTENED int decode_result(const rpkv *db, const struct op *op, const uint8_t *reply,
                            rpkv_result *result)
{
	if (!op->has_reply) {
		if (op->status == RPKV_UNKNOWN)
			error_set("the write may or may not have happened, "
			          "so read the key to find out: %s",
			          db->failure_text);
		else if (op->status != RPKV_OK)
			error_set("%s", db->failure_text);
		return op->status;
	}
	if (op->kind == OP_GET)
		return decode_get(reply, op->destination, result);
	if (!op_is_write(op))
		return reply_status(reply);

	const struct frame frame = frame_at(reply);

	frame_payload(reply, &result->version, sizeof(result->version));
	return frame.status == RPKV_OK ? RPKV_OK : explain_write(frame.status, frame.detail);
}

int decode_listing(const uint8_t *reply, struct listing *listing, struct items *items)
{
	if (!frame_payload(reply, listing, sizeof(*listing)))
		return fail_malformed_reply();
	*items = (struct items){reply + sizeof(struct frame) + sizeof(*listing),
	                        reply + frame_at(reply).length};
	return RPKV_OK;
}

int decode_next_item(struct items *items, struct destination destination, rpkv_item *item)
{
	const uint8_t *bytes = items->next;
	const struct frame frame = bytes < items->end ? frame_at(bytes) : (struct frame){0};
	struct item fields;
	const uint8_t *key = NULL;
	rpkv_result result = {0};

	if (frame.length > 0 && frame.length % 8 == 0 && frame.length <= items->end - bytes)
		key = parse_item(bytes, destination, &fields);
	/* A caller must never get a length without its bytes, or a good item without its key. */
	if (key == NULL || fields.key_length > RPKV_MAX_KEY ||
	    (frame.detail & ITEM_KEYLESS && (fields.key_length > 0 || frame.status == RPKV_OK)) ||
	    ((frame.status == RPKV_NOT_FOUND ||
	      (frame.status != RPKV_OK && frame.detail & ITEM_DELIVERED)) &&
	     fields.value_length > 0)) {
		*item = (rpkv_item){.status = RPKV_IO};
		items->next = items->end;
		return fail_malformed_reply();
	}
	items->next += frame.length;
	if (frame.status == RPKV_OK && destination.bytes == NULL) {
		*item = (rpkv_item){key,
		                    fields.key_length,
		                    key + fields.key_length,
		                    fields.value_length,
		                    fields.version,
		                    fields.expiry_ms,
		                    RPKV_OK,
		                    {0}};
		return RPKV_OK;
	}

	const int status = decode_get(bytes, destination, &result);

	*item = (rpkv_item){
		.key = frame.detail & ITEM_KEYLESS ? NULL : key,
		.key_len = fields.key_length,
		.value = frame.status <= RPKV_NOT_FOUND ? result.value : key + fields.key_length,
		.value_len = fields.value_length,
		.version = fields.version,
		.expires_at_ms = fields.expiry_ms,
		.status = status,
	};
	return RPKV_OK;
}
