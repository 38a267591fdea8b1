/*
 * Serving a Redis client through its session, so that it shares commits, and everything else, with
 * other clients.
 *
 * A turn runs the commands that have come. Each is a transaction, and its answer is written at once
 * but sent only after the commit. If one conflicts, the store refuses all that follow it, and the
 * client is put back to that command: its input, its output and its mode.
 */
#ifndef SERVER_REDIS_REDIS_H
#define SERVER_REDIS_REDIS_H

#include "server/redis/base/client.h"

int redis_service_open(struct gate *gate, uint32_t max_connections, struct redis_service **service);

/* Takes NULL. */
void redis_service_close(struct redis_service *service);

void redis_open(struct redis *redis, struct session *session, struct redis_service *service,
                uint16_t port);

/* Like session_execute. */
int redis_execute(struct redis *redis, struct commit_queue *queue, const uint8_t *bytes,
                  size_t length, size_t *consumed);

/* Once its part in the queue is committed: completes `out`. It may lower `*consumed`. */
int redis_collect(struct redis *redis, size_t *consumed);

/* Whether redis_execute has work even without input. */
static inline bool redis_is_busy(const struct redis *redis)
{
	return buffer_length(&redis->steps) > 0;
}

/* What it holds, or soon will: `input_bytes` of requests become records, and replies answers. */
size_t redis_memory_bytes(const struct redis *redis, size_t input_bytes);

/* Gives back the memory that it is not using. */
void redis_trim(struct redis *redis);

void redis_close(struct redis *redis);

/* For the files here. NULL without memory. */
struct workspace *workspace_borrow(struct redis_service *service);
void workspace_return(struct redis_service *service, struct workspace *workspace);

#endif
