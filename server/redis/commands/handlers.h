/* The commands' handlers, by file, for the table. */
#ifndef SERVER_REDIS_COMMANDS_HANDLERS_H
#define SERVER_REDIS_COMMANDS_HANDLERS_H

#include "server/redis/base/call.h"

enum variant {
	IN_MS = 1 << 0,    /* its time is in milliseconds */
	ABSOLUTE = 1 << 1, /* and counts from 1970 */
	IF_ABSENT = 1 << 2,
	NEGATED = 1 << 3,
	BY_DIGEST = 1 << 4,
};

redis_handler redis_get, redis_mget, redis_getdel, redis_getex, redis_getset, redis_set,
	redis_setex, redis_mset;
redis_handler redis_strlen, redis_append, redis_getrange, redis_setrange, redis_incr,
	redis_incrbyfloat;
redis_handler redis_lcs;
redis_handler redis_del, redis_exists, redis_type, redis_rename, redis_copy, redis_memory;
redis_handler redis_expire, redis_ttl, redis_persist;
redis_handler redis_scan, redis_keys, redis_randomkey, redis_flush, redis_dbsize;
redis_handler redis_multi, redis_exec, redis_discard_queued, redis_watch, redis_unwatch;
redis_handler redis_eval, redis_script;
redis_handler redis_ping, redis_echo, redis_time, redis_auth, redis_hello, redis_reset, redis_quit,
	redis_select, redis_client, redis_http;
redis_handler redis_command, redis_config, redis_empty_log;
redis_handler redis_info;
redis_handler redis_role, redis_wait;

/* Gives the service its commands. */
void commands_install(struct redis_service *service);

/* For INCR and its kin. Returns NULL, or the error. */
const char *addition_read_amount(const struct call *call, int64_t *amount);

/*
 * The store can add by itself, as it commits, and then looks the key up only once. But no
 * transaction can build on such a write, so this is for a pipeline of nothing else.
 */
void addition_ask(const struct call *call, int64_t amount);

static inline const char *user_name(bool reads_only)
{
	return reads_only ? "reader" : "default";
}

/* This replies if it refuses the name. */
bool redis_take_name(struct call *call, struct word name);

/* In place of running it, after MULTI. */
void multi_enqueue(struct call *call, const uint8_t *request, size_t length);

/*
 * The moment that a word names, in the given units. `must_be_positive` is about the word. This
 * replies if it returns false.
 */
bool expiry_read(const struct call *call, size_t word, unsigned units, bool must_be_positive,
                 int64_t *expiry_ms);

/* For a key that is held with its value. A moment that has passed deletes it. */
void expiry_apply(const struct call *call, struct held_key *held, int64_t expiry_ms);

#endif
