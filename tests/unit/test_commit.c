/* What a group costs, and what becomes of it when the medium fails. */
#include <errno.h>
#include <stdio.h>

#include "kv/engine/engine.h"
#include "tests/unit/rig.h"

#define SESSIONS 5

static const char *const keys[SESSIONS] = {"a", "b", "c", "d", "e"};

/* Each of several sessions puts one key, in one commit. All must get `status`. */
static void commit_group(struct rig *rig, int status, int error)
{
	struct peer peers[SESSIONS];
	struct commit_queue queue;

	for (size_t i = 0; i < SESSIONS; i++)
		assert_int_equal(peer_open(&peers[i], rig->store), RPKV_OK);
	commit_queue_open(&queue, rig->store);
	for (size_t i = 0; i < SESSIONS; i++) {
		queue_write(&peers[i], keys[i], "new");
		assert_int_equal(peer_execute(&peers[i], &queue), RPKV_OK);
	}
	commit_queue_drain(&queue);
	commit_queue_close(&queue);
	for (size_t i = 0; i < SESSIONS; i++) {
		const struct frame reply = frame_at(peer_reply(&peers[i]));

		peer_close(&peers[i]);
		assert_int_equal(reply.status, status);
		assert_int_equal(reply.detail, status == RPKV_OK ? 1 : error);
	}
}

static void a_group_from_several_sessions_takes_one_persist(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(write_now(&rig->peer, "a", "opens the lease"), RPKV_OK);
	rig->persists = 0;
	commit_group(rig, RPKV_OK, 0);
	assert_int_equal(rig->persists, 1);
	for (size_t i = 0; i < SESSIONS; i++)
		assert_int_equal(read_expecting(&rig->peer, keys[i], "new"), RPKV_OK);
}

/* The medium works again by now, and the store must not trust it. */
static void assert_read_only_until_reopened(struct rig *rig)
{
	const uint64_t persists = rig->persists;
	rpkv_store_stats stats = {0};

	engine_describe(rig->store, &stats);
	assert_true(stats.read_only);
	assert_int_equal(read_expecting(&rig->peer, "a", "old"), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "b", ""), RPKV_NOT_FOUND);
	assert_int_equal(write_now(&rig->peer, "refused", "value"), RPKV_READ_ONLY);
	assert_int_equal(write_now(&rig->peer, "a", NULL), RPKV_READ_ONLY);
	engine_tick(rig->store);
	assert_int_equal(rig->persists, persists);

	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "refused", ""), RPKV_NOT_FOUND);
	assert_int_equal(write_now(&rig->peer, "a", "later"), RPKV_OK);
}

static void a_failed_sync_leaves_the_group_unknown(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(write_now(&rig->peer, "a", "old"), RPKV_OK);
	rig->failing_persist = rig->persists + 1;
	commit_group(rig, RPKV_UNKNOWN, EIO);
	assert_read_only_until_reopened(rig);
}

static void a_failed_write_leaves_the_group_unknown(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(write_now(&rig->peer, "a", "old"), RPKV_OK);
	rig->writes_fail = true;
	commit_group(rig, RPKV_UNKNOWN, ENOSPC);
	rig->writes_fail = false;
	assert_read_only_until_reopened(rig);
}

/* Overwrites one key until that fails. Returns how many writes succeeded. */
static int write_until_failure(struct rig *rig, int *status)
{
	char value[SMALL_MAX_VALUE] = "";
	int done = 0;

	for (*status = RPKV_OK; *status == RPKV_OK; done += *status == RPKV_OK) {
		assert_in_range(done, 0, 1000);
		snprintf(value, sizeof(value), "%600d", done + 1);
		*status = write_now(&rig->peer, "key", value);
	}
	return done;
}

static bool key_holds(struct rig *rig, int number)
{
	const uint8_t *reply = peer_ask(&rig->peer, FRAME_GET, "key", 3);
	char value[SMALL_MAX_VALUE];
	struct item item = {0};
	const uint8_t *body = item_parse(reply, &item);

	if (number == 0)
		return frame_at(reply).status == RPKV_NOT_FOUND;
	snprintf(value, sizeof(value), "%600d", number);
	return item.value_length == strlen(value) &&
	       memcmp(body + item.key_length, value, item.value_length) == 0;
}

/* Far enough to meet the ceiling, the turnover of leases and the cleaner. */
static void whichever_sync_fails_only_an_unknown_write_may_have_happened(void **state)
{
	for (uint64_t nth = 1; nth <= 300; nth++) {
		struct rig *rig = *state;
		int status;

		rig->failing_persist = rig->persists + nth;

		const int done = write_until_failure(rig, &status);

		assert_true(status == RPKV_UNKNOWN || status == RPKV_READ_ONLY);
		assert_true(key_holds(rig, done));
		rig_close(rig);
		assert_int_equal(rig_open(rig), RPKV_OK);
		assert_true(key_holds(rig, done) ||
		            (status == RPKV_UNKNOWN && key_holds(rig, done + 1)));
		rig_teardown(state);
		assert_int_equal(rig_setup(state), 0);
	}
}

/* The metrics' thread calls it, for anyone who asks. */
static void describing_the_store_writes_nothing(void **state)
{
	struct rig *rig = *state;
	rpkv_store_stats stats = {0};

	put_expiring(rig, "fleeting", 1100);
	rig->plain.now_ms = 100000;

	const uint64_t persists = rig->persists;

	engine_describe(rig->store, &stats);
	assert_int_equal(stats.keys, 1);
	assert_int_equal(rig->persists, persists);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(describing_the_store_writes_nothing),
		RIG_TEST(a_group_from_several_sessions_takes_one_persist),
		RIG_TEST(a_failed_sync_leaves_the_group_unknown),
		RIG_TEST(a_failed_write_leaves_the_group_unknown),
		RIG_TEST(whichever_sync_fails_only_an_unknown_write_may_have_happened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
