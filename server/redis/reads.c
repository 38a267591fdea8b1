/* Redis commands that only read. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/decimal.h"
#include "kv/base/parse.h"
#include "server/redis/redis.h"

#define USUAL_SCAN_COUNT 10
/* Matching a key can take its length times the pattern's, and the loop must go on. */
#define LONGEST_PATTERN 256
#define MOST_MATCHED_KEYS 1024

int redis_read_key(struct redis *redis, struct word key, redis_answer *answer)
{
	const size_t start = buffer_length(&redis->frames);

	if (frame_append_get(&redis->frames, key.bytes, key.length) != RPKV_OK)
		return RPKV_IO;
	buffer_data(&redis->frames)[start + offsetof(struct frame, status)] = REQUEST_WHOLE;
	return redis_expect(redis, answer);
}

static int get_many(struct redis *redis, struct command command, uint16_t detail,
                    redis_answer *answer)
{
	const size_t start = buffer_length(&redis->frames);
	int status =
		frame_begin(&redis->frames, (struct frame){0, FRAME_READ, RPKV_OK, detail}) == NULL
			? RPKV_IO
			: RPKV_OK;

	for (size_t i = 1; i < command.count && status == RPKV_OK; i++)
		status = frame_append_get(&redis->frames, command.words[i].bytes,
		                          command.words[i].length);
	if (status != RPKV_OK)
		return status;
	frame_close(&redis->frames, start);
	return redis_add_step(redis, (struct redis_step){answer, command.count - 1});
}

int redis_answer_value(struct redis *redis, const uint8_t *reply)
{
	struct item item = {0};
	const uint8_t *key = item_parse(reply, &item);

	if (frame_at(reply).status == RPKV_NOT_FOUND)
		return resp_nil(&redis->out);
	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	return resp_bulk(&redis->out, key + item.key_length, item.value_length);
}

int redis_get(struct redis *redis, struct command command)
{
	const struct word key = command.words[1];

	return frame_append_get(&redis->frames, key.bytes, key.length) == RPKV_OK
	               ? redis_expect(redis, redis_answer_value)
	               : RPKV_IO;
}

/* The item after `item`, or the first for NULL; NULL after the last. */
static const uint8_t *next_item(const uint8_t *listing, const uint8_t *item)
{
	item = item == NULL ? listing + sizeof(struct frame) + sizeof(struct listing)
	                    : item + frame_at(item).length;
	return item < listing + frame_at(listing).length ? item : NULL;
}

static int answer_values(struct redis *redis, const uint8_t *reply)
{
	size_t count = 0;

	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	for (const uint8_t *item = NULL; (item = next_item(reply, item)) != NULL;)
		count++;

	int status = resp_array(&redis->out, count);

	for (const uint8_t *item = NULL;
	     status == RPKV_OK && (item = next_item(reply, item)) != NULL;)
		status = redis_answer_value(redis, item);
	return status;
}

int redis_mget(struct redis *redis, struct command command)
{
	return get_many(redis, command, 0, answer_values);
}

static int answer_how_many_exist(struct redis *redis, const uint8_t *reply)
{
	int64_t count = 0;

	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	for (const uint8_t *item = NULL; (item = next_item(reply, item)) != NULL;)
		count += frame_at(item).status != RPKV_NOT_FOUND;
	return resp_integer(&redis->out, count);
}

int redis_exists(struct redis *redis, struct command command)
{
	return get_many(redis, command, READ_PRESENCE, answer_how_many_exist);
}

static int answer_time_left(struct redis *redis, const uint8_t *reply, uint64_t unit_ms)
{
	const uint64_t now_ms = store_wall_ms(redis->session->store);
	struct item item = {0};

	if (frame_at(reply).status == RPKV_NOT_FOUND)
		return resp_integer(&redis->out, -2);
	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	item_parse(reply, &item);
	if (item.expiry_ms == 0)
		return resp_integer(&redis->out, -1);
	return resp_integer(&redis->out, (int64_t)((item.expiry_ms -
	                                            min_u64(now_ms, item.expiry_ms) + unit_ms / 2) /
	                                           unit_ms));
}

static int answer_seconds_left(struct redis *redis, const uint8_t *reply)
{
	return answer_time_left(redis, reply, 1000);
}

static int answer_milliseconds_left(struct redis *redis, const uint8_t *reply)
{
	return answer_time_left(redis, reply, 1);
}

int redis_ttl(struct redis *redis, struct command command)
{
	return redis_read_key(redis, command.words[1], answer_seconds_left);
}

int redis_pttl(struct redis *redis, struct command command)
{
	return redis_read_key(redis, command.words[1], answer_milliseconds_left);
}

/* The pending key is the pattern. A record too damaged to name its key is left out. */
static bool is_listed(const struct redis *redis, const uint8_t *frame, struct word *key)
{
	struct item item = {0};

	key->bytes = item_parse(frame, &item);
	key->length = item.key_length;
	/* In Redis, the empty key matches one star but not two. */
	if (key->length == 0 && redis->pending.key.length > 1)
		return false;
	return !(frame_at(frame).detail & ITEM_KEYLESS) && word_matches(*key, redis->pending.key);
}

