#include "server/redis/base/resp.h"

#include <ctype.h>

#include "kv/base/bytes.h"
#include "kv/base/decimal.h"
#include "kv/base/error.h"

#define LONGEST_INLINE (64 * KIB)
#define LONGEST_COUNT_LINE 32
#define SHORT_COUNT_DIGITS 4
/* No Redis takes more, so a longer one is a mistake, and is not waited for. */
#define LONGEST_BULK ((int64_t)(512 * MIB))

struct input {
	const uint8_t *next;
	const uint8_t *end;
};

static size_t left_in(const struct input *input)
{
	return (size_t)(input->end - input->next);
}

static enum resp_outcome malformed(const char *text)
{
	error_set_static(text);
	return RESP_MALFORMED;
}

static enum resp_outcome read_any_count(struct input *input, uint8_t mark, int64_t *count)
{
	const size_t window = min_u64(left_in(input), LONGEST_COUNT_LINE);
	const char *complaint = mark == '*' ? "invalid multibulk length" : "invalid bulk length";
	size_t length = 0;

	if (window > 0 && input->next[0] != mark)
		return malformed("expected '$'");
	while (length < window && input->next[length] != '\n')
		length++;
	if (length == window)
		return window == LONGEST_COUNT_LINE ? malformed(complaint) : RESP_INCOMPLETE;
	if (input->next[length - 1] != '\r' || !decimal_read(input->next + 1, length - 2, count) ||
	    (mark == '$' ? *count < 0 || *count > LONGEST_BULK : *count > INT32_MAX))
		return malformed(complaint);
	input->next += length + 1;
	return RESP_REQUEST;
}

/* Nearly every count is a few digits, and has come whole. */
static inline bool read_short_count(struct input *input, uint8_t mark, int64_t *count)
{
	const uint8_t *line = input->next;
	size_t length = 2;

	if (left_in(input) < SHORT_COUNT_DIGITS + 3 || line[0] != mark || line[1] < '1' ||
	    line[1] > '9')
		return false;

	int64_t number = line[1] - '0';

	for (; length <= SHORT_COUNT_DIGITS && line[length] >= '0' && line[length] <= '9'; length++)
		number = 10 * number + (line[length] - '0');
	if (memcmp(line + length, "\r\n", 2) != 0)
		return false;
	*count = number;
	input->next += length + 2;
	return true;
}

/* A line such as *3 or $5. */
static inline enum resp_outcome read_count(struct input *input, uint8_t mark, int64_t *count)
{
	return read_short_count(input, mark, count) ? RESP_REQUEST
	                                            : read_any_count(input, mark, count);
}

size_t resp_peek(const uint8_t *bytes, size_t length, struct word first_words[2])
{
	struct input input = {bytes, bytes + length};
	int64_t count = 0;

	first_words[0] = first_words[1] = (struct word){bytes, 0};
	if (read_count(&input, '*', &count) != RESP_REQUEST || count > RESP_MOST_WORDS)
		return 0;
	for (int64_t i = 0, size = 0; i < count; i++, input.next += size + 2) {
		if (read_count(&input, '$', &size) != RESP_REQUEST ||
		    (size_t)size + 2 > left_in(&input))
			return 0;
		if (i < 2)
			first_words[i] = (struct word){input.next, (size_t)size};
	}
	return (size_t)(input.next - bytes);
}

static enum resp_outcome skip(struct resp_reader *reader, struct input *input)
{
	for (;;) {
		const size_t passed = min_u64(reader->skipped_bytes, left_in(input));
		int64_t length = 0;

		input->next += passed;
		reader->skipped_bytes -= passed;
		if (reader->skipped_bytes > 0)
			return RESP_INCOMPLETE;
		reader->skipping = reader->skipped_words > 0;
		if (!reader->skipping)
			return RESP_OVERSIZED;

		const enum resp_outcome outcome = read_count(input, '$', &length);

		if (outcome != RESP_REQUEST)
			return outcome;
		reader->skipped_words--;
		reader->skipped_bytes = (uint64_t)length + 2;
	}
}

static bool add_word(struct resp_reader *reader, const uint8_t *bytes, size_t length)
{
	struct word *word = (struct word *)buffer_extend(&reader->words, sizeof(*word));

	if (word != NULL)
		*word = (struct word){bytes, length};
	return word != NULL;
}

static enum resp_outcome read_array(struct resp_reader *reader, struct input *whole)
{
	struct input input = *whole;
	int64_t count = 0;
	enum resp_outcome outcome = read_count(&input, '*', &count);

