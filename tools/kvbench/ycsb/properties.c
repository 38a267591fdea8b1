#include "tools/kvbench/ycsb/properties.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/common/input.h"
#include "tools/common/program.h"

#define BLANKS " \t\f"
#define LINE_ENDS "\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_FILE_BYTES (64 * KIB)

static struct property *find(const struct properties *properties, const char *name)
{
	for (size_t i = 0; i < properties->count; i++)
		if (strcmp(properties->items[i].name, name) == 0)
			return &properties->items[i];
	return NULL;
}

const char *properties_get(const struct properties *properties, const char *name)
{
	const struct property *property = find(properties, name);

	return property == NULL ? NULL : property->value;
}

static struct property *add(struct properties *properties, const char *name)
{
	struct property *items =
		reallocarray(properties->items, properties->count + 1, sizeof(*items));

	if (items == NULL)
		return NULL;
	properties->items = items;
	items[properties->count] = (struct property){.name = strdup(name)};
	return items[properties->count].name == NULL ? NULL : &items[properties->count++];
}

int properties_set(struct properties *properties, const char *name, const char *value)
{
	struct property *property = find(properties, name);
	char *copy = strdup(value);

	if (copy != NULL && property == NULL)
		property = add(properties, name);
	if (copy == NULL || property == NULL) {
		free(copy);
		return fail_memory();
	}
	free(property->value);
	property->value = copy;
	return RPKV_OK;
}

int properties_assign(struct properties *properties, const char *assignment)
{
	const char *equals = strchr(assignment, '=');

	if (equals == NULL)
		return fail(RPKV_INVALID, "'%s' has no value; write NAME=VALUE", shown(assignment));

	char *name = strndup(assignment, (size_t)(equals - assignment));
	const int status =
		name == NULL ? fail_memory() : properties_set(properties, name, equals + 1);

	free(name);
	return status;
}

int properties_merge(struct properties *target, const struct properties *source)
{
	int status = RPKV_OK;

	for (size_t i = 0; i < source->count && status == RPKV_OK; i++)
		status = properties_set(target, source->items[i].name, source->items[i].value);
	return status;
}

/* Copies one logical line, with its continuations joined. Returns where it ends in `text`. */
static const char *join_line(const char *text, char *line)
{
	while (*text != '\0' && strchr(LINE_ENDS, *text) == NULL) {
		if (*text != '\\') {
			*line++ = *text++;
		} else if (text[1] == '\0') {
			text++;
		} else if (strchr(LINE_ENDS, text[1]) != NULL) {
			text += strncmp(text + 1, "\r\n", 2) == 0 ? 3 : 2;
			text += strspn(text, BLANKS);
		} else {
			*line++ = *text++;
			*line++ = *text++;
		}
	}
	*line = '\0';
	return text;
}

/* Returns the end of what it wrote, or NULL unless four hex digits name a character above 0. */
static char *write_unicode_escape(const char *digits, char *out)
{
	if (strspn(digits, "0123456789abcdefABCDEF") < 4)
		return NULL;

	const char number[] = {digits[0], digits[1], digits[2], digits[3], '\0'};
	const unsigned long point = strtoul(number, NULL, 16);

	if (point < 0x80) {
		*out++ = (char)point;
		return point == 0 ? NULL : out;
	}
	if (point < 0x800) {
		*out++ = (char)(0xc0 | point >> 6);
	} else {
		*out++ = (char)(0xe0 | point >> 12);
		*out++ = (char)(0x80 | (point >> 6 & 0x3f));
	}
	*out++ = (char)(0x80 | (point & 0x3f));
	return out;
}

/* In place: no escape is shorter than what it stands for. */
static int unescape(char *text)
{
	static const char letters[] = "tnrf";
	static const char controls[] = "\t\n\r\f";
	char *out = text;

	for (const char *next = text; *next != '\0'; next++) {
		if (*next != '\\' || next[1] == '\0') {
			*out++ = *next;
			continue;
		}

		const char *letter = strchr(letters, *++next);

		if (*next != 'u') {
			*out++ = *(letter != NULL ? &controls[letter - letters] : next);
			continue;
		}
		out = write_unicode_escape(next + 1, out);
		if (out == NULL)
			return fail(RPKV_INVALID, "\\u needs four hex digits above 0000; "
			                          "write \\\\ for a backslash");
		next += 4;
	}
	*out = '\0';
	return RPKV_OK;
}

static int parse_line(struct properties *properties, char *line)
{
	char *name_end = line;

	while (*name_end != '\0' && strchr("=:" BLANKS, *name_end) == NULL)
		name_end += *name_end == '\\' && name_end[1] != '\0' ? 2 : 1;

	char *value = name_end + strspn(name_end, BLANKS);

	if (*value == '=' || *value == ':')
		value += 1 + strspn(value + 1, BLANKS);
	*name_end = '\0';

	int status = unescape(line);

	if (status == RPKV_OK)
		status = unescape(value);
	return status == RPKV_OK ? properties_set(properties, line, value) : status;
}

int properties_parse(struct properties *properties, const char *text)
{
	char *line = calloc(strlen(text) + 1, 1);
	int status = RPKV_OK;

	if (line == NULL)
		return fail_memory();
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	while (status == RPKV_OK && *text != '\0') {
		text += strspn(text, BLANKS LINE_ENDS);
		if (*text == '#' || *text == '!') {
			text += strcspn(text, LINE_ENDS);
			continue;
		}
		text = join_line(text, line);
		if (*line != '\0')
			status = parse_line(properties, line);
	}
	free(line);
	return status;
}

static int parse_contents(struct properties *properties, struct buffer *contents)
{
	const size_t length = buffer_length(contents);

	if (length > MAX_FILE_BYTES)
		return fail(RPKV_INVALID, "it is over 64 KiB; name a file of NAME=VALUE lines");

	const int status = buffer_append(contents, "", 1);
	const char *text = (const char *)buffer_data(contents);

	if (status != RPKV_OK)
		return status;
	if (strlen(text) != length)
		return fail(RPKV_INVALID, "it holds zero bytes; save it as ASCII or UTF-8 text");
	return properties_parse(properties, text);
}

int properties_load(struct properties *properties, const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buffer contents = {0};

	if (fd < 0)
		return fail_errno("cannot open the workload file '%s'", shown(path));

	int status = input_read(fd, path, MAX_FILE_BYTES, &contents);

	close(fd);
	if (status == RPKV_OK)
		status = parse_contents(properties, &contents);
	buffer_free(&contents);
	if (status == RPKV_INVALID)
		return fail(status, "cannot use the workload file '%s': %s", shown(path),
		            rpkv_errmsg());
	return status;
}

void properties_free(struct properties *properties)
{
	for (size_t i = 0; i < properties->count; i++) {
		free(properties->items[i].name);
		free(properties->items[i].value);
	}
	free(properties->items);
	*properties = (struct properties){0};
}
