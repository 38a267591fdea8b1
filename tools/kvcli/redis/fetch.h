/* Reading one key's type, value and expiry as of one instant, in a pipeline. */
#ifndef TOOLS_KVCLI_REDIS_FETCH_H
#define TOOLS_KVCLI_REDIS_FETCH_H

#include "tools/kvcli/redis/link.h"

#define FETCH_MOST_REPLIES 6

enum fetch_outcome {
	FETCHED_STRING,
	FETCHED_OTHER_TYPE,
	FETCHED_NOTHING,        /* the key is gone */
	FETCHED_CHANGING,       /* ask again */
	FETCHED_NO_TRANSACTION, /* ask again, without one */
	FETCHED_ERROR,
};

struct fetched {
	enum fetch_outcome outcome;
	const redisReply *reply; /* the value, the type's name or the error */
	uint64_t ttl_ms;         /* of a string; 0: it stays */
	redisReply *held[FETCH_MOST_REPLIES];
};

/* Of a value longer than `max_value`, only one byte more is sent. */
void fetch_ask(struct redis_link *link, const redisReply *key, uint64_t max_value,
               bool in_transaction);

/* The answer to the oldest question. Free it even after a failure. */
int fetch_receive(struct redis_link *link, bool in_transaction, struct fetched *fetched);

void fetched_free(struct fetched *fetched);

#endif
