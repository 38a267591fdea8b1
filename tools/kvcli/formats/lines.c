#include "tools/kvcli/formats/lines.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/common/program.h"
#include "tools/kvcli/progress.h"

#define READ_BYTES (256 * KIB)
#define SIGNATURE_BYTES 4
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DOS_END_OF_FILE '\x1a'

static int read_more(struct lines *lines)
{
	struct pollfd input = {.fd = lines->fd, .events = POLLIN};
	uint8_t *room = buffer_reserve(&lines->raw, READ_BYTES);
	ssize_t length;

	if (room == NULL)
		return RPKV_IO;
	if (lines->pause != NULL)
		lines->pause(lines->context, poll(&input, 1, 0) == 0);
	do
		length = read(lines->fd, room, READ_BYTES);
	while (length < 0 && (errno == EINTR || (errno == EAGAIN && poll(&input, 1, -1) > 0)));
	if (length < 0)
		return fail_errno("cannot read '%s'", shown(lines->name));
	buffer_commit(&lines->raw, (size_t)length);
	lines->bytes_read += (size_t)length;
	lines->ended = length == 0;
	return RPKV_OK;
}

/* Both formats begin with ASCII, so without a mark the zero bytes give the encoding away. */
static const char *detect_encoding(const uint8_t *first, size_t length)
{
	if (length < 2)
		return NULL;
	if ((first[0] == 0xff && first[1] == 0xfe) || (first[0] != 0 && first[1] == 0))
		return length >= 4 && first[2] == 0 && first[3] == 0 ? "UTF-32LE" : "UTF-16LE";
	if ((first[0] == 0xfe && first[1] == 0xff) || (first[0] == 0 && first[1] != 0))
		return "UTF-16BE";
	return length >= 4 && first[0] == 0 && first[3] != 0 ? "UTF-32BE" : NULL;
}

int lines_open(struct lines *lines, const char *path)
{
	struct stat file;

	*lines = (struct lines){
		.fd = path == NULL ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
		.name = path == NULL ? "standard input" : path,
	};
	if (lines->fd < 0)
		return fail_errno("cannot open '%s'", shown(lines->name));
	if (fstat(lines->fd, &file) == 0 && S_ISREG(file.st_mode))
		lines->file_bytes = (uint64_t)file.st_size;
	while (!lines->ended && buffer_length(&lines->raw) < SIGNATURE_BYTES) {
		const int status = read_more(lines);

		if (status != RPKV_OK)
			return status;
	}

	const char *encoding =
		detect_encoding(buffer_data(&lines->raw), buffer_length(&lines->raw));

	if (encoding == NULL)
		return RPKV_OK;
	lines->converter = iconv_open("UTF-8", encoding);
	if ((intptr_t)lines->converter == -1)
		return fail(RPKV_IO, "this system cannot read %s; save the file as UTF-8",
		            encoding);
	lines->encoding = encoding;
	return RPKV_OK;
}

/* Leaves in `raw` a character that is not whole yet. */
static int decode(struct lines *lines)
{
	const size_t length = buffer_length(&lines->raw);
	const size_t capacity = 2 * length;
	char *source = (char *)buffer_data(&lines->raw);
	char *target = (char *)buffer_reserve(&lines->decoded, capacity);
	size_t source_left = length;
	size_t target_left = capacity;

	if (target == NULL)
		return RPKV_IO;
	if (iconv(lines->converter, &source, &source_left, &target, &target_left) == (size_t)-1)
		lines->undecodable = errno != EINVAL || lines->ended;
	buffer_consume(&lines->raw, length - source_left);
	buffer_commit(&lines->decoded, capacity - target_left);
	return RPKV_OK;
}

/* Leaves `text` empty only at the end of the input. */
static int refill(struct lines *lines, const struct buffer *text)
{
	int status = RPKV_OK;

	while (status == RPKV_OK && buffer_length(text) == 0) {
		if (lines->encoding != NULL && buffer_length(&lines->raw) > 0)
			status = decode(lines);
		if (status != RPKV_OK || buffer_length(text) > 0)
			break;
		if (lines->undecodable)
			return fail(RPKV_IO,
			            "line %" PRIu64
			            ": the file begins as %s, but is cut or damaged "
			            "here; save it again, as UTF-8",
			            lines->count + 1, lines->encoding);
		if (lines->ended)
			break;
		status = read_more(lines);
	}
	return status;
}

/* Moves text to the current line, and drops what passes the limit. */
static int take_text(struct lines *lines, struct buffer *text, struct line *line)
{
	const uint8_t *bytes = buffer_data(text);
	const size_t available = buffer_length(text);
	const size_t room = lines->limit - buffer_length(&lines->current);
	size_t length = 0;

	if (lines->after_carriage_return && bytes[0] == '\n') {
		lines->after_carriage_return = false;
		buffer_consume(text, 1);
		return RPKV_OK;
	}
	while (length < available && bytes[length] != '\n' && bytes[length] != '\r')
		length++;
	line->too_long |= length > room;
	line->unterminated = length == available;
	lines->after_carriage_return = length < available && bytes[length] == '\r';
	buffer_consume(text, min_u64(length + 1, available));
	return buffer_append(&lines->current, bytes, min_u64(length, room));
}

int lines_next(struct lines *lines, struct line *line)
{
	struct buffer *text = lines->encoding != NULL ? &lines->decoded : &lines->raw;

	*line = (struct line){.unterminated = true};
	buffer_clear(&lines->current);
	while (line->unterminated) {
		int status = refill(lines, text);

		if (status == RPKV_OK && buffer_length(text) == 0)
			break;
		if (status == RPKV_OK)
			status = take_text(lines, text, line);
		if (status != RPKV_OK)
			return status;
	}
	line->length = buffer_length(&lines->current);
	if (line->unterminated && line->length == 0)
		return RPKV_NOT_FOUND;
	line->text = (const char *)buffer_data(&lines->current);
	line->number = ++lines->count;
	/* On any line, because files that were joined keep their marks. */
	while (line_begins(line, BYTE_ORDER_MARK)) {
		line->text += strlen(BYTE_ORDER_MARK);
		line->length -= strlen(BYTE_ORDER_MARK);
	}
	return RPKV_OK;
}

double lines_fraction(const struct lines *lines)
{
	return lines->file_bytes == 0 ? FRACTION_UNKNOWN
	                              : (double)lines->bytes_read / (double)lines->file_bytes;
}

void lines_close(struct lines *lines)
{
	if (lines->encoding != NULL)
		iconv_close(lines->converter);
	if (lines->fd > STDIN_FILENO)
		close(lines->fd);
	buffer_free(&lines->raw);
	buffer_free(&lines->decoded);
	buffer_free(&lines->current);
}

static bool is_padding(char character)
{
	return isspace((unsigned char)character) || character == DOS_END_OF_FILE;
}

struct line line_trimmed(struct line line)
{
	while (line.length > 0 && is_padding(line.text[line.length - 1]))
		line.length--;
	while (line.length > 0 && is_padding(line.text[0])) {
		line.text++;
		line.length--;
	}
	return line;
}

bool line_begins(const struct line *line, const char *prefix)
{
	return line->length >= strlen(prefix) && memcmp(line->text, prefix, strlen(prefix)) == 0;
}

bool line_equals(const struct line *line, const char *text)
{
	return line->length == strlen(text) && line_begins(line, text);
}
