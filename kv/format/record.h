/* Building and checking records. Clients and the engine share this. */
#ifndef KV_FORMAT_RECORD_H
#define KV_FORMAT_RECORD_H

#include <stdbool.h>

#include "kv/base/rpkv_base.h"
#include "kv/format/format.h"

#define KNOWN_FLAGS (2 * RECORD_INTERNAL - 1)

struct key {
	const uint8_t *bytes;
	size_t length;
	uint64_t hash;
};

uint64_t checksum_of(const void *bytes, size_t length);
uint64_t seeded_checksum_of(const void *bytes, size_t length, uint64_t seed);

static inline struct key key_of(const void *bytes, size_t length, uint64_t seed)
{
	return (struct key){bytes, length, seeded_checksum_of(bytes, length, seed)};
}

static inline bool key_equals(const struct key *a, const struct key *b)
{
	return a->hash == b->hash && a->length == b->length &&
	       memcmp(a->bytes, b->bytes, a->length) == 0;
}

static inline bool record_is_lost(const struct record *header)
{
	return header->kind >= RECORD_LOST;
}

/* From the start of the record. */
static inline size_t record_key_offset(const struct record *header)
{
	return sizeof(*header) + (header->flags & RECORD_EXPIRES ? sizeof(uint64_t) : 0);
}

static inline uint64_t record_size(const struct record *header)
{
	return align_up(record_key_offset(header) + header->key_length + header->value_length, 8);
}

static inline uint64_t record_expiry(const struct record *header, const uint8_t *record)
{
	return header->flags & RECORD_EXPIRES ? load_u64(record + sizeof(*header)) : 0;
}

/*
 * Copies the header out of memory that others may write, so that no length is read twice. False
 * if it is malformed or the record would not fit in `room`.
 */
static inline bool record_load(const uint8_t *record, uint64_t room, struct record *header)
{
	if (room < sizeof(*header))
		return false;
	memcpy(header, record, sizeof(*header));
	/* Keeps the compiler from reading the source again in place of the copy. */
	__asm__ volatile("" ::: "memory");
	return header->kind >= RECORD_VALUE && header->kind <= RECORD_LOST_TOMBSTONE &&
	       header->flags <= KNOWN_FLAGS && header->key_length <= RPKV_MAX_KEY &&
	       record_size(header) <= room;
}

/* The stored key, with the hash that the record is filed under. */
static inline struct key record_key(const struct record *header, const uint8_t *record,
                                    uint64_t seed)
{
	const uint8_t *bytes = record + record_key_offset(header);

	if (record_is_lost(header))
		return (struct key){bytes, 0, header->checksum};
	return key_of(bytes, header->key_length, header->flags & RECORD_INTERNAL ? ~seed : seed);
}

/* Writes record_size(header) bytes, and fills in header->checksum. */
void record_build(uint8_t *record, struct record *header, uint64_t expiry, const void *key,
                  const void *value);

/* The same, with the checksum that the header has. */
void record_assemble(uint8_t *record, const struct record *header, uint64_t expiry, const void *key,
                     const void *value);

bool record_body_is_intact(const struct record *header, const uint8_t *record);

uint32_t record_lease_check(const struct record *header, uint64_t hash, uint64_t lease_nonce,
                            uint32_t offset);
uint32_t record_stamp_check(const struct record *header, uint64_t hash, uint64_t expiry,
                            uint64_t segment_nonce, uint32_t offset);

/* What a client does to a header before it writes the record at `offset` of its lease. */
void record_bind_to_lease(struct record *header, uint64_t hash, uint64_t lease_nonce,
                          uint32_t offset);

/* The writer's bytes have reached both stamp fields, so they will not land on top of a stamp. */
bool record_awaits_stamp(const struct record *header);

static inline struct entry record_entry(const struct record *header, uint64_t hash, uint32_t offset)
{
	return (struct entry){
		.hash = hash,
		.stamp = (header->stamp & (STAMP_SEQUENCE | STAMP_VOID)) |
	                 (header->kind == RECORD_TOMBSTONE || header->kind == RECORD_LOST_TOMBSTONE
	                          ? ENTRY_TOMBSTONE
	                          : 0) |
	                 (header->flags & RECORD_EXPIRES ? ENTRY_EXPIRES : 0) |
	                 (header->flags & RECORD_INTERNAL ? ENTRY_INTERNAL : 0),
		.offset = offset,
		.size = (uint32_t)record_size(header),
	};
}

#endif
