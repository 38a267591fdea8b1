#include "server/redis/base/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/decimal.h"
#include "kv/base/error.h"

#define LONGEST_HEAD (3 + DECIMAL_BYTES)

static uint8_t *reserve(struct reply *reply, size_t length)
{
	reply->is_too_long |= buffer_length(reply->out) + length > reply->limit;
	if (!resp_is_sound(reply))
		return NULL;

	uint8_t *room = buffer_reserve(reply->out, length);

	reply->lacks_memory = room == NULL;
	return room;
}

static size_t end_line(uint8_t *line, size_t length)
{
	line[length] = '\r';
	line[length + 1] = '\n';
	return length + 2;
}

static size_t write_head(uint8_t *line, char mark, int64_t number)
{
	line[0] = (uint8_t)mark;
	return end_line(line, 1 + decimal_write(line + 1, number));
}

void resp_raw(struct reply *reply, const void *bytes, size_t length)
{
	uint8_t *room = reserve(reply, length);

	if (room == NULL)
		return;
	copy_bytes(room, bytes, length);
	buffer_commit(reply->out, length);
}

void resp_head(struct reply *reply, char mark, int64_t number)
{
	uint8_t *line = reserve(reply, LONGEST_HEAD);

	if (line != NULL)
		buffer_commit(reply->out, write_head(line, mark, number));
}

void resp_line(struct reply *reply, char mark, const void *text, size_t length)
{
	const uint8_t *bytes = text;
	uint8_t *line = reserve(reply, 3 + length);

	if (line == NULL)
		return;
	line[0] = (uint8_t)mark;
	for (size_t i = 0; i < length; i++)
		line[1 + i] = bytes[i] == '\r' || bytes[i] == '\n' ? ' ' : bytes[i];
	buffer_commit(reply->out, end_line(line, 1 + length));
	reply->errors += mark == '-';
}

void resp_ok(struct reply *reply)
{
	resp_raw(reply, "+OK\r\n", 5);
}

void resp_status(struct reply *reply, const char *text)
{
	resp_line(reply, '+', text, strlen(text));
}

void resp_error(struct reply *reply, const char *format, ...)
{
	char text[ERROR_TEXT_BYTES + 128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	resp_line(reply, '-', text, strlen(text));
}

void resp_integer(struct reply *reply, int64_t number)
{
	resp_head(reply, ':', number);
}

void resp_bulk(struct reply *reply, const void *bytes, size_t length)
{
	uint8_t *room = reserve(reply, LONGEST_HEAD + length + 2);

	if (room == NULL)
		return;

	const size_t head = write_head(room, '$', (int64_t)length);

	copy_bytes(room + head, bytes, length);
	buffer_commit(reply->out, end_line(room, head + length));
}

void resp_text(struct reply *reply, const char *text)
{
	resp_bulk(reply, text, strlen(text));
}

void resp_verbatim(struct reply *reply, const void *text, size_t length)
{
	if (!reply->is_resp3) {
		resp_bulk(reply, text, length);
		return;
	}
	resp_head(reply, '=', 4 + (int64_t)length);
	resp_raw(reply, "txt:", 4);
	resp_raw(reply, text, length);
	resp_raw(reply, "\r\n", 2);
}

static void reply_null(struct reply *reply, char resp2_mark)
{
	if (reply->is_resp3)
		resp_raw(reply, "_\r\n", 3);
	else
		resp_head(reply, resp2_mark, -1);
}

void resp_nil(struct reply *reply)
{
	reply_null(reply, '$');
}

void resp_nil_array(struct reply *reply)
{
	reply_null(reply, '*');
}

void resp_array(struct reply *reply, size_t count)
{
	resp_head(reply, '*', (int64_t)count);
}

void resp_set(struct reply *reply, size_t count)
{
	resp_head(reply, reply->is_resp3 ? '~' : '*', (int64_t)count);
}

void resp_map(struct reply *reply, size_t pairs)
{
	resp_head(reply, reply->is_resp3 ? '%' : '*', (int64_t)pairs * (reply->is_resp3 ? 1 : 2));
}

void resp_insert_head(struct reply *reply, size_t start, void (*head)(struct reply *, size_t),
                      size_t count)
{
	const size_t end = buffer_length(reply->out);
	uint8_t line[LONGEST_HEAD];

	head(reply, count);
	if (!resp_is_sound(reply))
		return;

	uint8_t *bytes = buffer_data(reply->out);
	const size_t length = buffer_length(reply->out) - end;

	memcpy(line, bytes + end, length);
	memmove(bytes + start + length, bytes + start, end - start);
	memcpy(bytes + start, line, length);
}

void resp_failure(struct reply *reply, int status, int cause)
{
	if (status == RPKV_FULL)
		resp_error(reply, "OOM the pool is full; delete keys, or make it larger with kvcli "
		                  "grow or kvcli copy");
	else if (status == RPKV_READ_ONLY && cause == GROUP_LACKS_COPIES)
		resp_error(reply, "NOREPLICAS Not enough good replicas to write.");
	else if (status == RPKV_CORRUPT)
		resp_error(reply, "ERR the key's record is damaged; set or delete the key, or "
		                  "restore a copy");
	else
		resp_error(reply, "ERR %s; see the server's log", rpkv_strerror(status));
}
