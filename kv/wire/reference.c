#include "kv/wire/reference.h"

#include "kv/format/checksum.h"

void record_build_referring(uint8_t *encoded, struct record *header, uint64_t expiry,
                            const void *key, const void *value)
{
	const size_t value_offset = record_key_offset(header) + header->key_length;
	const size_t front = record_front_length(header);
	/* Two offsets in the value: where the record's middle begins, and its last word. */
	const size_t middle_at = front - value_offset;
	const size_t last_at = record_size(header) - LAST_WORD_BYTES - value_offset;
	const uint8_t *middle = (const uint8_t *)value + middle_at;

	header->checksum = checksummer_for_cpu()->of_pair(key, header->key_length, value,
	                                                  header->value_length);
	memcpy(encoded, header, sizeof(*header));
	if (header->flags & RECORD_EXPIRES)
		memcpy(encoded + sizeof(*header), &expiry, sizeof(expiry));
	copy_bytes(encoded + record_key_offset(header), key, header->key_length);
	memcpy(encoded + value_offset, value, middle_at);
	memset(encoded + front, 0, LAST_WORD_BYTES);
	memcpy(encoded + front, (const uint8_t *)value + last_at, header->value_length - last_at);
	memcpy(encoded + front + LAST_WORD_BYTES, &middle, sizeof(middle));
}

int frame_append_get_into(struct buffer *out, const void *key, size_t length,
                          struct destination destination)
{
	const size_t padded = align_up(length, 8);
	uint8_t *target =
		frame_begin(out, (struct frame){(uint32_t)(padded + sizeof(destination)), FRAME_GET,
	                                        REQUEST_REFERS, (uint16_t)length});

	if (target == NULL)
		return RPKV_IO;
	copy_bytes(target, key, length);
	memcpy(target + padded, &destination, sizeof(destination));
	return RPKV_OK;
}
