/* One-sided gets over a NIC that executes each read exactly when a test says so. */
#include "client/remote/lookup.h"
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"

enum region_name {
	REGION_TABLE,
	REGION_POOL,
	REGION_COUNTS,
	REGIONS,
};

/* The order in which a lookup posts the reads of its first round. */
enum {
	READ_OF_HEAD,
	READ_OF_BUCKETS,
};

static struct {
	struct rig *rig;
	struct link link;
	struct window windows[REGIONS];
	const uint8_t *bases[REGIONS];
	struct {
		const uint8_t *source;
		uint8_t *target;
		size_t length; /* 0 once it is executed */
	} reads[MOST_ROUND_READS];
	size_t read_count;
	uint64_t tickets;
	bool counts_changes;

	struct direct direct;
	struct lookup *lookup;
	struct lookups lookups;
	struct wanted_key wanted;
	struct lookup_news news;
	char answer[32];
} scene;

/* No real pool is this small. */
WRAP(int, superblock_check, const struct superblock *super)
{
	(void)super;
	return RPKV_OK;
}

static int attach(struct link *link, const struct region_key *key, struct window **window)
{
	(void)link;
	*window = &scene.windows[key->bytes[0]];
	return RPKV_OK;
}

static void detach(struct link *link, struct window *window)
{
	(void)link, (void)window;
}

static int post_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                     size_t length, size_t *taken, uint64_t *ticket)
{
	(void)link;
	assert_true(scene.read_count < MOST_ROUND_READS);
	scene.reads[scene.read_count].source = scene.bases[window - scene.windows] + offset;
	scene.reads[scene.read_count].target = bytes;
	scene.reads[scene.read_count++].length = *taken = length;
	*ticket = ++scene.tickets;
	return RPKV_OK;
}

static int show(void *context, struct view *view, struct view_extras *extras)
{
	(void)context, (void)extras;
	view->table_key[0] = REGION_TABLE;
	view->pool_key[0] = REGION_POOL;
	if (scene.counts_changes) {
		extras->change_counts_key[0] = REGION_COUNTS;
		extras->change_count_bits = scene.rig->store->table.change_count_bits;
	}
	return RPKV_OK;
}

/* Without `counts_changes` the server is one of release 1.0. */
static void begin_scene(struct rig *rig, bool counts_changes)
{
	static const struct one_sided nic = {.attach = attach, .detach = detach, .read = post_read};
	static const struct transport transport = {.one_sided = &nic};
	struct table *table = &rig->store->table;

	memset(&scene, 0, sizeof(scene));
	scene.rig = rig;
	scene.link.transport = &transport;
	scene.counts_changes = counts_changes;
	if (counts_changes)
		assert_int_equal(table_count_changes(table), RPKV_OK);
	scene.bases[REGION_TABLE] = (const uint8_t *)table->shards;
	scene.bases[REGION_POOL] = rig->memory;
	scene.bases[REGION_COUNTS] = (const uint8_t *)(uintptr_t)table->change_counts;
	scene.windows[REGION_TABLE].length = table->mapped_bytes;
	scene.windows[REGION_POOL].length = sizeof(rig->memory);
	scene.windows[REGION_COUNTS].length = table_change_counts_bytes(table);

	assert_int_equal(write_now(&rig->peer, "a", "old"), RPKV_OK);
	assert_int_equal(write_now(&rig->peer, "b", "old"), RPKV_OK);
	rig->peer.session.host.show = show;
	rig->peer.session.abilities = HELLO_TAKES_VIEW_EXTRAS;
	assert_int_equal(direct_attach(&scene.direct, &scene.link,
	                               peer_ask(&rig->peer, FRAME_VIEW, NULL, 0)),
	                 RPKV_OK);
	assert_int_equal(lookups_open(&scene.lookups, 1), RPKV_OK);
	scene.lookup = scene.lookups.ring;
}

static int end_scene(void **state)
{
	direct_detach(&scene.direct);
	lookups_free(&scene.lookups);
	return rig_teardown(state);
}

static void execute(size_t number)
{
	copy_bytes(scene.reads[number].target, scene.reads[number].source,
	           scene.reads[number].length);
	scene.reads[number].length = 0;
}

/* Executes the reads that are left, and lets the lookup post its next round. */
static void end_round(void)
{
	while (scene.read_count > 0)
		execute(--scene.read_count);
	assert_int_equal(
		lookup_step(scene.lookup, &scene.direct, &scene.wanted, scene.tickets, &scene.news),
		RPKV_OK);
}

static void begin_get(const char *key)
{
	scene.wanted.key = key_of(key, strlen(key), scene.rig->store->seed);
	scene.lookup->stage = LOOKUP_IDLE;
	scene.news.round_trips = 0;
	end_round();
}

/* The value, or "absent", or "given up". */
static const char *finish_get(void)
{
	struct item item = {0};

	while (lookup_is_reading(scene.lookup)) {
		assert_true(scene.news.round_trips < 100);
		end_round();
	}
	if (scene.lookup->stage == LOOKUP_GIVEN_UP)
		return "given up";

	const uint8_t *frame = buffer_data(&scene.lookup->item);
	const uint8_t *key = item_parse(frame, &item);

	if (frame_at(frame).status != RPKV_OK)
		return frame_at(frame).status == RPKV_NOT_FOUND ? "absent" : "damaged";
	if (key == NULL)
		return "malformed";
	memcpy(scene.answer, key + item.key_length, item.value_length);
	scene.answer[item.value_length] = '\0';
	return scene.answer;
}

static const char *get(const char *key)
{
	begin_get(key);
	return finish_get();
}

static void expect_get(const char *key, const char *answer, uint32_t round_trips)
{
	assert_string_equal(get(key), answer);
	assert_int_equal(scene.news.round_trips, round_trips);
}

