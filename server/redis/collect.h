/* Taking the session's replies: to frames, and to the transactions of a turn. */
#ifndef SERVER_REDIS_COLLECT_H
#define SERVER_REDIS_COLLECT_H

#include "server/redis/base/client.h"

/* Where a client stood before a command. */
struct mark {
	struct redis_mode mode;
	uint32_t queued;
	uint32_t watched;
	size_t ran;
	size_t input;
	size_t output;
	size_t output_end; /* after it */
};

static inline bool redis_has_marks(const struct redis *redis)
{
	return buffer_length(&redis->marks) > 0;
}

static inline struct mark mark_now(const struct redis *redis, size_t input)
{
	return (struct mark){.mode = redis->mode,
	                     .queued = (uint32_t)buffer_length(&redis->queued),
	                     .watched = (uint32_t)buffer_length(&redis->watched),
	                     .ran = buffer_length(&redis->ran),
	                     .input = input,
	                     .output = buffer_length(&redis->out)};
}

/* Undoes that command and all since, but for their input. */
void mark_go_back(struct redis *redis, const struct mark *mark);

int collect_frames(struct redis *redis);

/* Ends a turn: after it nothing can be undone. */
int collect_turn(struct redis *redis, size_t *consumed);

#endif
