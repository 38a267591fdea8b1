/* Full pools with values of mixed sizes. RPKV_MIXES=SEED[,COUNT] picks the mixes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/pool/pool.h"
#include "tests/longevity/scratch_pool.h"

enum {
	MOST_KEYS = 60000,
	MOST_SIZES = 4,
	CHANGES = 300,
	RECORD_OVERHEAD = 56,
	KEY_BYTES = 8,
};

#define ABSENT SIZE_MAX

static uint64_t first_seed = 1, seed_count = 12;
static uint64_t dice;
static size_t sizes[MOST_SIZES], size_count;
static size_t lengths[MOST_KEYS], key_count;
static uint64_t seeds[MOST_KEYS];

static size_t roll(size_t sides)
{
	return seeded_next(&dice) % sides;
}

static struct key key_of_number(size_t number)
{
	struct key key = {.length = KEY_BYTES};

	snprintf(key.text, sizeof(key.text), "k%07zu", number);
	return key;
}

static uint64_t live_bytes_of(size_t length)
{
	return length == ABSENT ? 0 : align_up(KEY_BYTES + length, 8) + RECORD_OVERHEAD;
}

static int set(rpkv *db, size_t number, size_t length)
{
	const uint64_t seed = seeded_next(&dice);
	const int status = put_seeded(db, key_of_number(number).text, length, seed);

	if (status == RPKV_OK) {
		lengths[number] = length;
		seeds[number] = seed;
	}
	return status;
}

/* The sizes that pack worst lie just above a whole fraction of a segment. */
static void choose_sizes(uint64_t segment_bytes)
{
	size_count = 1 + roll(MOST_SIZES);
	for (size_t i = 0; i < size_count; i++) {
		const size_t awkward = segment_bytes / (2 + roll(6)) + roll(40 * KIB);

		sizes[i] = min_u64(roll(3) > 0 ? awkward : roll(MIB >> roll(7)), MIB);
	}
}

static void expect_contents(rpkv *db)
{
	uint64_t live_bytes = 0;

	for (size_t i = 0; i < key_count; i++) {
		live_bytes += live_bytes_of(lengths[i]);
		if (lengths[i] != ABSENT)
			assert_ok(find_seeded(db, key_of_number(i).text, lengths[i], seeds[i]));
	}
	assert_int_equal(stats_of(db).live_bytes, live_bytes);
}

/* A record is charged less than twice its size. In format 1 the figure is an estimate. */
static void add_until_refused(rpkv *db, size_t length_or_any)
{
	size_t length = 0;
	int status = RPKV_OK;

	for (; status == RPKV_OK && key_count < MOST_KEYS; key_count += status == RPKV_OK) {
		length = length_or_any != 0 ? length_or_any : sizes[roll(size_count)];
		status = set(db, key_count, length);
	}
	if (status == RPKV_OK)
		return;
	assert_status(status, RPKV_FULL);

	const rpkv_store_stats stats = stats_of(db);

	assert_in_range(stats.free_bytes, 0,
	                2 * live_bytes_of(length) + (stats.format == 1 ? 4 * MIB : 0));
}

/* One batch deletes a key and gives its bytes to a new one. */
static void rename_key(rpkv *db, size_t number)
{
	static uint8_t value[MIB];
	const struct key from = key_of_number(number), to = key_of_number(key_count);
	const rpkv_change changes[] = {delete_change(from.text),
	                               {.key = to.text,
	                                .key_len = to.length,
	                                .value = value,
	                                .value_len = lengths[number]}};

	if (key_count == MOST_KEYS || lengths[number] > MIB - 2 * KEY_BYTES)
		return;
	seeded_fill(value, lengths[number], seeds[number]);
	assert_ok(rpkv_write(db, changes, COUNT_OF(changes), NULL));
	lengths[key_count] = lengths[number];
	seeds[key_count++] = seeds[number];
	lengths[number] = ABSENT;
}

static void change_without_adding(rpkv *db, size_t large_keys)
{
	const size_t number = roll(roll(4) > 0 ? large_keys : key_count);

	if (lengths[number] == ABSENT)
		return;
	switch (roll(12)) {
	case 0:
		assert_ok(delete_text(db, key_of_number(number).text));
		lengths[number] = ABSENT;
		add_until_refused(db, 0);
		break;
	case 1:
		assert_ok(set(db, number, roll(lengths[number] + 1)));
		add_until_refused(db, 0);
		break;
	case 2:
		rename_key(db, number);
		break;
	default:
		assert_ok(set(db, number, lengths[number]));
	}
}

static void expect_refusals_to_be_quick(rpkv *db)
{
	uint64_t cleaned = 0;

	add_until_refused(db, MIB);
	for (int i = 0; i < 10 && key_count < MOST_KEYS; i++) {
		if (i == 5)
			cleaned = stats_of(db).cleaned_segments;
		add_until_refused(db, MIB);
	}
	if (key_count < MOST_KEYS)
		assert_int_equal(stats_of(db).cleaned_segments, cleaned);
}