static void round_trips_are_few(void **state)
{
	struct rig *rig = *state;

	begin_scene(rig, true);
	expect_get("c", "absent", 2);
	expect_get("a", "old", 2);
	expect_get("a", "old", 1);
	assert_int_equal(write_now(&rig->peer, "b", "new"), RPKV_OK);
	expect_get("a", "old", 1);
	assert_int_equal(write_now(&rig->peer, "a", "new"), RPKV_OK);
	expect_get("a", "new", 2);
	assert_int_equal(write_now(&rig->peer, "a", NULL), RPKV_OK);
	expect_get("a", "absent", 2);
}

static void (*in_mid_batch)(void);

WRAP(void, table_insert, struct table *table, uint64_t hash, uint64_t slot)
{
	if (in_mid_batch != NULL)
		in_mid_batch();
	in_mid_batch = NULL;
	REAL(table_insert)(table, hash, slot);
}

/* Key "a" has its new slot by now, so a reader may have seen part of the batch. */
static void read_the_rest_of_the_batch(void)
{
	assert_string_equal(get("b"), "given up");
	assert_string_equal(get("c"), "given up");
}

static void read_during_a_batch(struct rig *rig)
{
	uint8_t records[3 * 64];
	uint32_t length = build_record(records, "a", "new", RECORD_CONTINUES);

	assert_string_equal(get("b"), "old");
	length += build_record(records + length, "c", "new", RECORD_CONTINUES);
	length += build_record(records + length, "b", "new", 0);
	in_mid_batch = read_the_rest_of_the_batch;
	assert_int_equal(frame_at(peer_ask(&rig->peer, FRAME_WRITE, records, length)).status,
	                 RPKV_OK);
	assert_null(in_mid_batch);
	assert_string_equal(get("b"), "new");
}

static void no_part_of_a_batch_is_seen(void **state)
{
	begin_scene(*state, true);
	read_during_a_batch(*state);
}

static void nor_on_a_server_of_release_1_0(void **state)
{
	begin_scene(*state, false);
	read_during_a_batch(*state);
}

/* As when a growing shard has taken its slots out, after its head was read. */
static void an_absence_is_confirmed(void **state)
{
	struct rig *rig = *state;

	begin_scene(rig, true);
	begin_get("a");
	execute(READ_OF_HEAD);

	struct shard *shard = table_shard(&rig->store->table, scene.wanted.key.hash);
	struct probe probe = probe_start(&rig->store->table, scene.wanted.key.hash);
	const uint64_t slot = probe_next(&probe);

	shard_begin(shard);
	probe_replace(&probe, 0);
	end_round();
	probe_replace(&probe, slot);
	shard_end(shard);
	assert_string_equal(finish_get(), "old");
}

/*
 * The words of one read are taken at different times, so a head may pair a version with any width.
 */
static void a_width_is_not_trusted_with_its_version(void **state)
{
	struct rig *rig = *state;

	begin_scene(rig, true);
	scene.direct
		.heads[shard_number(rig->store->table.shard_bits,
	                            key_of("a", 1, rig->store->seed).hash)]
		.buckets = 1024;
	assert_string_equal(get("a"), "old");
}

static void a_count_is_not_remembered_with_an_older_record(void **state)
{
	struct rig *rig = *state;

	begin_scene(rig, true);
	begin_get("a");
	execute(READ_OF_BUCKETS);
	assert_int_equal(write_now(&rig->peer, "a", "new"), RPKV_OK);
	assert_string_equal(finish_get(), "old");
	assert_string_equal(get("a"), "new");
}

static uint8_t *record_being_fetched(const struct rig *rig)
{
	assert_int_equal(scene.lookup->stage, LOOKUP_FETCH);
	return rig->store->segments[slot_segment(scene.lookup->slot)].base +
	       slot_offset(scene.lookup->slot);
}

/* Its place is reused for the same key, by a write that is stamped but not yet durable. */
static void a_record_of_the_segments_next_use_is_refused(void **state)
{
	const uint64_t next_nonce = 77;
	struct rig *rig = *state;
	struct record header;

	begin_scene(rig, true);
	begin_get("a");
	end_round();
	assert_int_equal(write_now(&rig->peer, "a", "new"), RPKV_OK);

	uint8_t *record = record_being_fetched(rig);

	build_record(record, "a", "not", 0);
	memcpy(&header, record, sizeof(header));
	header.stamp = 1000;
	header.stamp_check = record_stamp_check(&header, scene.wanted.key.hash, 0, next_nonce,
	                                        slot_offset(scene.lookup->slot));
	memcpy(record, &header, sizeof(header));
	direct_learn_nonce(&scene.direct, slot_segment(scene.lookup->slot), next_nonce);
	assert_string_equal(finish_get(), "new");
}

static void a_value_that_was_overwritten_under_the_read_is_no_damage(void **state)
{
	struct rig *rig = *state;

	begin_scene(rig, true);
	begin_get("a");
	end_round();
	assert_int_equal(write_now(&rig->peer, "a", "new"), RPKV_OK);
	record_being_fetched(rig)[sizeof(struct record) + 2] ^= 1;
	assert_string_equal(finish_get(), "new");
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, rig_setup, end_scene)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(round_trips_are_few),
		SCENE(no_part_of_a_batch_is_seen),
		SCENE(nor_on_a_server_of_release_1_0),
		SCENE(an_absence_is_confirmed),
		SCENE(a_width_is_not_trusted_with_its_version),
		SCENE(a_count_is_not_remembered_with_an_older_record),
		SCENE(a_record_of_the_segments_next_use_is_refused),
		SCENE(a_value_that_was_overwritten_under_the_read_is_no_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
