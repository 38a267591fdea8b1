/* Many times the pool's size passes through it, and the cleaner loses and revives nothing. */
#include "tests/longevity/scratch_pool.h"

enum {
	POOL_BYTES = 64 << 20,
	LIVE_BYTES = POOL_BYTES / 10 * 7,
	MOST_KEYS = 1 << 20,
	/* A record's header and index entry. */
	OVERHEAD = 32 + 24,
};

struct contents {
	uint32_t length; /* 0: absent */
	uint32_t seed;
};

/* `order` holds the present keys, then the absent ones, so that either kind is quick to pick. */
static struct {
	struct contents keys[MOST_KEYS];
	uint32_t order[MOST_KEYS];
	size_t present;
	uint64_t live_bytes, written_bytes, random;
} model;

static size_t below(size_t limit)
{
	return limit == 0 ? 0 : seeded_next(&model.random) % limit;
}

static uint64_t footprint_of(uint32_t number)
{
	size_t length = model.keys[number].length;
	return length == 0 ? 0 : OVERHEAD + (numbered_key("k", number).length + length + 7) / 8 * 8;
}

static uint32_t move_to(size_t place, size_t from)
{
	uint32_t number = model.order[from];
	model.order[from] = model.order[place];
	return model.order[place] = number;
}

static void put_key(rpkv *db, uint32_t number, uint32_t length)
{
	struct contents contents = {length, (uint32_t)seeded_next(&model.random)};
	assert_ok(put_seeded(db, numbered_key("k", number).text, length, contents.seed));
	model.live_bytes -= footprint_of(number);
	model.keys[number] = contents;
	model.live_bytes += footprint_of(number);
	model.written_bytes += footprint_of(number);
}

static void delete_some_key(rpkv *db)
{
	size_t from = below(model.present);
	uint32_t number = move_to(--model.present, from);
	assert_ok(delete_text(db, numbered_key("k", number).text));
	model.live_bytes -= footprint_of(number);
	model.keys[number].length = 0;
}

/* One overwrite, and then as many deletes or new keys as bring the live bytes back to 70%. */
static void churn(rpkv *db, uint32_t length)
{
	if (model.present > 0)
		put_key(db, model.order[below(model.present)], length);
	while (model.live_bytes > LIVE_BYTES)
		delete_some_key(db);
	while (model.live_bytes < LIVE_BYTES) {
		size_t from = model.present + below(MOST_KEYS - model.present);
		put_key(db, move_to(model.present++, from), length);
	}
}

static void assert_equals_model(rpkv *db)
{
	for (size_t i = 0; i < MOST_KEYS; i++) {
		struct contents contents = model.keys[i];
		assert_status(
			find_seeded(db, numbered_key("k", i).text, contents.length, contents.seed),
			contents.length ? RPKV_OK : RPKV_NOT_FOUND);
	}
	rpkv_store_stats stats = stats_of(db);
	assert_int_equal(stats.keys, model.present);
	/* Large records are also charged for the tail of a segment that they leave unusable. */
	assert_in_range(stats.live_bytes, LIVE_BYTES, LIVE_BYTES + LIVE_BYTES / 10);
}

static void pool_at_70_percent_takes_30_times_its_size(void **state)
{
	static const uint32_t lengths[] = {10,        100,   1000, 10000, 100 * KIB,
	                                   100 * KIB, 10000, 1000, 100,   10};
	rpkv *db = create_pool(state, POOL_BYTES);
	for (uint32_t i = 0; i < MOST_KEYS; i++)
		model.order[i] = i;
	churn(db, lengths[0]);
	model.written_bytes = 0;

	for (size_t phase = 0; phase < COUNT_OF(lengths); phase++) {
		uint64_t cleaned = stats_of(db).cleaned_bytes;
		while (model.written_bytes < (phase + 1) * 3 * POOL_BYTES)
			churn(db, lengths[phase]);
		print_message(
			"# %u-byte values: %zu keys, %.2f bytes copied for each one written\n",
			lengths[phase], model.present,
			(double)(stats_of(db).cleaned_bytes - cleaned) / (3 * POOL_BYTES));
		db = reopen_pool(state);
		assert_equals_model(db);
	}
	assert_ok(rpkv_check(db, NULL, NULL));
}

static void ten_million_deleted_keys_pass_by_cold_data(void **state)
{
	enum {
		PAIRS = 10000000,
		REOPENINGS = 4,
		COLD_KEYS = 30000,
		LAG = 1000,
	};
	rpkv *db = create_pool(state, POOL_BYTES);
	for (size_t i = 0; i < COLD_KEYS; i++)
		assert_ok(put_seeded(db, numbered_key("cold", i).text, KIB, i));
	uint64_t cold_bytes = stats_of(db).live_bytes;

	for (size_t first = 0; first < PAIRS; first += PAIRS / REOPENINGS) {
		/* Deletes lag, so that some tombstones land outside their values' segments. */
		for (size_t i = 0; i < PAIRS / REOPENINGS + LAG; i++) {
			if (i < PAIRS / REOPENINGS)
				assert_ok(put_text(db, numbered_key("passing", first + i).text,
				                   "brief"));
			if (i >= LAG)
				assert_ok(delete_text(
					db, numbered_key("passing", first + i - LAG).text));
		}
		/* The table forgets deleted keys too: all ten million would need over 120 MB. */
		assert_in_range(stats_of(db).table_bytes, 1, 16 * MIB);
		db = reopen_pool(state);
		assert_int_equal(stats_of(db).keys, COLD_KEYS);
		assert_int_equal(stats_of(db).live_bytes, cold_bytes);
	}
	for (size_t i = 0; i < COLD_KEYS; i++)
		assert_ok(find_seeded(db, numbered_key("cold", i).text, KIB, i));

	rpkv_cursor *cursor;
	rpkv_item item;
	assert_ok(rpkv_cursor_open(db, "passing/", 8, 0, &cursor));
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
}

/* Twice the pool's size is written, so a refusal is certain unless these brief handles clean. */
static void pool_opened_for_one_write_at_a_time_is_cleaned(void **state)
{
	enum {
		KEYS = 450,
		LENGTH = 100000,
		WRITES = 1400,
	};
	uint64_t seeds[KEYS], random = 7, last_version = 0;
	rpkv *db = create_pool(state, POOL_BYTES);
	for (size_t i = 0; i < KEYS; i++)
		assert_ok(put_seeded(db, numbered_key("k", i).text, LENGTH, seeds[i] = i));
	for (size_t i = 0; i < WRITES; i++) {
		db = reopen_pool(state);
		size_t number = seeded_next(&random) % KEYS;
		struct key key = numbered_key("k", number);
		assert_ok(put_seeded(db, key.text, LENGTH, seeds[number] = KEYS + i));
		uint64_t version = item_of(db, key.text).version;
		assert_true(version > last_version);
		last_version = version;
	}
	for (size_t i = 0; i < KEYS; i++)
		assert_ok(find_seeded(db, numbered_key("k", i).text, LENGTH, seeds[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		POOL_TEST(pool_at_70_percent_takes_30_times_its_size),
		POOL_TEST(ten_million_deleted_keys_pass_by_cold_data),
		POOL_TEST(pool_opened_for_one_write_at_a_time_is_cleaned),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
