/* Showing users' bytes as text, so that they stay data. */
#ifndef KV_BASE_TEXT_H
#define KV_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/*
 * Writes bytes as one line of text: backslashes and control bytes are escaped (\\, \n, \r, \t,
 * \xNN), as are bytes that are not UTF-8. What does not fit is cut and marked with "...". Four
 * bytes of `capacity` for each byte, and four more, always suffice. Returns `text`.
 */
char *escape_bytes(const void *bytes, size_t length, char *text, size_t capacity);

/* For a text in an array. The result lasts until the end of the block. */
#define ESCAPED(field)                                                                             \
	escape_bytes(field, strlen(field), (char[4 * sizeof(field)]){0}, 4 * sizeof(field))

/* The same for a whole message. Backslashes stay, so that nothing is escaped twice. */
char *escape_line(const char *line, char *text, size_t capacity);

/* The length of the well-formed UTF-8 sequence that begins at `bytes`, or 0. */
size_t utf8_sequence_length(const uint8_t *bytes, size_t length);

#endif
