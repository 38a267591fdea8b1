/* What commands share: queueing their answers, and keeping their words for later. */
#include <stdio.h>

#include "kv/base/error.h"
#include "server/redis/redis.h"

/* Beside the largest value: keys, and the protocol's own bytes. */
#define REQUEST_SLACK (128 * KIB)

void redis_admit(struct redis *redis)
{
	redis->session->greeted = true;
	redis->reader.limit = store_max_value(redis->session->store) + REQUEST_SLACK;
}

int redis_add_step(struct redis *redis, struct redis_step step)
{
	return buffer_append(&redis->steps, &step, sizeof(step));
}

int redis_expect(struct redis *redis, redis_answer *answer)
{
	return redis_add_step(redis, (struct redis_step){answer, 0});
}

int redis_refuse(struct redis *redis, const char *text)
{
	return resp_line(&redis->ready, '-', text);
}

int redis_keep_pending(struct redis *redis, struct word key, struct word value)
{
	struct redis_pending *pending = &redis->pending;

	buffer_clear(&pending->bytes);

	uint8_t *bytes = buffer_extend(&pending->bytes, key.length + value.length);

	if (bytes == NULL)
		return RPKV_IO;
	copy_bytes(bytes, key.bytes, key.length);
	copy_bytes(bytes + key.length, value.bytes, value.length);
	pending->key = (struct word){bytes, key.length};
	pending->value = (struct word){bytes + key.length, value.length};
	redis->has_pending = true;
	pending->conflicts = 0;
	return RPKV_OK;
}

int redis_explain(struct redis *redis, const uint8_t *reply)
{
	const struct frame frame = frame_at(reply);
	char text[ERROR_TEXT_BYTES];

	if (frame.status == RPKV_FULL)
		return resp_line(&redis->out, '-',
		                 "OOM the pool is full; delete keys, or make it larger with kvcli "
		                 "grow or kvcli copy");
	if (frame.type == FRAME_WRITE && frame.status == RPKV_READ_ONLY &&
	    frame.detail == GROUP_LACKS_COPIES)
		return resp_line(&redis->out, '-', "NOREPLICAS Not enough good replicas to write.");
	if (frame.status == RPKV_CORRUPT)
		return resp_line(&redis->out, '-',
		                 "ERR the key's record is damaged; set or delete the key, or "
		                 "restore a copy");
	if (frame.type == FRAME_WRITE || frame.type == FRAME_GET)
		snprintf(text, sizeof(text), "ERR %s; see the server's log",
		         rpkv_strerror(frame.status));
	else
		snprintf(text, sizeof(text), "ERR %s", (const char *)reply + sizeof(frame));
	return resp_line(&redis->out, '-', text);
}
