/* Writers that go from lease to lease, and leases that go from writer to writer. */
#include <string.h>

#include "tests/outage/stage.h"

enum {
	KEYS = 3, /* so that every lease holds values of every key */
	VALUE_BYTES = 60000,
	CHANGES_TO_WARM_UP = 4,
	UNATTENDED_CHANGES = 3,
	MOST_ATTEMPTS = 10,
	MOST_HANDLES = 64,
};

static uint8_t value[VALUE_BYTES];
static uint64_t appended;

/* Appends until it has changed leases that often. False if it has to wait for the server. */
static bool change_leases(rpkv *db, uint64_t changes)
{
	const rpkv_handle_counters before = counters_of(db);

	while (counters_of(db).lease_changes < before.lease_changes + changes) {
		const struct key key = numbered_key("chained", appended % KEYS);

		seeded_fill(value, sizeof(value), appended++);
		assert_ok(rpkv_submit_append(db, key.text, key.length, value, sizeof(value), NULL,
		                             NULL));
		while (rpkv_pending(db) > 0) {
			assert_ok(rpkv_poll(db, 10));
			if (counters_of(db).lease_waits > before.lease_waits)
				return false;
		}
	}
	return true;
}

/* Leases ahead come when the server has registered them, so a busy machine may need another go. */
static bool change_leases_unattended(rpkv *db)
{
	for (int change = 0; change < CHANGES_TO_WARM_UP; change++) {
		change_leases(db, 1);
		drain(db);
	}
	usleep(300000);
	assert_ok(rpkv_sync(db));
	assert_true(child_server_pause(&server));
	if (change_leases(db, UNATTENDED_CHANGES))
		return true;
	assert_true(child_server_resume(&server));
	drain(db);
	return false;
}

static void a_busy_writer_changes_leases_without_the_server(void **state)
{
	rpkv *db = open_handle();
	int attempts = 1;

	(void)state;
	while (!change_leases_unattended(db))
		assert_true(attempts++ < MOST_ATTEMPTS);
	assert_int_equal(counters_of(db).apm_appends, appended);

	/* The server dies with appends that it has not seen in each of the leases. */
	assert_true(child_server_restart(&server));
	for (uint64_t last = appended - KEYS; last < appended; last++)
		assert_ok(find_seeded(db, numbered_key("chained", last % KEYS).text, VALUE_BYTES,
		                      last));
	rpkv_close(db);
}

/* The append is acknowledged, and too small for the server to be told of it at once. */
static rpkv *append_a_value_that_changes(void)
{
	rpkv *db = open_handle();

	/* This leaves no room for the largest value, yet is too little to earn a lease ahead. */
	assert_ok(append_seeded(db, "filler", stats_of(db).segment_bytes - RPKV_DEFAULT_MAX_VALUE,
	                        0));
	assert_ok(rpkv_sync(db));
	assert_ok(append_seeded(db, "before", 100, 1));
	assert_ok(rpkv_submit_append_from(db, "changed", 7, value, sizeof(value), NULL, NULL));
	value[sizeof(value) / 2]++;
	drain(db);
	return db;
}

static void expect_one_report_of_the_loss(rpkv *db)
{
	assert_status(rpkv_sync(db), RPKV_CORRUPT);
	assert_non_null(strstr(rpkv_errmsg(), "leave a lent value unchanged"));
	assert_status(append_seeded(db, "after", 100, 2), RPKV_CORRUPT);
	assert_ok(rpkv_sync(db));
	assert_ok(append_seeded(db, "after", 100, 2));
	assert_ok(rpkv_sync(db));
	assert_ok(find_seeded(db, "before", 100, 1));
	assert_ok(rpkv_check(db, NULL, NULL));
	rpkv_close(db);
}

static void a_lent_value_that_changes_is_reported(void **state)
{
	(void)state;
	expect_one_report_of_the_loss(append_a_value_that_changes());
}

static void a_changed_value_is_reported_when_its_lease_is_full(void **state)
{
	rpkv *db = append_a_value_that_changes();
	const uint64_t changes = counters_of(db).lease_changes;
	const int status = append_seeded(db, "largest", RPKV_DEFAULT_MAX_VALUE, 3);

	(void)state;
	/* A writer whose lease was short holds another, and goes on without the server. */
	assert_true(status == RPKV_CORRUPT || status == RPKV_OK);
	assert_true(counters_of(db).lease_changes > changes);
	expect_one_report_of_the_loss(db);
}

static void a_changed_value_is_reported_after_a_restart(void **state)
{
	rpkv *db = append_a_value_that_changes();

	(void)state;
	assert_true(child_server_restart(&server));
	assert_ok(find_seeded(db, "before", 100, 1));
	expect_one_report_of_the_loss(db);
}

static const struct CMUnitTest unattended[] = {
	SERVER_TEST(a_lent_value_that_changes_is_reported),
	SERVER_TEST(a_changed_value_is_reported_when_its_lease_is_full),
	SERVER_TEST(a_changed_value_is_reported_after_a_restart),
	SERVER_TEST(a_busy_writer_changes_leases_without_the_server),
};

const struct test_table lease_change_tests = {"lease changes", unattended, COUNT_OF(unattended)};

static size_t writers_to_force_a_recall(void)
{
	rpkv *db = open_handle();
	const size_t count = stats_of(db).segments / 4 + 2;

	rpkv_close(db);
	assert_true(count <= MOST_HANDLES);
	return count;
}

/* Each takes a lease by one append. */
static void open_idle_writers(rpkv *writers[], size_t count)
{
	rpkv_options options = store_options;

	options.method = RPKV_METHOD_APM;
	options.reads = RPKV_READS_SERVED;
	for (size_t i = 0; i < count; i++) {
		assert_ok(rpkv_open(store_address, &options, &writers[i]));
		assert_ok(append_seeded(writers[i], numbered_key("turns", i).text, 100, i));
	}
}

/* Across a NIC, an idle handle answers no recall, and is disconnected. It must not notice. */
static void idle_writers_give_way_and_lose_nothing(void **state)
{
	const size_t count = writers_to_force_a_recall();
	rpkv *writers[MOST_HANDLES];
	uint64_t reconnects = 0;

	(void)state;
	open_idle_writers(writers, count);
	for (size_t i = 0; i < count; i++) {
		assert_ok(find_seeded(writers[i], numbered_key("turns", i).text, 100, i));
		assert_ok(append_seeded(writers[i], numbered_key("turns", i).text, 101, i));
		assert_ok(find_seeded(writers[i], numbered_key("turns", i).text, 101, i));
		reconnects += counters_of(writers[i]).reconnects;
		rpkv_close(writers[i]);
	}
	assert_true(has_scheme("shm://") ? reconnects == 0 : reconnects >= 2);
}

static void a_changed_value_is_reported_when_its_lease_is_taken_back(void **state)
{
	const size_t count = writers_to_force_a_recall();
	rpkv *db = append_a_value_that_changes();
	rpkv *writers[MOST_HANDLES];

	(void)state;
	open_idle_writers(writers, count);
	for (size_t i = 0; i < count; i++)
		rpkv_close(writers[i]);
	expect_one_report_of_the_loss(db);
}

static const struct CMUnitTest recalled[] = {
	SERVER_TEST(a_changed_value_is_reported_when_its_lease_is_taken_back),
	SERVER_TEST(idle_writers_give_way_and_lose_nothing),
};

const struct test_table recall_tests = {"recalls", recalled, COUNT_OF(recalled)};
