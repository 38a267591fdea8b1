/* Where options may stand on a command line, and what is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "kv/base/bytes.h"
#include "kv/base/rpkv_base.h"
#include "tools/common/options.h"

struct parsed {
	const char *store;
	uint32_t timeout_ms;
	bool append;
	struct command_line line;
	char text[128];
	char *argv[16];
};

static int parse(struct parsed *parsed, const char *command)
{
	static const struct option_spec specs[] = {
		{"--store", "-s", "ADDRESS", option_text, offsetof(struct parsed, store), ""},
		{"--timeout", NULL, "TIME", option_timeout, offsetof(struct parsed, timeout_ms),
	         ""},
		{"--append", NULL, NULL, option_flag, offsetof(struct parsed, append), ""},
	};
	int argc = 0;

	*parsed = (struct parsed){0};
	memcpy(parsed->text, command, strlen(command) + 1);
	for (char *rest = parsed->text; rest != NULL;)
		parsed->argv[argc++] = strsep(&rest, " ");
	return options_parse(specs, COUNT_OF(specs), argc, parsed->argv, parsed, &parsed->line);
}

static void options_stand_anywhere(void **state)
{
	struct parsed parsed;

	(void)state;
	assert_int_equal(parse(&parsed, "kvcli -s a=b put key --timeout=2s value"), RPKV_OK);
	assert_string_equal(parsed.store, "a=b");
	assert_int_equal(parsed.timeout_ms, 2000);
	assert_int_equal(parsed.line.given, OPTION_BIT(0) | OPTION_BIT(1));
	assert_int_equal(parsed.line.word_count, 3);
	assert_string_equal(parsed.line.words[2], "value");
}

static void negative_numbers_and_what_follows_two_dashes_are_words(void **state)
{
	static const char *const words[] = {"-1", "-", "--append", "--"};
	struct parsed parsed;

	(void)state;
	assert_int_equal(parse(&parsed, "kvcli -1 - -- --append --"), RPKV_OK);
	assert_false(parsed.append);
	assert_int_equal(parsed.line.word_count, COUNT_OF(words));
	for (size_t i = 0; i < COUNT_OF(words); i++)
		assert_string_equal(parsed.line.words[i], words[i]);
}

static void a_refusal_names_the_option(void **state)
{
	static const char *const cases[][2] = {
		{"kvcli --app", "'--app'"},           {"kvcli --store", "--store"},
		{"kvcli --append=1", "--append"},     {"kvcli --timeout 0", "--timeout"},
		{"kvcli --timeout 50d", "--timeout"}, {"kvcli -\x1b", "'-\\x1b'"},
	};
	struct parsed parsed;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(parse(&parsed, cases[i][0]), RPKV_INVALID);
		assert_non_null(strstr(rpkv_errmsg(), cases[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_stand_anywhere),
		cmocka_unit_test(negative_numbers_and_what_follows_two_dashes_are_words),
		cmocka_unit_test(a_refusal_names_the_option),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
