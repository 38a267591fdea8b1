/* The lookup table as clients read it, which makes it a part of the protocol. */
#ifndef KV_WIRE_TABLE_LAYOUT_H
#define KV_WIRE_TABLE_LAYOUT_H

#include "kv/base/bytes.h"
#include "kv/base/wait.h"

#define MOST_SHARD_BITS 20
#define BUCKET_SLOTS 5
#define STRIPE_BUCKETS 16 /* a shard's buckets that lie side by side */

/*
 * A slot: where the record is, whether the key is gone (deleted or expired), and how many records
 * with a value the key has in the pool. That is at least one, so an empty slot is 0. A tombstone
 * is needed exactly until the count reaches zero. A count that reaches its top stays there.
 */
#define SLOT_OFFSET_BITS 24
#define SLOT_LOCATION ((UINT64_C(1) << 40) - 1)
#define SLOT_GONE (UINT64_C(1) << 40)
#define SLOT_ONE_VALUE (UINT64_C(1) << 41)
#define SLOT_VALUES (SLOT_CHANGING - SLOT_ONE_VALUE)
/* Set only while its shard's version is odd; see table_announce_change. */
#define SLOT_CHANGING (UINT64_C(1) << 63)

static inline uint64_t location_of(uint32_t segment, uint32_t offset)
{
	return (uint64_t)segment << SLOT_OFFSET_BITS | offset / 8;
}

static inline uint32_t slot_segment(uint64_t slot)
{
	return (uint32_t)((slot & SLOT_LOCATION) >> SLOT_OFFSET_BITS);
}

static inline uint32_t slot_offset(uint64_t slot)
{
	return (uint32_t)(slot & ((UINT64_C(1) << SLOT_OFFSET_BITS) - 1)) * 8;
}

/* The key's count of values, with one more. */
static inline uint64_t slot_values_plus_one(uint64_t slot)
{
	const uint64_t values = slot & SLOT_VALUES;

	return values == SLOT_VALUES ? values : values + SLOT_ONE_VALUE;
}

struct bucket {
	_Atomic uint32_t tags[BUCKET_SLOTS];
	_Atomic uint32_t overflow; /* slots that belong here or before, and lie further on */
	_Atomic uint64_t slots[BUCKET_SLOTS];
};

struct shard {
	_Alignas(CACHE_LINE) _Atomic uint64_t version; /* odd while the shard changes */
	_Atomic uint32_t buckets;
	_Atomic uint32_t slots;
	struct lock lock;
	struct lock change_lock; /* see table_reading_lock */
	uint64_t last_stamp; /* of any of its keys, so a stamp needs no counter that cores share */
};

/* Clients read these, so they are part of the protocol, as are the slots' bits. */
_Static_assert(sizeof(struct shard) == 64 && sizeof(struct bucket) == 64 && STRIPE_BUCKETS == 16,
               "sent layout");

/* A hash's top bits choose the shard, and its low half is the tag, which chooses the bucket. */
static inline uint32_t shard_number(uint32_t shard_bits, uint64_t hash)
{
	return (uint32_t)(hash >> (64 - shard_bits));
}

static inline uint32_t home_bucket(uint32_t tag, uint32_t buckets)
{
	return (uint32_t)((uint64_t)tag * buckets >> 32);
}

static inline uint64_t bucket_position(uint32_t shard_bits, uint32_t shard, uint32_t bucket)
{
	return (((uint64_t)(bucket / STRIPE_BUCKETS) << shard_bits) + shard) * STRIPE_BUCKETS +
	       bucket % STRIPE_BUCKETS;
}

#endif
