#include "kv/format/record.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kv/format/checksum.h"

FLATTENED uint64_t checksum_of(const void *bytes, size_t length)
{
	return length <= SHORT_CHECKSUM_BYTES ? XXH3_64bits(bytes, length)
	                                      : checksummer_for_cpu()->of_one(bytes, length);
}

FLATTENED uint64_t seeded_checksum_of(const void *bytes, size_t length, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, length, seed);
}

void record_assemble(uint8_t *record, const struct record *header, uint64_t expiry, const void *key,
                     const void *value)
{
	uint8_t *body = record + record_key_offset(header);

	/* The padding; all that follows overwrites the rest of this word. */
	memset(record + record_size(header) - 8, 0, 8);
	if (header->flags & RECORD_EXPIRES)
		memcpy(record + sizeof(*header), &expiry, sizeof(expiry));
	copy_bytes(body, key, header->key_length);
	copy_bytes(body + header->key_length, value, header->value_length);
	memcpy(record, header, sizeof(*header));
}

FLATTENED void record_build(uint8_t *record, struct record *header, uint64_t expiry,
                            const void *key, const void *value)
{
	record_assemble(record, header, expiry, key, value);
	header->checksum = checksum_of(record + record_key_offset(header),
	                               (size_t)header->key_length + header->value_length);
	memcpy(record + offsetof(struct record, checksum), &header->checksum,
	       sizeof(header->checksum));
}

bool record_body_is_intact(const struct record *header, const uint8_t *record)
{
	return !record_is_lost(header) &&
	       header->checksum == checksum_of(record + record_key_offset(header),
	                                       (size_t)header->key_length + header->value_length);
}

static uint64_t shape_of(const struct record *header)
{
	return load_u64((const uint8_t *)header + offsetof(struct record, value_length));
}

FLATTENED uint32_t record_lease_check(const struct record *header, uint64_t hash,
                                      uint64_t lease_nonce, uint32_t offset)
{
	const uint64_t fields[] = {lease_nonce + offset, hash, header->checksum, shape_of(header)};

	return (uint32_t)XXH3_64bits(fields, sizeof(fields));
}

FLATTENED uint32_t record_stamp_check(const struct record *header, uint64_t hash, uint64_t expiry,
                                      uint64_t segment_nonce, uint32_t offset)
{
	const uint64_t fields[] = {segment_nonce + offset, hash,          header->checksum,
	                           shape_of(header),       header->stamp, expiry};

	return (uint32_t)XXH3_64bits(fields, sizeof(fields));
}

void record_bind_to_lease(struct record *header, uint64_t hash, uint64_t lease_nonce,
                          uint32_t offset)
{
	header->lease_check = record_lease_check(header, hash, lease_nonce, offset);
	header->stamp_check = ~header->lease_check;
	if (!(header->flags & RECORD_IF_VERSION))
		header->stamp = STAMP_PENDING | header->lease_check;
}

bool record_awaits_stamp(const struct record *header)
{
	return header->stamp == (STAMP_PENDING | header->lease_check) &&
	       header->stamp_check == (uint32_t)~header->lease_check;
}
