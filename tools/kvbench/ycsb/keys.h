/* Which key an operation takes: YCSB's request distributions over a growing set of numbers. */
#ifndef TOOLS_KVBENCH_YCSB_KEYS_H
#define TOOLS_KVBENCH_YCSB_KEYS_H

#include "kv/base/bytes.h"
#include "kv/base/wait.h"
#include "tools/kvbench/ycsb/generators.h"
#include "tools/kvbench/ycsb/workload.h"

#define INSERT_WINDOW (UINT64_C(1) << 20)

/* What the threads share. It is large: keep it off the stack. */
struct key_space {
	/* Every insert below this number has finished, so those keys may be asked for. */
	_Alignas(CACHE_LINE) _Atomic uint64_t settled;
	_Alignas(CACHE_LINE) _Atomic uint64_t next_insert;
	_Atomic uint64_t next_sequential;
	_Atomic bool abandoned; /* a thread stopped early, perhaps with inserts unfinished */
	struct lock lock;
	bool finished[INSERT_WINDOW]; /* the inserts above `settled`, as a ring */
};

void key_space_init(struct key_space *space, const struct workload *workload);

/* The number of a run's next insert. Begin it when it fits, and always finish it. */
uint64_t key_space_claim_insert(struct key_space *space);
bool key_space_fits_insert(const struct key_space *space, uint64_t number);
void key_space_finish_insert(struct key_space *space, uint64_t number);

/* One thread's view. Initialising can be slow, so copy it for the other threads. */
struct key_chooser {
	const struct workload *workload;
	struct key_space *space;
	struct zipfian zipfian;
	uint64_t scrambled_keys;
	uint64_t hot_keys;
	double exponential_mean;
};

void key_chooser_init(struct key_chooser *chooser, const struct workload *workload,
                      struct key_space *space);

/* The number of a key that exists. */
uint64_t key_chooser_next(struct key_chooser *chooser, struct rng *rng);

#endif
