/* The syntax of Java's .properties files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kv/base/bytes.h"
#include "kv/base/rpkv_base.h"
#include "tools/kvbench/ycsb/properties.h"

static void files_read_as_they_do_in_java(void **state)
{
	static const struct {
		const char *text;
		const char *name;
		const char *value;
		size_t count;
	} cases[] = {
		{"a:1", "a", "1", 1},
		{"a 1", "a", "1", 1},
		{"  a  =  1  ", "a", "1  ", 1},
		{"a", "a", "", 1},
		{"=1", "", "1", 1},
		{"a==1", "a", "=1", 1},
		{"a = : 1", "a", ": 1", 1},
		{"a b=1", "a", "b=1", 1},
		{"a=1 # c", "a", "1 # c", 1},
		{"a=1\\\n   2", "a", "12", 1},
		{"a=1\\\r\n\t2\r\n", "a", "12", 1},
		{"a=1\\\n#2", "a", "1#2", 1},
		{"a=1\\\n\nb=2", "a", "1", 2},
		{"a=1\\\\\nb=2", "a", "1\\", 2},
		{"# c\\\na=1", "a", "1", 1},
		{" ! c\ra=1\rb=2", "a", "1", 2},
		{"a=1\\", "a", "1", 1},
		{"a\\ b\\=c=1", "a b=c", "1", 1},
		{"a=\\u0041\\q\\t", "a", "Aq\t", 1},
		{"a=\\u00e9\\u20ac", "a", "\xc3\xa9\xe2\x82\xac", 1},
		{"a=1\nA=3\na=2", "a", "2", 2},
		{"\xef\xbb\xbfz=1", "z", "1", 1},
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct properties properties = {0};

		assert_int_equal(properties_parse(&properties, cases[i].text), RPKV_OK);
		assert_non_null(properties_get(&properties, cases[i].name));
		assert_string_equal(properties_get(&properties, cases[i].name), cases[i].value);
		assert_int_equal(properties.count, cases[i].count);
		properties_free(&properties);
	}
}

static void a_malformed_unicode_escape_is_refused(void **state)
{
	static const char *const texts[] = {"a=\\u00G1", "a=\\u00", "\\u=1", "a=\\u0000"};
	struct properties properties = {0};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_int_equal(properties_parse(&properties, texts[i]), RPKV_INVALID);
	assert_int_equal(properties.count, 0);
}

static void an_assignment_is_split_once_and_taken_literally(void **state)
{
	struct properties properties = {0};

	(void)state;
	assert_int_equal(properties_assign(&properties, "a= b=\\n"), RPKV_OK);
	assert_string_equal(properties_get(&properties, "a"), " b=\\n");
	assert_int_equal(properties_assign(&properties, "a"), RPKV_INVALID);
	properties_free(&properties);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_read_as_they_do_in_java),
		cmocka_unit_test(a_malformed_unicode_escape_is_refused),
		cmocka_unit_test(an_assignment_is_split_once_and_taken_literally),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
