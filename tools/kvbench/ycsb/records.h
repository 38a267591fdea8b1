/* The bytes of keys and values. A record is one value: its fields, end to end. */
#ifndef TOOLS_KVBENCH_YCSB_RECORDS_H
#define TOOLS_KVBENCH_YCSB_RECORDS_H

#include "tools/kvbench/ycsb/generators.h"
#include "tools/kvbench/ycsb/workload.h"

#define KEY_PREFIX "user"

struct key_name {
	size_t length;
	char text[sizeof(KEY_PREFIX) - 1 + MAX_ZERO_PADDING]; /* not terminated */
};

void key_name_format(struct key_name *name, const struct workload *workload, uint64_t number);

/* One thread's source of values. It allocates only in record_maker_init. */
struct record_maker {
	const struct workload *workload;
	struct zipfian lengths;
	char *bytes;       /* random text to cut values from, or slots to build them in */
	size_t length;     /* of `bytes` */
	size_t slot_bytes; /* 0 where all values share one place */
	char *expected; /* apart from `bytes`, which a submission may still need during a check */
};

/* `slots` is the number of values that must stay unchanged at once. */
int record_maker_init(struct record_maker *maker, const struct workload *workload, size_t slots,
                      struct rng *rng);
void record_maker_free(struct record_maker *maker);

/* A value for the key, valid until the next call for that slot. --verify stamps it. */
char *record_make(struct record_maker *maker, size_t slot, const struct key_name *key,
                  struct rng *rng, size_t *length);

/* Under dataintegrity: is this the key's one right value? */
bool record_is_intact(struct record_maker *maker, const struct key_name *key, const void *value,
                      size_t length);

#endif
