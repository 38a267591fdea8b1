/* A connection to a Redis through hiredis, on which every wait and every reply is bounded. */
#ifndef TOOLS_KVCLI_REDIS_LINK_H
#define TOOLS_KVCLI_REDIS_LINK_H

#include <hiredis/hiredis.h>

#include "tools/kvcli/formats/lines.h"
#include "tools/kvcli/redis/url.h"

/* Zero it, and set the first four. Do not move it once it is open. */
struct redis_link {
	const struct redis_url *url;
	uint32_t timeout_ms; /* for each reply */
	lines_pause *pause;  /* called when a reply is slow to come */
	void *pause_context;
	redisContext *context;
	const redisReplyObjectFunctions *usual_builders;
	redisReplyObjectFunctions builders;
	bool has_unsent;
	bool was_reached;
	bool has_answered;
	bool is_out_of_memory;
};

int redis_link_open(struct redis_link *link);
void redis_link_close(struct redis_link *link);

/* Queues a command, in hiredis's format. A failure shows at the next receive. */
void redis_send(struct redis_link *link, const char *format, ...);

/*
 * The next reply, for freeReplyObject; it may be an error reply. A key that SCAN lists is cut to
 * RPKV_MAX_KEY bytes, and has its whole length in `integer`.
 */
int redis_receive(struct redis_link *link, redisReply **reply);

/* Whether it is an error reply that begins so. */
bool redis_is_error(const redisReply *reply, const char *start);

/* Fails with the cause and remedy for a reply that `command` should not have got. */
int redis_fail_reply(const struct redis_link *link, const char *command, const redisReply *reply);

#endif
