/* A new pool on tmpfs for each test. It becomes the store that the client suite's helpers open. */
#ifndef TESTS_LONGEVITY_SCRATCH_POOL_H
#define TESTS_LONGEVITY_SCRATCH_POOL_H

#include "kv/base/bytes.h"
#include "tests/client/suite.h"

/* The test keeps its handle in *state, so that the pool goes even after a failure. */
#define POOL_TEST(test) cmocka_unit_test_teardown(test, remove_pool)
int remove_pool(void **state);

/* Skips the test if tmpfs lacks the room. */
rpkv *create_pool(void **state, uint64_t bytes);

/* Closes the pool's only handle, so that the new one has to recover the store. */
rpkv *reopen_pool(void **state);

/* Puts numbered keys, each seeded by its number, until one is refused. Returns how many fit. */
size_t fill_pool(rpkv *db, const char *prefix, size_t length);

#endif
