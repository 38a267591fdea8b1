/* The model's keys and values as bytes: seeded writes to send, and reads to judge. */
#ifndef TESTS_SIM_WORKLOAD_H
#define TESTS_SIM_WORKLOAD_H

#include "tests/sim/model.h"
#include "tests/sim/peer.h"
#include "tests/sim/small_pool.h"

struct workload {
	uint64_t random;
	uint64_t last_id;
};

/* A unit with its records. */
struct draft {
	struct unit unit;
	uint8_t records[SMALL_SEGMENT_BYTES];
	uint32_t length;
};

/* From 0 to `bound` - 1. */
uint32_t workload_roll(struct workload *workload, uint32_t bound);

/* An append, or else any write. False if other streams have taken the keys that it tried. */
bool workload_draft(struct workload *workload, const struct model *model, int stream, bool append,
                    struct draft *draft);

struct value workload_read(struct peer *peer, uint32_t key);
/* How many keys exist, by one multi-get. */
uint32_t workload_count_present(struct peer *peer);

void workload_read_all(struct peer *peer, struct value seen[KEYS]);

/* Judges the reply to the stream's first unit, and settles that. */
void workload_take_reply(struct model *model, int stream, const uint8_t *reply);

#endif
