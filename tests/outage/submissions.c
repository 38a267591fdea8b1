/* What becomes of submissions when their server hangs, dies and returns. */
#include <string.h>

#include "kv/base/clock.h"
#include "tests/outage/stage.h"

enum {
	IMPATIENT_MS = 2000,
	SENDING_MS = 300,
};

struct outcome {
	bool known;
	int status;
	uint64_t at_ns;
	char value[16];
};

static void record(void *context, const rpkv_result *result)
{
	struct outcome *outcome = context;
	*outcome =
		(struct outcome){.known = true, .status = result->status, .at_ns = clock_now_ns()};
	if (result->value != NULL && result->value_len < sizeof(outcome->value))
		memcpy(outcome->value, result->value, result->value_len);
}

static void submit_get(rpkv *db, const char *key, struct outcome *outcome)
{
	assert_ok(rpkv_submit_get(db, key, strlen(key), record, outcome));
}

static void submit_put(rpkv *db, const char *key, const char *value, struct outcome *outcome)
{
	assert_ok(rpkv_submit_put(db, key, strlen(key), value, strlen(value), record, outcome));
}

static void await(rpkv *db, const struct outcome *outcome)
{
	while (!outcome->known)
		assert_ok(rpkv_poll(db, -1));
}

static int start(void **state, enum rpkv_method method, uint32_t timeout_ms)
{
	rpkv_options options = store_options;
	rpkv *db = NULL;
	options.method = method;
	/* These scenes need gets that wait for the server. */
	options.reads = RPKV_READS_SERVED;
	options.timeout_ms = timeout_ms;
	if (!child_server_restart(&server))
		return -1;
	/* Opening has the same timeout, which a busy machine may exceed. */
	int status = RPKV_TIMEOUT;
	for (uint32_t ms = 0; status == RPKV_TIMEOUT && ms < PATIENT_MS; ms += timeout_ms)
		status = rpkv_open(server.address, &options, &db);
	assert_ok(status);
	*state = db;
	return 0;
}

static int start_patient(void **state)
{
	return start(state, RPKV_METHOD_AUTO, PATIENT_MS);
}

static int start_impatient(void **state)
{
	return start(state, RPKV_METHOD_AUTO, IMPATIENT_MS);
}

static int start_with_apm_if_offered(void **state)
{
	return start(state, is_one_sided() ? RPKV_METHOD_APM : RPKV_METHOD_AUTO, PATIENT_MS);
}

static int finish(void **state)
{
	rpkv_close(*state);
	return clear_stage(state);
}

static void get_never_sees_a_put_submitted_after_it(void **state)
{
	rpkv *db = *state;
	struct outcome get = {0}, bystander = {0}, put = {0};
	assert_ok(put_text(db, "overtaken", "earlier"));
	assert_ok(put_text(db, "bystander", "untouched"));

	assert_true(child_server_pause(&server));
	submit_get(db, "overtaken", &get);
	submit_get(db, "bystander", &bystander);
	submit_put(db, "overtaken", "later", &put);
	assert_ok(rpkv_poll(db, SENDING_MS));
	assert_int_equal(rpkv_pending(db), 3);
	assert_true(child_server_restart(&server));

	/* The handle cannot tell this from a server that applied its put and died unheard. */
	rpkv *stand_in = open_handle();
	assert_ok(put_text(stand_in, "overtaken", "later"));
	rpkv_close(stand_in);

	drain(db);
	assert_string_not_equal(get.value, "later");
	assert_status(get.status, RPKV_IO);
	assert_status(put.status, RPKV_UNKNOWN);
	assert_ok(bystander.status);
	assert_string_equal(bystander.value, "untouched");
}

/* On a slow machine it may run out of time too, but only out of its own. */
static void assert_had_its_time(const struct outcome *outcome, uint64_t submitted_ns)
{
	if (outcome->at_ns - submitted_ns < IMPATIENT_MS * NS_PER_MS)
		assert_status(outcome->status, RPKV_NOT_FOUND);
	else
		assert_true(outcome->status == RPKV_NOT_FOUND || outcome->status == RPKV_TIMEOUT);
}

static void outlive_an_older_timeout(rpkv *db, bool (*go_away)(struct child_server *),
                                     bool (*come_back)(struct child_server *))
{
	struct outcome older = {0}, later = {0};
	assert_true(go_away(&server));
	submit_get(db, "absent", &older);
	assert_ok(rpkv_poll(db, IMPATIENT_MS * 3 / 4));
	const uint64_t submitted_ns = clock_now_ns();
	submit_get(db, "absent too", &later);
	await(db, &older);
	assert_true(come_back(&server));
	drain(db);
	assert_status(older.status, RPKV_TIMEOUT);
	assert_had_its_time(&later, submitted_ns);
}

static void timeout_at_a_hung_server_spares_later_operations(void **state)
{
	outlive_an_older_timeout(*state, child_server_pause, child_server_resume);
}

static void timeout_at_a_dead_server_spares_later_operations(void **state)
{
	outlive_an_older_timeout(*state, child_server_kill, child_server_start);
}

static void assert_outcome_is_true(rpkv *db, const struct outcome *write, const char *key,
                                   const char *value)
{
	const int found = find_text(db, key, value);
	if (write->status == RPKV_UNKNOWN)
		assert_true(found == RPKV_OK || found == RPKV_NOT_FOUND);
	else
		assert_status(found, write->status == RPKV_OK ? RPKV_OK : RPKV_NOT_FOUND);
}

/* By APM both land in the lease and are flushed, but recovery ends the lease at the put. */
static void append_behind_an_unanswered_put_is_durable_if_it_says_so(void **state)
{
	rpkv *db = *state;
	struct outcome put = {0}, append = {0};
	rpkv_handle_counters paths;
	assert_ok(append_text(db, "takes a lease", "v"));
	rpkv_counters(db, &paths, sizeof(paths));
	assert_int_equal(paths.apm_appends, is_one_sided());

	assert_true(child_server_pause(&server));
	submit_put(db, "ahead", "put", &put);
	assert_ok(rpkv_submit_append(db, "behind", 6, "appended", 8, record, &append));
	assert_ok(rpkv_poll(db, 3 * SENDING_MS));
	assert_false(put.known);
	assert_true(child_server_restart(&server));
	drain(db);

	rpkv *reader = open_handle();
	assert_ok(rpkv_sync(reader));
	assert_ok(find_text(reader, "takes a lease", "v"));
	assert_outcome_is_true(reader, &put, "ahead", "put");
	assert_outcome_is_true(reader, &append, "behind", "appended");
	rpkv_close(reader);
}

static const struct CMUnitTest tests[] = {
	cmocka_unit_test_setup_teardown(get_never_sees_a_put_submitted_after_it, start_patient,
                                        finish),
	cmocka_unit_test_setup_teardown(timeout_at_a_hung_server_spares_later_operations,
                                        start_impatient, finish),
	cmocka_unit_test_setup_teardown(timeout_at_a_dead_server_spares_later_operations,
                                        start_impatient, finish),
	cmocka_unit_test_setup_teardown(append_behind_an_unanswered_put_is_durable_if_it_says_so,
                                        start_with_apm_if_offered, finish),
};

const struct test_table submission_tests = {"submissions", tests, COUNT_OF(tests)};
