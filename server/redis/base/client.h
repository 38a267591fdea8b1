/* A Redis client's connection. */
#ifndef SERVER_REDIS_BASE_CLIENT_H
#define SERVER_REDIS_BASE_CLIENT_H

#include "server/redis/base/reply.h"
#include "server/redis/base/service.h"

struct redis;

/* What commands change, and is put back when one must run again. */
struct redis_mode {
	bool is_resp3;
	bool is_closing; /* once `out` is sent */
	bool in_multi;
	bool is_doomed;  /* a command could not be queued */
	bool will_write; /* some queued command may */
	uint32_t queued_count;
	/* What lies in front of these is done with, once the turn's commands have stood. */
	uint32_t queued_from;
	uint32_t watched_from;
	/* Not yet in the service's counts. */
	uint32_t hits;
	uint32_t misses;
	uint32_t errors;
};

/* Answers the session's reply to a frame. It may ask for more. */
typedef void redis_answer(struct redis *redis, struct reply *reply, const uint8_t *frame);

struct redis_step {
	redis_answer *answer;
	size_t keys; /* that the frame names, if it has several */
};

/* The reply that is being passed on in pieces. */
struct redis_relay {
	uint32_t reply_left; /* 0: there is none */
	uint32_t value_left;
	uint32_t padding;
};

/* A command that goes through the store in steps. No other begins until it has ended. */
struct redis_walk {
	struct buffer pattern;
	struct buffer found; /* as replies */
	size_t found_count;
	bool wants_none;  /* of its keys, for their type */
	bool has_wrapped; /* around the end of the store */
	int failure;      /* of its last write, with the cause */
	int cause;
	uint32_t sections; /* of INFO */
};

struct redis {
	struct session *session;
	struct redis_service *service;
	uint16_t port;      /* of its listener */
	size_t admitted_at; /* in `out`, the place of the answer that let it in */
	uint32_t wrong_guesses;
	struct resp_reader reader;
	struct buffer out;
	struct redis_mode mode;
	struct buffer queued;  /* requests, as they came after MULTI */
	struct buffer watched; /* struct watched_key, each with its key */
	struct buffer ran;     /* the commands' places in the table, a byte each, to be counted */
	uint64_t turn_ns;      /* that they took together */

	/* Plain reads are the session's work: frames, and a step for each. */
	struct buffer frames;
	size_t executed; /* of `frames`; the commit queue may refer to them */
	struct buffer steps;
	struct redis_relay relay;
	struct redis_walk walk;

	/* The rest are transactions. Their answers are in `out` before they are committed. */
	struct buffer marks; /* one for each that is in the queue */
	size_t counted_output;
	bool has_conflicted; /* in this turn */
	uint32_t conflicts;  /* turns in a row that had one */
	struct {
		const uint8_t *bytes;
		size_t length;
		size_t *consumed;
	} input; /* of this turn */
};

static inline bool redis_is_on_backup(const struct redis *redis)
{
	return redis->session->store->replicas != NULL && redis->session->sender.term == 0;
}

static inline struct reply redis_reply(struct redis *redis)
{
	return (struct reply){
		.out = &redis->out, .limit = SIZE_MAX, .is_resp3 = redis->mode.is_resp3};
}

void redis_admit(struct redis *redis);

/* Leaves MULTI, and forgets the watched keys. */
void redis_discard(struct redis *redis);

/* Follows a frame. `status` is that of appending it. */
void redis_expect(struct redis *redis, struct reply *reply, int status, struct redis_step step);

/* For the session's reply to a frame that failed. */
void redis_explain(struct reply *reply, const uint8_t *frame);

/* The item after `item`, or the first for NULL; NULL after the last. */
const uint8_t *listing_next(const uint8_t *listing, const uint8_t *item);

/* GET and MGET as frames, so that a long reply is held only a piece at a time. */
void relay_ask(struct redis *redis, struct reply *reply, const struct word *keys, size_t count,
               bool as_array);

/* Passes on what has come of a reply that is not all there. It is done when `reply_left` is 0. */
void relay_continue(struct redis *redis, struct reply *reply, size_t keys);

#endif
