/* The lookup table under growth, removal and readers that take no lock. */
#include <pthread.h>

#include "kv/table/table.h"
#include "tests/support/seeded.h"
#include "tests/unit/rig.h"

#define MOST_KEYS 1000000
#define CROWD 6000
#define RESIDENTS 40
#define READERS 2

typedef uint64_t hash_function(uint64_t key);

static uint64_t spread_hash(uint64_t key)
{
	return seeded_next(&key);
}

static uint64_t one_shard_hash(uint64_t key)
{
	return (uint32_t)spread_hash(key);
}

/* Few tags, all at home in a shard's last bucket, so that probes are long and wrap around. */
static uint64_t colliding_hash(uint64_t key)
{
	return UINT32_MAX - key % 3;
}

static void insert(struct table *table, uint64_t hash, uint64_t key)
{
	shard_begin(table_shard(table, hash));
	table_insert(table, hash, SLOT_ONE_VALUE | key);
	shard_end(table_shard(table, hash));
}

static bool contains(const struct table *table, uint64_t hash, uint64_t key)
{
	struct probe probe = probe_start(table, hash);

	return probe_seek(&probe, key) == (SLOT_ONE_VALUE | key);
}

static bool erase(struct table *table, uint64_t hash, uint64_t key)
{
	struct probe probe = probe_start(table, hash);

	if (probe_seek(&probe, key) == 0)
		return false;
	shard_begin(table_shard(table, hash));
	probe_remove(&probe);
	shard_end(table_shard(table, hash));
	return true;
}

/* An overflow count that removal left behind would lengthen probes for ever. */
static void assert_empty(const struct table *table)
{
	for (uint32_t shard = 0; shard < 1U << table->shard_bits; shard++) {
		assert_int_equal(table->shards[shard].slots, 0);
		for (uint32_t i = 0; i < table->shards[shard].buckets; i++)
			assert_int_equal(table_bucket(table, shard, i)->overflow, 0);
	}
}

static void churn(hash_function *hash_of, uint64_t keys)
{
	bool *present = must_have(calloc(keys, sizeof(*present)));
	uint64_t random = keys;
	struct table table;

	assert_int_equal(table_open(&table, MOST_KEYS, 0, false), RPKV_OK);

	const uint64_t empty_bytes = table_used_bytes(&table);

	for (uint64_t step = 0; step < 4 * keys; step++) {
		const uint64_t key = seeded_next(&random) % keys;

		assert_int_equal(erase(&table, hash_of(key), key), present[key]);
		if (!present[key])
			insert(&table, hash_of(key), key);
		present[key] = !present[key];
	}
	assert_true(table_used_bytes(&table) > empty_bytes);
	for (uint64_t key = 0; key < keys; key++)
		assert_int_equal(erase(&table, hash_of(key), key), present[key]);
	assert_empty(&table);
	table_close(&table);
	free(present);
}

static void keys_survive_growth_and_the_removal_of_others(void **state)
{
	(void)state;
	churn(spread_hash, 200000);
	churn(one_shard_hash, CROWD);
	churn(colliding_hash, 1000);
}

static void a_shard_takes_keys_for_as_long_as_it_says_it_has_room(void **state)
{
	struct table table;
	uint64_t keys = 0;

	(void)state;
	assert_int_equal(table_open(&table, 0, 0, false), RPKV_OK);
	for (; table_has_room(&table, one_shard_hash(keys), 1); keys++)
		insert(&table, one_shard_hash(keys), keys);
	assert_true(keys > MOST_GROUP_WRITES);
	for (uint64_t key = 0; key < keys; key++)
		assert_true(contains(&table, one_shard_hash(key), key));
	table_close(&table);
}

struct race {
	struct table table;
	_Atomic uint64_t shard; /* that the writer is growing */
	_Atomic bool over;
	_Atomic uint64_t trusted_reads;
	_Atomic uint64_t misses;
};

static uint64_t hash_in_shard(const struct table *table, uint64_t shard, uint64_t key)
{
	return shard << (64 - table->shard_bits) | one_shard_hash(key);
}

static void *read_residents(void *argument)
{
	struct race *race = argument;

	for (uint64_t key = 0; !race->over || race->trusted_reads == 0;
	     key = (key + 1) % RESIDENTS) {
		const uint64_t hash = hash_in_shard(&race->table, race->shard, key);
		struct shard *shard = table_shard(&race->table, hash);
		const uint64_t version = shard_version(shard);
		const bool found = contains(&race->table, hash, key);

		if (shard_unchanged(shard, version)) {
			race->trusted_reads++;
			race->misses += !found;
		}
	}
	return NULL;
}

static void a_reader_never_misses_a_key_while_its_shard_grows(void **state)
{
	static struct race race;
	struct table *table = &race.table;
	pthread_t readers[READERS];

	(void)state;
	assert_int_equal(table_open(table, MOST_KEYS, 0, false), RPKV_OK);
	for (uint64_t shard = 0; shard < 1U << table->shard_bits; shard++)
		for (uint64_t key = 0; key < RESIDENTS; key++)
			insert(table, hash_in_shard(table, shard, key), key);
	for (size_t i = 0; i < READERS; i++)
		assert_int_equal(pthread_create(&readers[i], NULL, read_residents, &race), 0);
	for (uint64_t shard = 0; shard < 1U << table->shard_bits; shard++) {
		race.shard = shard;
		for (uint64_t key = RESIDENTS; key < CROWD; key++) {
			insert(table, hash_in_shard(table, shard, key), key);
			if (key % 3 == 0)
				erase(table, hash_in_shard(table, shard, key), key);
		}
	}
	race.over = true;
	for (size_t i = 0; i < READERS; i++)
		pthread_join(readers[i], NULL);
	table_close(table);
	assert_int_equal(race.misses, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_survive_growth_and_the_removal_of_others),
		cmocka_unit_test(a_shard_takes_keys_for_as_long_as_it_says_it_has_room),
		cmocka_unit_test(a_reader_never_misses_a_key_while_its_shard_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
