/* One seeded life of a pool, audited at every persistence point and after every step. */
#ifndef TESTS_SIM_HISTORY_H
#define TESTS_SIM_HISTORY_H

#include "tests/sim/device.h"
#include "tests/sim/tally.h"

struct history {
	uint64_t seed;
	uint64_t steps;
	bool disk; /* sectors, and no one-sided clients */
	enum sabotage sabotage;
	bool configures; /* it begins in format 1, and is upgraded, grown and followed */
};

/* False if a promise was broken; verdict_text then says which. */
bool history_run(struct history history, struct tally *tally);

#endif
