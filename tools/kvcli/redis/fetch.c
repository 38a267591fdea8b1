/*
 * Each key has a transaction of its own, since one may not span a cluster's slots. A Redis that is
 * out of memory refuses even those that only read, and so may a user's rules. Without one, the
 * value is read between two readings of its expiry, which must agree.
 */
#include "tools/kvcli/redis/fetch.h"

#include <string.h>

#define TTL_NEVER (-1)
#define TTL_NO_KEY (-2)
/* What the time to live may lose while the largest value is read. */
#define TTL_SLACK_MS 250

enum {
	TYPE,
	TTL_BEFORE,
	VALUE,
	TTL_AFTER,
	READS
};

void fetch_ask(struct redis_link *link, const redisReply *key, uint64_t max_value,
               bool in_transaction)
{
	if (in_transaction)
		redis_send(link, "MULTI");
	redis_send(link, "TYPE %b", key->str, key->len);
	redis_send(link, "PTTL %b", key->str, key->len);
	redis_send(link, "GETRANGE %b 0 %llu", key->str, key->len, (unsigned long long)max_value);
	redis_send(link, "PTTL %b", key->str, key->len);
	if (in_transaction)
		redis_send(link, "EXEC");
}

static bool is_same_expiry(long long before, long long after)
{
	if (before < 0 || after < 0)
		return before == after;
	return after <= before && before - after <= TTL_SLACK_MS;
}

static enum fetch_outcome judge(redisReply *const reads[READS], bool in_transaction,
                                struct fetched *fetched)
{
	static const int types[READS] = {REDIS_REPLY_STATUS, REDIS_REPLY_INTEGER,
	                                 REDIS_REPLY_STRING, REDIS_REPLY_INTEGER};
	const bool has_value = !redis_is_error(reads[VALUE], "WRONGTYPE");

	for (size_t i = 0; i < READS; i++) {
		fetched->reply = reads[i];
		if (reads[i]->type != types[i] && (i != VALUE || has_value))
			return FETCHED_ERROR;
	}

	const long long ttl = reads[TTL_AFTER]->integer;
	const bool was_string = strcmp(reads[TYPE]->str, "string") == 0;

	if (ttl == TTL_NO_KEY || ttl == 0)
		return FETCHED_NOTHING;
	if (strcmp(reads[TYPE]->str, "none") == 0 || was_string != has_value ||
	    (!in_transaction && !is_same_expiry(reads[TTL_BEFORE]->integer, ttl)))
		return FETCHED_CHANGING;
	fetched->reply = reads[has_value ? VALUE : TYPE];
	fetched->ttl_ms = ttl == TTL_NEVER ? 0 : (uint64_t)ttl;
	return has_value ? FETCHED_STRING : FETCHED_OTHER_TYPE;
}

static enum fetch_outcome judge_transaction(struct fetched *fetched)
{
	const redisReply *result = fetched->held[READS + 1];

	if (result->type == REDIS_REPLY_ARRAY && result->elements == READS)
		return judge(result->element, true, fetched);
	if (redis_is_error(fetched->held[0], ""))
		return FETCHED_NO_TRANSACTION;
	/* The first error is the cause, and EXEC's only says that there was one. */
	for (size_t i = 1; i <= READS + 1; i++) {
		fetched->reply = fetched->held[i];
		if (redis_is_error(fetched->reply, ""))
			break;
	}
	return redis_is_error(fetched->reply, "OOM") || redis_is_error(fetched->reply, "EXECABORT")
	               ? FETCHED_NO_TRANSACTION
	               : FETCHED_ERROR;
}

int fetch_receive(struct redis_link *link, bool in_transaction, struct fetched *fetched)
{
	const size_t count = in_transaction ? READS + 2 : READS;

	*fetched = (struct fetched){0};
	for (size_t i = 0; i < count; i++) {
		const int status = redis_receive(link, &fetched->held[i]);

		if (status != RPKV_OK)
			return status;
	}
	fetched->outcome =
		in_transaction ? judge_transaction(fetched) : judge(fetched->held, false, fetched);
	return RPKV_OK;
}

void fetched_free(struct fetched *fetched)
{
	for (size_t i = 0; i < FETCH_MOST_REPLIES; i++)
		freeReplyObject(fetched->held[i]);
}
