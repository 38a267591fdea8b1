/* Additions to one key share a commit, and each sees the writes before it. */
#include "tests/unit/rig.h"

#define KEY "n"

/* What one session sends, and what it must hear. */
struct step {
	bool adds;
	const char *value; /* unless it adds; NULL deletes */
	int64_t amount;
	int status;
	int64_t sum;
};

#define PUT(text) ((struct step){.value = (text)})
#define DELETE PUT(NULL)
#define ADD(by, result) ((struct step){.adds = true, .amount = (by), .sum = (result)})
#define REFUSED(by, why) ((struct step){.adds = true, .amount = (by), .status = (why)})

static void queue_step(struct peer *peer, const struct step *step)
{
	if (!step->adds) {
		queue_write(peer, KEY, step->value);
		return;
	}

	uint8_t *payload =
		peer_begin(peer, FRAME_ADD, sizeof(step->amount) + strlen(KEY), strlen(KEY));

	memcpy(payload, &step->amount, sizeof(step->amount));
	copy_bytes(payload + sizeof(step->amount), KEY, strlen(KEY));
}

static void assert_one_commit(struct rig *rig, const struct step *steps, size_t count,
                              const char *final_value)
{
	struct peer *peers = must_have(calloc(count, sizeof(*peers)));
	struct commit_queue queue;

	assert_int_equal(write_now(&rig->peer, "other", "opens the lease"), RPKV_OK);
	rig->persists = 0;
	commit_queue_open(&queue, rig->store);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(peer_open(&peers[i], rig->store), RPKV_OK);
		queue_step(&peers[i], &steps[i]);
		assert_int_equal(peer_execute(&peers[i], &queue), RPKV_OK);
	}
	commit_queue_drain(&queue);
	commit_queue_close(&queue);
	assert_int_equal(rig->persists, 1);
	for (size_t i = 0; i < count; i++) {
		const uint8_t *reply = peer_reply(&peers[i]);
		int64_t sum = 0;

		assert_int_equal(frame_at(reply).status, steps[i].status);
		assert_true(frame_payload(reply, &sum, sizeof(sum)));
		if (steps[i].adds)
			assert_int_equal(sum, steps[i].sum);
		peer_close(&peers[i]);
	}
	free(peers);
	assert_int_equal(read_expecting(&rig->peer, KEY, final_value), RPKV_OK);
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, KEY, final_value), RPKV_OK);
}

static void additions_from_several_sessions_take_one_persist(void **state)
{
	const struct step fresh[] = {ADD(1, 1), ADD(9, 10), ADD(-25, -15), ADD(0, -15)};
	const struct step stored[] = {ADD(15, 0), ADD(1000000000000, 1000000000000)};

	assert_one_commit(*state, fresh, COUNT_OF(fresh), "-15");
	assert_one_commit(*state, stored, COUNT_OF(stored), "1000000000000");
}

static void an_addition_sees_a_put_in_its_commit(void **state)
{
	const struct step steps[] = {ADD(1, 1), PUT("40"), ADD(1, 41), ADD(1, 42)};

	assert_one_commit(*state, steps, COUNT_OF(steps), "42");
}

static void an_addition_sees_a_delete_in_its_commit(void **state)
{
	struct rig *rig = *state;
	const struct step steps[] = {DELETE, ADD(2, 2), DELETE, DELETE, ADD(3, 3), ADD(1, 4)};

	assert_int_equal(write_now(&rig->peer, KEY, "100"), RPKV_OK);
	assert_one_commit(rig, steps, COUNT_OF(steps), "4");
}

static void a_refused_addition_changes_nothing(void **state)
{
	struct rig *rig = *state;
	const struct step steps[] = {REFUSED(INT64_MAX, RPKV_INVALID),
	                             ADD(1, 6),
	                             REFUSED(INT64_MAX, RPKV_INVALID),
	                             ADD(1, 7),
	                             PUT("text"),
	                             REFUSED(1, RPKV_UNSUPPORTED),
	                             REFUSED(1, RPKV_UNSUPPORTED),
	                             PUT("-1"),
	                             REFUSED(INT64_MIN, RPKV_INVALID),
	                             ADD(-INT64_MAX, INT64_MIN),
	                             REFUSED(-1, RPKV_INVALID)};

	assert_int_equal(write_now(&rig->peer, KEY, "5"), RPKV_OK);
	assert_one_commit(rig, steps, COUNT_OF(steps), "-9223372036854775808");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(additions_from_several_sessions_take_one_persist),
		RIG_TEST(an_addition_sees_a_put_in_its_commit),
		RIG_TEST(an_addition_sees_a_delete_in_its_commit),
		RIG_TEST(a_refused_addition_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
