/* Redis commands that write. One that needs the old value reads it, and writes if it stands. */
#include <stdio.h>

#include "kv/base/decimal.h"
#include "server/redis/redis.h"

#define MOST_CONFLICTS 1000

struct change {
	enum record_kind kind;
	uint8_t flags;
	struct word key;
	struct word value;
	uint64_t expiry;
	uint64_t version; /* for RECORD_IF_VERSION */
};

static int add_record(struct redis *redis, const struct change *change)
{
	struct record header = {.stamp = STAMP_PENDING | change->version,
	                        .value_length = (uint32_t)change->value.length,
	                        .key_length = (uint16_t)change->key.length,
	                        .kind = (uint8_t)change->kind,
	                        .flags =
	                                change->flags | (change->expiry != 0 ? RECORD_EXPIRES : 0)};
	uint8_t *record = buffer_extend(&redis->frames, record_size(&header));

	if (record == NULL)
		return RPKV_IO;
	record_build(record, &header, change->expiry, change->key.bytes, change->value.bytes);
	return RPKV_OK;
}

static int write_one(struct redis *redis, struct change change, redis_answer *answer)
{
	const size_t start = buffer_length(&redis->frames);

	if (frame_append(&redis->frames, FRAME_WRITE, NULL, 0) != RPKV_OK ||
	    add_record(redis, &change) != RPKV_OK)
		return RPKV_IO;
	frame_close(&redis->frames, start);
	return redis_expect(redis, answer);
}

static bool is_too_large(const struct redis *redis, uint64_t bytes)
{
	return bytes > store_max_value(redis->session->store);
}

/* One batch: of keys for tombstones, else of keys and values. */
static int write_many(struct redis *redis, struct command command, enum record_kind kind,
                      redis_answer *answer)
{
	const size_t step = kind == RECORD_VALUE ? 2 : 1;
	const size_t start = buffer_length(&redis->frames);
	uint64_t bytes = 0;

	for (size_t i = 1; i < command.count; i++)
		bytes += command.words[i].length;
	if (is_too_large(redis, command.count == 3 ? command.words[2].length : bytes))
		return redis_refuse(redis, REDIS_TOO_LARGE);

	int status = frame_append(&redis->frames, FRAME_WRITE, NULL, 0);

	for (size_t i = 1; i < command.count && status == RPKV_OK; i += step)
		status = add_record(
			redis,
			&(struct change){.kind = kind,
		                         .flags = i + step < command.count ? RECORD_CONTINUES : 0,
		                         .key = command.words[i],
		                         .value = step == 2 ? command.words[i + 1]
		                                            : (struct word){0}});
	if (status != RPKV_OK)
		return status;
	frame_close(&redis->frames, start);
	return redis_expect(redis, answer);
}

static int answer_done(struct redis *redis, const uint8_t *reply)
{
	if (frame_at(reply).status == RPKV_CONFLICT)
		return resp_nil(&redis->out);
	return frame_at(reply).status == RPKV_OK ? resp_line(&redis->out, '+', "OK")
	                                         : redis_explain(redis, reply);
}

static int answer_how_many_changed(struct redis *redis, const uint8_t *reply)
{
	return frame_at(reply).status == RPKV_OK ? resp_integer(&redis->out, frame_at(reply).detail)
	                                         : redis_explain(redis, reply);
}

int redis_mset(struct redis *redis, struct command command)
{
	return write_many(redis, command, RECORD_VALUE, answer_done);
}

int redis_del(struct redis *redis, struct command command)
{
	return write_many(redis, command, RECORD_TOMBSTONE, answer_how_many_changed);
}

static int try_again(struct redis *redis, redis_answer *then)
{
	if (++redis->pending.conflicts < MOST_CONFLICTS)
		return redis_read_key(redis, redis->pending.key, then);
	return resp_line(&redis->out, '-',
	                 "TRYAGAIN others kept changing the key, and nothing was written");
}

