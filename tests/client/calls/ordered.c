/* Ranges: walking and deleting keys in byte order. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/client/ranges.h"
#include "tests/client/workers.h"
#include "tests/support/scale.h"

/* The model's keys are a mark and up to five of these bytes, numbered in their order. */
#define MARK "\376ordered"
#define MARK_BYTES (sizeof(MARK) - 1)
#define DEPTH 5
#define MODEL_KEYS 364

static struct key universe[MODEL_KEYS];
static uint64_t values[MODEL_KEYS]; /* a seed; 0: absent */

static void make_universe(void)
{
	struct key key = {MARK, MARK_BYTES};

	for (size_t i = 0; i < MODEL_KEYS; i++) {
		universe[i] = key;
		if (key.length < MARK_BYTES + DEPTH) {
			key.text[key.length++] = 0;
			continue;
		}
		while (key.text[key.length - 1] == '\377')
			key.length--;
		key.text[key.length - 1] = key.text[key.length - 1] == 0 ? 'a' : '\377';
	}
}

struct wanted {
	rpkv_range range;
	size_t prefix, from, to;
};

static struct wanted draw_range(uint64_t *random)
{
	struct wanted wanted = {.from = seeded_next(random) % 2 *
	                                (seeded_next(random) % MODEL_KEYS),
	                        .to = MODEL_KEYS};

	wanted.prefix = seeded_next(random) % 3 == 0 ? seeded_next(random) % MODEL_KEYS : 0;
	while (universe[wanted.prefix].length > MARK_BYTES + 3)
		wanted.prefix--;
	wanted.range = (rpkv_range){.prefix = universe[wanted.prefix].text,
	                            .prefix_len = universe[wanted.prefix].length,
	                            .from = universe[wanted.from].text,
	                            .from_len = universe[wanted.from].length,
	                            .limit = seeded_next(random) % 2 * (seeded_next(random) % 200)};
	if (seeded_next(random) % 2) {
		wanted.to = seeded_next(random) % MODEL_KEYS;
		wanted.range.to = universe[wanted.to].text;
		wanted.range.to_len = universe[wanted.to].length;
	}
	return wanted;
}

static bool is_wanted(const struct wanted *wanted, size_t index)
{
	return values[index] != 0 && index >= wanted->from && index < wanted->to &&
	       universe[index].length >= wanted->range.prefix_len &&
	       memcmp(universe[index].text, wanted->range.prefix, wanted->range.prefix_len) == 0;
}

static size_t value_length(uint64_t seed)
{
	return seed % 16 == 0 ? seed % 40000 : seed % 100;
}

static void expect_walk(rpkv *db, const struct wanted *wanted, unsigned flags)
{
	uint64_t left = wanted->range.limit != 0 ? wanted->range.limit : UINT64_MAX;
	rpkv_cursor *cursor;
	rpkv_item item;

	assert_ok(rpkv_cursor_open_range(db, &wanted->range, flags, &cursor));
	for (size_t step = 0; step < MODEL_KEYS && left > 0; step++) {
		const size_t i = flags & RPKV_CURSOR_REVERSE ? MODEL_KEYS - 1 - step : step;

		if (!is_wanted(wanted, i))
			continue;
		left--;
		assert_ok(rpkv_cursor_next(cursor, &item));
		assert_int_equal(item.key_len, universe[i].length);
		assert_memory_equal(item.key, universe[i].text, item.key_len);
		assert_int_equal(item.value_len,
		                 flags & RPKV_CURSOR_KEYS_ONLY ? 0 : value_length(values[i]));
		assert_true(seeded_matches(item.value, item.value_len, values[i]));
	}
	assert_status(rpkv_cursor_next(cursor, &item), RPKV_NOT_FOUND);
	rpkv_cursor_close(cursor);
}

static void expect_deletion(rpkv *db, const struct wanted *wanted)
{
	uint64_t expected = 0, deleted = 0;

	for (size_t i = 0; i < MODEL_KEYS; i++) {
		if (is_wanted(wanted, i) &&
		    (wanted->range.limit == 0 || expected < wanted->range.limit)) {
			values[i] = 0;
			expected++;
		}
	}
	assert_ok(rpkv_delete_range(db, &wanted->range, &deleted));
	assert_int_equal(deleted, expected);
}

/* A key that is given a time in the past is in the order, but not in the store. */
static void change_some(rpkv *db, uint64_t *random)
{
	static uint8_t value[40000];

	for (int i = 0; i < 20; i++) {
		const size_t index = seeded_next(random) % MODEL_KEYS;
		const uint64_t seed = seeded_next(random) | 1U << 20,
			       choice = seeded_next(random) % 8;
		rpkv_change change = {.key = universe[index].text,
		                      .key_len = universe[index].length};

		if (choice == 0) {
			change.kind = RPKV_DELETE;
		} else {
			change.value = value;
			change.value_len = value_length(seed);
			change.expires_at_ms = choice == 1;
			seeded_fill(value, change.value_len, seed);
		}
		assert_ok(choice == 2 ? rpkv_submit_append(db, change.key, change.key_len, value,
		                                           change.value_len, NULL, NULL)
		                      : rpkv_submit_write(db, &change, 1, NULL, NULL));
		values[index] = choice <= 1 ? 0 : seed;
	}
}

