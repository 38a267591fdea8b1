/* Snapshots against the clock, and against each other. */
#include "kv/read/snapshot_walk.h"
#include "tests/unit/rig.h"

static struct snapshot *open_snapshot(struct rig *rig, const void *owner, const char *prefix,
                                      bool keys_only)
{
	const struct filter filter = {(const uint8_t *)prefix, strlen(prefix), keys_only, 0};
	uint64_t id;

	if (snapshot_open(rig->store, owner, filter, &id) != RPKV_OK)
		return NULL;
	return snapshot_find(rig->store, owner, id);
}

/* Returns how many keys it gave, or -1 if it failed. */
static int count_keys(struct rig *rig, struct snapshot *snapshot)
{
	struct listing listing = {0};
	struct buffer out = {0};
	int count = 0;

	while (listing.position != SCAN_END && count == 0)
		count = snapshot_step(rig->store, snapshot, KIB, &listing, &out) == RPKV_OK ? 0
		                                                                            : -1;
	for (; count >= 0 && buffer_length(&out) > 0; count++)
		buffer_consume(&out, frame_at(buffer_data(&out)).length);
	buffer_free(&out);
	return count;
}

static void keys_that_expire_meanwhile_stay_in_it(void **state)
{
	struct rig *rig = *state;

	put_expiring(rig, "already", 1100);
	put_expiring(rig, "swept", 1300);
	put_expiring(rig, "unswept", 1500);
	put_expiring(rig, "replaced", 1500);
	rig->plain.now_ms = 1200;

	struct snapshot *snapshot = open_snapshot(rig, &rig->peer.session, "", false);

	rig->plain.now_ms = 1400;
	sweep_all(rig->store);
	rig->plain.now_ms = 1600;
	assert_int_equal(write_now(&rig->peer, "replaced", "new"), RPKV_OK);
	assert_int_equal(count_keys(rig, snapshot), 3);
	assert_int_equal(read_expecting(&rig->peer, "unswept", ""), RPKV_NOT_FOUND);
}

static void only_what_it_asked_for_is_kept_aside(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(write_now(&rig->peer, "wanted", "a value that is not wanted"), RPKV_OK);
	assert_int_equal(write_now(&rig->peer, "other", "old"), RPKV_OK);

	struct snapshot *snapshot = open_snapshot(rig, &rig->peer.session, "want", true);

	assert_int_equal(write_now(&rig->peer, "other", "new"), RPKV_OK);
	assert_int_equal(write_now(&rig->peer, "wanted", NULL), RPKV_OK);
	assert_int_equal(buffer_length(&snapshot->preimages),
	                 sizeof(struct frame) + sizeof(struct item) + 8);
	assert_int_equal(count_keys(rig, snapshot), 1);
}

static void a_stalled_reader_makes_way(void **state)
{
	struct rig *rig = *state;
	struct snapshot *stalled = open_snapshot(rig, rig, "", false);
	struct snapshot *latest = NULL;

	rig->plain.now_ms += 29000;
	for (int i = 0; i < 7; i++)
		assert_non_null(latest = open_snapshot(rig, &rig->peer.session, "", false));
	assert_null(open_snapshot(rig, &rig->peer.session, "", false));
	rig->plain.now_ms += 1000;
	assert_non_null(open_snapshot(rig, &rig->peer.session, "", false));
	assert_null(open_snapshot(rig, &rig->peer.session, "", false));
	assert_int_equal(count_keys(rig, stalled), -1);
	assert_non_null(strstr(rpkv_errmsg(), "unread"));
	assert_int_equal(count_keys(rig, latest), 0);
	snapshot_close(rig->store, rig, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(keys_that_expire_meanwhile_stay_in_it),
		RIG_TEST(only_what_it_asked_for_is_kept_aside),
		RIG_TEST(a_stalled_reader_makes_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
