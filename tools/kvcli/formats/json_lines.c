#include "tools/kvcli/formats/json_lines.h"

#include <sodium.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"

/* Integers are read as reals so that a huge one in an extra field does not spoil the line. */
#define DECODING                                                                                   \
	(JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY)
#define EXPIRY_FIELD "expires_at_ms"
#define POSITION_FIELD "position"
#define DELETED_FIELD "deleted"
#define SNAPSHOT_FIELD "snapshot"
#define MORE_FIELD "more"
#define FAILURE_FIELD "dump_incomplete"
#define EXAMPLE "{\"key\":\"a\",\"value\":\"b\"}"

/* The two names under which bytes may appear. */
struct field {
	const char *text;
	const char *base64;
};

static const struct field key_field = {"key", "key_base64"};
static const struct field value_field = {"value", "value_base64"};

static bool is_utf8(const uint8_t *bytes, size_t length)
{
	for (size_t at = 0, step; at < length; at += step) {
		step = bytes[at] < 0x80 ? 1 : utf8_sequence_length(bytes + at, length - at);
		if (step == 0)
			return false;
	}
	return true;
}

static bool add_bytes(json_t *object, const struct field *field, const void *bytes, size_t length)
{
	if (is_utf8(bytes, length))
		return json_object_set_new(object, field->text,
		                           json_stringn_nocheck(length > 0 ? bytes : "", length)) ==
		       0;

	const size_t capacity = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
	char *text = malloc(capacity);

	if (text == NULL)
		return false;
	sodium_bin2base64(text, capacity, bytes, length, sodium_base64_VARIANT_ORIGINAL);

	const bool added =
		json_object_set_new(object, field->base64, json_string_nocheck(text)) == 0;

	free(text);
	return added;
}

static bool add_number(json_t *object, const char *name, uint64_t number)
{
	return json_object_set_new(object, name, json_integer((json_int_t)number)) == 0;
}

int json_lines_print_object(const json_t *object)
{
	if (json_dumpf(object, stdout, JSON_COMPACT) != 0 || putchar('\n') == EOF)
		return fail_errno("cannot write to standard output");
	return RPKV_OK;
}

int json_lines_print(const rpkv_item *item, bool with_version)
{
	json_t *object = json_object();
	int status;

	if (object == NULL || !add_bytes(object, &key_field, item->key, item->key_len) ||
	    !add_bytes(object, &value_field, item->value, item->value_len) ||
	    (item->expires_at_ms != 0 && !add_number(object, EXPIRY_FIELD, item->expires_at_ms)) ||
	    (with_version && !add_number(object, "version", item->version)))
		status = fail_memory();
	else
		status = json_lines_print_object(object);
	json_decref(object);
	return status;
}

json_t *json_lines_of_change(const rpkv_event *event, bool is_snapshot)
{
	json_t *object = json_object();

	if (object != NULL && add_number(object, POSITION_FIELD, event->position) &&
	    add_bytes(object, &key_field, event->key, event->key_len) &&
	    (event->deleted ? json_object_set_new(object, DELETED_FIELD, json_true()) == 0
	                    : add_bytes(object, &value_field, event->value, event->value_len)) &&
	    (event->expires_at_ms == 0 || add_number(object, EXPIRY_FIELD, event->expires_at_ms)) &&
	    (!is_snapshot || json_object_set_new(object, SNAPSHOT_FIELD, json_true()) == 0))
		return object;
	json_decref(object);
	return NULL;
}

int json_lines_print_change(json_t *change, bool more)
{
	const int status = change == NULL || (more && json_object_set_new(change, MORE_FIELD,
	                                                                  json_true()) != 0)
	                           ? fail_memory()
	                           : json_lines_print_object(change);

	json_decref(change);
	return status;
}

int json_lines_print_position(uint64_t position)
{
	return json_lines_print_change(json_pack("{s:I}", POSITION_FIELD, (json_int_t)position),
	                               false);
}

/* Without jansson, since the failure may be a lack of memory. Messages hold no control bytes. */
void json_lines_print_failure(const char *reason)
{
	fputs("{\"" FAILURE_FIELD "\":\"", stdout);
	for (; *reason != '\0'; reason++) {
		if (*reason == '"' || *reason == '\\')
			putchar('\\');
		putchar(*reason);
	}
	puts("\"}");
}

/* Exporters write null for a column that a row does not use. */
static const json_t *member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

static enum line_outcome decode_base64(const json_t *string, const char *name, struct buffer *bytes)
{
	static const int variants[] = {
		sodium_base64_VARIANT_ORIGINAL,
		sodium_base64_VARIANT_ORIGINAL_NO_PADDING,
		sodium_base64_VARIANT_URLSAFE,
		sodium_base64_VARIANT_URLSAFE_NO_PADDING,
	};
	const char *text = json_string_value(string);
	const size_t text_length = json_string_length(string);
	uint8_t *room = buffer_reserve(bytes, text_length);
	bool is_ascii = true;
	size_t length;