static void ranges_agree_with_a_model(void **state)
{
	uint64_t random = 17;

	make_universe();
	for (int i = 0; i < 8; i++) {
		change_some(*state, &random);
		drain(*state);
	}
	for (size_t round = 0; round < scaled(300); round++) {
		const struct wanted wanted = draw_range(&random);

		change_some(*state, &random);
		if (round % 2)
			drain(*state);
		if (round % 10 == 9)
			expect_deletion(*state, &wanted);
		else
			expect_walk(*state, &wanted,
			            (unsigned)seeded_next(&random) &
			                    (RPKV_CURSOR_REVERSE | RPKV_CURSOR_KEYS_ONLY));
	}
	drain(*state);
	expect_deletion(*state,
	                &(struct wanted){.range = {.prefix = MARK, .prefix_len = MARK_BYTES},
	                                 .to = MODEL_KEYS});
	assert_true(stats_of(*state).order_bytes > 0);
}

#define STEADY_KEYS 1500

static int churn_between(rpkv *db, size_t seed)
{
	uint64_t random = seed;
	char key[32];

	snprintf(key, sizeof(key), "steady/%05d+%d", (int)(seeded_next(&random) % STEADY_KEYS),
	         (int)(seed % 3));
	if (seeded_next(&random) % 2)
		return put_seeded(db, key, 3000, seed);

	const int status = delete_text(db, key);

	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

static void keys_that_stay_come_once_and_in_order_beside_writers(void **state)
{
	const rpkv_range range = {.prefix = "steady/", .prefix_len = 7};
	char key[32];

	for (int i = 0; i < STEADY_KEYS; i++) {
		snprintf(key, sizeof(key), "steady/%05d", i);
		assert_ok(append_text(*state, key, "v"));
	}
	start_workers(2, scaled(3000), churn_between);
	for (size_t round = 0; round < scaled(40); round++) {
		char last[32] = "";
		int steady = 0;
		rpkv_cursor *cursor;
		rpkv_item item;

		assert_ok(rpkv_cursor_open_range(*state, &range,
		                                 round % 2 ? RPKV_CURSOR_REVERSE : 0, &cursor));
		while (rpkv_cursor_next(cursor, &item) == RPKV_OK) {
			snprintf(key, sizeof(key), "%.*s", (int)item.key_len,
			         (const char *)item.key);
			assert_true(last[0] == '\0' ||
			            (round % 2 ? strcmp(key, last) < 0 : strcmp(key, last) > 0));
			memcpy(last, key, sizeof(key));
			steady += strchr(key, '+') == NULL;
		}
		rpkv_cursor_close(cursor);
		assert_int_equal(steady, STEADY_KEYS);
	}
	join_workers();
	assert_ok(rpkv_delete_range(*state, &range, NULL));
}

static void longest_keys_are_bounds_and_are_deleted(void **state)
{
	static char key[RPKV_MAX_KEY + 1];
	const rpkv_range range = {.prefix = "\377\377", .prefix_len = 2};
	uint64_t deleted = 0;
	rpkv_cursor *cursor;
	rpkv_item item;

	memset(key, '\377', sizeof(key));
	for (int i = 0; i < 300; i++) {
		key[RPKV_MAX_KEY - 2] = (char)(254 + i / 256);
		key[RPKV_MAX_KEY - 1] = (char)i;
		assert_ok(rpkv_put(*state, key, RPKV_MAX_KEY, "v", 1));
	}
	/* Once a range has built the order, a walk of a prefix uses it too. */
	for (int by_prefix = 0; by_prefix <= 1; by_prefix++) {
		assert_ok(by_prefix ? rpkv_cursor_open(*state, range.prefix, range.prefix_len, 0,
		                                       &cursor)
		                    : rpkv_cursor_open_range(*state, &range, 0, &cursor));
		for (int i = 0; i < 300; i++) {
			assert_ok(rpkv_cursor_next(cursor, &item));
			assert_int_equal(((const uint8_t *)item.key)[RPKV_MAX_KEY - 1], i % 256);
		}
		rpkv_cursor_close(cursor);
	}
	assert_status(rpkv_cursor_open_range(
			      *state, &(rpkv_range){.to = key, .to_len = sizeof(key)}, 0, &cursor),
	              RPKV_INVALID);
	assert_status(rpkv_cursor_open_range(*state, &range, RPKV_CURSOR_SNAPSHOT, &cursor),
	              RPKV_INVALID);
	assert_status(rpkv_delete_range(*state, NULL, NULL), RPKV_INVALID);
	assert_ok(rpkv_delete_range(*state, &range, &deleted));
	assert_int_equal(deleted, 300);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(ranges_agree_with_a_model),
	CLIENT_TEST(keys_that_stay_come_once_and_in_order_beside_writers),
	CLIENT_TEST(longest_keys_are_bounds_and_are_deleted),
};

const struct test_table ordered_tests = {"ordered", tests, COUNT_OF(tests)};
