/* Many threads, with a handle each. */
#include <string.h>

#include "tests/client/workers.h"

enum {
	THREADS = 8,
	ROUNDS = 40,
	VALUE_LENGTH = 700,
};

static int write_own_key(rpkv *db, size_t seed)
{
	struct key key = numbered_key("own", seed);
	int status = (seed % 3 ? put_seeded : append_seeded)(db, key.text, VALUE_LENGTH, seed);
	return status == RPKV_OK ? find_seeded(db, key.text, VALUE_LENGTH, seed) : status;
}

static void every_threads_writes_are_kept(void **state)
{
	run_workers(THREADS, ROUNDS, write_own_key);
	for (size_t seed = 0; seed < (size_t)THREADS * ROUNDS; seed++)
		assert_ok(find_seeded(*state, numbered_key("own", seed).text, VALUE_LENGTH, seed));
}

/* The contended value begins with the seed of its other bytes, so any reader can check it. */
static int read_contended_key(rpkv *db, size_t *seed)
{
	const void *value;
	size_t length;
	int status = rpkv_get(db, "contended", 9, &value, &length);
	if (status != RPKV_OK)
		return status;
	if (length != VALUE_LENGTH)
		return RPKV_CORRUPT;
	memcpy(seed, value, sizeof(*seed));
	bool whole =
		seeded_matches((const char *)value + sizeof(*seed), length - sizeof(*seed), *seed);
	return whole ? RPKV_OK : RPKV_CORRUPT;
}

static int write_contended_key(rpkv *db, size_t seed)
{
	char value[VALUE_LENGTH];
	memcpy(value, &seed, sizeof(seed));
	seeded_fill(value + sizeof(seed), sizeof(value) - sizeof(seed), seed);
	size_t found = 0;
	int status = rpkv_put(db, "contended", 9, value, sizeof(value));
	if (status == RPKV_OK)
		status = read_contended_key(db, &found);
	if (status != RPKV_OK)
		return status;
	bool own_older_write = found / ROUNDS == seed / ROUNDS && found != seed;
	return own_older_write ? RPKV_CONFLICT : RPKV_OK;
}

static void contended_key_is_never_torn_or_stale(void **state)
{
	run_workers(THREADS, ROUNDS, write_contended_key);
	size_t seed = 0;
	assert_ok(read_contended_key(*state, &seed));
	assert_int_equal(seed % ROUNDS, ROUNDS - 1);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(every_threads_writes_are_kept),
	CLIENT_TEST(contended_key_is_never_torn_or_stale),
};

const struct test_table thread_tests = {"threads", tests, COUNT_OF(tests)};
