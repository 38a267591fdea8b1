#include "kv/wire/message.h"
#include "kv/format/checksum.h"

int frame_append(struct buffer *out, enum frame_type type, const void *payload, size_t length)
{
	uint8_t *target =
		frame_begin(out, (struct frame){(uint32_t)length, (uint8_t)type, RPKV_OK, 0});

	if (target == NULL)
		return RPKV_IO;
	copy_bytes(target, payload, length);
	return RPKV_OK;
}

int frame_append_failure(struct buffer *out, enum frame_type type, int status)
{
	const size_t start = buffer_length(out);

	if (frame_append(out, type, rpkv_errmsg(), strlen(rpkv_errmsg()) + 1) != RPKV_OK)
		return RPKV_IO;
	buffer_data(out)[start + offsetof(struct frame, status)] = (uint8_t)status;
	return RPKV_OK;
}

bool frame_payload(const uint8_t *frame, void *payload, size_t length)
{
	if (frame_at(frame).length < sizeof(struct frame) + length)
		return false;
	memcpy(payload, frame + sizeof(struct frame), length);
	return true;
}

uint8_t *item_append(struct buffer *out, int status, struct item item, const uint8_t *body)
{
	uint8_t *target = item_begin(out, status, item);

	if (target != NULL)
		copy_bytes(target, body, item.key_length + item.value_length);
	return target;
}

int item_append_failure(struct buffer *out, int status, uint64_t version, const struct key *key)
{
	const struct item item = {.version = version,
	                          .key_length = key == NULL ? 0 : (uint32_t)key->length};
	const size_t start = buffer_length(out);

	if (item_append(out, status, item, key == NULL ? NULL : key->bytes) == NULL)
		return RPKV_IO;
	if (key == NULL)
		item_mark_keyless(out, start);
	return RPKV_OK;
}

const uint8_t *item_append_without_value(struct buffer *out, struct item item, const uint8_t *key)
{
	uint8_t *target = frame_begin(out, (struct frame){(uint32_t)sizeof(item) + item.key_length,
	                                                  FRAME_GET, RPKV_OK, ITEM_DELIVERED});

	if (target == NULL)
		return NULL;
	memcpy(target, &item, sizeof(item));
	copy_bytes(target + sizeof(item), key, item.key_length);
	return target + sizeof(item);
}

static int replace_by_damage(struct buffer *out, size_t start, const struct record *header,
                             const uint8_t *record)
{
	const struct key key = {record + record_key_offset(header), header->key_length, 0};

	buffer_truncate(out, start);
	return item_append_failure(out, RPKV_CORRUPT, header->stamp & STAMP_SEQUENCE, &key);
}

/* The copy is what is summed, so that the bytes that are checked are the bytes that are served. */
static uint64_t copy_and_sum(const struct record *header, const uint8_t *key, uint8_t *copy,
                             const uint8_t *value)
{
	const struct checksummer *checksummer = checksummer_for_cpu();

	if (value != copy && header->value_length >= FUSED_FROM_BYTES)
		return checksummer->of_copy(key, header->key_length, copy, value,
		                            header->value_length);
	if (value != copy)
		memcpy(copy, value, header->value_length);
	return checksummer->of_pair(key, header->key_length, copy, header->value_length);
}

int item_append_delivered(struct buffer *out, const struct record *header, const uint8_t *record,
                          const uint8_t *value, struct destination destination)
{
	const size_t start = buffer_length(out);
	const uint8_t *key =
		item_append_without_value(out, item_of(header, record_expiry(header, record)),
	                                  record + record_key_offset(header));

	if (key == NULL)
		return RPKV_IO;
	if (header->value_length > destination.capacity ||
	    copy_and_sum(header, key, destination.bytes, value) == header->checksum)
		return RPKV_OK;
	return replace_by_damage(out, start, header, record);
}

FLATTENED int item_append_record(struct buffer *out, const struct record *header,
                                 const uint8_t *record, struct destination destination)
{
	const uint8_t *key = record + record_key_offset(header);
	const uint8_t *value = key + header->key_length;
	const size_t start = buffer_length(out);
	const size_t length = (size_t)header->key_length + header->value_length;
	const bool is_long = header->value_length >= FUSED_FROM_BYTES;

	if (destination.bytes != NULL)
		return item_append_delivered(out, header, record, value, destination);

	uint8_t *copy = item_begin(out, RPKV_OK, item_of(header, record_expiry(header, record)));

	if (copy == NULL)
		return RPKV_IO;
	copy_bytes(copy, key, is_long ? header->key_length : length);
	if ((is_long ? copy_and_sum(header, copy, copy + header->key_length, value)
	             : checksum_of(copy, length)) == header->checksum)
		return RPKV_OK;
	return replace_by_damage(out, start, header, record);
}