static int answer_keys(struct redis *redis, const uint8_t *reply)
{
	struct listing listing = {0};
	uint8_t cursor[DECIMAL_BYTES];
	struct word key;
	size_t count = 0;

	if (frame_at(reply).status != RPKV_OK)
		return redis_explain(redis, reply);
	frame_payload(reply, &listing, sizeof(listing));
	for (const uint8_t *item = NULL; (item = next_item(reply, item)) != NULL;)
		count += is_listed(redis, item, &key);

	const size_t digits =
		decimal_write(cursor, listing.position == SCAN_END ? 0 : (int64_t)listing.position);
	int status = resp_array(&redis->out, 2) == RPKV_OK &&
	                             resp_bulk(&redis->out, cursor, digits) == RPKV_OK
	                     ? resp_array(&redis->out, count)
	                     : RPKV_IO;

	for (const uint8_t *item = NULL;
	     status == RPKV_OK && (item = next_item(reply, item)) != NULL;)
		if (is_listed(redis, item, &key))
			status = resp_bulk(&redis->out, key.bytes, key.length);
	return status;
}

int redis_scan(struct redis *redis, struct command command)
{
	struct word pattern = {(const uint8_t *)"*", 1};
	int64_t position = 0;
	int64_t count = USUAL_SCAN_COUNT;

	if (!decimal_read(command.words[1].bytes, command.words[1].length, &position))
		return redis_refuse(redis, "ERR invalid cursor");
	for (size_t i = 2; i < command.count; i += 2) {
		const struct word *option = &command.words[i];

		if (i + 1 == command.count ||
		    !(word_is(*option, "match") || word_is(*option, "count")))
			return redis_refuse(redis, REDIS_BAD_SYNTAX);
		if (word_is(*option, "match"))
			pattern = option[1];
		else if (!decimal_read(option[1].bytes, option[1].length, &count))
			return redis_refuse(redis, REDIS_NOT_A_NUMBER);
		if (count < 1)
			return redis_refuse(redis, REDIS_BAD_SYNTAX);
	}
	if (pattern.length > LONGEST_PATTERN)
		return redis_refuse(redis, "ERR a pattern may have up to 256 bytes; shorten it");

	const struct scan_request request = {
		.position = (uint64_t)position,
		.keys_only = true,
		.most_keys = (uint16_t)min_u64((uint64_t)count, MOST_MATCHED_KEYS)};

	if (redis_keep_pending(redis, pattern, (struct word){0}) != RPKV_OK ||
	    frame_append(&redis->frames, FRAME_SCAN, &request, sizeof(request)) != RPKV_OK)
		return RPKV_IO;
	return redis_expect(redis, answer_keys);
}

static int ask_for_stats(struct redis *redis, redis_answer *answer)
{
	return frame_append(&redis->frames, FRAME_STATS, NULL, 0) == RPKV_OK
	               ? redis_expect(redis, answer)
	               : RPKV_IO;
}

static int answer_size(struct redis *redis, const uint8_t *reply)
{
	rpkv_store_stats stats = {0};

	frame_payload(reply, &stats, sizeof(stats));
	return resp_integer(&redis->out, (int64_t)stats.keys);
}

int redis_dbsize(struct redis *redis, struct command command)
{
	(void)command;
	return ask_for_stats(redis, answer_size);
}

/* Clients split db0 into fields only if it has a comma. An avg_ttl of 0 means unknown. */
static int answer_info(struct redis *redis, const uint8_t *reply)
{
	rpkv_store_stats stats = {0};
	char text[1024];

	frame_payload(reply, &stats, sizeof(stats));
	snprintf(text, sizeof(text),
	         "# Server\r\nredis_version:" REDIS_DIALECT "\r\nredis_mode:standalone\r\n"
	         "rpkv_version:" RPKV_VERSION "\r\n\r\n"
	         "# Clients\r\nconnected_clients:%" PRIu32 "\r\n\r\n"
	         "# Persistence\r\nloading:0\r\nrpkv_survives:%s\r\nrpkv_live_bytes:%" PRIu64
	         "\r\nrpkv_free_bytes:%" PRIu64 "\r\n\r\n"
	         "# Replication\r\nrole:%s\r\nconnected_slaves:%" PRIu32 "\r\n\r\n"
	         "# Keyspace\r\ndb0:keys=%" PRIu64 ",avg_ttl=0\r\n",
	         stats.connections, survival_name(stats.survives_power_loss), stats.live_bytes,
	         stats.free_bytes, redis_is_on_backup(redis) ? "slave" : "master",
	         redis_is_on_backup(redis) ? 0 : stats.copies - (stats.copies > 0), stats.keys);
	return resp_text(&redis->out, text);
}

int redis_info(struct redis *redis, struct command command)
{
	(void)command;
	return ask_for_stats(redis, answer_info);
}
