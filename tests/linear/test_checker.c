/* The checker rejects wrong histories, accepts odd but legal ones, and agrees with brute force. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/linear/checker.h"
#include "tests/support/seeded.h"

#define CALL(from, to, result, ...)                                                                \
	{                                                                                          \
		.invoked = (from), .returned = (to), .outcome = (result), .keys = { __VA_ARGS__ }  \
	}
#define PUT(from, to, value) CALL(from, to, SUCCEEDED, {WRITE, value, 0})
#define GET(from, to, value) CALL(from, to, SUCCEEDED, {READ, value, 0})
#define SWAP(from, to, result, old, value) CALL(from, to, result, {WRITE_IF_HOLDS, value, old})
#define PAIR(from, to, result, action, a, b) CALL(from, to, result, {action, a, 0}, {action, b, 0})

#define assert_judged(expected, ...)                                                               \
	do {                                                                                       \
		const struct operation history[] = {__VA_ARGS__};                                  \
		assert_int_equal(judge(history, sizeof(history) / sizeof(history[0])), expected);  \
	} while (0)
#define assert_legal(...) assert_judged(LINEARIZABLE, __VA_ARGS__)
#define assert_wrong(...) assert_judged(NOT_LINEARIZABLE, __VA_ARGS__)

static enum judgement judge(const struct operation *history, size_t count)
{
	size_t culprit;

	return judge_history(history, count, &culprit);
}

static void reads_follow_real_time(void **state)
{
	(void)state;
	assert_legal(PUT(1, 2, 1), PUT(3, 8, 2), GET(4, 5, 1), GET(6, 7, 2));
	assert_wrong(PUT(1, 2, 1), PUT(3, 8, 2), GET(4, 5, 2), GET(6, 7, 1));
	assert_wrong(PUT(1, 2, 1), PUT(3, 4, 2), GET(5, 6, 1));
	assert_wrong(PUT(1, 2, 1), GET(3, 4, ABSENT));
	assert_wrong(PUT(1, 2, 1), PUT(3, 4, ABSENT), GET(5, 6, 1));
	assert_wrong(GET(1, 2, 1), PUT(3, 4, 1));
}

static void conditions_have_one_winner(void **state)
{
	(void)state;
	assert_legal(PUT(1, 2, 1), SWAP(3, 5, REFUSED, 1, 2), SWAP(4, 6, SUCCEEDED, 1, 3));
	assert_wrong(PUT(1, 2, 1), SWAP(3, 5, SUCCEEDED, 1, 2), SWAP(4, 6, SUCCEEDED, 1, 3));
	assert_wrong(PUT(1, 2, 1), SWAP(3, 5, REFUSED, 1, 2), SWAP(4, 6, REFUSED, 1, 3));
	assert_wrong(SWAP(1, 2, REFUSED, 1, 2), GET(3, 4, 2));
	assert_wrong(CALL(1, 2, SUCCEEDED, {WRITE_IF_PRESENT, ABSENT, 0}));
}

static void batches_are_seen_whole(void **state)
{
	(void)state;
	assert_legal(PAIR(1, 4, SUCCEEDED, WRITE, 1, 2), PAIR(2, 3, SUCCEEDED, READ, 1, 2));
	assert_wrong(PAIR(1, 4, SUCCEEDED, WRITE, 1, 2), PAIR(2, 3, SUCCEEDED, READ, 1, ABSENT));
	assert_wrong(PAIR(1, 2, UNCERTAIN, WRITE, 1, 2), PAIR(3, 4, SUCCEEDED, READ, ABSENT, 2));
}

static void uncertain_writes_happen_at_most_once_and_failed_ones_never(void **state)
{
	const struct operation maybe = CALL(1, 2, UNCERTAIN, {WRITE, 1, 0});

	(void)state;
	assert_legal(maybe, GET(3, 4, ABSENT));
	assert_legal(maybe, PUT(3, 4, 2), GET(5, 6, 2), GET(7, 8, 1));
	assert_wrong(maybe, GET(3, 4, 1), GET(5, 6, ABSENT));
	assert_wrong(maybe, GET(3, 4, 1), PUT(5, 6, 2), GET(7, 8, 1));
	assert_wrong(CALL(1, 2, FAILED, {WRITE, 1, 0}), GET(3, 4, 1));
}

static void too_much_doubt_is_no_pass(void **state)
{
	struct operation history[65];

	(void)state;
	for (uint32_t i = 0; i < 65; i++)
		history[i] = (struct operation)CALL(i, i, UNCERTAIN, {WRITE, i, 0});
	assert_int_equal(judge(history, 65), UNDECIDED);
}

enum {
	SHORT_HISTORY = 7,
	TRIALS = 20000,
};

/* A second model, which shares no code with the checker's. */
static bool fits(const struct operation *operation, const uint32_t *before, uint32_t *after)
{
	int unmet = 0;

	for (int key = 0; key < HISTORY_KEYS; key++) {
		const struct access access = operation->keys[key];
		const bool writes = access.action >= WRITE && operation->outcome != REFUSED;

		unmet += access.action == READ && before[key] != access.value;
		unmet += access.action == WRITE_IF_PRESENT && before[key] == ABSENT;
		unmet += access.action == WRITE_IF_HOLDS && before[key] != access.expected;
		after[key] = writes ? access.value : before[key];
	}
	return (unmet > 0) == (operation->outcome == REFUSED);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the history is long */
static bool some_order_fits(const struct operation *history, unsigned done, const uint32_t *values)
{
	uint64_t first_response = UINT64_MAX;
	uint32_t after[HISTORY_KEYS];

	for (unsigned i = 0; i < SHORT_HISTORY; i++)
		if (!(done >> i & 1) && history[i].outcome != UNCERTAIN &&
		    history[i].returned < first_response)
			first_response = history[i].returned;
	if (first_response == UINT64_MAX)
		return true;
	for (unsigned i = 0; i < SHORT_HISTORY; i++)
		if (!(done >> i & 1) && history[i].invoked <= first_response &&
		    fits(&history[i], values, after) &&
		    some_order_fits(history, done | 1U << i, after))
			return true;
	return false;
}

static struct operation random_operation(uint64_t *seed)
{
	static const enum outcome outcomes[] = {SUCCEEDED, SUCCEEDED, SUCCEEDED, UNCERTAIN,
	                                        UNCERTAIN, UNCERTAIN, REFUSED};
	struct operation operation = {.invoked = seeded_next(seed) % 12};

	operation.returned = operation.invoked + seeded_next(seed) % 8;
	operation.outcome = outcomes[seeded_next(seed) % 7];
	for (int key = 0; key < 2; key++) {
		operation.keys[key].action =
			(enum action)(seeded_next(seed) % (WRITE_IF_HOLDS + 1));
		operation.keys[key].value = (uint32_t)(seeded_next(seed) % 3);
		operation.keys[key].expected = (uint32_t)(seeded_next(seed) % 3);
	}
	return operation;
}

static void agrees_with_trying_every_order(void **state)
{
	const uint32_t empty[HISTORY_KEYS] = {ABSENT};
	struct operation history[SHORT_HISTORY];
	uint64_t seed = 1;
	unsigned legal = 0;

	(void)state;
	for (int trial = 0; trial < TRIALS; trial++) {
		for (size_t i = 0; i < SHORT_HISTORY; i++)
			history[i] = random_operation(&seed);

		const bool expected = some_order_fits(history, 0, empty);

		assert_int_equal(judge(history, SHORT_HISTORY),
		                 expected ? LINEARIZABLE : NOT_LINEARIZABLE);
		legal += expected;
	}
	assert_in_range(legal, TRIALS / 20, TRIALS - TRIALS / 20);
}

int main(void)
{
	const struct CMUnitTest checker[] = {
		cmocka_unit_test(reads_follow_real_time),
		cmocka_unit_test(conditions_have_one_winner),
		cmocka_unit_test(batches_are_seen_whole),
		cmocka_unit_test(uncertain_writes_happen_at_most_once_and_failed_ones_never),
		cmocka_unit_test(too_much_doubt_is_no_pass),
		cmocka_unit_test(agrees_with_trying_every_order),
	};

	return cmocka_run_group_tests(checker, NULL, NULL);
}
