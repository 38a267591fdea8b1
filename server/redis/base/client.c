#include "server/redis/base/client.h"

/* Beside the largest value: keys, and the protocol's own bytes. */
#define REQUEST_SLACK (128 * KIB)

void redis_admit(struct redis *redis)
{
	redis->session->greeted = true;
	redis->reader.limit = store_max_value(redis->session->store) + REQUEST_SLACK;
}

void redis_discard(struct redis *redis)
{
	struct redis_mode *mode = &redis->mode;

	mode->in_multi = mode->is_doomed = mode->will_write = false;
	mode->queued_count = 0;
	mode->queued_from = (uint32_t)buffer_length(&redis->queued);
	mode->watched_from = (uint32_t)buffer_length(&redis->watched);
}

void redis_expect(struct redis *redis, struct reply *reply, int status, struct redis_step step)
{
	reply->lacks_memory |=
		status != RPKV_OK || buffer_append(&redis->steps, &step, sizeof(step)) != RPKV_OK;
}

void redis_explain(struct reply *reply, const uint8_t *frame)
{
	const struct frame head = frame_at(frame);

	if (head.type == FRAME_WRITE || head.type == FRAME_GET || head.status == RPKV_CORRUPT)
		resp_failure(reply, head.status, head.detail);
	else
		resp_error(reply, "ERR %s", (const char *)frame + sizeof(head));
}

const uint8_t *listing_next(const uint8_t *listing, const uint8_t *item)
{
	item = item == NULL ? listing + sizeof(struct frame) + sizeof(struct listing)
	                    : item + frame_at(item).length;
	return item < listing + frame_at(listing).length ? item : NULL;
}
