/* Redis commands that never reach the store: admission, and what clients send as they connect. */
#include "kv/base/decimal.h"
#include "kv/base/error.h"
#include "server/redis/redis.h"

#define MOST_WRONG_GUESSES 16
#define WRONG_SECRET "WRONGPASS invalid username-password pair or user is disabled."

static int say_ok(struct redis *redis)
{
	return resp_line(&redis->ready, '+', "OK");
}

int redis_echo(struct redis *redis, struct command command)
{
	return resp_bulk(&redis->ready, command.words[1].bytes, command.words[1].length);
}

int redis_ping(struct redis *redis, struct command command)
{
	return command.count == 2 ? redis_echo(redis, command)
	                          : resp_line(&redis->ready, '+', "PONG");
}

int redis_quit(struct redis *redis, struct command command)
{
	(void)command;
	redis->closing = true;
	return say_ok(redis);
}

/* Unlike a command's name, a user's has one case. */
static bool is_default_user(struct word user)
{
	static const char name[] = "default";

	return user.length == strlen(name) && memcmp(user.bytes, name, user.length) == 0;
}

/* `user` may be NULL. */
static bool try_secret(struct redis *redis, const struct word *user, struct word secret)
{
	const bool right = (user == NULL || is_default_user(*user)) &&
	                   gate_knows_secret(redis->gate, secret.bytes, secret.length);

	if (right)
		redis_admit(redis);
	else
		session_note_refusal(redis->session, fail(RPKV_DENIED, "it gave the wrong secret"));
	redis->closing |= !redis->session->greeted && ++redis->wrong_guesses == MOST_WRONG_GUESSES;
	return right;
}

int redis_auth(struct redis *redis, struct command command)
{
	if (command.count > 3)
		return redis_refuse(redis, REDIS_BAD_SYNTAX);
	if (command.count == 2 && !gate_has_secret(redis->gate))
		return redis_refuse(
			redis,
			"ERR AUTH needs no password here, since the server has no --auth-file");
	return try_secret(redis, command.count == 3 ? &command.words[1] : NULL,
	                  command.words[command.count - 1])
	               ? say_ok(redis)
	               : redis_refuse(redis, WRONG_SECRET);
}

static int introduce(struct redis *redis)
{
	const char *const fields[] = {"server",  "redis",
	                              "version", REDIS_DIALECT,
	                              "mode",    "standalone",
	                              "role",    redis_is_on_backup(redis) ? "replica" : "master"};
	struct buffer *ready = &redis->ready;
	int status = resp_array(ready, COUNT_OF(fields) + 6);

	for (size_t i = 0; i < COUNT_OF(fields) && status == RPKV_OK; i++)
		status = resp_text(ready, fields[i]);
	if (status != RPKV_OK || resp_text(ready, "proto") != RPKV_OK ||
	    resp_integer(ready, 2) != RPKV_OK || resp_text(ready, "id") != RPKV_OK ||
	    resp_integer(ready, 0) != RPKV_OK || resp_text(ready, "modules") != RPKV_OK)
		return RPKV_IO;
	return resp_array(ready, 0);
}

int redis_hello(struct redis *redis, struct command command)
{
	if (command.count > 1 && !word_is(command.words[1], "2"))
		return redis_refuse(redis, "NOPROTO unsupported protocol version");
	for (size_t i = 2; i < command.count; i += 2) {
		if (word_is(command.words[i], "auth") && i + 2 < command.count) {
			if (!try_secret(redis, &command.words[i + 1], command.words[i + 2]))
				return redis_refuse(redis, WRONG_SECRET);
			i++;
		} else if (!word_is(command.words[i], "setname") || i + 1 == command.count) {
			return redis_refuse(redis, REDIS_BAD_SYNTAX);
		}
	}
	return redis->session->greeted ? introduce(redis) : redis_refuse(redis, REDIS_NEEDS_AUTH);
}

int redis_select(struct redis *redis, struct command command)
{
	int64_t number = 0;

	if (!decimal_read(command.words[1].bytes, command.words[1].length, &number))
		return redis_refuse(redis, REDIS_NOT_A_NUMBER);
	return number == 0 ? say_ok(redis) : redis_refuse(redis, "ERR DB index is out of range");
}

int redis_client(struct redis *redis, struct command command)
{
	if (word_is(command.words[1], "setname") || word_is(command.words[1], "setinfo"))
		return say_ok(redis);
	return redis_refuse(redis, "ERR unknown subcommand; rpkv takes CLIENT SETNAME and SETINFO");
}

/* The settings under which Redis would promise as much. */
int redis_config(struct redis *redis, struct command command)
{
	static const char *const settings[][2] = {
		{"appendonly", "yes"}, {"appendfsync", "always"}, {"save", ""}, {"databases", "1"}};

	if (!word_is(command.words[1], "get") || command.count != 3)
		return redis_refuse(redis,
		                    "ERR unknown subcommand; rpkv takes CONFIG GET of one name");
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (word_is(command.words[2], settings[i][0]))
			return resp_array(&redis->ready, 2) == RPKV_OK &&
			                       resp_text(&redis->ready, settings[i][0]) == RPKV_OK
			               ? resp_text(&redis->ready, settings[i][1])
			               : RPKV_IO;
	return resp_array(&redis->ready, 0);
}

/* Clients ask for hints, and do without. */
int redis_command(struct redis *redis, struct command command)
{
	(void)command;
	return resp_array(&redis->ready, 0);
}

/* A client sends a whole transaction before it reads this, and takes it for undone. */
int redis_multi(struct redis *redis, struct command command)
{
	(void)command;
	redis->in_transaction = true;
	return redis_refuse(redis, REDIS_NO_TRANSACTIONS);
}

int redis_exec(struct redis *redis, struct command command)
{
	(void)command;
	redis->in_transaction = false;
	return redis_refuse(redis, "ERR rpkv has no transactions, and wrote nothing since MULTI; "
	                           "use a plain pipeline, or MSET");
}

/* Drops an HTTP client, or a web page could make a browser send commands in a request's body. */
int redis_http(struct redis *redis, struct command command)
{
	(void)command;
	redis->closing = true;
	session_note_refusal(redis->session, fail(RPKV_INVALID, "it spoke HTTP"));
	return RPKV_OK;
}