	for (int64_t i = 0; i < count && outcome == RESP_REQUEST; i++) {
		int64_t length = 0;

		outcome = read_count(&input, '$', &length);
		if (outcome != RESP_REQUEST)
			break;

		const uint64_t bytes = (uint64_t)length + 2;

		if (count > RESP_MOST_WORDS ||
		    (size_t)(input.next - whole->next) + bytes > reader->limit) {
			reader->skipped_words = (uint64_t)(count - i - 1);
			reader->skipped_bytes = bytes;
			reader->skipping = true;
			*whole = input;
			return skip(reader, whole);
		}
		if (i + 1 == count)
			reader->announced_bytes = (size_t)(input.next - whole->next) + bytes;
		if (bytes > left_in(&input))
			return RESP_INCOMPLETE;
		if (memcmp(input.next + length, "\r\n", 2) != 0)
			return malformed("invalid bulk length");
		if (!add_word(reader, input.next, (size_t)length))
			return RESP_MALFORMED;
		input.next += bytes;
	}
	if (outcome == RESP_REQUEST)
		*whole = input;
	return outcome;
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static uint8_t hex_value(uint8_t digit)
{
	return (uint8_t)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
}

/* What follows a backslash between double quotes. */
static uint8_t read_escape(struct input *line)
{
	static const char letters[] = "nrtba";
	const uint8_t byte = *line->next++;
	const char *letter = memchr(letters, byte, sizeof(letters) - 1);

	if (byte == 'x' && left_in(line) >= 2 && isxdigit(line->next[0]) &&
	    isxdigit(line->next[1])) {
		line->next += 2;
		return (uint8_t)(hex_value(line->next[-2]) * 16 + hex_value(line->next[-1]));
	}
	return letter != NULL ? (uint8_t) "\n\r\t\b\a"[letter - letters] : byte;
}

/* Returns the end of the word in `target`, or NULL if its quotes are unbalanced. */
static uint8_t *unquote(struct input *line, uint8_t *target)
{
	uint8_t quote = 0;

	while (left_in(line) > 0 && (quote != 0 || !is_blank(*line->next))) {
		const uint8_t byte = *line->next++;

		if (quote == 0 && (byte == '"' || byte == '\''))
			quote = byte;
		else if (quote != 0 && byte == quote)
			return left_in(line) == 0 || is_blank(*line->next) ? target : NULL;
		else if (byte == '\\' && left_in(line) > 0 &&
		         (quote == '"' || (quote != 0 && *line->next == quote)))
			*target++ = read_escape(line);
		else
			*target++ = byte;
	}
	return quote == 0 ? target : NULL;
}

static enum resp_outcome read_inline(struct resp_reader *reader, struct input *input)
{
	const size_t longest = min_u64(LONGEST_INLINE, reader->limit);
	struct input line = {input->next,
	                     memchr(input->next, '\n', min_u64(left_in(input), longest))};

	if (line.end == NULL)
		return left_in(input) >= longest ? malformed("too big inline request")
		                                 : RESP_INCOMPLETE;

	uint8_t *target = buffer_reserve(&reader->unquoted, left_in(&line));

	if (target == NULL)
		return RESP_MALFORMED;
	while (left_in(&line) > 0) {
		if (is_blank(*line.next)) {
			line.next++;
			continue;
		}

		uint8_t *end = unquote(&line, target);

		if (end == NULL)
			return malformed("unbalanced quotes in request");
		if (!add_word(reader, target, (size_t)(end - target)))
			return RESP_MALFORMED;
		target = end;
	}
	input->next = line.end + 1;
	return buffer_length(&reader->words) > RESP_MOST_WORDS * sizeof(struct word)
	               ? RESP_OVERSIZED
	               : RESP_REQUEST;
}

enum resp_outcome resp_read(struct resp_reader *reader, const uint8_t *bytes, size_t length,
                            size_t *consumed)
{
	*consumed = 0;
	if (length == 0)
		return RESP_INCOMPLETE;

	struct input input = {bytes, bytes + length};

	buffer_clear(&reader->words);
	reader->announced_bytes = 0;

	const enum resp_outcome outcome = reader->skipping  ? skip(reader, &input)
	                                  : bytes[0] == '*' ? read_array(reader, &input)
	                                                    : read_inline(reader, &input);

	*consumed = (size_t)(input.next - bytes);
	return outcome;
}

bool word_is(struct word word, const char *name)
{
	for (size_t i = 0; i < word.length; i++) {
		const uint8_t byte = word.bytes[i];

		if (name[i] == '\0' || (byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte) != name[i])
			return false;
	}
	return name[word.length] == '\0';
}

static bool class_matches(struct input *pattern, uint8_t byte)
{
	const bool negated = left_in(pattern) > 0 && *pattern->next == '^';
	bool found = false;

	for (pattern->next += negated; left_in(pattern) > 0 && *pattern->next != ']';
	     pattern->next++) {
		const uint8_t first = *pattern->next;

		if (first == '\\' && left_in(pattern) >= 2) {
			found |= *++pattern->next == byte;
		} else if (left_in(pattern) >= 3 && pattern->next[1] == '-') {
			pattern->next += 2;
			found |= byte >= min_u64(first, *pattern->next) &&
			         byte <= max_u64(first, *pattern->next);
		} else {
			found |= first == byte;
		}
	}
	pattern->next += left_in(pattern) > 0;
	return found != negated;
}

/* Takes one element, which is not a star, off the pattern. */
static bool element_matches(struct input *pattern, uint8_t byte)
{
	const uint8_t first = *pattern->next++;

	if (first == '[')
		return class_matches(pattern, byte);
	if (first == '\\' && left_in(pattern) > 0)
		return *pattern->next++ == byte;
	return first == '?' || first == byte;
}

/* Only the last star is ever tried again, so no pattern takes exponential time. */
bool word_matches(struct word word, struct word pattern)
{
	struct input rest = {pattern.bytes, pattern.bytes + pattern.length};
	const uint8_t *after_star = NULL;
	size_t star_end = 0;

	for (size_t at = 0;;) {
		if (left_in(&rest) > 0 && *rest.next == '*') {
			after_star = ++rest.next;
			star_end = at;
		} else if (at == word.length) {
			return left_in(&rest) == 0;
		} else if (left_in(&rest) > 0 && element_matches(&rest, word.bytes[at])) {
			at++;
		} else if (after_star == NULL) {
			return false;
		} else {
			rest.next = after_star;
			at = ++star_end;
		}
	}
}
