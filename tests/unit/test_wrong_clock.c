/* Expiries, versions and admission under a clock that is set wrong, and put right. */
#include <stdio.h>

#include "kv/engine/engine.h"
#include "kv/log/stamps.h"
#include "kv/read/scan.h"
#include "kv/read/snapshot.h"
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"
#include "transport/auth/verdict.h"

#define TODAY_MS UINT64_C(1800000000000)
#define DAY_MS INT64_C(86400000)

static void set_clock(struct rig *rig, int64_t wrong_by_ms)
{
	rig->plain.now_ms += (uint64_t)(wrong_by_ms - rig->plain.wrong_by_ms);
	rig->plain.wrong_by_ms = wrong_by_ms;
}

static void reopen(struct rig *rig)
{
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
}

static bool exists(struct rig *rig, const char *key)
{
	return read_expecting(&rig->peer, key, "") == RPKV_OK;
}

static void run_ahead_for_a_moment(struct rig *rig, const char *key, int64_t by_ms)
{
	put_expiring(rig, key, EXPIRY_RELATIVE | 10000);
	set_clock(rig, by_ms);
	assert_false(exists(rig, key));
	set_clock(rig, 0);
}

static void new_expiries_keep_true_time(void **state)
{
	struct rig *rig = *state;

	rig->plain.now_ms = TODAY_MS;
	run_ahead_for_a_moment(rig, "old", DAY_MS);
	put_expiring(rig, "by span", EXPIRY_RELATIVE | 500);
	put_expiring(rig, "by time", TODAY_MS + 500);
	for (int pass = 0; pass < 2; pass++, reopen(rig)) {
		rig->plain.now_ms = TODAY_MS + 499;
		assert_true(exists(rig, "by span") && exists(rig, "by time"));
		assert_false(exists(rig, "old"));
	}
	rig->plain.now_ms++;
	assert_false(exists(rig, "by span") || exists(rig, "by time") || exists(rig, "old"));
	/* What release 1.0 reads still covers all that has expired. */
	assert_true(rig->store->state.time_mark_ms >= TODAY_MS + DAY_MS);
}

static void what_expired_early_is_swept_and_is_in_no_snapshot(void **state)
{
	struct rig *rig = *state;
	const struct key key = key_of("old", 3, rig->store->seed);
	rpkv_store_stats stats;
	struct probe probe;
	struct found found;
	uint64_t id;

	rig->plain.now_ms = TODAY_MS;
	run_ahead_for_a_moment(rig, "old", DAY_MS);
	put_expiring(rig, "new", EXPIRY_RELATIVE | 500);
	assert_int_equal(snapshot_open(rig->store, rig, (struct filter){0}, &id), RPKV_OK);
	read_find(rig->store, &key, &probe, &found);
	assert_false(snapshot_holds(snapshot_find(rig->store, rig, id), &found));
	snapshot_close(rig->store, rig, id);
	sweep_all(rig->store);
	engine_describe(rig->store, &stats);
	assert_int_equal(stats.keys, 1);
}

/*
 * A key that was seen gone stays gone. One that was written since the clock last ran ahead lives
 * exactly its span, as long as the store has a place for the mark that it must retire.
 */
static void any_history_of_the_clock_revives_nothing(void **state)
{
	enum {
		KEYS = 16
	};
	struct rig *rig = *state;
	struct {
		uint64_t end_ms;
		bool gone;
		bool exact;
	} keys[KEYS] = {0};
	uint64_t dice = 7;
	uint64_t exact_reads = 0;

	rig->plain.now_ms = TODAY_MS;
	for (int step = 0; step < 20000; step++) {
		const uint64_t number = seeded_next(&dice) % KEYS;
		const uint64_t choice = seeded_next(&dice) % 100;
		const uint64_t span_ms = 1 + seeded_next(&dice) % 3000;
		char key[8];

		snprintf(key, sizeof(key), "k%d", (int)number);
		rig->plain.now_ms += seeded_next(&dice) % 50;
		if (choice < 25) {
			put_expiring(rig, key, EXPIRY_RELATIVE | span_ms);
			keys[number].end_ms = rig->plain.now_ms + span_ms;
			keys[number].gone = false;
			keys[number].exact = rig->store->marks.current_ms <= rig->plain.now_ms;
		} else if (choice < 27) {
			set_clock(rig, (int64_t)(span_ms << seeded_next(&dice) % 4));
			keys[number].gone |= !exists(rig, key);
			set_clock(rig, 0);
			for (size_t i = 0; i < KEYS; i++)
				keys[i].exact = false;
		} else if (choice < 30) {
			reopen(rig);
		} else {
			const bool found = exists(rig, key);

			assert_false(found && keys[number].gone);
			assert_true(!keys[number].exact ||
			            found == (rig->plain.now_ms < keys[number].end_ms));
			exact_reads += keys[number].exact;
			keys[number].gone = !found;
		}
	}
	assert_true(exact_reads > 3000);
}

