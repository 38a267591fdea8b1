/*
 * Power loss at every persistence point of seeded histories.
 *
 * RPKV_SIM=SEED[,STEPS[,STATES]] sets the first seed, the steps in a history, and how many distinct
 * crash states to reach. With STATES 0, one history runs. Every fourth seed is on a disk, and
 * every third changes its pool's settings.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kv/engine/engine.h"
#include "kv/log/store.h"
#include "tests/sim/audit.h"
#include "tests/sim/history.h"
#include "tests/sim/peer.h"
#include "tests/sim/verdict.h"

#define USUAL_STEPS 600
#define USUAL_STATES 100000

struct settings {
	uint64_t seed;
	uint64_t steps;
	uint64_t states;
};

static struct settings read_settings(void)
{
	struct settings settings = {1, USUAL_STEPS, USUAL_STATES};
	uint64_t *fields[] = {&settings.seed, &settings.steps, &settings.states};
	char *text = getenv("RPKV_SIM");

	for (size_t i = 0; text != NULL && *text != '\0' && i < COUNT_OF(fields); i++) {
		*fields[i] = strtoull(text, &text, 10);
		text += *text == ',';
	}
	return settings;
}

static void no_crash_breaks_a_promise(void **state)
{
	const struct settings settings = read_settings();
	struct history history = {.seed = settings.seed, .steps = settings.steps};
	struct tally tally = {0};

	(void)state;
	do {
		history.disk = history.seed % 4 == 0;
		history.configures = history.seed % 3 == 0;
		if (!history_run(history, &tally))
			fail_msg("%s; repeat with RPKV_SIM=%" PRIu64 ",%" PRIu64 ",0",
			         verdict_text(), history.seed, history.steps);
		history.seed++;
	} while (tally.distinct_states < settings.states);
	printf("# %" PRIu64 " distinct crash states in %" PRIu64 " histories: %" PRIu64
	       " crashes in recovery, %" PRIu64 " restarts, %" PRIu64 " segments cleaned, %" PRIu64
	       " one-sided writes, %" PRIu64 " APM appends, %" PRIu64 " leases taken back\n",
	       tally.distinct_states, history.seed - settings.seed, tally.crashes_in_recovery,
	       tally.restarts, tally.cleaned_segments, tally.lease_writes, tally.silent_appends,
	       tally.leases_taken_back);
	if (settings.steps >= USUAL_STEPS && settings.states >= USUAL_STATES) {
		assert_true(tally.crashes_in_recovery > 0 && tally.restarts > 0);
		assert_true(tally.silent_appends > 0 && tally.leases_taken_back > 0);
		assert_true(tally.cleaned_segments > 0 && tally.reads_beside_commits > 0);
		assert_true(tally.histories_followed > 0 && tally.grown_pools > 0);
	}
	tally_free(&tally);
}

/* Unsabotaged, these histories are among those that pass above. */
static void each_kind_of_dropped_persist_is_noticed(void **state)
{
	struct tally tally = {0};

	(void)state;
	for (enum sabotage sabotage = SABOTAGE_NONE + 1; sabotage < SABOTAGE_KINDS; sabotage++)
		if (history_run((struct history){1, USUAL_STEPS, false, sabotage, false}, &tally))
			fail_msg("sabotage %d went unnoticed", sabotage);
	assert_false(history_run(
		(struct history){4, USUAL_STEPS, true, SABOTAGE_WRITTEN_RECORDS, false}, &tally));
	tally_free(&tally);
}

struct creation {
	struct device device;
	struct device after;
	uint64_t pools;
	uint64_t non_pools;
};

static void crash_creation(void *observer)
{
	struct creation *creation = observer;
	uint8_t *root = creation->after.visible;

	for (uint64_t seed = 0; seed < (uint64_t)50 * CRASH_KINDS; seed++) {
		struct model empty = {0};

		device_crash(&creation->device, seed % CRASH_KINDS, seed, &creation->after);
		if (!is_superblock(root))
			memcpy(root, root + PAGE_BYTES, PAGE_BYTES);
		if (!is_superblock(root)) {
			creation->non_pools++;
			continue;
		}

		struct store *store = audit_open(&creation->after);

		if (store == NULL)
			return;
		audit_contents(store, &empty, VIEW_RECOVERED);
		engine_close(store);
		creation->pools++;
	}
}

static void a_half_made_pool_is_no_pool_or_an_empty_one(void **state)
{
	static struct creation creation;
	struct device *device = &creation.device;

	(void)state;
	verdict_clear();
	for (size_t atom = WORD_BYTES; atom <= SECTOR_BYTES; atom *= SECTOR_BYTES / WORD_BYTES) {
		struct layout layout = small_layout(device->visible, device_platform(device));

		memset(device->visible, 0x5a, SMALL_POOL_BYTES);
		memset(device->durable, 0x5a, SMALL_POOL_BYTES);
		device->atom_bytes = atom;
		device->before_persist = crash_creation;
		device->observer = &creation;
		assert_int_equal(layout_format(&layout, false), 0);
		assert_true(is_superblock(device->durable));
		assert_true(is_superblock(device->durable + layout.super.mirror_offset));
	}
	assert_string_equal(verdict_text(), "");
	assert_true(creation.pools > 0 && creation.non_pools > 0);
}

/* Or damage to a record would later meet a damaged entry, and could not be traced. */
static void a_rebuilt_index_is_durable(void **state)
{
	static struct device device = {.atom_bytes = WORD_BYTES};
	struct layout layout = small_layout(device.visible, device_platform(&device));
	const size_t first_entry = SMALL_LOG_START + SMALL_SEGMENT_BYTES - sizeof(struct entry);
	struct record header = {.stamp = STAMP_PENDING, .key_length = 1, .kind = RECORD_VALUE};
	uint8_t record[sizeof(header) + 8];
	struct peer peer;

	(void)state;
	assert_int_equal(layout_format(&layout, false), 0);

	struct store *store = audit_open(&device);

	record_build(record, &header, 0, "k", NULL);
	peer_open(&peer, store);
	assert_int_equal(frame_at(peer_ask(&peer, FRAME_WRITE, record, sizeof(record))).status,
	                 RPKV_OK);
	peer_close(&peer);
	engine_close(store);

	const uint8_t good = device.durable[first_entry];

	device.durable[first_entry] = device.visible[first_entry] = good ^ 1;
	engine_close(audit_open(&device));
	assert_int_equal(device.durable[first_entry], good);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_half_made_pool_is_no_pool_or_an_empty_one),
		cmocka_unit_test(a_rebuilt_index_is_durable),
		cmocka_unit_test(each_kind_of_dropped_persist_is_noticed),
		cmocka_unit_test(no_crash_breaks_a_promise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
