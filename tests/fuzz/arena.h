/* The small pool in plain memory, with a poisoned gap behind each segment. */
#ifndef TESTS_FUZZ_ARENA_H
#define TESTS_FUZZ_ARENA_H

#include "tests/sim/peer.h"
#include "tests/sim/plain_memory.h"
#include "tests/sim/small_pool.h"

struct arena {
	struct layout layout;
	struct plain_memory plain;
};

/* An empty pool. There is one arena, so this ends the use of the last. */
struct arena *arena_format(void);

uint8_t *arena_segment(const struct arena *arena, uint32_t number);

/* Appends a record as a client builds it; a tombstone if `value` is NULL. */
void append_record(struct buffer *out, const char *key, const char *value, uint8_t flags);

/* A client's view of its lease. */
struct lease_cursor {
	uint64_t nonce;
	uint32_t tail;
	uint32_t room;
};

struct lease_cursor lease_cursor_of(const uint8_t *offer_frame);

/* Writes records one-sided, as far as they are well formed and fit. */
void write_to_lease(struct peer *peer, struct lease_cursor *lease, const uint8_t *records,
                    size_t length);

/* Requires well-formed replies to a scan of all keys, a get of each, and the statistics. */
void read_everything(struct peer *peer);

/* The number of findings. */
size_t check_everything(struct peer *peer);

#endif
