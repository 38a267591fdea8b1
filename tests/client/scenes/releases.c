/* Programs that were built against an earlier or a later release's header. */
#include <string.h>

#include "tests/client/suite.h"

static void later_options_are_taken_until_one_is_set(void **state)
{
	struct {
		rpkv_options known;
		uint64_t added;
	} options = {.known = store_options};
	rpkv *db = NULL;
	(void)state;
	options.known.struct_size = sizeof(options);
	assert_ok(rpkv_open(store_address, &options.known, &db));
	rpkv_close(db);
	options.added = 1;
	assert_status(rpkv_open(store_address, &options.known, &db), RPKV_UNSUPPORTED);
}

static void figures_fill_exactly_the_size_that_is_given(void **state)
{
	struct {
		rpkv_store_stats known;
		uint64_t added;
	} stats;
	memset(&stats, 0xff, sizeof(stats));
	assert_ok(rpkv_stats(*state, &stats.known, offsetof(rpkv_store_stats, keys)));
	assert_int_equal(stats.known.max_value, stats_of(*state).max_value);
	assert_int_equal(stats.known.keys, UINT64_MAX);
	assert_ok(rpkv_stats(*state, &stats.known, sizeof(stats)));
	assert_int_equal(stats.added, 0);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(later_options_are_taken_until_one_is_set),
	CLIENT_TEST(figures_fill_exactly_the_size_that_is_given),
};

const struct test_table release_tests = {"releases", tests, COUNT_OF(tests)};
