/* How many round trips one-sided gets take. Only those across a NIC take any. */
#include "tests/client/suite.h"

enum {
	KEYS = 100,
	VALUE_BYTES = 300,
	IN_FLIGHT = 16,
	/* A key may lie far from its bucket, or share its change count with one that is written. */
	UNLUCKY = 5,
};

static bool reads_across_nic(void)
{
	return store_options.reads == RPKV_READS_ONE_SIDED &&
	       (has_scheme("rdma://") || has_scheme("ofi://"));
}

static void put_all(rpkv *db, const char *prefix, uint64_t seed)
{
	for (size_t i = 0; i < KEYS; i++)
		assert_ok(put_seeded(db, numbered_key(prefix, i).text, VALUE_BYTES, seed + i));
}

static void expect_round_trips(rpkv *reader, uint64_t seed, uint64_t each)
{
	const uint64_t before = counters_of(reader).read_round_trips;

	for (size_t i = 0; i < KEYS; i++)
		assert_ok(
			find_seeded(reader, numbered_key("trips", i).text, VALUE_BYTES, seed + i));

	const uint64_t taken = counters_of(reader).read_round_trips - before;

	if (reads_across_nic())
		assert_in_range(taken, each * KEYS, each * KEYS + UNLUCKY);
	else
		assert_int_equal(taken, 0);
}

static void a_get_takes_two_and_a_repeated_one_takes_one(void **state)
{
	rpkv *writer = *state;

	put_all(writer, "trips", 1000);

	rpkv *reader = open_handle();

	expect_round_trips(reader, 1000, 2);
	expect_round_trips(reader, 1000, 1);
	put_all(writer, "other trips", 0);
	expect_round_trips(reader, 1000, 1);
	put_all(writer, "trips", 2000);
	expect_round_trips(reader, 2000, 2);
	rpkv_close(reader);
}

static void count_success(void *count, const rpkv_result *result)
{
	*(size_t *)count += result->status == RPKV_OK && result->value_len == VALUE_BYTES;
}

static void gets_are_posted_together(void **state)
{
	rpkv *db = *state;
	size_t answered = 0;

	put_all(db, "together", 0);
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		const struct key key = numbered_key("together", i);

		assert_ok(rpkv_submit_get(db, key.text, key.length, count_success, &answered));
	}

	const uint64_t before = counters_of(db).work_requests;

	/* One step that waits for nothing has begun them all, with three reads each. */
	assert_ok(rpkv_poll(db, 0));
	if (reads_across_nic())
		assert_true(counters_of(db).work_requests - before >= 3 * (uint64_t)IN_FLIGHT);
	drain(db);
	assert_int_equal(answered, IN_FLIGHT);
}

/* The get is of another key. It is the server's reply that shows the append to be visible. */
static void a_get_behind_an_append_is_served(void **state)
{
	rpkv *db = *state;

	assert_ok(append_seeded(db, "other", 10, 1));
	assert_ok(find_seeded(db, "other", 10, 1));
	assert_ok(find_seeded(db, "other", 10, 1));

	const rpkv_handle_counters before = counters_of(db);

	assert_ok(rpkv_submit_append(db, "silent", 6, "1", 1, NULL, NULL));
	assert_ok(rpkv_submit_get(db, "other", 5, NULL, NULL));
	drain(db);
	if (counters_of(db).apm_appends > before.apm_appends)
		assert_int_equal(counters_of(db).served_gets, before.served_gets + 1);
	assert_ok(find_seeded(db, "other", 10, 1));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(a_get_takes_two_and_a_repeated_one_takes_one),
	CLIENT_TEST(gets_are_posted_together),
	CLIENT_TEST(a_get_behind_an_append_is_served),
};

const struct test_table round_trip_tests = {"round trips", tests, COUNT_OF(tests)};
