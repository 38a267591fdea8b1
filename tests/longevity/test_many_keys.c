/* What ten million keys cost in DRAM, and how the lookup table grows to hold them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kv/table/table.h"
#include "tests/longevity/scratch_pool.h"

enum {
	KEYS = 10000000,
	MOST_BYTES_EACH = 32,
};

/* The pool's pages count as shared memory, so they are left out. */
static uint64_t anonymous_resident_bytes(void)
{
	char line[256];
	uint64_t kib = 0;
	FILE *status = fopen("/proc/self/status", "r");
	if (status == NULL)
		return 0;
	while (kib == 0 && fgets(line, sizeof(line), status))
		if (strncmp(line, "RssAnon:", 8) == 0)
			kib = strtoull(line + 8, NULL, 10);
	fclose(status);
	return kib * KIB;
}

static void assert_dram_is_small(rpkv *db, uint64_t keys, uint64_t resident_before)
{
	rpkv_store_stats stats = stats_of(db);
	uint64_t resident = anonymous_resident_bytes() - resident_before;
	print_message("# %8zu keys: %.1f bytes each in the table, %.1f resident\n", (size_t)keys,
	              (double)stats.table_bytes / (double)keys, (double)resident / (double)keys);
	assert_int_equal(stats.keys, keys);
	assert_in_range(stats.table_bytes, keys, keys * MOST_BYTES_EACH);
	assert_in_range(resident, keys, keys * MOST_BYTES_EACH);
}

static void ten_million_keys_cost_at_most_32_bytes_each(void **state)
{
	uint64_t resident_before = anonymous_resident_bytes();
	rpkv *db = create_pool(state, 768 * MIB);
	for (uint64_t key = 1; key <= KEYS; key++) {
		assert_ok(rpkv_put(db, &key, sizeof(key), "", 0));
		/* With few keys, the process's fixed costs would hide the keys'. */
		if (key >= 3000000 && key % 500000 == 0)
			assert_dram_is_small(db, key, resident_before);
	}
	db = reopen_pool(state);
	assert_dram_is_small(db, KEYS, resident_before);
	for (uint64_t key = 1; key <= KEYS; key += 97)
		assert_ok(find_bytes(db, &key, sizeof(key), "", 0));
}

static uint64_t all_buckets(const struct table *table)
{
	uint64_t buckets = 0;
	for (size_t i = 0; i < (size_t)1 << table->shard_bits; i++)
		buckets += table->shards[i].buckets;
	return buckets;
}

/* The API does not show what one put moves, so this drives the table itself. */
static void one_growth_moves_a_small_share_of_the_slots(void **state)
{
	(void)state;
	struct table table;
	assert_ok(table_open(&table, KEYS, 0, false));
	uint64_t random = 1, buckets = all_buckets(&table), most_moved = 0, growths = 0;
	for (uint64_t keys = 0; keys < KEYS; keys++) {
		uint64_t hash = seeded_next(&random);
		struct shard *shard = table_shard(&table, hash);
		uint32_t before = shard->buckets, slots = shard->slots;
		table_insert(&table, hash, SLOT_ONE_VALUE | keys);
		if (shard->buckets == before)
			continue;
		/* No other shard has grown, with this insert or with any since the last growth. */
		buckets += shard->buckets - before;
		assert_int_equal(all_buckets(&table), buckets);
		assert_in_range(slots, 1, keys / 100);
		most_moved = slots > most_moved ? slots : most_moved;
		growths++;
	}
	print_message("# %zu growths; the largest moved %zu slots\n", (size_t)growths,
	              (size_t)most_moved);
	assert_true(growths > 0);
	assert_int_equal(all_buckets(&table), buckets);
	table_close(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		POOL_TEST(ten_million_keys_cost_at_most_32_bytes_each),
		cmocka_unit_test(one_growth_moves_a_small_share_of_the_slots),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
