/*
 * Where appends lie in a witness's ring. A ring offset counts all the bytes that have gone round.
 * A record that does not fit in front of the ring's end goes to its start.
 */
#ifndef KV_WIRE_RING_H
#define KV_WIRE_RING_H

#include "kv/format/record.h"

/* A witness is ended once its offsets pass this, so that they never wrap. */
#define LAST_RING_OFFSET (UINT32_C(1) << 31)

/* A larger append goes by message. A ring that is all covered has room for any other. */
static inline uint32_t ring_largest_record(uint32_t ring_bytes)
{
	return ring_bytes / 2;
}

static inline uint32_t ring_record_start(uint32_t ring_bytes, uint32_t previous_end, uint32_t size)
{
	const uint32_t left = ring_bytes - previous_end % ring_bytes;

	return size <= left ? previous_end : previous_end + left;
}

/*
 * The stamp word is free until the primary stamps a copy. It tells this record from the whole ones
 * of earlier laps, which the 32 bits of the lease check would sooner or later fail to do.
 */
static inline void ring_bind_record(struct record *header, uint64_t hash, uint64_t witness_id,
                                    uint32_t previous_end)
{
	header->stamp = witness_id + previous_end;
	header->lease_check = record_lease_check(header, hash, witness_id, previous_end);
}

#endif
