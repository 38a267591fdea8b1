/* The engine as a group's primary, with a backup that takes everything at once. */
#include <stdio.h>

#include "kv/log/replicas.h"
#include "kv/wire/ring.h"
#include "kv/write/commit.h"
#include "kv/write/coverage.h"
#include "kv/write/writer.h"
#include "tests/unit/rig.h"

struct idle_backup {
	int64_t budget;
	const struct store *primary;
	int64_t primarys_budget_meanwhile;
};

static void ignore_shipment(void *context, struct buffer *records, uint64_t last)
{
	(void)context, (void)records, (void)last;
}

static void note_budget(void *context, bool needs_min_copies)
{
	struct idle_backup *backup = context;

	(void)needs_min_copies;
	backup->primarys_budget_meanwhile = atomic_load(&backup->primary->budget);
}

static uint64_t locate_no_other_ring(void *context, struct witness_places *places)
{
	(void)context, (void)places;
	return 1;
}

static struct replicas first_term(const struct store *store, struct idle_backup *backup)
{
	static const struct replica_calls calls = {.ship = ignore_shipment,
	                                           .await = note_budget,
	                                           .locate_witnesses = locate_no_other_ring};

	backup->primary = store;
	return (struct replicas){.calls = &calls,
	                         .context = backup,
	                         .term = 1,
	                         .is_open = true,
	                         .has_min_copies = true,
	                         .lease_until_ns = NEVER,
	                         .witness_round = 1,
	                         .least_budget = backup->budget,
	                         .least_segment_bytes = UINT32_MAX};
}

static int put_as_primary(struct store *store, struct idle_backup *backup, const char *key)
{
	struct replicas replicas = first_term(store, backup);
	struct sender sender = {.term = 1};
	struct write write = {.sender = &sender};
	_Alignas(8) uint8_t record[SMALL_MAX_VALUE];
	uint32_t favourite = 0;

	assert_true(write_load(store, record, build_record(record, key, "new", 0), &write));
	store->replicas = &replicas;
	writer_commit(store, &favourite, &write, 1);
	store->replicas = NULL;
	return write.status;
}

static void a_nearly_full_primary_borrows_nothing_for_an_overwrite(void **state)
{
	struct rig *rig = *state;
	struct idle_backup backup = {.budget = INT64_MAX};
	char key[16];

	for (int i = 0; atomic_load(&rig->store->budget) > (int64_t)SMALL_SEGMENT_BYTES; i++) {
		snprintf(key, sizeof(key), "%d", i);
		assert_int_equal(write_now(&rig->peer, key, "old"), RPKV_OK);
	}

	const int64_t budget = atomic_load(&rig->store->budget);

	assert_int_equal(put_as_primary(rig->store, &backup, "0"), RPKV_OK);
	assert_int_equal(backup.primarys_budget_meanwhile, budget);
}

static void an_empty_primary_refuses_what_a_full_backup_cannot_take(void **state)
{
	struct rig *rig = *state;
	struct idle_backup backup = {.budget = 0};

	assert_int_equal(write_now(&rig->peer, "a", "old"), RPKV_OK);
	assert_int_equal(put_as_primary(rig->store, &backup, "a"), RPKV_OK);
	assert_int_equal(put_as_primary(rig->store, &backup, "b"), RPKV_FULL);
}

static void append_through_witness(struct peer *peer, const char *key, const char *value)
{
	struct session *session = &peer->session;
	struct store *store = session->store;
	struct witness_places places;
	struct write write;

	assert_int_equal(coverage_begin(store, &session->sender, session->handle_id,
	                                &session->host.access, &places),
	                 RPKV_OK);

	const struct witness *witness = witness_find(store, session->sender.witness_id);
	uint8_t *ring = witness->segment->base + witness->segment->tail;

	assert_true(write_load(store, ring, build_record(ring, key, value, RECORD_APPEND), &write));
	ring_bind_record(&write.header, write.key.hash, witness->id, 0);
	memcpy(ring, &write.header, sizeof(write.header));
}

/* Nothing polls here. Left in the ring, the append would later undo the handle's next put. */
static void a_returning_handles_appends_come_before_its_requests(void **state)
{
	struct rig *rig = *state;
	struct idle_backup backup = {.budget = INT64_MAX};
	struct replicas replicas = first_term(rig->store, &backup);
	struct peer handle;

	rig->store->replicas = &replicas;
	assert_int_equal(peer_open(&handle, rig->store), RPKV_OK);
	append_through_witness(&handle, "key", "appended");
	peer_close(&handle);
	assert_int_equal(peer_open(&handle, rig->store), RPKV_OK);

	const int found = read_expecting(&handle, "key", "appended");
	const bool ring_is_left = witnesses_are_open(rig->store);

	peer_close(&handle);
	rig->store->replicas = NULL;
	assert_int_equal(found, RPKV_OK);
	assert_false(ring_is_left);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_nearly_full_primary_borrows_nothing_for_an_overwrite),
		RIG_TEST(an_empty_primary_refuses_what_a_full_backup_cannot_take),
		RIG_TEST(a_returning_handles_appends_come_before_its_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