static int answer_old_value(struct redis *redis)
{
	const struct buffer *old = &redis->pending.old_value;

	return redis->pending.had_value
	               ? resp_bulk(&redis->out, buffer_data(old), buffer_length(old))
	               : resp_nil(&redis->out);
}

static redis_answer swap_after_read;

static int swap_after_write(struct redis *redis, const uint8_t *reply)
{
	if (frame_at(reply).status == RPKV_CONFLICT)
		return try_again(redis, swap_after_read);
	return frame_at(reply).status == RPKV_OK ? answer_old_value(redis)
	                                         : redis_explain(redis, reply);
}

static int swap_after_read(struct redis *redis, const uint8_t *reply)
{
	struct redis_pending *pending = &redis->pending;
	struct item item = {0};
	const uint8_t *key = item_parse(reply, &item);

	pending->had_value = frame_at(reply).status == RPKV_OK;
	if (!pending->had_value && frame_at(reply).status != RPKV_NOT_FOUND)
		return redis_explain(redis, reply);
	buffer_clear(&pending->old_value);
	if (buffer_append(&pending->old_value, key + item.key_length, item.value_length) != RPKV_OK)
		return RPKV_IO;
	if (pending->flags & (pending->had_value ? RECORD_IF_VERSION : RECORD_IF_PRESENT))
		return answer_old_value(redis);
	return write_one(redis,
	                 (struct change){RECORD_VALUE, RECORD_IF_VERSION, pending->key,
	                                 pending->value, pending->expiry, item.version},
	                 swap_after_write);
}

static int refuse_time(struct redis *redis, const char *command_name)
{
	char text[64];

	snprintf(text, sizeof(text), "ERR invalid expire time in '%s' command", command_name);
	return redis_refuse(redis, text);
}

/* False if the span is beyond what the clock can hold. */
static bool to_milliseconds(const struct redis *redis, int64_t span, int64_t unit_ms,
                            int64_t *span_ms)
{
	int64_t end_ms;

	return !__builtin_mul_overflow(span, unit_ms, span_ms) &&
	       !__builtin_add_overflow(*span_ms, (int64_t)store_wall_ms(redis->session->store),
	                               &end_ms);
}

struct set_options {
	uint8_t flags;
	bool returns_old_value;
	const struct word *span;
	int64_t unit_ms;
};

static int set(struct redis *redis, struct word key, struct word value, struct set_options options,
               const char *command_name)
{
	int64_t span = 0;

	if (options.span != NULL && !decimal_read(options.span->bytes, options.span->length, &span))
		return redis_refuse(redis, REDIS_NOT_A_NUMBER);
	if (options.span != NULL &&
	    (span <= 0 || !to_milliseconds(redis, span, options.unit_ms, &span)))
		return refuse_time(redis, command_name);
	if (is_too_large(redis, value.length))
		return redis_refuse(redis, REDIS_TOO_LARGE);

	const uint64_t expiry = span == 0 ? 0 : EXPIRY_RELATIVE | (uint64_t)span;

	if (!options.returns_old_value)
		return write_one(
			redis, (struct change){RECORD_VALUE, options.flags, key, value, expiry, 0},
			answer_done);
	redis->pending.flags = options.flags;
	redis->pending.expiry = expiry;
	return redis_keep_pending(redis, key, value) == RPKV_OK
	               ? redis_read_key(redis, redis->pending.key, swap_after_read)
	               : RPKV_IO;
}

int redis_set(struct redis *redis, struct command command)
{
	struct set_options options = {0};

	for (size_t i = 3; i < command.count; i++) {
		const struct word word = command.words[i];
		const int64_t unit_ms = word_is(word, "ex") ? 1000 : word_is(word, "px");

		if (word_is(word, "nx") && options.flags != RECORD_IF_PRESENT) {
			options.flags = RECORD_IF_VERSION;
		} else if (word_is(word, "xx") && options.flags != RECORD_IF_VERSION) {
			options.flags = RECORD_IF_PRESENT;
		} else if (word_is(word, "get")) {
			options.returns_old_value = true;
		} else if (unit_ms != 0 && i + 1 < command.count &&
		           (options.span == NULL || options.unit_ms == unit_ms)) {
			options.span = &command.words[++i];
			options.unit_ms = unit_ms;
		} else {
			return redis_refuse(redis, REDIS_BAD_SYNTAX);
		}
	}
	/* It reads first, so like any read it waits for the writes before it. */
	if (options.returns_old_value && redis->wrote)
		return RPKV_AGAIN;
	return set(redis, command.words[1], command.words[2], options, "set");
}

