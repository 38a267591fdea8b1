/* Submissions, callbacks and the pollable descriptor. */
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/client/suite.h"

enum {
	SUBMISSIONS = 100,
};

struct outcome {
	size_t calls;
	size_t position; /* among the test's callbacks */
	int status;
	uint64_t version;
};

static struct outcome outcomes[SUBMISSIONS];
static size_t callbacks;

static void forget_outcomes(void)
{
	memset(outcomes, 0, sizeof(outcomes));
	callbacks = 0;
}

static void note_outcome(void *context, const rpkv_result *result)
{
	struct outcome *outcome = context;
	outcome->calls++;
	outcome->position = callbacks++;
	outcome->status = result->status;
	outcome->version = result->version;
}

/* The value is gone when this returns, so the submission must have copied it. */
static int submit_put(rpkv *db, const char *key, size_t number)
{
	char value[64];
	seeded_fill(value, sizeof(value), number);
	int status = rpkv_submit_put(db, key, strlen(key), value, sizeof(value), note_outcome,
	                             &outcomes[number]);
	explicit_bzero(value, sizeof(value));
	return status;
}

static void assert_succeeded_in_order(size_t count)
{
	assert_int_equal(callbacks, count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(outcomes[i].calls, 1);
		assert_int_equal(outcomes[i].position, i);
		assert_ok(outcomes[i].status);
	}
}

static void callbacks_run_once_in_order_and_only_in_poll(void **state)
{
	rpkv *db = *state;
	forget_outcomes();
	for (size_t i = 0; i < SUBMISSIONS; i++)
		assert_ok(submit_put(db, numbered_key("queued", i).text, i));
	assert_int_equal(callbacks, 0);
	assert_int_equal(rpkv_pending(db), SUBMISSIONS);
	drain(db);
	assert_ok(rpkv_poll(db, -1));
	assert_succeeded_in_order(SUBMISSIONS);
	for (size_t i = 0; i < SUBMISSIONS; i++)
		assert_ok(find_seeded(db, numbered_key("queued", i).text, 64, i));
}

static void versions_of_a_key_rise(void **state)
{
	rpkv *db = *state;
	forget_outcomes();
	for (size_t i = 0; i < 20; i++)
		assert_ok(submit_put(db, "versioned", i));
	assert_ok(rpkv_submit_get(db, "versioned", 9, note_outcome, &outcomes[20]));
	drain(db);
	assert_succeeded_in_order(21);
	for (size_t i = 1; i < 20; i++)
		assert_true(outcomes[i].version > outcomes[i - 1].version);
	assert_int_equal(outcomes[20].version, outcomes[19].version);
}

static void full_queue_says_again(void **state)
{
	rpkv *db = open_with_depth(8);
	forget_outcomes();
	for (size_t i = 0; i < 8; i++)
		assert_ok(submit_put(db, "fits", i));
	assert_status(submit_put(db, "overflows", 8), RPKV_AGAIN);
	assert_ok(find_seeded(db, "fits", 64, 7));
	drain(db);
	assert_succeeded_in_order(8);
	assert_status(find_text(*state, "overflows", ""), RPKV_NOT_FOUND);

	assert_ok(submit_put(db, "overflows", 8));
	drain(db);
	assert_succeeded_in_order(9);
	rpkv_close(db);
}

static void blocking_call_queues_behind_and_runs_no_callback(void **state)
{
	rpkv *db = *state;
	forget_outcomes();
	for (size_t i = 0; i < 10; i++)
		assert_ok(submit_put(db, "behind", i));
	assert_ok(find_seeded(db, "behind", 64, 9));
	assert_ok(submit_put(db, "behind", 10));
	assert_ok(put_text(db, "behind", "blocking"));
	assert_int_equal(callbacks, 0);
	drain(db);
	assert_succeeded_in_order(11);
	assert_ok(find_text(db, "behind", "blocking"));
}

static void submit_the_next(void *context, const rpkv_result *result)
{
	assert_ok(result->status);
	if (++callbacks < 20)
		assert_ok(rpkv_submit_put(context, "chain", 5, &callbacks, sizeof(callbacks),
		                          submit_the_next, context));
}

static void callback_may_submit(void **state)
{
	rpkv *db = *state;
	forget_outcomes();
	assert_ok(rpkv_submit_put(db, "chain", 5, "", 0, submit_the_next, db));
	drain(db);
	assert_int_equal(callbacks, 20);
	size_t last = 19;
	assert_ok(find_bytes(db, "chain", 5, &last, sizeof(last)));
}

static void descriptor_drives_an_epoll_loop(void **state)
{
	rpkv *db = *state;
	forget_outcomes();
	int descriptor = rpkv_fd(db);
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event event = {.events = EPOLLIN};
	assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event), 0);

	for (size_t i = 0; i < SUBMISSIONS; i++) {
		assert_ok(submit_put(db, "polled", i));
		while (i % 10 == 9 && rpkv_pending(db) > 0) {
			/* Shorter than the operations' deadline, which would also wake it. */
			assert_int_equal(epoll_wait(epoll, &event, 1, 20000), 1);
			assert_ok(rpkv_poll(db, 0));
		}
	}
	assert_succeeded_in_order(SUBMISSIONS);
	assert_int_equal(rpkv_fd(db), descriptor);

	/* A few stale wake-ups are harmless, but one that stays would spin the caller's loop. */
	for (int wakeups = 0; epoll_wait(epoll, &event, 1, 0) == 1; wakeups++) {
		assert_in_range(wakeups, 0, 20);
		assert_ok(rpkv_poll(db, 0));
	}
	close(epoll);
}

static void close_runs_no_callback(void **state)
{
	rpkv *db = open_handle();
	forget_outcomes();
	for (size_t i = 0; i < 10; i++)
		assert_ok(submit_put(db, "abandoned", i));
	rpkv_close(db);
	assert_int_equal(callbacks, 0);
	assert_ok(put_text(*state, "after close", "served"));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(callbacks_run_once_in_order_and_only_in_poll),
	CLIENT_TEST(versions_of_a_key_rise),
	CLIENT_TEST(full_queue_says_again),
	CLIENT_TEST(blocking_call_queues_behind_and_runs_no_callback),
	CLIENT_TEST(callback_may_submit),
	CLIENT_TEST(descriptor_drives_an_epoll_loop),
	CLIENT_TEST(close_runs_no_callback),
};

const struct test_table pipeline_tests = {"pipeline", tests, COUNT_OF(tests)};
