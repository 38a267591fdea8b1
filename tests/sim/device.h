/* Simulated storage: what the processor sees, and what a loss of power would leave. */
#ifndef TESTS_SIM_DEVICE_H
#define TESTS_SIM_DEVICE_H

#include "tests/sim/small_pool.h"

#define WORD_BYTES 8
#define SECTOR_BYTES 512

enum crash {
	CRASH_KEEPS_NONE, /* of the unflushed bytes */
	CRASH_KEEPS_ALL,
	CRASH_OF_PROCESS, /* they stay visible, and stay unflushed */
	CRASH_KEEPS_HALF,
	CRASH_KEEPS_MOST,
	CRASH_KEEPS_ALL_BUT_ONE,
	CRASH_KEEPS_LINES, /* half, by whole cache lines */
	CRASH_KINDS,
};

/* Which persists do nothing, to show that the simulator notices. */
enum sabotage {
	SABOTAGE_NONE,
	SABOTAGE_WRITTEN_RECORDS,
	SABOTAGE_STORED_RECORDS,
	SABOTAGE_CLIENT_FLUSHES,
	SABOTAGE_DESCRIPTORS,
	SABOTAGE_POOL_STATE,
	SABOTAGE_KINDS,
};

struct device {
	uint8_t visible[SMALL_POOL_BYTES];
	uint8_t durable[SMALL_POOL_BYTES];
	bool written[SMALL_POOL_BYTES / WORD_BYTES]; /* through `write`, and not yet persisted */
	size_t atom_bytes;                           /* what a crash cannot tear */
	enum sabotage sabotage;
	uint64_t random;
	uint64_t clock_ms;
	const uint8_t *held; /* a segment that a client will not let go of, or NULL */
	/* Runs before each persist takes effect, unless it is NULL. */
	void (*before_persist)(void *observer);
	void *observer;
};

struct platform device_platform(struct device *device);

/* What a client's flush does. */
void device_flush(struct device *device, const uint8_t *address, size_t length);

/* Writes back some unflushed bytes, as a cache may at any time. */
void device_evict(struct device *device);

/* Makes `after` what a crash now would leave. Returns a hash of that state. */
uint64_t device_crash(const struct device *device, enum crash crash, uint64_t seed,
                      struct device *after);

#endif
