/* Values that go from, and into, the caller's own memory. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tests/client/suite.h"

enum {
	MEMORY_BYTES = 3 << 20,
	HALF = MEMORY_BYTES / 2,
	FENCE = 0xee,
	PIPELINED = 12,
	PIPELINED_BYTES = 70001,
};

/* Values leave from the first half, and arrive in the second. */
static uint8_t memory[MEMORY_BYTES];

static void expect_seeded_into(rpkv *db, const char *key, size_t key_len, size_t length,
                               uint64_t seed)
{
	uint8_t *buffer = memory + HALF + 1 + seed % 8;
	size_t found = 0;

	buffer[-1] = buffer[length] = FENCE;
	assert_ok(rpkv_get_into(db, key, key_len, buffer, length, &found));
	assert_int_equal(found, length);
	assert_true(seeded_matches(buffer, length, seed));
	assert_int_equal(buffer[-1], FENCE);
	assert_int_equal(buffer[length], FENCE);
}

/* The lengths straddle the one from which a value is not copied, with every place in a word. */
static void move_values_of_every_shape(rpkv *db)
{
	static const size_t lengths[] = {0, 1, 2047, 2048, 2049, 4100, 4101, 9006, 65539, 1 << 20};
	static const char key[] = "shapes....";

	for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
		const size_t length = lengths[i / 2], key_len = 2 + i % 9;
		uint8_t *value = memory + i % 7;

		seeded_fill(value, length, i);
		assert_ok((i % 2 ? rpkv_append_from : rpkv_put_from)(db, key, key_len, value,
		                                                     length));
		memset(value, 0, length);
		/* Again, since a handle's own append is first read through the server. */
		expect_seeded_into(db, key, key_len, length, i);
		expect_seeded_into(db, key, key_len, length, i);
		assert_ok(rpkv_delete(db, key, key_len));
	}
}

static void values_of_every_shape_come_back(void **state)
{
	move_values_of_every_shape(*state);
}

static void so_they_do_through_registered_memory(void **state)
{
	assert_ok(rpkv_register(*state, memory, sizeof(memory)));
	move_values_of_every_shape(*state);
	assert_ok(rpkv_unregister(*state, memory));
}

static void a_short_buffer_learns_the_length(void **state)
{
	rpkv *db = *state;
	size_t length = 0;

	assert_ok(put_seeded(db, "too long", 5000, 1));
	memory[4999] = FENCE;
	assert_status(rpkv_get_into(db, "too long", 8, memory, 4999, &length), RPKV_INVALID);
	assert_non_null(strstr(rpkv_errmsg(), "5000 bytes"));
	assert_int_equal(length, 5000);
	assert_int_equal(memory[4999], FENCE);
	assert_status(rpkv_get_into(db, "too long", 8, NULL, 0, &length), RPKV_INVALID);
	assert_int_equal(length, 5000);
	assert_status(rpkv_get_into(db, "not there", 9, memory, 10, &length), RPKV_NOT_FOUND);
	assert_int_equal(length, 0);
	assert_status(rpkv_get_into(db, "too long", 8, NULL, 5000, &length), RPKV_INVALID);
	assert_status(rpkv_get_into(db, "too long", 8, memory, 5000, NULL), RPKV_INVALID);
}

static void a_value_that_was_got_may_be_put(void **state)
{
	rpkv *db = *state;
	rpkv_change change = put_change("passed on twice", "");

	assert_ok(put_seeded(db, "passed", 50000, 2));
	assert_ok(rpkv_get(db, "passed", 6, &change.value, &change.value_len));
	assert_ok(rpkv_put_from(db, "passed on", 9, change.value, change.value_len));
	assert_ok(rpkv_get(db, "passed on", 9, &change.value, &change.value_len));
	assert_ok(rpkv_write_from(db, &change, 1, NULL));
	assert_ok(find_seeded(db, "passed on twice", 50000, 2));
}

static void batches_go_from_and_into_buffers(void **state)
{
	static const size_t lengths[] = {30001, 5, 2048, 100003};
	rpkv *db = *state;
	struct key keys[COUNT_OF(lengths) + 1];
	rpkv_change changes[COUNT_OF(lengths)];
	rpkv_item items[COUNT_OF(keys)];
	rpkv_buffer buffers[COUNT_OF(keys)];

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		keys[i] = numbered_key("lent batch", i);
		items[i] = (rpkv_item){.key = keys[i].text, .key_len = keys[i].length};
		buffers[i] = (rpkv_buffer){memory + HALF + i * 200000, 100000};
	}
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		changes[i] = put_change(keys[i].text, "");
		changes[i].value = memory + i * 200001;
		changes[i].value_len = lengths[i];
		changes[i].ttl_ms = i == 0 ? 3600000 : 0;
		seeded_fill(memory + i * 200001, lengths[i], i);
	}
	assert_ok(rpkv_submit_write_from(db, changes, COUNT_OF(changes), NULL, NULL));
	assert_ok(rpkv_read_into(db, items, buffers, COUNT_OF(items)));
	drain(db);

	for (size_t i = 0; i < 3; i++) {
		assert_ok(items[i].status);
		assert_ptr_equal(items[i].value, buffers[i].data);
		assert_int_equal(items[i].value_len, lengths[i]);
		assert_true(seeded_matches(buffers[i].data, lengths[i], i));
	}
	assert_true(items[0].expires_at_ms > 0);
	assert_status(items[3].status, RPKV_INVALID);
	assert_null(items[3].value);
	assert_int_equal(items[3].value_len, lengths[3]);
	assert_status(items[4].status, RPKV_NOT_FOUND);
	assert_ok(find_seeded(db, keys[3].text, lengths[3], 3));
}