static void expect_copy_to_fit(rpkv *db)
{
	char path[80];
	rpkv *copy = NULL;

	snprintf(path, sizeof(path), "%s.copy", store_address);
	assert_ok(rpkv_copy(db, path, NULL, NULL, NULL));
	assert_ok(rpkv_open(path, NULL, &copy));
	unlink(path);
	expect_contents(copy);
	if (stats_of(db).format == FORMAT_VERSION)
		assert_int_equal(stats_of(copy).pool_bytes, stats_of(db).pool_bytes);
	rpkv_close(copy);
}

/* At the smallest size, the formats have one geometry. */
static rpkv *turn_into_format_1(void **state)
{
	struct pool pool;

	rpkv_close(*state);
	assert_ok(pool_open(store_address, POOL_WRITE, 0, &pool));

	const struct superblock old = superblock_in_format(&pool.layout.super, 1);

	memcpy(pool.layout.base + old.root_offset, &old, sizeof(old));
	pool_close(&pool);
	return *state = open_handle();
}

static void try_mix(void **state, uint64_t seed, uint64_t pool_bytes, bool format_1)
{
	rpkv *db = create_pool(state, pool_bytes);

	if (format_1)
		db = turn_into_format_1(state);
	dice = seed;
	key_count = 0;
	choose_sizes(stats_of(db).segment_bytes);
	print_message("# mix %" PRIu64 "\n", seed);
	add_until_refused(db, 0);

	const size_t large_keys = key_count;

	if (roll(2) == 0)
		add_until_refused(db, 2000);
	for (int i = 0; i < CHANGES; i++) {
		change_without_adding(db, large_keys);
		if (i == CHANGES / 2)
			db = reopen_pool(state);
	}
	expect_refusals_to_be_quick(db);
	expect_contents(db);
	expect_copy_to_fit(db);
	expect_contents(reopen_pool(state));
	remove_pool(state);
}

static void a_write_that_adds_nothing_is_never_refused(void **state)
{
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
		try_mix(state, seed, seed % 4 == 0 ? 256 * MIB : 64 * MIB, false);
}

static void nor_in_a_pool_of_format_1(void **state)
{
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
		try_mix(state, seed, 64 * MIB, true);
}

static void a_full_pool_takes_a_batch_that_merges_values(void **state)
{
	static uint8_t merged[500 * KIB];
	static struct key keys[100];
	rpkv *db = create_pool(state, 64 * MIB);
	rpkv_change changes[COUNT_OF(keys) + 1] = {
		{.key = "all", .key_len = 3, .value = merged, .value_len = sizeof(merged)}};

	fill_pool(db, "part", sizeof(merged) / COUNT_OF(keys));
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		keys[i] = numbered_key("part", 50 * i);
		changes[i + 1] = delete_change(keys[i].text);
	}
	assert_ok(rpkv_write(db, changes, COUNT_OF(changes), NULL));
}

static void and_batches_that_share_bytes_out_anew(void **state)
{
	static uint8_t value[800 * KIB];
	rpkv *db = create_pool(state, 64 * MIB);
	const size_t pairs = fill_pool(db, "half", sizeof(value) / 2) / 2;

	dice = 1;
	for (int i = 0; i < 2000; i++) {
		const size_t pair = roll(pairs), first = 8 * roll(sizeof(value) / 8);
		const struct key a = numbered_key("half", 2 * pair),
				 b = numbered_key("half", 2 * pair + 1);
		const rpkv_change changes[] = {
			{.key = a.text, .key_len = a.length, .value = value, .value_len = first},
			{.key = b.text,
		         .key_len = b.length,
		         .value = value,
		         .value_len = sizeof(value) - first}};

		assert_ok(rpkv_write(db, changes, COUNT_OF(changes), NULL));
	}
}

/* The charge grows with the size, so the largest values are the worst. */
static void a_pool_of_1g_holds_75_percent_in_values_of_any_size(void **state)
{
	const size_t tried[] = {MIB, 660000, 900 * KIB};

	for (size_t i = 0; i < COUNT_OF(tried); i++) {
		const size_t bytes = tried[i] * fill_pool(create_pool(state, GIB), "k", tried[i]);

		print_message("# values of %zu bytes: %.1f%%\n", tried[i],
		              100.0 * (double)bytes / GIB);
		assert_true(bytes >= GIB / 4 * 3);
		remove_pool(state);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		POOL_TEST(a_write_that_adds_nothing_is_never_refused),
		POOL_TEST(nor_in_a_pool_of_format_1),
		POOL_TEST(a_full_pool_takes_a_batch_that_merges_values),
		POOL_TEST(and_batches_that_share_bytes_out_anew),
		POOL_TEST(a_pool_of_1g_holds_75_percent_in_values_of_any_size),
	};
	char *text = getenv("RPKV_MIXES");

	if (text != NULL)
		first_seed = strtoull(text, &text, 10);
	if (text != NULL && *text == ',')
		seed_count = strtoull(text + 1, NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
