/* A flipped bit gives right values, RPKV_CORRUPT for one key, or a refused open. Nothing else. */
#include <stdio.h>

#include "kv/engine/engine.h"
#include "tests/unit/rig.h"

static const struct {
	const char *key;
	const char *value; /* NULL: deleted */
} contents[] = {{"first", "newest of first"},
                {"deleted", NULL},
                {"second", "newest of second"},
                {"last", "newest of last"}};

#define KEYS COUNT_OF(contents)

struct outcome {
	bool refused;
	unsigned corrupt; /* one bit for each key */
};

/* Every key has an older value that damage could uncover. */
static void fill(struct rig *rig)
{
	for (size_t i = 0; i < KEYS; i++)
		assert_int_equal(write_now(&rig->peer, contents[i].key, "older"), RPKV_OK);
	for (size_t i = 0; i < KEYS; i++)
		assert_int_equal(write_now(&rig->peer, contents[i].key, contents[i].value),
		                 RPKV_OK);
}

static unsigned read_all(struct rig *rig)
{
	unsigned corrupt = 0;

	for (size_t i = 0; i < KEYS; i++) {
		const char *value = contents[i].value;
		const int status =
			read_expecting(&rig->peer, contents[i].key, value != NULL ? value : "");

		if (status == RPKV_CORRUPT)
			corrupt |= 1U << i;
		else
			assert_int_equal(status, value != NULL ? RPKV_OK : RPKV_NOT_FOUND);
	}
	return corrupt;
}

static void flip(struct rig *rig, size_t bit)
{
	rig->memory[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

/* Opens the closed pool with two bits flipped, or one if they are the same, then restores it. */
static struct outcome open_damaged(struct rig *rig, size_t bit, size_t other_bit)
{
	static uint8_t pristine[SMALL_POOL_BYTES];
	struct outcome outcome = {0};

	memcpy(pristine, rig->memory, sizeof(pristine));
	flip(rig, bit);
	if (other_bit != bit)
		flip(rig, other_bit);

	const int status = rig_open(rig);

	outcome.refused = status != RPKV_OK;
	if (outcome.refused) {
		assert_int_equal(status, RPKV_CORRUPT);
		assert_non_null(strstr(rpkv_errmsg(), "--salvage"));
	} else {
		outcome.corrupt = read_all(rig);
	}
	rig_close(rig);
	memcpy(rig->memory, pristine, sizeof(pristine));
	return outcome;
}

/* All records are in the first segment: the older ones, then the newest in the keys' order. */
static const struct entry *entry_of(const struct rig *rig, size_t number)
{
	return (const struct entry *)(rig->memory + SMALL_LOG_START + SMALL_SEGMENT_BYTES) - 1 -
	       number;
}

static size_t first_bit_of(const struct rig *rig, const void *address)
{
	return 8 * (size_t)((const uint8_t *)address - rig->memory);
}

static size_t record_bit(const struct rig *rig, size_t number)
{
	return 8 * (SMALL_LOG_START + entry_of(rig, number)->offset);
}

static void assert_only_own_key_suffers(size_t record, size_t byte, unsigned corrupt)
{
	const size_t key = record % KEYS;
	const size_t lease_check = offsetof(struct record, lease_check);

	if (record < KEYS) {
		assert_int_equal(corrupt, 0);
		return;
	}
	assert_int_equal(corrupt & ~(1U << key), 0);
	/* Neither padding nor the writer's check matters once a record is stamped. */
	if (contents[key].value != NULL && byte - lease_check >= sizeof(uint32_t) &&
	    byte < sizeof(struct record) + strlen(contents[key].key) + strlen(contents[key].value))
		assert_int_equal(corrupt, 1U << key);
}

static void a_damaged_record_is_an_error_for_its_key_alone(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	rig_close(rig);
	for (size_t record = 0; record < 2 * KEYS; record++) {
		assert_true(entry_of(rig, record)->size > sizeof(struct record));
		for (size_t bit = 0; bit < (size_t)8 * entry_of(rig, record)->size; bit++) {
			const size_t place = record_bit(rig, record) + bit;
			const struct outcome outcome = open_damaged(rig, place, place);

			assert_false(outcome.refused);
			assert_only_own_key_suffers(record, bit / 8, outcome.corrupt);
		}
	}
}

static void an_entry_that_is_damaged_before_its_checkpoint_is_rebuilt(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	for (size_t record = KEYS; record < 2 * KEYS; record++)
		flip(rig, first_bit_of(rig, &entry_of(rig, record)->hash));
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_all(rig), 0);
}

static void a_segment_that_the_cleaner_gives_up_is_counted(void **state)
{
	struct rig *rig = *state;
	rpkv_store_stats stats = {0};

	fill(rig);
	flip(rig, first_bit_of(rig, &entry_of(rig, 0)->hash));
	flip(rig, record_bit(rig, 0));
	for (int i = 0; i < 10000 && stats.damaged_segments == 0; i++) {
		assert_int_equal(write_now(&rig->peer, "filler", "some value"), RPKV_OK);
		engine_describe(rig->store, &stats);
	}
	assert_int_equal(stats.damaged_segments, 1);
	assert_int_equal(read_all(rig), 0);
}

static void so_is_damage_while_the_store_is_open(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	for (size_t record = 0; record < 2 * KEYS; record++) {
		for (size_t bit = 0; bit < (size_t)8 * entry_of(rig, record)->size; bit++) {
			flip(rig, record_bit(rig, record) + bit);
			assert_only_own_key_suffers(record, bit / 8, read_all(rig));
			flip(rig, record_bit(rig, record) + bit);
		}
	}
}

static void a_damaged_key_can_be_written_again(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	flip(rig, record_bit(rig, KEYS) + 8 * sizeof(struct record));
	assert_int_equal(read_all(rig), 1);
	assert_int_equal(write_now(&rig->peer, contents[0].key, contents[0].value), RPKV_OK);
	assert_int_equal(read_all(rig), 0);
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_all(rig), 0);
}

