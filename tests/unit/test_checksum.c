/* Each width of XXH3 that this CPU can run, against libxxhash's own. */
#include <xxhash.h>

#include "kv/format/checksum.h"
#include "tests/unit/rig.h"

static void expect_xxh3(const struct checksummer *checksummer)
{
	static uint8_t bytes[70000];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)XXH3_64bits(&i, sizeof(i));
	for (size_t length = 0; length < sizeof(bytes) - 64; length += length < 6000 ? 1 : 61) {
		const uint8_t *start = bytes + length % 64;
		const size_t key_length =
			XXH3_64bits(&length, sizeof(length)) % (min_u64(length, 4096) + 1);
		const uint64_t expected = XXH3_64bits(start, length);

		assert_int_equal(checksummer->of_one(start, length), expected);
		assert_int_equal(checksummer->of_pair(start, key_length, start + key_length,
		                                      length - key_length),
		                 expected);
		if (length - key_length < FUSED_FROM_BYTES)
			continue;

		uint8_t *copy = must_have(malloc(length));
		uint8_t *value = copy + key_length;

		assert_int_equal(checksummer->of_copy(start, key_length, value, start + key_length,
		                                      length - key_length),
		                 expected);
		assert_memory_equal(value, start + key_length, length - key_length);
		free(copy);
	}
}

static void the_baseline_is_xxh3(void **state)
{
	(void)state;
	expect_xxh3(&checksummer_baseline);
}

static void so_is_each_wider_one(void **state)
{
	(void)state;
	if (checksummer_for_cpu() == &checksummer_baseline)
		skip();
	expect_xxh3(&checksummer_avx2);
	expect_xxh3(checksummer_for_cpu());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_baseline_is_xxh3),
		cmocka_unit_test(so_is_each_wider_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
