#include "kv/message.h"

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
	const uint32_t length = item.key_length + item.value_length;
	uint8_t *target = frame_begin(out, (struct frame){(uint32_t)sizeof(item) + length,
	                                                  FRAME_GET, (uint8_t)status, 0});

	if (target == NULL)
		return NULL;
	memcpy(target, &item, sizeof(item));
	copy_bytes(target + sizeof(item), body, length);
	return target + sizeof(item);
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

int item_append_record(struct buffer *out, const struct record *header, const uint8_t *record)
{
	const struct item item = {header->stamp & STAMP_SEQUENCE, record_expiry(header, record),
	                          header->value_length, header->key_length};
	const struct key key = {record + record_key_offset(header), header->key_length, 0};
	const size_t before = buffer_length(out);
	const uint8_t *copy = item_append(out, RPKV_OK, item, key.bytes);

	if (copy == NULL)
		return RPKV_IO;
	/* Of the copy, so that the bytes that are checked are the bytes that are served. */
	if (checksum_of(copy, (size_t)item.key_length + item.value_length) == header->checksum)
		return RPKV_OK;
	buffer_truncate(out, before);
	return item_append_failure(out, RPKV_CORRUPT, item.version, &key);
}

const uint8_t *item_parse(const uint8_t *frame, struct item *item)
{
	const size_t head = sizeof(struct frame) + sizeof(*item);

	if (!frame_payload(frame, item, sizeof(*item)) ||
	    head + item->key_length + item->value_length > frame_at(frame).length)
		return NULL;
	return frame + head;
}