int redis_setex(struct redis *redis, struct command command)
{
	return set(redis, command.words[1], command.words[3],
	           (struct set_options){.span = &command.words[2], .unit_ms = 1000}, "setex");
}

static redis_answer expire_after_read;

static int expire_after_write(struct redis *redis, const uint8_t *reply)
{
	if (frame_at(reply).status == RPKV_CONFLICT)
		return try_again(redis, expire_after_read);
	return answer_how_many_changed(redis, reply);
}

static int expire_after_read(struct redis *redis, const uint8_t *reply)
{
	struct item item = {0};
	const uint8_t *key = item_parse(reply, &item);

	if (frame_at(reply).status == RPKV_NOT_FOUND)
		return resp_integer(&redis->out, 0);
	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);

	const struct word value = {key + item.key_length, item.value_length};

	return write_one(redis,
	                 (struct change){RECORD_VALUE, RECORD_IF_VERSION, redis->pending.key, value,
	                                 redis->pending.expiry, item.version},
	                 expire_after_write);
}

int redis_expire(struct redis *redis, struct command command)
{
	int64_t span = 0;

	if (command.count > 3)
		return redis_refuse(redis,
		                    "ERR rpkv serves EXPIRE without options; leave them out");
	if (!decimal_read(command.words[2].bytes, command.words[2].length, &span))
		return redis_refuse(redis, REDIS_NOT_A_NUMBER);
	if (!to_milliseconds(redis, span, 1000, &span))
		return refuse_time(redis, "expire");
	if (span <= 0)
		return redis_del(redis, (struct command){command.words, 2});
	redis->pending.expiry = EXPIRY_RELATIVE | (uint64_t)span;
	return redis_keep_pending(redis, command.words[1], (struct word){0}) == RPKV_OK
	               ? redis_read_key(redis, redis->pending.key, expire_after_read)
	               : RPKV_IO;
}

static int answer_sum(struct redis *redis, const uint8_t *reply)
{
	int64_t sum = 0;

	if (frame_at(reply).status == RPKV_UNSUPPORTED)
		return resp_line(&redis->out, '-', REDIS_NOT_A_NUMBER);
	if (frame_at(reply).status == RPKV_INVALID)
		return resp_line(&redis->out, '-', "ERR increment or decrement would overflow");
	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	frame_payload(reply, &sum, sizeof(sum));
	return resp_integer(&redis->out, sum);
}

static int add(struct redis *redis, struct command command, int64_t sign)
{
	const struct word key = command.words[1];
	int64_t amount = 1;

	if (command.count == 3 &&
	    !decimal_read(command.words[2].bytes, command.words[2].length, &amount))
		return redis_refuse(redis, REDIS_NOT_A_NUMBER);
	if (__builtin_mul_overflow(amount, sign, &amount))
		return redis_refuse(redis, "ERR decrement would overflow");

	uint8_t *payload = frame_begin(&redis->frames,
	                               (struct frame){(uint32_t)(sizeof(amount) + key.length),
	                                              FRAME_ADD, RPKV_OK, (uint16_t)key.length});

	if (payload == NULL)
		return RPKV_IO;
	memcpy(payload, &amount, sizeof(amount));
	copy_bytes(payload + sizeof(amount), key.bytes, key.length);
	return redis_expect(redis, answer_sum);
}

int redis_incr(struct redis *redis, struct command command)
{
	return add(redis, command, 1);
}

int redis_decr(struct redis *redis, struct command command)
{
	return add(redis, command, -1);
}
