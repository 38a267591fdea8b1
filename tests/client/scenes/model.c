/* A seeded mix of operations on a few keys, with each result predicted when it is submitted. */
#include "tests/client/suite.h"
#include "tests/support/scale.h"

enum {
	KEYS = 12,
	OPERATIONS = 800,
	LONGEST_VALUE = 20000,
};

enum kind {
	PUT,
	APPEND,
	GET,
	DELETE,
	KINDS,
};

struct contents {
	bool present;
	size_t length;
	uint64_t seed;
};

struct operation {
	struct model *model;
	size_t position; /* among the submissions */
	enum kind kind;
	struct key key;
	struct contents before, after;
};

struct model {
	rpkv *db;
	const char *prefix;
	uint64_t random;
	size_t submitted, finished;
	struct contents keys[KEYS];
	struct operation operations[OPERATIONS];
};

static int predicted_status(const struct operation *operation)
{
	bool needs_key = operation->kind == GET || operation->kind == DELETE;
	return needs_key && !operation->before.present ? RPKV_NOT_FOUND : RPKV_OK;
}

static void check_result(void *context, const rpkv_result *result)
{
	const struct operation *operation = context;
	size_t position = operation->model->finished++;
	assert_int_equal(position, operation->position);
	assert_status(result->status, predicted_status(operation));
	if (operation->kind == GET && result->status == RPKV_OK) {
		assert_int_equal(result->value_len, operation->before.length);
		assert_true(
			seeded_matches(result->value, result->value_len, operation->before.seed));
	}
}

static int submit(rpkv *db, struct operation *operation)
{
	static char value[LONGEST_VALUE];
	const struct key *key = &operation->key;
	if (operation->kind == GET)
		return rpkv_submit_get(db, key->text, key->length, check_result, operation);
	if (operation->kind == DELETE)
		return rpkv_submit_delete(db, key->text, key->length, check_result, operation);
	seeded_fill(value, operation->after.length, operation->after.seed);
	return (operation->kind == PUT ? rpkv_submit_put : rpkv_submit_append)(
		db, key->text, key->length, value, operation->after.length, check_result,
		operation);
}

static int call(rpkv *db, const struct operation *operation)
{
	const char *key = operation->key.text;
	const struct contents *after = &operation->after;
	if (operation->kind == GET)
		return find_seeded(db, key, after->length, after->seed);
	if (operation->kind == DELETE)
		return delete_text(db, key);
	return (operation->kind == PUT ? put_seeded : append_seeded)(db, key, after->length,
	                                                             after->seed);
}

static uint64_t below(struct model *model, uint64_t limit)
{
	return seeded_next(&model->random) % limit;
}

static void choose(struct model *model, struct operation *operation)
{
	size_t number = below(model, KEYS);
	struct contents *contents = &model->keys[number];
	*operation = (struct operation){
		.model = model,
		.position = model->submitted,
		.kind = (enum kind)below(model, KINDS),
		.key = numbered_key(model->prefix, number),
		.before = *contents,
	};
	if (operation->kind == DELETE) {
		contents->present = false;
	} else if (operation->kind != GET) {
		contents->present = true;
		contents->length = below(model, below(model, 20) == 0 ? LONGEST_VALUE : 300);
		contents->seed = seeded_next(&model->random);
	}
	operation->after = *contents;
}

static void run_model(struct model *model, uint64_t blocking_percent, rpkv *observer)
{
	for (size_t i = 0; i < scaled(OPERATIONS); i++) {
		struct operation *operation = &model->operations[i];
		choose(model, operation);
		if (below(model, 100) < blocking_percent) {
			assert_status(call(model->db, operation), predicted_status(operation));
			continue;
		}
		int status;
		while ((status = submit(model->db, operation)) == RPKV_AGAIN)
			assert_ok(rpkv_poll(model->db, -1));
		assert_ok(status);
		model->submitted++;
		if (below(model, 50) == 0)
			assert_ok(rpkv_poll(model->db, 0));
	}
	drain(model->db);
	assert_int_equal(model->finished, model->submitted);

	assert_ok(rpkv_sync(observer));
	for (size_t i = 0; i < KEYS; i++) {
		const struct contents *contents = &model->keys[i];
		assert_status(find_seeded(observer, numbered_key(model->prefix, i).text,
		                          contents->length, contents->seed),
		              contents->present ? RPKV_OK : RPKV_NOT_FOUND);
	}
	rpkv_close(model->db);
}

static void pipelined_operations_keep_each_keys_order(void **state)
{
	struct model model = {.db = open_handle(), .prefix = "deep", .random = 1};
	run_model(&model, 0, *state);
}

static void blocking_calls_keep_their_place_in_a_short_queue(void **state)
{
	struct model model = {.db = open_with_depth(7), .prefix = "mixed", .random = 2};
	run_model(&model, 15, *state);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(pipelined_operations_keep_each_keys_order),
	CLIENT_TEST(blocking_calls_keep_their_place_in_a_short_queue),
};

const struct test_table model_tests = {"model", tests, COUNT_OF(tests)};
