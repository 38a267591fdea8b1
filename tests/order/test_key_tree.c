/* The key tree beside a model: which of a sorted universe of keys it holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kv/base/rpkv_base.h"
#include "kv/order/key_tree.h"
#include "tests/support/seeded.h"

#define KEYS 20000

static struct bytes universe[KEYS];
static uint8_t *storage[KEYS];
static bool held[KEYS];

/* Not bytes_compare, which is under test. */
static int by_bytes(const void *a, const void *b)
{
	const struct bytes *ours = a, *theirs = b;
	const int order = memcmp(ours->data, theirs->data, min_u64(ours->length, theirs->length));

	return order != 0 ? order
	                  : (ours->length > theirs->length) - (ours->length < theirs->length);
}

/* With few byte values and long shared fronts, so that separators are long too. */
static size_t make_universe(uint64_t *random, size_t longest)
{
	size_t count = 0;

	for (size_t i = 0; i < KEYS; i++) {
		const size_t length = seeded_next(random) % (longest + 1);

		storage[i] = calloc(length + 1, 1);
		for (size_t at = length - min_u64(length, 12); at < length; at++)
			storage[i][at] = (uint8_t)(seeded_next(random) % 3 * 127);
		universe[i] = (struct bytes){storage[i], length};
	}
	qsort(universe, KEYS, sizeof(*universe), by_bytes);
	for (size_t i = 0; i < KEYS; i++)
		if (count == 0 || by_bytes(&universe[count - 1], &universe[i]) != 0)
			universe[count++] = universe[i];
	memset(held, 0, sizeof(held));
	return count;
}

static void expect_walks(const struct key_tree *tree, size_t count, size_t from)
{
	struct tree_place place;
	struct bytes key;

	for (int backwards = 0; backwards <= 1; backwards++) {
		key_tree_seek(tree, from < count ? &universe[from] : NULL, &place);
		for (size_t i = from - (size_t)backwards; i < count;
		     i += backwards ? SIZE_MAX : 1) {
			if (!held[i])
				continue;
			assert_true(key_tree_step(&place, backwards, &key));
			assert_int_equal(by_bytes(&key, &universe[i]), 0);
		}
		assert_false(key_tree_step(&place, backwards, &key));
	}
}

static void set_held(struct key_tree *tree, size_t index, bool holds)
{
	assert_int_equal((holds ? key_tree_insert : key_tree_remove)(tree, universe[index]),
	                 held[index] == holds ? TREE_UNCHANGED : TREE_CHANGED);
	held[index] = holds;
}

static void it_agrees_with_the_model(void **state)
{
	static const size_t longest[] = {14, 40, LONGEST_INLINE_KEY + 10, RPKV_MAX_KEY};

	(void)state;
	for (uint64_t seed = 0; seed < 2 * COUNT_OF(longest); seed++) {
		uint64_t random = seed;
		const size_t count = make_universe(&random, longest[seed / 2]);
		struct key_tree tree = {0};

		for (size_t round = 0; round < 24; round++) {
			const size_t first = seeded_next(&random) % count;
			const size_t order = seeded_next(&random) % 3;
			const size_t inserts_in_8 = round % 4 < 2 ? 7 + round % 2 : round % 2;

			for (size_t i = 0; i < count / 2; i++)
				set_held(&tree,
				         (order == 0   ? first + i
				          : order == 1 ? first + count - i
				                       : seeded_next(&random)) %
				                 count,
				         seeded_next(&random) % 8 < inserts_in_8);
			expect_walks(&tree, count, first);
			expect_walks(&tree, count, count);
		}
		for (size_t i = 0; seed % 2 == 0 && i < count; i++)
			set_held(&tree, i, false);
		expect_walks(&tree, count, 0);
		key_tree_free(&tree, true);
		for (size_t i = 0; i < KEYS; i++)
			free(storage[i]);
	}
}

static void change_numbered(struct key_tree *tree, uint64_t number, bool inserts)
{
	char key[24];

	snprintf(key, sizeof(key), "%016llx", (unsigned long long)number);
	assert_int_equal((inserts ? key_tree_insert
	                          : key_tree_remove)(tree, (struct bytes){(uint8_t *)key, 16}),
	                 TREE_CHANGED);
}

static void no_order_of_inserts_leaves_nodes_nearly_empty(void **state)
{
	const uint64_t count = 200000;

	(void)state;
	for (uint64_t order = 0; order < 3; order++) {
		struct key_tree tree = {0};
		uint64_t random = 1;

		for (uint64_t i = 0; i < count; i++)
			change_numbered(&tree,
			                order == 0   ? i
			                : order == 1 ? seeded_next(&random)
			                             : count - i,
			                true);
		assert_in_range(key_tree_bytes(&tree) / count, 16,
		                order == 0   ? 22
		                : order == 1 ? 32
		                             : 44);
		key_tree_free(&tree, true);
	}
}

static void a_trimmed_log_reuses_its_nodes(void **state)
{
	const uint64_t kept = 5000;
	struct key_tree tree = {0};

	(void)state;
	for (uint64_t i = 0; i < 1000000; i++) {
		change_numbered(&tree, i, true);
		if (i >= kept)
			change_numbered(&tree, i - kept, false);
	}
	assert_in_range(key_tree_bytes(&tree) / kept, 16, 26);
	key_tree_free(&tree, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_the_model),
		cmocka_unit_test(no_order_of_inserts_leaves_nodes_nearly_empty),
		cmocka_unit_test(a_trimmed_log_reuses_its_nodes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
