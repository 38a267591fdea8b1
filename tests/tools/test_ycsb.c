/* kvbench's keys, values and distributions, against figures worked out from YCSB's source. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/kvbench/ycsb/keys.h"
#include "tools/kvbench/ycsb/records.h"

#define RECORDS 1000
#define DRAWS 200000

static struct key_space space;

/* Workload A, with `changes` on top. */
static int read_changed(struct workload *workload, const char *changes)
{
	struct properties properties = {0};

	assert_int_equal(workload_preset(&properties, "a"), RPKV_OK);
	assert_int_equal(properties_parse(&properties, changes), RPKV_OK);

	const int status = workload_read(workload, &properties, PHASE_RUN);

	properties_free(&properties);
	return status;
}

static void assert_key_name(const char *changes, uint64_t number, const char *expected)
{
	struct workload workload;
	struct key_name name;

	assert_int_equal(read_changed(&workload, changes), RPKV_OK);
	key_name_format(&name, &workload, number);
	assert_int_equal(name.length, strlen(expected));
	assert_memory_equal(name.text, expected, name.length);
}

static void count_draws(const char *changes, uint64_t counts[RECORDS])
{
	struct workload workload;
	struct key_chooser chooser;
	struct rng rng = {1};

	assert_int_equal(read_changed(&workload, changes), RPKV_OK);
	key_space_init(&space, &workload);
	key_chooser_init(&chooser, &workload, &space);
	memset(counts, 0, RECORDS * sizeof(*counts));
	for (size_t i = 0; i < DRAWS; i++) {
		const uint64_t number = key_chooser_next(&chooser, &rng);

		assert_in_range(number, 0, RECORDS - 1);
		counts[number]++;
	}
}

/* The share of the draws that fell on first..last, in parts of 10,000. */
static uint64_t share(const uint64_t counts[RECORDS], size_t first, size_t last)
{
	uint64_t sum = 0;

	for (size_t i = first; i <= last; i++)
		sum += counts[i];
	return sum * 10000 / DRAWS;
}

static void key_names_match(void **state)
{
	(void)state;
	assert_key_name("", 0, "user6284781860667377211");
	assert_key_name("", 1, "user8517097267634966620");
	assert_key_name("", 4, "user3232700585171816769");
	assert_key_name("", 256, "user2056600594528442646");
	assert_key_name("", 999, "user2071219101098386137");
	assert_key_name("zeropadding=20", 0, "user06284781860667377211");
	assert_key_name("insertorder=ordered\nzeropadding=5", 42, "user00042");
	assert_key_name("insertorder=ordered", 0, "user0");
	assert_key_name("insertorder=ordered", 999, "user999");
	assert_key_name("insertorder=ordered", 1000, "user1000");
	assert_key_name("insertorder=ordered\nzeropadding=30", 7,
	                "user000000000000000000000000000007");
}

static void scrambled_zipfian_ranks_match(void **state)
{
	static const struct {
		double unit;
		uint64_t rank;
		uint64_t key;
	} cases[] = {{0.01, 0, 144}, {0.05, 1, 610},   {0.06, 2, 213},
	             {0.1, 6, 942},  {0.25, 296, 809}, {0.5, 134552, 367}};
	struct zipfian zipfian;

	(void)state;
	zipfian_init_scrambled(&zipfian);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(zipfian_rank(&zipfian, cases[i].unit), cases[i].rank);
		assert_int_equal(ycsb_hash(cases[i].rank) % 1001, cases[i].key);
	}
}

static void zeta_grows_to_the_known_sum(void **state)
{
	struct zipfian zipfian;

	(void)state;
	zipfian_init(&zipfian, 1000);
	assert_int_equal((uint64_t)(zipfian.zeta * 1e7), 77289532);
	zipfian_grow(&zipfian, 100000);
	assert_int_equal((uint64_t)(zipfian.zeta * 1e7), 127783380);
}

