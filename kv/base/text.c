#include "kv/base/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

size_t utf8_sequence_length(const uint8_t *bytes, size_t length)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};

	if (length == 0)
		return 0;
	if (bytes[0] < 0x80)
		return 1;

	const size_t needed = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t point = bytes[0] & (0x7fU >> needed);

	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length < needed)
		return 0;
	for (size_t i = 1; i < needed; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3fU);
	}
	if (point < smallest[needed] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	return needed;
}

/* Writes the first character of `bytes` into `piece`, and returns how many bytes it took. */
static size_t escape_character(const uint8_t *bytes, size_t length, char piece[5])
{
	static const char named[] = "\\\n\r\t";
	const char *name = bytes[0] == 0 ? NULL : strchr(named, bytes[0]);
	const size_t sequence = utf8_sequence_length(bytes, length);
	const bool control = bytes[0] < 0x20 || bytes[0] == 0x7f ||
	                     (sequence == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);

	if (name != NULL) {
		snprintf(piece, 5, "\\%c", "\\nrt"[name - named]);
		return 1;
	}
	if (sequence == 0 || control) {
		snprintf(piece, 5, "\\x%02x", bytes[0]);
		return 1;
	}
	memcpy(piece, bytes, sequence);
	piece[sequence] = '\0';
	return sequence;
}

static char *escape(const uint8_t *bytes, size_t length, bool backslashes, char *text,
                    size_t capacity)
{
	static const char cut[] = "...";
	size_t used = 0;

	for (size_t taken = 0; taken < length;) {
		char piece[5] = "\\";

		taken += bytes[taken] == '\\' && !backslashes
		                 ? 1
		                 : escape_character(bytes + taken, length - taken, piece);

		const size_t piece_length = strlen(piece);

		if (used + piece_length + sizeof(cut) > capacity) {
			snprintf(text + used, capacity - used, "%s", cut);
			return text;
		}
		memcpy(text + used, piece, piece_length);
		used += piece_length;
	}
	text[used] = '\0';
	return text;
}

char *escape_bytes(const void *bytes, size_t length, char *text, size_t capacity)
{
	return escape(bytes, length, true, text, capacity);
}

char *escape_line(const char *line, char *text, size_t capacity)
{
	return escape((const uint8_t *)line, strlen(line), false, text, capacity);
}