static size_t answered;

static void check_pipelined(void *buffer, const rpkv_result *result)
{
	assert_ok(result->status);
	assert_ptr_equal(result->value, buffer);
	assert_int_equal(result->value_len, PIPELINED_BYTES);
	assert_true(seeded_matches(buffer, PIPELINED_BYTES, answered++));
}

/* Each get follows the write of its key, and is followed by the next write of that key. */
static void lent_values_keep_their_order(void **state)
{
	rpkv *db = *state;

	answered = 0;
	assert_ok(rpkv_register(db, memory, sizeof(memory)));
	for (size_t i = 0; i < PIPELINED; i++) {
		const struct key key = numbered_key("lent", i % 3);
		uint8_t *value = memory + i * PIPELINED_BYTES;

		seeded_fill(value, PIPELINED_BYTES, i);
		assert_ok((i % 4 ? rpkv_submit_put_from : rpkv_submit_append_from)(
			db, key.text, key.length, value, PIPELINED_BYTES, NULL, NULL));
		assert_ok(rpkv_submit_get_into(db, key.text, key.length, value + HALF,
		                               PIPELINED_BYTES, check_pipelined, value + HALF));
	}
	/* It waits for them, and leaves their callbacks. */
	assert_ok(rpkv_unregister(db, memory));
	assert_int_equal(answered, 0);
	drain(db);
	assert_int_equal(answered, PIPELINED);
}

static atomic_bool scribbling;

/* A race on purpose, as with a mapped file that another process writes. */
__attribute__((no_sanitize("thread"))) static void *scribble(void *unused)
{
	while (atomic_load(&scribbling))
		((volatile uint8_t *)memory)[5000]++;
	return unused;
}

static void the_plain_calls_store_a_changing_value_whole(void **state)
{
	rpkv *db = *state;
	pthread_t scribbler;
	const void *value;
	size_t length;
	int failures = 0;

	atomic_store(&scribbling, true);
	assert_int_equal(pthread_create(&scribbler, NULL, scribble, NULL), 0);
	for (int i = 0; i < 40; i++) {
		const rpkv_change change = {
			.key = "torn", .key_len = 4, .value = memory, .value_len = 9000};

		failures += (i % 3 == 0 ? rpkv_write(db, &change, 1, NULL)
		                        : (i % 2 ? rpkv_append : rpkv_put)(db, "torn", 4, memory,
		                                                           9000)) != RPKV_OK;
		failures += rpkv_get(db, "torn", 4, &value, &length) != RPKV_OK;
	}
	atomic_store(&scribbling, false);
	pthread_join(scribbler, NULL);
	assert_int_equal(failures, 0);
	assert_ok(rpkv_sync(db));
}

static void registering_checks_its_arguments(void **state)
{
	rpkv *db = *state;

	assert_status(rpkv_register(db, NULL, 4096), RPKV_INVALID);
	assert_status(rpkv_register(db, memory, 0), RPKV_INVALID);
	assert_status(rpkv_register(db, memory, SIZE_MAX), RPKV_INVALID);
	assert_status(rpkv_register(NULL, memory, 4096), RPKV_INVALID);
	assert_ok(rpkv_register(db, memory, 4096));
	assert_status(rpkv_unregister(db, memory + 1), RPKV_INVALID);
	assert_ok(rpkv_unregister(db, memory));
	assert_status(rpkv_unregister(db, memory), RPKV_INVALID);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(values_of_every_shape_come_back),
	CLIENT_TEST(so_they_do_through_registered_memory),
	CLIENT_TEST(a_short_buffer_learns_the_length),
	CLIENT_TEST(a_value_that_was_got_may_be_put),
	CLIENT_TEST(batches_go_from_and_into_buffers),
	CLIENT_TEST(lent_values_keep_their_order),
	CLIENT_TEST(the_plain_calls_store_a_changing_value_whole),
	CLIENT_TEST(registering_checks_its_arguments),
};

const struct test_table buffer_tests = {"buffers", tests, COUNT_OF(tests)};
