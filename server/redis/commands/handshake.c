/* Commands about the connection: admission, and what clients send as they connect. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "kv/base/decimal.h"
#include "server/redis/commands/handlers.h"

#define MOST_WRONG_GUESSES 16

void redis_echo(struct call *call)
{
	resp_bulk(call->reply, call->words[1].bytes, call->words[1].length);
}

void redis_ping(struct call *call)
{
	if (call->count > 2)
		call_refuse_arity(call);
	else if (call->count == 2)
		redis_echo(call);
	else
		resp_status(call->reply, "PONG");
}

void redis_time(struct call *call)
{
	struct timespec now = {0};
	uint8_t digits[DECIMAL_BYTES];

	clock_gettime(CLOCK_REALTIME, &now);
	resp_array(call->reply, 2);
	resp_bulk(call->reply, digits, decimal_write(digits, now.tv_sec));
	resp_bulk(call->reply, digits, decimal_write(digits, now.tv_nsec / 1000));
}

void redis_quit(struct call *call)
{
	call->redis->mode.is_closing = true;
	resp_ok(call->reply);
}

/* Unlike a command's name, a user's has one case. */
static bool is_default_user(struct word user)
{
	static const char name[] = "default";

	return user.length == strlen(name) && memcmp(user.bytes, name, user.length) == 0;
}

/* `user` may be NULL. This replies if the secret is wrong. */
static bool try_secret(struct call *call, const struct word *user, struct word secret)
{
	struct redis *redis = call->redis;

	if ((user == NULL || is_default_user(*user)) &&
	    gate_knows_secret(redis->service->gate, secret.bytes, secret.length)) {
		redis_admit(redis);
		return true;
	}
	session_note_refusal(redis->session, fail(RPKV_DENIED, "it gave the wrong secret"));
	redis->mode.is_closing |=
		!redis->session->greeted && ++redis->wrong_guesses == MOST_WRONG_GUESSES;
	resp_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
	return false;
}

void redis_auth(struct call *call)
{
	if (call->count > 3)
		resp_error(call->reply, BAD_SYNTAX);
	else if (call->count == 2 && !gate_has_secret(call->redis->service->gate))
		resp_error(call->reply,
		           "ERR AUTH needs no password here, since the server has no --auth-file");
	else if (try_secret(call, call->count == 3 ? &call->words[1] : NULL,
	                    call->words[call->count - 1]))
		resp_ok(call->reply);
}

/* It is shown among blanks, on a line. This replies if it refuses. */
static bool take_name(struct call *call, struct word name)
{
	for (size_t i = 0; i < name.length; i++) {
		if (name.bytes[i] <= ' ' || name.bytes[i] > '~') {
			resp_error(call->reply,
			           "ERR Client names cannot contain spaces, newlines or "
			           "special characters.");
			return false;
		}
	}
	/* Cut, since a client that is refused its name may give up. */
	snprintf(call->redis->name, sizeof(call->redis->name), "%.*s",
	         (int)min_u64(name.length, CLIENT_NAME_BYTES), (const char *)name.bytes);
	return true;
}

static void introduce(struct call *call)
{
	struct reply *reply = call->reply;

	resp_map(reply, 7);
	resp_text(reply, "server");
	resp_text(reply, "redis");
	resp_text(reply, "version");
	resp_text(reply, REDIS_DIALECT);
	resp_text(reply, "proto");
	resp_integer(reply, reply->is_resp3 ? 3 : 2);
	resp_text(reply, "id");
	resp_integer(reply, (int64_t)call->redis->id);
	resp_text(reply, "mode");
	resp_text(reply, "standalone");
	resp_text(reply, "role");
	resp_text(reply, redis_is_on_backup(call->redis) ? "replica" : "master");
	resp_text(reply, "modules");
	resp_array(reply, 0);
}

void redis_hello(struct call *call)
{
	const struct word *words = call->words;
	const struct word *name = NULL;

	if (call->count > 1 && !word_is(words[1], "2") && !word_is(words[1], "3")) {
		resp_error(call->reply, "NOPROTO unsupported protocol version");
		return;
	}
	for (size_t i = 2; i < call->count; i += 2) {
		if (word_is(words[i], "auth") && i + 2 < call->count) {
			if (!try_secret(call, &words[i + 1], words[i + 2]))
				return;
			i++;
		} else if (word_is(words[i], "setname") && i + 1 < call->count) {
			name = &words[i + 1];
		} else {
			resp_error(call->reply, BAD_SYNTAX);
			return;
		}
	}
	if (!call->redis->session->greeted) {
		resp_error(call->reply, NEEDS_AUTH);
		return;
	}
	if (name != NULL && !take_name(call, *name))
		return;
	if (call->count > 1)
		call->reply->is_resp3 = call->redis->mode.is_resp3 = word_is(words[1], "3");
	introduce(call);
}

void redis_reset(struct call *call)
{
	struct redis *redis = call->redis;

	redis_discard(redis);
	redis->mode.is_resp3 = false;
	redis->name[0] = '\0';
	redis->session->greeted = !gate_has_secret(redis->service->gate);
	resp_status(call->reply, "RESET");
}

void redis_select(struct call *call)
{
	if (call_database(call, 1))
		resp_ok(call->reply);
}

static void describe_client(struct call *call)
{
	const struct redis *redis = call->redis;
	char line[CLIENT_NAME_BYTES + 128];
	const int length =
		snprintf(line, sizeof(line), "id=%" PRIu64 " name=%s db=0 user=default resp=%d\n",
	                 redis->id, redis->name, redis->mode.is_resp3 ? 3 : 2);

	resp_verbatim(call->reply, line, (size_t)length);
}

static bool is_subcommand(const struct call *call, const char *name, size_t words)
{
	return call->count == words && word_is(call->words[1], name);
}

void redis_client(struct call *call)
{
	const struct redis *redis = call->redis;

	if (is_subcommand(call, "setname", 3)) {
		if (take_name(call, call->words[2]))
			resp_ok(call->reply);
	} else if (is_subcommand(call, "getname", 2) && redis->name[0] == '\0') {
		resp_nil(call->reply);
	} else if (is_subcommand(call, "getname", 2)) {
		resp_text(call->reply, redis->name);
	} else if (is_subcommand(call, "id", 2)) {
		resp_integer(call->reply, (int64_t)redis->id);
	} else if (is_subcommand(call, "info", 2)) {
		describe_client(call);
	} else if (word_is(call->words[1], "setinfo") || is_subcommand(call, "no-evict", 3)) {
		resp_ok(call->reply);
	} else {
		call_refuse_subcommand(call,
		                       "CLIENT ID, INFO, SETNAME, GETNAME, SETINFO and NO-EVICT");
	}
}

/* Drops an HTTP client, or a web page could make a browser send commands in a request's body. */
void redis_http(struct call *call)
{
	call->redis->mode.is_closing = true;
	session_note_refusal(call->redis->session, fail(RPKV_INVALID, "it spoke HTTP"));
}