static void an_idle_lease_is_taken_back_whatever_the_clock_did(void **state)
{
	struct rig *rig = *state;
	struct peer holders[SMALL_SEGMENTS];
	struct lease_ask ask = {64, LEASE_APPENDS | LEASE_AHEAD};
	size_t count = 0;

	rig->plain.now_ms = TODAY_MS;
	run_ahead_for_a_moment(rig, "old", DAY_MS);
	do
		assert_int_equal(peer_open(&holders[count], rig->store), RPKV_OK);
	while (frame_at(peer_ask(&holders[count++], FRAME_LEASE, &ask, sizeof(ask))).status ==
	       RPKV_OK);
	rig->plain.now_ms += 1000;
	ask.flags = LEASE_APPENDS;
	assert_int_equal(frame_at(peer_ask(&rig->peer, FRAME_LEASE, &ask, sizeof(ask))).status,
	                 RPKV_OK);
	while (count > 0)
		peer_close(&holders[--count]);
}

static uint64_t next_version(struct rig *rig)
{
	uint8_t record[64];
	uint64_t version = 0;

	assert_true(frame_payload(
		peer_ask(&rig->peer, FRAME_WRITE, record, build_record(record, "k", "v", 0)),
		&version, sizeof(version)));
	return version;
}

static void a_restored_pool_goes_on_above_its_source(void **state)
{
	static uint8_t backup[SMALL_POOL_BYTES];
	struct rig *rig = *state;
	uint64_t highest = 0;

	rig->plain.now_ms = TODAY_MS;
	next_version(rig);
	rig_close(rig);
	memcpy(backup, rig->memory, sizeof(backup));
	for (int restore = 0; restore < 3; restore++) {
		for (int open = 0; open < 100; open++) {
			rig->plain.now_ms++;
			assert_int_equal(rig_open(rig), RPKV_OK);
			for (int write = 0; write < 50; write++) {
				const uint64_t version = next_version(rig);

				assert_true(version > highest && version < UINT64_C(1) << 53);
				highest = version;
			}
			rig_close(rig);
		}
		memcpy(rig->memory, backup, sizeof(backup));
	}
}

static void a_copy_leaps_where_the_clock_cannot_part_it_from_its_source(void **state)
{
	struct rig *rig = *state;

	rig->plain.now_ms = TODAY_MS;
	set_clock(rig, 365 * DAY_MS);
	reopen(rig);
	next_version(rig);
	set_clock(rig, 0);

	const uint64_t ceiling = rig->store->stamp_ceiling;
	const uint64_t first = stamps_ceiling_of_copy(rig->store, ceiling);

	assert_true(first >= ceiling + (UINT64_C(1) << 40));
	assert_int_not_equal(stamps_ceiling_of_copy(rig->store, ceiling), first);
}

static void two_images_begin_apart_when_the_clock_is_behind(void **state)
{
	static uint8_t image[SMALL_POOL_BYTES];
	struct rig *rig = *state;

	rig_close(rig);
	memcpy(image, rig->memory, sizeof(image));
	reopen(rig);

	const uint64_t first = next_version(rig);

	rig_close(rig);
	memcpy(rig->memory, image, sizeof(image));
	reopen(rig);
	assert_int_not_equal(next_version(rig), first);
}

static void a_clock_centuries_ahead_does_not_use_up_the_versions(void **state)
{
	struct rig *rig = *state;

	set_clock(rig, 365 * DAY_MS * 1000);
	reopen(rig);
	next_version(rig);
	reopen(rig);
	assert_true(next_version(rig) < UINT64_C(1) << 53);
}

static uint64_t system_ms;

WRAP(uint64_t, clock_wall_ms, void)
{
	return system_ms;
}

static void clients_are_admitted_after_the_clock_is_put_right(void **state)
{
	const struct secret secret = {.present = true, .key = {1}};
	uint8_t greeting[GREETING_BYTES];
	struct gate *gate = NULL;

	(void)state;
	assert_int_equal(gate_open(&secret, &gate), RPKV_OK);
	for (uint64_t i = 0; i < 200000; i++) {
		system_ms = TODAY_MS + i + (i < 190000 ? DAY_MS : 0);
		greeting_make(&secret, greeting);
		assert_int_equal(gate_judge(gate, greeting, &(struct verdict){0}), RPKV_OK);
	}
	assert_int_equal(gate_judge(gate, greeting, &(struct verdict){0}), RPKV_DENIED);
	gate_close(gate);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(new_expiries_keep_true_time),
		RIG_TEST(what_expired_early_is_swept_and_is_in_no_snapshot),
		RIG_TEST(any_history_of_the_clock_revives_nothing),
		RIG_TEST(an_idle_lease_is_taken_back_whatever_the_clock_did),
		RIG_TEST(a_restored_pool_goes_on_above_its_source),
		RIG_TEST(a_copy_leaps_where_the_clock_cannot_part_it_from_its_source),
		RIG_TEST(two_images_begin_apart_when_the_clock_is_behind),
		RIG_TEST(a_clock_centuries_ahead_does_not_use_up_the_versions),
		cmocka_unit_test(clients_are_admitted_after_the_clock_is_put_right),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
