/* The error bound of the latency histogram. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/kvbench/measure/histogram.h"

static void a_percentile_is_never_low_and_at_most_one_part_in_128_high(void **state)
{
	static struct histogram histogram;

	(void)state;
	for (uint64_t value = 0; value < UINT64_MAX / 2; value += value / 7 + 1) {
		histogram = (struct histogram){0};
		histogram_record(&histogram, value);
		histogram_record(&histogram, UINT64_MAX);
		assert_in_range(histogram_percentile(&histogram, 50), value, value + value / 128);
		assert_int_equal(histogram_percentile(&histogram, 100), UINT64_MAX);
	}
}

static void merging_equals_recording_together(void **state)
{
	static struct histogram parts[3];
	static struct histogram total;

	(void)state;
	for (uint64_t value = 1; value <= 100; value++)
		histogram_record(&parts[value % 2], value);
	for (size_t i = 0; i < 3; i++)
		histogram_merge(&total, &parts[i]);
	assert_int_equal(total.count, 100);
	assert_int_equal(total.sum, 5050);
	assert_int_equal(total.min, 1);
	assert_int_equal(total.max, 100);
	assert_int_equal(histogram_percentile(&total, 95), 95);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_percentile_is_never_low_and_at_most_one_part_in_128_high),
		cmocka_unit_test(merging_equals_recording_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
