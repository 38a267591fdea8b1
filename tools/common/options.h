/* Command lines, described by a table that also gives the help. */
#ifndef TOOLS_COMMON_OPTIONS_H
#define TOOLS_COMMON_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Stores an option's value in its field. `text` is NULL for an option that takes none. */
typedef int option_reader(const char *text, void *field);

struct option_spec {
	const char *name;       /* with its dashes */
	const char *alias;      /* or NULL */
	const char *value_name; /* NULL if it takes no value */
	option_reader *read;
	size_t offset; /* of the field in the program's settings */
	const char *help;
};

#define OPTION_BIT(index) (UINT64_C(1) << (index))

struct command_line {
	char **words; /* what is not an option, in order */
	size_t word_count;
	size_t literal_count; /* how many of them, at the end, followed `--` */
	uint64_t given;       /* the OPTION_BIT of each row that appeared */
};

/*
 * Options may stand anywhere before `--`, as `--name VALUE` or `--name=VALUE`. A lone dash and a
 * negative number are words. It moves the words to the front of argv. Errors: RPKV_INVALID.
 */
int options_parse(const struct option_spec *specs, size_t count, int argc, char **argv,
                  void *settings, struct command_line *line);

/*
 * For a flag that options_parse took for a negative number: removes it from the words before `--`.
 */
bool options_take_word(struct command_line *line, const char *flag);

void options_print_help(const struct option_spec *specs, size_t count);

/* Readers, each with the type of its field. Numbers must be above zero, which means "default". */
option_reader option_flag;    /* bool */
option_reader option_text;    /* const char * */
option_reader option_count;   /* uint32_t */
option_reader option_size;    /* uint64_t */
option_reader option_timeout; /* uint32_t, in milliseconds */
option_reader option_method;  /* enum rpkv_method */
option_reader option_wait;    /* enum rpkv_wait */
option_reader option_reads;   /* enum rpkv_reads */
option_reader option_list;    /* struct text_list; the option may repeat */

struct text_list {
	const char **items; /* the owner frees the array, not the strings */
	size_t count;
};

#endif