/* One key is damaged in its name, and one in its value. */
static void the_cleaner_carries_damage_forward(void **state)
{
	struct rig *rig = *state;
	const size_t body_bit = 8 * sizeof(struct record);
	char key[16];
	char padding[SMALL_MAX_VALUE] = "";

	fill(rig);

	const uint64_t nonce = rig->store->segments[0].nonce;

	flip(rig, record_bit(rig, KEYS) + body_bit);
	flip(rig, record_bit(rig, KEYS + 2) + body_bit + 8 * strlen(contents[2].key));
	memset(padding, 'p', sizeof(padding) - 1);
	for (int i = 0; rig->store->segments[0].nonce == nonce; i++) {
		assert_in_range(i, 0, 10000);
		snprintf(key, sizeof(key), "filler %d", i % 10);
		assert_int_equal(write_now(&rig->peer, key, padding), RPKV_OK);
	}
	assert_int_equal(read_all(rig), 1U << 0 | 1U << 2);
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_all(rig), 1U << 0 | 1U << 2);
}

static void assert_harmless(struct rig *rig, size_t first_bit, size_t bytes)
{
	for (size_t bit = first_bit; bit < first_bit + 8 * bytes; bit++) {
		const struct outcome outcome = open_damaged(rig, bit, bit);

		assert_false(outcome.refused);
		assert_int_equal(outcome.corrupt, 0);
	}
}

static void a_damaged_index_is_rebuilt(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	rig_close(rig);
	assert_harmless(rig, first_bit_of(rig, entry_of(rig, 2 * KEYS - 1)),
	                2 * KEYS * sizeof(struct entry));
}

static void damage_to_a_key_and_its_entry_stops_the_open(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	rig_close(rig);
	assert_true(open_damaged(rig, record_bit(rig, KEYS) + 8 * sizeof(struct record),
	                         first_bit_of(rig, entry_of(rig, KEYS)))
	                    .refused);
}

/* The metadata slots are the root's last page, and the mirror's. */
static size_t meta_slot_bit(size_t meta_slot, size_t copy)
{
	return 8 * ((copy == 0 ? SMALL_ROOT_BYTES : SMALL_LOG_START) - PAGE_BYTES +
	            meta_slot * sizeof(struct meta_slot));
}

static void one_copy_of_a_meta_slot_is_enough_and_none_stops_the_open(void **state)
{
	struct rig *rig = *state;

	fill(rig);
	rig_close(rig);
	for (size_t meta_slot = POOL_STATE_META_SLOT; meta_slot <= FIRST_DESCRIPTOR_META_SLOT;
	     meta_slot++) {
		assert_harmless(rig, meta_slot_bit(meta_slot, 0), sizeof(struct meta_slot));
		assert_harmless(rig, meta_slot_bit(meta_slot, 1), sizeof(struct meta_slot));
		assert_true(
			open_damaged(rig, meta_slot_bit(meta_slot, 0), meta_slot_bit(meta_slot, 1))
				.refused);
	}
}

/* Only the last group of an open lease is exempt, since there damage looks like tearing. */
static void damage_before_the_last_group_is_not_taken_for_a_torn_write(void **state)
{
	static uint8_t at_crash[SMALL_POOL_BYTES];
	struct rig *rig = *state;

	fill(rig);
	memcpy(at_crash, rig->memory, sizeof(at_crash));
	rig_close(rig);
	memcpy(rig->memory, at_crash, sizeof(at_crash));
	for (size_t bit = record_bit(rig, KEYS); bit < record_bit(rig, KEYS + 1); bit++) {
		const struct outcome outcome = open_damaged(rig, bit, bit);

		assert_in_range(outcome.corrupt, 0, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_damaged_record_is_an_error_for_its_key_alone),
		RIG_TEST(so_is_damage_while_the_store_is_open),
		RIG_TEST(an_entry_that_is_damaged_before_its_checkpoint_is_rebuilt),
		RIG_TEST(a_segment_that_the_cleaner_gives_up_is_counted),
		RIG_TEST(a_damaged_key_can_be_written_again),
		RIG_TEST(the_cleaner_carries_damage_forward),
		RIG_TEST(a_damaged_index_is_rebuilt),
		RIG_TEST(damage_to_a_key_and_its_entry_stops_the_open),
		RIG_TEST(one_copy_of_a_meta_slot_is_enough_and_none_stops_the_open),
		RIG_TEST(damage_before_the_last_group_is_not_taken_for_a_torn_write),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
