/* A run of crashes too particular for the simulator to meet in a short run. */
#include "kv/engine/engine.h"
#include "tests/unit/rig.h"

/* Returns where the append ends. */
static uint32_t append_at(struct rig *rig, uint64_t nonce, uint32_t offset, const char *value)
{
	uint8_t *record = (uint8_t *)must_have(rig->peer.window) + offset;
	const uint32_t size = build_record(record, "key", value, RECORD_APPEND);
	struct record header;

	memcpy(&header, record, sizeof(header));
	record_bind_to_lease(&header, record_key(&header, record, rig->store->seed).hash, nonce,
	                     offset);
	memcpy(record, &header, sizeof(header));
	return offset + size;
}

static void a_stamp_from_before_an_interrupted_recovery_does_not_reorder_appends(void **state)
{
	static uint8_t at_crash[SMALL_POOL_BYTES];
	const struct lease_ask ask = {256, LEASE_APPENDS};
	struct rig *rig = *state;
	struct lease_offer offer = {0};
	struct record unstamped;

	assert_true(frame_payload(peer_ask(&rig->peer, FRAME_LEASE, &ask, sizeof(ask)), &offer,
	                          sizeof(offer)));
	append_at(rig, offer.nonce, append_at(rig, offer.nonce, offer.start, "earlier"), "later");

	const size_t first = (size_t)(rig->peer.window - rig->memory) + offer.start;

	/* The first crash keeps only the later append's stamp. */
	memcpy(&unstamped, rig->memory + first, sizeof(unstamped));
	assert_int_equal(frame_at(peer_ask(&rig->peer, FRAME_SYNC, NULL, 0)).status, RPKV_OK);
	memcpy(at_crash, rig->memory, sizeof(at_crash));
	memcpy(at_crash + first, &unstamped, sizeof(unstamped));
	rig_close(rig);
	memcpy(rig->memory, at_crash, sizeof(at_crash));

	/* Recovery stamps both anew, and the second crash keeps only the earlier one's. */
	assert_int_equal(rig_open(rig), RPKV_OK);
	rig_close(rig);
	memcpy(at_crash + first, rig->memory + first, sizeof(struct record));

	struct pool_state raised_ceiling;

	assert_int_equal(meta_slot_read(&rig->layout, POOL_STATE_META_SLOT, &raised_ceiling),
	                 META_SLOT_WHOLE);
	memcpy(rig->memory, at_crash, sizeof(at_crash));
	assert_int_equal(meta_slot_write(&rig->layout, POOL_STATE_META_SLOT, &raised_ceiling), 0);

	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "key", "later"), RPKV_OK);
}

static void a_wrong_hint_for_the_tables_size_is_harmless(void **state)
{
	struct rig *rig = *state;
	struct descriptor descriptor;

	assert_int_equal(write_now(&rig->peer, "key", "value"), RPKV_OK);

	const uint64_t table_bytes = table_used_bytes(&rig->store->table);

	rig_close(rig);
	assert_int_equal(meta_slot_read(&rig->layout, FIRST_DESCRIPTOR_META_SLOT, &descriptor),
	                 META_SLOT_WHOLE);
	descriptor.shard_slots = UINT32_MAX;
	assert_int_equal(meta_slot_write(&rig->layout, FIRST_DESCRIPTOR_META_SLOT, &descriptor), 0);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(rig->store->shard_slots_at_open, UINT32_MAX);
	assert_int_equal(table_used_bytes(&rig->store->table), table_bytes);
	assert_int_equal(read_expecting(&rig->peer, "key", "value"), RPKV_OK);
}

static const uint8_t *held_byte;

static bool holds_one_byte(void *context, const void *address, size_t length)
{
	(void)context;
	return (uintptr_t)held_byte - (uintptr_t)address < length;
}

static int persist_nothing(void *context, const struct span *spans, size_t count)
{
	(void)context, (void)spans, (void)count;
	return 0;
}

static void a_held_lease_keeps_its_end_among_any_number_of_segments(void **state)
{
	const uint32_t segments = 2 * REMEMBERED_LEASES;
	struct plain_memory plain;
	struct layout layout = small_layout(NULL, plain_platform(&plain));
	struct superblock *super = &layout.super;
	struct store *store = NULL;
	struct peer peer;
	char value[SMALL_MAX_VALUE] = {0};
	uint32_t end = 0;

	(void)state;
	layout.platform.persist = persist_nothing;
	super->segment_count = super->extents[0].segments = segments;
	super->mirror_offset = layout_root_bytes(segments);
	super->extents[0].offset = super->mirror_offset + layout_mirror_bytes(segments);
	super->pool_bytes = super->extents[0].offset + segments * SMALL_SEGMENT_BYTES;
	layout.base = must_have(calloc(1, super->pool_bytes));
	assert_int_equal(layout_format(&layout, false), 0);
	assert_int_equal(engine_open(&layout, (struct store_options){0}, &store), RPKV_OK);
	assert_int_equal(peer_open(&peer, store), RPKV_OK);
	memset(value, 'v', sizeof(value) - 1);
	while (store->free_segments > segments / 4)
		assert_int_equal(write_now(&peer, "k", value), RPKV_OK);

	const struct descriptor first = store->segments[0].stored;

	peer_close(&peer);
	engine_close(store);
	held_byte = layout.base + super->extents[0].offset;
	layout.platform.is_client_locked = holds_one_byte;
	assert_int_equal(engine_open(&layout, (struct store_options){0}, &store), RPKV_OK);
	assert_true(lease_find_end(store, first.lease_nonce, &end));
	assert_int_equal(end, first.end);
	engine_close(store);
	free(layout.base);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_held_lease_keeps_its_end_among_any_number_of_segments),
		RIG_TEST(a_wrong_hint_for_the_tables_size_is_harmless),
		RIG_TEST(a_stamp_from_before_an_interrupted_recovery_does_not_reorder_appends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