static void each_distribution_favours_the_right_keys(void **state)
{
	uint64_t counts[RECORDS];

	(void)state;
	count_draws("", counts);
	assert_in_range(share(counts, 144, 144), 370, 402);
	count_draws("requestdistribution=latest", counts);
	assert_in_range(share(counts, 999, 999), 1264, 1324);
	assert_int_equal(counts[0], 0);
	count_draws("requestdistribution=hotspot", counts);
	assert_in_range(share(counts, 0, 199), 7950, 8050);
	count_draws("requestdistribution=exponential\nexponential.frac=0.1", counts);
	assert_in_range(share(counts, 900, 999), 9470, 9530);
	count_draws("requestdistribution=uniform\ninsertstart=600\ninsertcount=200", counts);
	assert_int_equal(share(counts, 600, 799), 10000);
	assert_in_range(share(counts, 600, 699), 4950, 5050);
	count_draws("requestdistribution=sequential\ninsertstart=500", counts);
	for (size_t i = 0; i < RECORDS; i++)
		assert_int_equal(counts[i], i < 500 ? 0 : DRAWS / 500);
}

static void a_new_key_is_offered_only_after_every_earlier_insert(void **state)
{
	const struct workload workload = {.record_count = RECORDS};

	(void)state;
	key_space_init(&space, &workload);

	const uint64_t first = key_space_claim_insert(&space);

	key_space_finish_insert(&space, key_space_claim_insert(&space));
	assert_int_equal(space.settled, RECORDS);
	assert_false(key_space_fits_insert(&space, first + INSERT_WINDOW));
	key_space_finish_insert(&space, first);
	assert_int_equal(space.settled, RECORDS + 2);
	assert_true(key_space_fits_insert(&space, first + INSERT_WINDOW));
}

static void deterministic_values_match_and_damage_is_seen(void **state)
{
	static const char golden[] =
		"user6284781860667377211:field0:-56807877:2032869390:-165488160:"
		"1762371712:-169193395:-1039977118:-10user6284781860667377211:field1:";
	struct workload workload;
	struct record_maker maker;
	struct key_name key;
	struct rng rng = {1};
	char value[1000];
	size_t length;

	(void)state;
	assert_int_equal(read_changed(&workload, "dataintegrity=true"), RPKV_OK);
	assert_int_equal(record_maker_init(&maker, &workload, 1, &rng), RPKV_OK);
	key_name_format(&key, &workload, 0);
	memcpy(value, record_make(&maker, 0, &key, &rng, &length), sizeof(value));
	assert_int_equal(length, sizeof(value));
	assert_memory_equal(value, golden, strlen(golden));
	assert_true(record_is_intact(&maker, &key, value, length));
	assert_false(record_is_intact(&maker, &key, value, length - 1));
	value[length - 1] ^= 1;
	assert_false(record_is_intact(&maker, &key, value, length));
	record_maker_free(&maker);
}

static void what_cannot_be_honoured_is_refused_by_name(void **state)
{
	static const char *const cases[][2] = {
		{"minscanlength=1001", "maxscanlength"},
		{"target=fast", "target"},
		{"measurement.interval=all", "intended"},
		{"kvbench.sample=0", "sample"},
		{"kvbench.verify=true\nfieldlength=3", "32 bytes"},
		{"measurementtype=timeseries", "measurementtype"},
		{"workload=org.example.Other", "workload"},
		{"recordcount=1e3", "recordcount"},
		{"readproportion=nan", "readproportion"},
		{"readproportion=0\nupdateproportion=0", "proportion"},
		{"requestdistribution=constant", "requestdistribution"},
		{"insertstart=1\ninsertcount=1000", "insertcount"},
		{"operationcount=0", "operationcount"},
		{"requestdistribution=exponential\nexponential.percentile=1e-20", "every draw"},
		{"requestdistribution=exponential\nexponential.frac=1e12", "every draw"},
		{"threadcount=0", "threads"},
		{"fieldlength=7000000", "fieldlength"},
		{"dataintegrity=true\nfieldlengthdistribution=uniform", "dataintegrity"},
	};
	struct workload workload;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(read_changed(&workload, cases[i][0]), RPKV_INVALID);
		assert_non_null(strstr(rpkv_errmsg(), cases[i][1]));
	}
	assert_int_equal(read_changed(&workload, "target=0\nrecordcount=+010 "), RPKV_OK);
	assert_int_equal(workload.record_count, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(key_names_match),
		cmocka_unit_test(scrambled_zipfian_ranks_match),
		cmocka_unit_test(zeta_grows_to_the_known_sum),
		cmocka_unit_test(each_distribution_favours_the_right_keys),
		cmocka_unit_test(a_new_key_is_offered_only_after_every_earlier_insert),
		cmocka_unit_test(deterministic_values_match_and_damage_is_seen),
		cmocka_unit_test(what_cannot_be_honoured_is_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
