/* Passing on the values of a GET or an MGET whose reply comes from the session in pieces. */
#include "server/redis/redis.h"

#define ITEM_HEAD_BYTES (sizeof(struct frame) + sizeof(struct item))

static void pass_over(struct redis *redis, size_t bytes)
{
	buffer_consume(&redis->session->out, bytes);
	redis->relay.reply_left -= (uint32_t)bytes;
}

/* An item's head and key always come together, and so do the end of its value and its padding. */
static int begin_item(struct redis *redis)
{
	const struct buffer *replies = &redis->session->out;
	const uint8_t *reply = buffer_data(replies);
	const uint32_t length = frame_at(reply).length;
	struct item item = {0};

	if (length <= buffer_length(replies)) {
		const int status = redis_answer_value(redis, reply);

		pass_over(redis, length);
		return status;
	}
	frame_payload(reply, &item, sizeof(item));
	redis->relay.value_left = item.value_length;
	redis->relay.padding =
		length - (uint32_t)ITEM_HEAD_BYTES - item.key_length - item.value_length;
	pass_over(redis, ITEM_HEAD_BYTES + item.key_length);
	return resp_bulk_head(&redis->out, item.value_length);
}

static int continue_value(struct redis *redis)
{
	const struct buffer *replies = &redis->session->out;
	const size_t length = min_u64(buffer_length(replies), redis->relay.value_left);
	const int status = buffer_append(&redis->out, buffer_data(replies), length);

	pass_over(redis, length);
	redis->relay.value_left -= (uint32_t)length;
	if (status != RPKV_OK || redis->relay.value_left > 0)
		return status;
	pass_over(redis, redis->relay.padding);
	return resp_bulk_end(&redis->out);
}

int redis_relay(struct redis *redis, size_t items)
{
	const struct buffer *replies = &redis->session->out;
	int status = RPKV_OK;

	if (redis->relay.reply_left == 0) {
		const struct frame frame = frame_at(buffer_data(replies));

		redis->relay.reply_left = frame.length;
		if (frame.type == FRAME_READ) {
			pass_over(redis, sizeof(frame) + sizeof(struct listing));
			status = resp_array(&redis->out, items);
		}
	}
	while (status == RPKV_OK && redis->relay.reply_left > 0 && buffer_length(replies) > 0)
		status = redis->relay.value_left > 0 ? continue_value(redis) : begin_item(redis);
	return status;
}
