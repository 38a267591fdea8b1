/* Crashing a copy of the device, recovering it with the real engine, and judging the result. */
#ifndef TESTS_SIM_AUDIT_H
#define TESTS_SIM_AUDIT_H

#include "kv/format/record.h"
#include "tests/sim/device.h"
#include "tests/sim/model.h"
#include "tests/sim/tally.h"

#define DAWN_MS 1000000

/* Opens the pool by the superblock that the device holds. NULL, with a verdict, if that fails. */
struct store *audit_open(struct device *device);

/* Reads all keys of a recovered store, and makes the model judge and remember them. */
void audit_contents(struct store *store, struct model *model, enum viewpoint view);

/* Tries each kind of crash at this instant. Neither the device nor the model changes. */
void audit_crashes(const struct device *device, const struct model *model, uint64_t seed,
                   struct tally *tally);

/* Tries only the crash that keeps no unflushed byte. */
void audit_total_loss(const struct device *device, const struct model *model, uint64_t seed,
                      struct tally *tally);

/* superblock_check would also refuse the small geometry. */
static inline bool is_superblock(const uint8_t *bytes)
{
	const size_t checked = offsetof(struct superblock, checksum);

	return load_u64(bytes) == SUPERBLOCK_MAGIC &&
	       load_u64(bytes + checked) == checksum_of(bytes, checked);
}

#endif
