/* A client's process: it opens handles, makes seeded calls, and tells the oracle. */
#ifndef TESTS_STACK_USER_H
#define TESTS_STACK_USER_H

#include "tests/stack/actor.h"
#include "tests/stack/oracle.h"

#define USERS (2 * NAMES) /* two contend for each name */

/* What the histories have covered. */
struct coverage {
	rpkv_handle_counters paths;
	uint64_t outcomes[RPKV_UNKNOWN + 1];
	uint64_t handles;
	uint64_t crashes;
	uint64_t crashes_between_leases;
	uint64_t audits;
	uint64_t trace; /* a hash of every outcome and its time */
};

extern struct coverage coverage;

void users_reset(void);
struct actor *user_actor(size_t number);

/* Once the network is calm, a user proves that the store still works, and ends. */
void user_start(size_t number);

#endif
