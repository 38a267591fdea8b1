/*
 * A Redis client's connection. Each command becomes at most one frame for the client's session,
 * and a step that says how to answer. So it shares commits, and everything else, with other
 * clients.
 */
#ifndef SERVER_REDIS_REDIS_H
#define SERVER_REDIS_REDIS_H

#include "kv/session/session.h"
#include "server/redis/resp.h"
#include "transport/auth/auth.h"

struct redis;

/* Appends the answer for a session's reply. Fails only for lack of memory. */
typedef int redis_answer(struct redis *redis, const uint8_t *reply);

struct redis_step {
	redis_answer *answer; /* NULL: the answer is the next `length` bytes of `ready` */
	size_t length;        /* else the number of its keys, if it has several */
};

/* The reply that is being passed on in pieces. */
struct redis_relay {
	uint32_t reply_left; /* 0: there is none */
	uint32_t value_left;
	uint32_t padding;
};

/* A command that needs its words again when its reply comes. None begins until it has ended. */
struct redis_pending {
	struct buffer bytes;
	struct word key;
	struct word value;
	uint8_t flags; /* of the record */
	uint64_t expiry;
	struct buffer old_value;
	bool had_value;
	uint32_t conflicts;
};

struct redis {
	struct session *session;
	const struct gate *gate;
	struct resp_reader reader;
	struct buffer frames;
	size_t executed; /* of `frames`; the commit queue refers to them */
	struct buffer steps;
	struct buffer ready;
	struct buffer out;
	struct redis_relay relay;
	struct redis_pending pending;
	bool has_pending;
	bool wrote;          /* among `frames` */
	bool closing;        /* once `out` is sent */
	bool in_transaction; /* as the client believes, so its writes are refused */
	uint32_t wrong_guesses;
};

void redis_open(struct redis *redis, struct session *session, const struct gate *gate);

/* Like session_execute, but the consumed bytes are not needed afterwards. */
int redis_execute(struct redis *redis, struct commit_queue *queue, const uint8_t *bytes,
                  size_t length, size_t *consumed);

/* Once its part in the queue is committed: moves the session's replies to `out`. */
int redis_collect(struct redis *redis);

/* Whether redis_execute has work even without input. */
static inline bool redis_is_busy(const struct redis *redis)
{
	return buffer_length(&redis->steps) > 0;
}

static inline bool redis_is_on_backup(const struct redis *redis)
{
	return redis->session->store->replicas != NULL && redis->session->sender.term == 0;
}

/* What it holds, or soon will: `input_bytes` of requests become frames, and replies answers. */
size_t redis_memory_bytes(const struct redis *redis, size_t input_bytes);

/* Gives back the memory that it is not using. */
void redis_trim(struct redis *redis);

void redis_close(struct redis *redis);

/* For the files that hold commands. */

struct command {
	const struct word *words;
	size_t count;
};

typedef int redis_handler(struct redis *redis, struct command command);

redis_handler redis_get, redis_set, redis_setex, redis_del, redis_exists, redis_mget, redis_mset,
	redis_incr, redis_decr, redis_expire, redis_ttl, redis_pttl, redis_scan, redis_dbsize,
	redis_info, redis_role;
redis_handler redis_ping, redis_echo, redis_auth, redis_hello, redis_quit, redis_select,
	redis_client, redis_config, redis_command, redis_multi, redis_exec, redis_http;

int redis_add_step(struct redis *redis, struct redis_step step);

/* Follows a frame. A handler without one appends its answer to `ready`. */
int redis_expect(struct redis *redis, redis_answer *answer);

int redis_refuse(struct redis *redis, const char *text);
void redis_admit(struct redis *redis);

/* The answer for a reply that says that the store failed. */
int redis_explain(struct redis *redis, const uint8_t *reply);

/* Copies both words into `pending`, and holds later commands back. */
int redis_keep_pending(struct redis *redis, struct word key, struct word value);

/* The answer gets the key's item in one piece. */
int redis_read_key(struct redis *redis, struct word key, redis_answer *answer);

redis_answer redis_answer_value;

/* Passes on what has come of a reply that is not all there. It is done when `reply_left` is 0. */
int redis_relay(struct redis *redis, size_t items);

/* The release whose replies these are; clients choose their commands by it. */
#define REDIS_DIALECT "7.0.0"
#define REDIS_NOT_A_NUMBER "ERR value is not an integer or out of range"
#define REDIS_NO_TRANSACTIONS                                                                      \
	"ERR rpkv has no transactions, and refuses writes until EXEC or DISCARD; use a plain "     \
	"pipeline, or MSET"
#define REDIS_TOO_LARGE                                                                            \
	"ERR the request is too large; split it, or make a pool with a larger --max-value"
#define REDIS_NEEDS_AUTH "NOAUTH Authentication required."
#define REDIS_BAD_SYNTAX "ERR syntax error"

#endif
