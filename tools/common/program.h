/* What the programs share: their exit statuses and how they report. */
#ifndef TOOLS_COMMON_PROGRAM_H
#define TOOLS_COMMON_PROGRAM_H

#include <string.h>

#include "kv/base/text.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_NOT_MET = 1, /* no such key, or a condition that did not hold */
	EXIT_USAGE = 2,
	EXIT_FAILED = 3,
	EXIT_UNKNOWN = 4, /* the write may or may not have happened */
};

#define SHOWN_TEXT_BYTES 200

/* A user's string, escaped for a message. It lives until the end of the enclosing block. */
#define shown(text) escape_bytes(text, strlen(text), (char[SHOWN_TEXT_BYTES]){0}, SHOWN_TEXT_BYTES)

/* Names the program for its messages, and turns a closed pipe into an error that it can report. */
void program_start(const char *name);

/* One line on standard error, after the program's name. Any thread may call it. */
__attribute__((format(printf, 1, 2))) void program_say(const char *format, ...);

/* To the hard limit, for a program with many connections. It only warns if it cannot. */
void program_raise_descriptor_limit(void);

void program_print_version(void);

/* Fails if anything written to standard output so far did not get there. */
int program_flush_output(void);

/* Flushes the output, explains a failure with rpkv_errmsg(), and returns the exit status. */
int program_finish(int status);

#endif
