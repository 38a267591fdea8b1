/* Commands about the connection: admission, and what clients send as they connect. */
#include <time.h>

#include "kv/base/decimal.h"
#include "kv/session/clients.h"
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
static bool is_user(struct word user, bool reads_only)
{
	const char *name = user_name(reads_only);

	return user.length == strlen(name) && memcmp(user.bytes, name, user.length) == 0;
}

/* Without a `user`, the secret says which it is. This replies if the secret is wrong. */
static bool try_secret(struct call *call, const struct word *user, struct word secret)
{
	struct redis *redis = call->redis;
	struct gate *gate = redis->service->gate;
	struct admission admission;

	/* What a transaction may do must not change as it runs, nor between two of its runs. */
	if (call->place != CALL_ALONE) {
		resp_error(call->reply, "ERR a secret cannot be given within MULTI");
		return false;
	}
	if (gate_knows_secret(gate, secret.bytes, secret.length, &admission) &&
	    (user == NULL || is_user(*user, admission.reads_only))) {
		client_admit(redis->session, admission.secret_id, admission.reads_only);
		/* Again, since a reload in between would have missed this client. */
		if (gate_still_admits(gate, admission)) {
			redis->admitted_at = buffer_length(&redis->out);
			redis_admit(redis);
			return true;
		}
		redis->session->greeted = false;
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
	resp_integer(reply, (int64_t)call->redis->session->card.id);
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
	if (name != NULL && !redis_take_name(call, *name))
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
	client_set_name(redis->session, NULL, 0);
	redis->session->greeted = !gate_has_secret(redis->service->gate);
	resp_status(call->reply, "RESET");
}

void redis_select(struct call *call)
{
	if (call_database(call, 1))
		resp_ok(call->reply);
}

/* Drops an HTTP client, or a web page could make a browser send commands in a request's body. */
void redis_http(struct call *call)
{
	call->redis->mode.is_closing = true;
	session_note_refusal(call->redis->session, fail(RPKV_INVALID, "it spoke HTTP"));
}
