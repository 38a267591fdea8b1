/* Operations take the path that the address and the method call for. */
#include "tests/client/suite.h"

enum {
	PUTS = 10,
	APPENDS = 6,
	WRITES = PUTS + APPENDS,
	GETS = 4,
};

static void assert_remote_writes(rpkv *db, const rpkv_handle_counters *counts)
{
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(db, &stats, sizeof(stats)));
	assert_int_equal(counts->apm_puts + counts->apm_appends + counts->gpspm_writes +
	                         counts->gpspm_messages,
	                 WRITES);
	if (carries_only_messages() || stats.medium == RPKV_MEDIUM_FILE) {
		assert_int_equal(counts->gpspm_messages, WRITES);
	} else if (store_options.method == RPKV_METHOD_APM) {
		assert_int_equal(counts->apm_puts, PUTS);
		assert_int_equal(counts->apm_appends, APPENDS);
	} else if (store_options.method == RPKV_METHOD_GPSPM) {
		assert_int_equal(counts->gpspm_writes, WRITES);
	}
}

static void counts_fit_the_method(void **state)
{
	rpkv *db = *state;
	for (size_t i = 0; i < PUTS; i++)
		assert_ok(put_seeded(db, "path", 1000, i));
	for (size_t i = 0; i < APPENDS; i++)
		assert_ok(append_seeded(db, "path", 1000, i));
	for (size_t i = 0; i < GETS; i++)
		assert_ok(find_seeded(db, "path", 1000, APPENDS - 1));

	rpkv_handle_counters counts;
	rpkv_counters(db, &counts, sizeof(counts));
	bool remote = is_remote();
	assert_int_equal(counts.embedded_writes, remote ? 0 : WRITES);
	assert_int_equal(counts.embedded_gets, remote ? 0 : GETS);
	assert_int_equal(counts.served_gets + counts.one_sided_gets, remote ? GETS : 0);
	assert_int_equal(counts.reconnects, 0);
	if (remote)
		assert_remote_writes(db, &counts);
}

static void apm_opens_only_where_it_is_offered(void **state)
{
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(*state, &stats, sizeof(stats)));
	if (carries_only_messages() || stats.medium == RPKV_MEDIUM_FILE)
		assert_false(stats.offers_apm);

	rpkv_options options = store_options;
	options.method = RPKV_METHOD_APM;
	rpkv *db = NULL;
	assert_status(rpkv_open(store_address, &options, &db),
	              stats.offers_apm ? RPKV_OK : RPKV_UNSUPPORTED);
	rpkv_close(db);
}

static void power_loss_can_be_required(void **state)
{
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(*state, &stats, sizeof(stats)));
	if (stats.medium == RPKV_MEDIUM_TMPFS)
		assert_false(stats.survives_power_loss);

	rpkv_options options = store_options;
	options.require_power_loss = true;
	rpkv *db = NULL;
	assert_status(rpkv_open(store_address, &options, &db),
	              stats.survives_power_loss ? RPKV_OK : RPKV_UNSUPPORTED);
	rpkv_close(db);
}

/* Returning credits takes a request now and then, so the count is of the cheapest of a few. */
static uint64_t fewest_work_requests(rpkv *db, bool appends, size_t depth)
{
	uint64_t fewest = UINT64_MAX;
	for (int try = 0; try < 8; try++) {
		const uint64_t before = counters_of(db).work_requests;
		for (size_t i = 0; i < depth; i++)
			assert_ok((appends ? rpkv_submit_append : rpkv_submit_put)(
				db, "posted", 6, "value", 5, NULL, NULL));
		drain(db);
		const uint64_t posted = counters_of(db).work_requests - before;
		fewest = posted < fewest ? posted : fewest;
	}
	return fewest;
}

static void work_requests_are_few(void **state)
{
	rpkv *db = *state;
	const bool appends = store_options.method == RPKV_METHOD_APM;
	if (!has_scheme("rdma://") && !has_scheme("ofi://")) {
		assert_int_equal(fewest_work_requests(db, appends, 1), 0);
		return;
	}
	/* A write, and a flush or a send; `auto` puts so short a record in the send. */
	assert_int_equal(fewest_work_requests(db, appends, 1),
	                 store_options.method == RPKV_METHOD_AUTO ? 1 : 2);
	assert_in_range(fewest_work_requests(db, appends, 64), 1, 4);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(counts_fit_the_method),
	CLIENT_TEST(work_requests_are_few),
	CLIENT_TEST(apm_opens_only_where_it_is_offered),
	CLIENT_TEST(power_loss_can_be_required),
};

const struct test_table path_tests = {"paths", tests, COUNT_OF(tests)};
