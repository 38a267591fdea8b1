/* Passing on the values of a GET or an MGET, whose reply may come from the session in pieces. */
#include "server/redis/base/client.h"

#define ITEM_HEAD_BYTES (sizeof(struct frame) + sizeof(struct item))

static void answer_value(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	const int status = frame_at(frame).status;
	struct item item = {0};
	const uint8_t *key = item_parse(frame, &item);

	redis->mode.hits += status == RPKV_OK;
	redis->mode.misses += status == RPKV_NOT_FOUND;
	if (status == RPKV_OK)
		resp_bulk(reply, key + item.key_length, item.value_length);
	else if (status == RPKV_NOT_FOUND)
		resp_nil(reply);
	else
		redis_explain(reply, frame);
}

static void answer_values(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	size_t count = 0;

	if (frame_at(frame).status != RPKV_OK) {
		redis_explain(reply, frame);
		return;
	}
	for (const uint8_t *item = NULL; (item = listing_next(frame, item)) != NULL;)
		count++;
	resp_array(reply, count);
	for (const uint8_t *item = NULL; (item = listing_next(frame, item)) != NULL;)
		answer_value(redis, reply, item);
}

void relay_ask(struct redis *redis, struct reply *reply, const struct word *keys, size_t count,
               bool as_array)
{
	const size_t start = buffer_length(&redis->frames);
	int status = as_array ? frame_append(&redis->frames, FRAME_READ, NULL, 0) : RPKV_OK;

	for (size_t i = 0; i < count && status == RPKV_OK; i++)
		status = frame_append_get(&redis->frames, keys[i].bytes, keys[i].length);
	if (as_array && status == RPKV_OK)
		frame_close(&redis->frames, start);
	redis_expect(redis, reply, status,
	             (struct redis_step){as_array ? answer_values : answer_value, count});
}

static void pass_over(struct redis *redis, size_t bytes)
{
	buffer_consume(&redis->session->out, bytes);
	redis->relay.reply_left -= (uint32_t)bytes;
}

/* An item's head and key always come together, and so do the end of its value and its padding. */
static void begin_item(struct redis *redis, struct reply *reply)
{
	const struct buffer *replies = &redis->session->out;
	const uint8_t *frame = buffer_data(replies);
	const uint32_t length = frame_at(frame).length;
	struct item item = {0};

	if (length <= buffer_length(replies)) {
		answer_value(redis, reply, frame);
		pass_over(redis, length);
		return;
	}
	frame_payload(frame, &item, sizeof(item));
	redis->mode.hits++;
	redis->relay.value_left = item.value_length;
	redis->relay.padding =
		length - (uint32_t)ITEM_HEAD_BYTES - item.key_length - item.value_length;
	pass_over(redis, ITEM_HEAD_BYTES + item.key_length);
	resp_head(reply, '$', item.value_length);
}

static void continue_value(struct redis *redis, struct reply *reply)
{
	const struct buffer *replies = &redis->session->out;
	const size_t length = min_u64(buffer_length(replies), redis->relay.value_left);

	resp_raw(reply, buffer_data(replies), length);
	pass_over(redis, length);
	redis->relay.value_left -= (uint32_t)length;
	if (redis->relay.value_left > 0)
		return;
	pass_over(redis, redis->relay.padding);
	resp_raw(reply, "\r\n", 2);
}

void relay_continue(struct redis *redis, struct reply *reply, size_t keys)
{
	const struct buffer *replies = &redis->session->out;

	if (redis->relay.reply_left == 0) {
		const struct frame frame = frame_at(buffer_data(replies));

		redis->relay.reply_left = frame.length;
		if (frame.type == FRAME_READ) {
			pass_over(redis, sizeof(frame) + sizeof(struct listing));
			resp_array(reply, keys);
		}
	}
	while (redis->relay.reply_left > 0 && buffer_length(replies) > 0) {
		if (redis->relay.value_left > 0)
			continue_value(redis, reply);
		else
			begin_item(redis, reply);
	}
}
