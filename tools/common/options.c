#include "tools/common/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"

static bool looks_like_option(const char *word)
{
	if (word[0] != '-' || word[1] == '\0')
		return false;
	return !isdigit((unsigned char)word[word[1] == '.' ? 2 : 1]);
}

static bool is_named(const char *name, const char *word, size_t length)
{
	return name != NULL && strlen(name) == length && strncmp(name, word, length) == 0;
}

static const struct option_spec *find_option(const struct option_spec *specs, size_t count,
                                             const char *word)
{
	const size_t length = strcspn(word, "=");

	for (size_t i = 0; i < count; i++)
		if (is_named(specs[i].name, word, length) || is_named(specs[i].alias, word, length))
			return &specs[i];
	return NULL;
}

/* Reads the option at argv[*position], and steps over its value if that is a word of its own. */
static int read_option(const struct option_spec *spec, int argc, char **argv, int *position,
                       void *settings)
{
	const char *equals = strchr(argv[*position], '=');
	const char *value = equals == NULL ? NULL : equals + 1;

	if (spec->value_name == NULL && value != NULL)
		return fail(RPKV_INVALID, "%s takes no value", spec->name);
	if (spec->value_name != NULL && value == NULL) {
		if (*position + 1 == argc)
			return fail(RPKV_INVALID, "%s needs a value: %s %s", spec->name, spec->name,
			            spec->value_name);
		value = argv[++*position];
	}

	const int status = spec->read(value, (char *)settings + spec->offset);

	return status == RPKV_OK ? RPKV_OK : fail(status, "%s: %s", spec->name, rpkv_errmsg());
}

int options_parse(const struct option_spec *specs, size_t count, int argc, char **argv,
                  void *settings, struct command_line *line)
{
	bool options_ended = false;

	*line = (struct command_line){.words = argv + 1};
	for (int i = 1; i < argc; i++) {
		if (options_ended || !looks_like_option(argv[i])) {
			line->words[line->word_count++] = argv[i];
			line->literal_count += options_ended;
			continue;
		}
		if (strcmp(argv[i], "--") == 0) {
			options_ended = true;
			continue;
		}

		const struct option_spec *spec = find_option(specs, count, argv[i]);

		if (spec == NULL)
			return fail(RPKV_INVALID,
			            "unknown option '%s'; see --help, or put -- before "
			            "an argument that begins with a dash",
			            shown(argv[i]));

		const int status = read_option(spec, argc, argv, &i, settings);

		if (status != RPKV_OK)
			return status;
		line->given |= OPTION_BIT(spec - specs);
	}
	return RPKV_OK;
}

bool options_take_word(struct command_line *line, const char *flag)
{
	const size_t count = line->word_count;

	line->word_count = 0;
	for (size_t i = 0; i < count; i++)
		if (i >= count - line->literal_count || strcmp(line->words[i], flag) != 0)
			line->words[line->word_count++] = line->words[i];
	return line->word_count < count;
}

void options_print_help(const struct option_spec *specs, size_t count)
{
	puts("Options:");
	for (const struct option_spec *spec = specs; spec < specs + count; spec++) {
		char usage[64];

		snprintf(usage, sizeof(usage), "%s%s%s %s", spec->alias != NULL ? spec->alias : "",
		         spec->alias != NULL ? ", " : "", spec->name,
		         spec->value_name != NULL ? spec->value_name : "");
		printf("  %-25s %s\n", usage, spec->help);
	}
}

int option_flag(const char *text, void *field)
{
	(void)text;
	*(bool *)field = true;
	return RPKV_OK;
}

int option_text(const char *text, void *field)
{
	*(const char **)field = text;
	return RPKV_OK;
}

int option_count(const char *text, void *field)
{
	uint64_t count;

	if (parse_count(text, &count) != RPKV_OK || count == 0 || count > UINT32_MAX)
		return fail(RPKV_INVALID, "'%s' is not a whole number from 1 to 2^32 - 1",
		            shown(text));
	*(uint32_t *)field = (uint32_t)count;
	return RPKV_OK;
}

int option_size(const char *text, void *field)
{
	uint64_t *bytes = field;
	const int status = parse_size(text, bytes);

	if (status == RPKV_OK && *bytes == 0)
		return fail(RPKV_INVALID, "a size of 0 is too small; give one like 64M");
	return status;
}

int option_timeout(const char *text, void *field)
{
	uint64_t milliseconds;
	const int status = parse_time(text, &milliseconds);

	if (status != RPKV_OK)
		return status;
	if (milliseconds == 0 || milliseconds > UINT32_MAX)
		return fail(RPKV_INVALID, "'%s' is out of range; give a time from 1ms to 49d",
		            shown(text));
	*(uint32_t *)field = (uint32_t)milliseconds;
	return RPKV_OK;
}

int option_method(const char *text, void *field)
{
	return parse_method(text, field);
}

int option_reads(const char *text, void *field)
{
	return parse_reads(text, field);
}

int option_wait(const char *text, void *field)
{
	return parse_wait(text, field);
}

int option_list(const char *text, void *field)
{
	struct text_list *list = field;
	const char **items = reallocarray(list->items, list->count + 1, sizeof(*items));

	if (items == NULL)
		return fail_memory();
	items[list->count++] = text;
	list->items = items;
	return RPKV_OK;
}