	if (room == NULL)
		return LINE_FATAL;
	/* libsodium skips NUL, and some releases read a byte above 127 as a digit. */
	for (size_t i = 0; i < text_length; i++)
		is_ascii &= text[i] != '\0' && (uint8_t)text[i] < 0x80;
	for (size_t i = 0; is_ascii && i < COUNT_OF(variants); i++)
		if (sodium_base642bin(room, text_length, text, text_length, " \r\n", &length, NULL,
		                      variants[i]) == 0) {
			buffer_commit(bytes, length);
			return LINE_RECORD;
		}
	return refuse_line(
		"\"%s\" is not valid base64; encode it again, or give plain text without "
		"_base64 in the name",
		name);
}

static enum line_outcome read_bytes(const json_t *object, const struct field *field,
                                    struct buffer *bytes)
{
	const json_t *text = member(object, field->text);
	const json_t *base64 = member(object, field->base64);

	buffer_clear(bytes);
	if (text != NULL && base64 != NULL)
		return refuse_line("it has both \"%s\" and \"%s\"; keep one", field->text,
		                   field->base64);
	if (text == NULL && base64 == NULL)
		return refuse_line("\"%s\" is missing or null; write a record as " EXAMPLE,
		                   field->text);
	if (!json_is_string(text != NULL ? text : base64))
		return refuse_line("\"%s\" is not a string; quote it, as jq's tostring does",
		                   text != NULL ? field->text : field->base64);
	if (base64 != NULL)
		return decode_base64(base64, field->base64, bytes);
	return buffer_append(bytes, json_string_value(text), json_string_length(text)) == RPKV_OK
	               ? LINE_RECORD
	               : LINE_FATAL;
}

/* Some exporters quote every 64-bit number. */
static bool read_time(const json_t *time, uint64_t *milliseconds)
{
	const double number = json_number_value(time);

	if (json_is_string(time))
		return parse_count(json_string_value(time), milliseconds) == RPKV_OK &&
		       *milliseconds <= INT64_MAX;
	if (!json_is_number(time) || number < 0 || number >= (double)INT64_MAX)
		return false;
	*milliseconds = (uint64_t)number;
	return (double)*milliseconds == number;
}

static enum line_outcome read_object(const json_t *object, struct loaded_record *record)
{
	const json_t *expiry = member(object, EXPIRY_FIELD);
	const json_t *failure = member(object, FAILURE_FIELD);

	if (json_is_string(failure) && json_object_size(object) == 1)
		return refuse_line(DUMP_INCOMPLETE, json_string_value(failure));
	if (!json_is_object(object))
		return refuse_line("it is not a JSON object; write a record as " EXAMPLE);
	if (json_object_size(object) == 1 && json_is_number(member(object, POSITION_FIELD)))
		return LINE_TAKEN;
	record->expires_at_ms = 0;
	if (expiry != NULL && !read_time(expiry, &record->expires_at_ms))
		return refuse_line("\"" EXPIRY_FIELD "\" is not a time; give whole milliseconds "
		                   "since 1970, or leave it out");

	const enum line_outcome outcome = read_bytes(object, &key_field, &record->key);

	/* A user's own records may have fields of these names, which stay extra fields. */
	record->more =
		json_is_true(member(object, MORE_FIELD)) && member(object, POSITION_FIELD) != NULL;
	record->may_be_split = json_is_true(member(object, SNAPSHOT_FIELD));
	record->deleted = json_is_true(member(object, DELETED_FIELD)) &&
	                  member(object, value_field.text) == NULL &&
	                  member(object, value_field.base64) == NULL;
	if (outcome != LINE_RECORD || !record->deleted)
		return outcome == LINE_RECORD ? read_bytes(object, &value_field, &record->value)
		                              : outcome;
	buffer_clear(&record->value);
	record->expires_at_ms = 0;
	return LINE_RECORD;
}

static enum line_outcome explain_syntax(const struct line *line, const json_error_t *error)
{
	switch (json_error_code(error)) {
	case json_error_out_of_memory:
		(void)fail_memory();
		return LINE_FATAL;
	case json_error_invalid_utf8:
		return refuse_line("column %d is not UTF-8; save the file as UTF-8 or UTF-16, and "
		                   "put binary data in \"value_base64\"",
		                   error->column + 1);
	default:
		return refuse_line("invalid JSON at column %d (%s); %s", error->column,
		                   shown(error->text),
		                   line->unterminated ? "the file ends here and may be cut short"
		                                      : "write a record as " EXAMPLE);
	}
}

enum line_outcome json_lines_read(const struct line *line, struct loaded_record *record)
{
	const struct line content = line_trimmed(*line);
	const bool is_first = record->line == 0;
	json_error_t error;

	if (content.length == 0 && !line->too_long)
		return LINE_TAKEN;
	record->line = line->number;
	if (is_first && line_begins(&content, "["))
		return refuse_file("the file is a JSON array, and load takes one object a line; "
		                   "convert it: jq -c '.[]' FILE | kvcli load");
	if (line_equals(&content, "{"))
		return refuse_file(
			"the JSON object spans several lines, and load takes one a line; "
			"convert it: jq -c . FILE | kvcli load");
	if (line->too_long)
		return refuse_line(LINE_TOO_LONG);

	json_t *object = json_loadb(
		line->text, (size_t)(content.text - line->text) + content.length, DECODING, &error);
	const enum line_outcome outcome =
		object != NULL ? read_object(object, record) : explain_syntax(line, &error);

	json_decref(object);
	return outcome;
}
