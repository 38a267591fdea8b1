/*
 * Which versions of a key a read may return. Writes that overlap may take effect in either order,
 * so an acknowledged write rules out only those that had ended before it began. Threads share it.
 */
#ifndef TOOLS_KVBENCH_YCSB_VERIFIER_H
#define TOOLS_KVBENCH_YCSB_VERIFIER_H

#include "tools/kvbench/measure/measurements.h"

struct verifier;

/* A write in flight. It stays in place from verifier_begin_write to verifier_end_write. */
struct tracked_write {
	struct tracked_write *older;
	uint64_t version;
	uint64_t oldest_rival; /* of the key's writes in flight when it began, itself included */
};

int verifier_create(struct verifier **created);
void verifier_destroy(struct verifier *verifier); /* takes NULL */

/* Fills `value` with the key's next version. */
int verifier_begin_write(struct verifier *verifier, uint64_t key_number,
                         struct tracked_write *write, char *value, size_t length);
void verifier_end_write(struct verifier *verifier, uint64_t key_number, struct tracked_write *write,
                        bool acknowledged);

/* The oldest version that a read beginning now may return; 0 if no write of this run is owed. */
uint64_t verifier_floor(struct verifier *verifier, uint64_t key_number);

/* Judges a read that ended in RPKV_OK or RPKV_NOT_FOUND. For a fault, rpkv_errmsg() explains. */
enum fault verifier_judge(const struct verifier *verifier, uint64_t key_number, uint64_t floor,
                          const rpkv_result *result);

#endif
