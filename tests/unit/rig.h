/* The engine on a small pool in plain memory, with one session, on a medium that can fail. */
#ifndef TESTS_UNIT_RIG_H
#define TESTS_UNIT_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/sim/peer.h"
#include "tests/sim/plain_memory.h"
#include "tests/sim/small_pool.h"

struct rig {
	struct plain_memory plain; /* first, so that the platform's context leads here */
	uint8_t memory[SMALL_POOL_BYTES];
	struct layout layout;
	struct store *store; /* NULL while it is closed */
	struct peer peer;
	uint64_t persists;
	uint64_t persisted_bytes;
	uint64_t failing_persist; /* its number, from 1; 0: none */
	bool writes_fail;
};

/* For cmocka: the state is an open struct rig. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

int rig_open(struct rig *rig);
void rig_close(struct rig *rig);

/* Builds the record of a put, or of a delete if `value` is NULL. Returns its size. */
uint32_t build_record(uint8_t *record, const char *key, const char *value, uint8_t flags);

void queue_write(struct peer *peer, const char *key, const char *value);
int next_status(struct peer *peer);
int write_now(struct peer *peer, const char *key, const char *value);
void put_expiring(struct rig *rig, const char *key, uint64_t expiry_ms);

/* Returns the status of a get. A value that is served must be `value`. */
int read_expecting(struct peer *peer, const char *key, const char *value);

#endif
