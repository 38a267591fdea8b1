/* Lines of a text file as people save it, in bounded memory. */
#ifndef TOOLS_KVCLI_FORMATS_LINES_H
#define TOOLS_KVCLI_FORMATS_LINES_H

#include <iconv.h>
#include <stdbool.h>

#include "kv/base/buffer.h"

/* Runs before each read of the file, and is told whether that read would block. */
typedef void lines_pause(void *context, bool would_block);

/* UTF-8, without its line end or a byte-order mark. Valid until the next lines_next. */
struct line {
	const char *text;
	size_t length;
	uint64_t number;
	bool too_long;     /* it passed the limit, and `text` is only its beginning */
	bool unterminated; /* the input ended inside it */
};

struct lines {
	/* The caller may set these three after lines_open. */
	size_t limit;
	lines_pause *pause;
	void *context;

	int fd;
	const char *name;
	uint64_t file_bytes; /* 0 for a pipe */
	uint64_t bytes_read;
	const char *encoding; /* NULL for UTF-8, which needs no converter */
	iconv_t converter;
	struct buffer raw;
	struct buffer decoded;
	struct buffer current;
	uint64_t count;
	bool ended;
	bool undecodable;
	bool after_carriage_return;
};

/* Waits for the first bytes, which tell the encoding. NULL is standard input. Close it always. */
int lines_open(struct lines *lines, const char *path);

/* RPKV_NOT_FOUND at the end. A line ends with LF, CRLF or CR. */
int lines_next(struct lines *lines, struct line *line);

/* How much of the file was read, or FRACTION_UNKNOWN. */
double lines_fraction(const struct lines *lines);

void lines_close(struct lines *lines);

/* Without white space at either end. */
struct line line_trimmed(struct line line);

bool line_begins(const struct line *line, const char *prefix);
bool line_equals(const struct line *line, const char *text);

#endif
