/* Several changes in one write. */
#include "tests/client/suite.h"

static void batch_applies_every_change_with_one_version(void **state)
{
	rpkv *db = *state;
	assert_ok(put_text(db, "batch old", "old"));
	const rpkv_change changes[] = {put_change("batch a", "1"), delete_change("batch old"),
	                               delete_change("batch none"), put_change("batch b", "")};
	uint64_t version = 0;
	assert_ok(rpkv_write(db, changes, COUNT_OF(changes), &version));
	assert_ok(find_text(db, "batch a", "1"));
	assert_ok(find_text(db, "batch b", ""));
	assert_status(find_text(db, "batch old", ""), RPKV_NOT_FOUND);
	assert_int_equal(item_of(db, "batch a").version, version);
	assert_int_equal(item_of(db, "batch b").version, version);
}

static void one_unmet_condition_refuses_the_whole_batch(void **state)
{
	rpkv *db = *state;
	assert_ok(put_text(db, "whole a", "old"));
	assert_ok(put_text(db, "whole b", "old"));
	const rpkv_change changes[] = {put_change("whole a", "new"), delete_change("whole b"),
	                               put_change("whole c", "new")};
	for (size_t unmet = 0; unmet < COUNT_OF(changes); unmet++) {
		rpkv_change refused[] = {changes[0], changes[1], changes[2]};
		refused[unmet].condition = unmet == 2 ? RPKV_IF_PRESENT : RPKV_IF_ABSENT;
		assert_status(rpkv_write(db, refused, COUNT_OF(refused), NULL), RPKV_CONFLICT);
		assert_ok(find_text(db, "whole a", "old"));
		assert_ok(find_text(db, "whole b", "old"));
		assert_status(find_text(db, "whole c", ""), RPKV_NOT_FOUND);
	}
}

static void last_change_to_a_key_counts(void **state)
{
	rpkv *db = *state;
	uint64_t keys = stats_of(db).keys;
	const rpkv_change changes[] = {
		put_change("twice put", "1"), put_change("twice gone", "1"),
		delete_change("twice back"),  put_change("twice put", "2"),
		delete_change("twice gone"),  put_change("twice back", "2"),
	};
	/* The second time, two of the keys exist already. */
	for (int round = 0; round < 2; round++) {
		assert_ok(rpkv_write(db, changes, COUNT_OF(changes), NULL));
		assert_ok(find_text(db, "twice put", "2"));
		assert_ok(find_text(db, "twice back", "2"));
		assert_status(find_text(db, "twice gone", ""), RPKV_NOT_FOUND);
		assert_int_equal(stats_of(db).keys, keys + 2);
	}
}

static void conditions_see_the_state_before_the_batch(void **state)
{
	rpkv *db = *state;
	rpkv_change changes[] = {put_change("before", "1"),
	                         only_if(put_change("before", "2"), RPKV_IF_PRESENT, 0)};
	assert_status(rpkv_write(db, changes, 2, NULL), RPKV_CONFLICT);
	changes[1].condition = RPKV_IF_ABSENT;
	assert_ok(rpkv_write(db, changes, 2, NULL));
	assert_ok(find_text(db, "before", "2"));

	/* A change that a later one replaces still has its condition tested. */
	changes[0].condition = RPKV_IF_ABSENT;
	changes[1].condition = RPKV_ALWAYS;
	assert_status(rpkv_write(db, changes, 2, NULL), RPKV_CONFLICT);
}

static void batch_takes_the_most_changes_and_no_more(void **state)
{
	static struct key keys[RPKV_MAX_BATCH + 1];
	static rpkv_change changes[RPKV_MAX_BATCH + 1];
	static rpkv_item items[RPKV_MAX_BATCH + 1];
	rpkv *db = *state;
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		keys[i] = numbered_key("widest", i);
		changes[i] = put_change(keys[i].text, keys[i].text);
		items[i] = (rpkv_item){.key = keys[i].text, .key_len = keys[i].length};
	}
	uint64_t version = 0, keys_before = stats_of(db).keys;
	assert_status(rpkv_write(db, changes, RPKV_MAX_BATCH + 1, NULL), RPKV_INVALID);
	assert_ok(rpkv_write(db, changes, RPKV_MAX_BATCH, &version));
	assert_status(rpkv_read(db, items, RPKV_MAX_BATCH + 1), RPKV_INVALID);
	assert_ok(rpkv_read(db, items, RPKV_MAX_BATCH));
	for (size_t i = 0; i < RPKV_MAX_BATCH; i++) {
		assert_int_equal(items[i].version, version);
		assert_int_equal(items[i].value_len, keys[i].length);
		assert_memory_equal(items[i].value, keys[i].text, keys[i].length);
		changes[i] = delete_change(keys[i].text);
	}
	assert_ok(rpkv_write(db, changes, RPKV_MAX_BATCH, NULL));
	assert_int_equal(stats_of(db).keys, keys_before);
}

static void keys_and_values_may_total_the_value_limit(void **state)
{
	static char value[RPKV_DEFAULT_MAX_VALUE / 2];
	rpkv *db = *state;
	seeded_fill(value, sizeof(value), 5);
	rpkv_change changes[] = {put_change("half a", ""), put_change("half b", "")};
	size_t length = sizeof(value) - changes[0].key_len;
	changes[0].value = changes[1].value = value;
	changes[0].value_len = length;
	changes[1].value_len = length + 1;
	assert_status(rpkv_write(db, changes, 2, NULL), RPKV_INVALID);
	assert_status(find_text(db, "half a", ""), RPKV_NOT_FOUND);
	changes[1].value_len = length;
	assert_ok(rpkv_write(db, changes, 2, NULL));
	assert_ok(find_seeded(db, "half a", length, 5));
	assert_ok(find_seeded(db, "half b", length, 5));
}

static void keep_result(void *kept, const rpkv_result *result)
{
	*(rpkv_result *)kept = *result;
}

static void submitted_batches_are_copied_and_keep_their_order(void **state)
{
	rpkv *db = *state;
	char value[] = "0";
	rpkv_result results[3] = {{.status = -1}, {.status = -1}, {.status = -1}};
	static const enum rpkv_condition conditions[] = {RPKV_IF_ABSENT, RPKV_IF_PRESENT,
	                                                 RPKV_IF_ABSENT};
	for (size_t i = 0; i < COUNT_OF(results); i++, value[0]++) {
		const rpkv_change changes[] = {
			put_change("queued a", value),
			only_if(put_change("queued b", value), conditions[i], 0)};
		assert_ok(rpkv_submit_write(db, changes, 2, keep_result, &results[i]));
	}
	drain(db);
	assert_ok(results[0].status);
	assert_ok(results[1].status);
	assert_status(results[2].status, RPKV_CONFLICT);
	assert_true(results[1].version > results[0].version);
	assert_int_equal(item_of(db, "queued b").version, results[1].version);
	assert_ok(find_text(db, "queued a", "1"));
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(batch_applies_every_change_with_one_version),
	CLIENT_TEST(one_unmet_condition_refuses_the_whole_batch),
	CLIENT_TEST(last_change_to_a_key_counts),
	CLIENT_TEST(conditions_see_the_state_before_the_batch),
	CLIENT_TEST(batch_takes_the_most_changes_and_no_more),
	CLIENT_TEST(keys_and_values_may_total_the_value_limit),
	CLIENT_TEST(submitted_batches_are_copied_and_keep_their_order),
};

const struct test_table batch_tests = {"batches", tests, COUNT_OF(tests)};
