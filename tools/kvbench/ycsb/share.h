/* One thread's share of the operations: how many, of which kinds, and on which keys. */
#ifndef TOOLS_KVBENCH_YCSB_SHARE_H
#define TOOLS_KVBENCH_YCSB_SHARE_H

#include "tools/kvbench/ycsb/keys.h"

struct share {
	uint64_t remaining;
	uint64_t next_load_key;
	double cumulative_weights[OPERATION_KINDS];
	struct key_chooser keys;
	struct zipfian scan_lengths;
};

/* `index` counts the threads from 0. */
void share_init(struct share *share, const struct key_chooser *keys, uint64_t index);

/* A run's insert has claimed its number in the key space. */
enum operation share_next(struct share *share, struct rng *rng, uint64_t *key_number);

uint64_t share_scan_length(const struct share *share, struct rng *rng);

#endif
