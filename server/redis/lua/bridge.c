/* The table `redis`, through which a script runs commands in its transaction. */
#include <stdio.h>

#include "server/redis/lua/cache.h"
#include "server/redis/lua/state.h"

#define NUMBER_TEXT_BYTES 32

/* This replies if it returns false. */
static bool read_words(lua_State *lua, struct call *call)
{
	struct interpreter *interpreter = interpreter_of(lua);
	const int count = lua_gettop(lua);
	struct word *words =
		(struct word *)buffer_reserve(&interpreter->words, (size_t)count * sizeof(*words));
	char *text = (char *)buffer_reserve(&interpreter->text, (size_t)count * NUMBER_TEXT_BYTES);

	if (words == NULL || text == NULL) {
		call->reply->lacks_memory = true;
		return false;
	}
	for (int i = 0; i < count; i++, text += NUMBER_TEXT_BYTES) {
		if (lua_type(lua, i + 1) == LUA_TNUMBER) {
			/* Lua's own spelling keeps only 14 digits. */
			words[i] = (struct word){(const uint8_t *)text,
			                         (size_t)snprintf(text, NUMBER_TEXT_BYTES, "%.17g",
			                                          lua_tonumber(lua, i + 1))};
		} else if (lua_type(lua, i + 1) == LUA_TSTRING) {
			words[i].bytes =
				(const uint8_t *)lua_tolstring(lua, i + 1, &words[i].length);
		} else {
			resp_error(
				call->reply,
				"ERR Lua redis lib command arguments must be strings or integers");
			return false;
		}
	}
	if (count == 0)
		resp_error(call->reply,
		           "ERR Please specify at least one argument for this redis lib call");
	call->words = words;
	call->count = (size_t)count;
	return count > 0;
}

static void run_command(const struct interpreter *interpreter, struct call *call)
{
	call->command = command_find(call->redis->service, call->words[0]);
	if (call->command != NULL && call->command->traits & NO_SCRIPT)
		resp_error(call->reply, "ERR This Redis command is not allowed from script");
	else if (call->command != NULL && call->command->traits & WRITES && !interpreter->may_write)
		resp_error(call->reply,
		           "ERR Write commands are not allowed from read-only scripts.");
	else
		call_nested(call);
}

/* Pushes the command's result, and returns whether that is an error. */
static bool take_command(lua_State *lua)
{
	struct interpreter *interpreter = interpreter_of(lua);
	struct call call = *interpreter->call;
	struct reply reply = {.out = &interpreter->replies,
	                      .limit = call.transaction->room,
	                      .is_resp3 = interpreter->takes_resp3};

	buffer_clear(&interpreter->replies);
	buffer_clear(&interpreter->text);
	call.reply = &reply;
	call.place = CALL_IN_SCRIPT;
	if (read_words(lua, &call))
		run_command(interpreter, &call);
	if (reply.is_too_long)
		transaction_halt(call.transaction, HALT_NEEDS_ROOM);
	interpreter->lacked_memory |= reply.lacks_memory;
	limits_enforce(lua);

	const uint8_t *next = buffer_data(&interpreter->replies);

	convert_to_lua(lua, &next);
	return buffer_data(&interpreter->replies)[0] == '-';
}

static int call_or_raise(lua_State *lua)
{
	return take_command(lua) ? lua_error(lua) : 1;
}

static int call_or_return(lua_State *lua)
{
	take_command(lua);
	return 1;
}

static int make_error(lua_State *lua)
{
	const char *text = luaL_checklstring(lua, 1, NULL);

	/* An error begins with a code. */
	lua_pushstring(lua, strchr(text, ' ') == NULL ? "ERR " : "");
	lua_pushstring(lua, text + (*text == '-'));
	lua_concat(lua, 2);
	wrap_in_field(lua, "err");
	return 1;
}

static int make_status(lua_State *lua)
{
	lua_pushstring(lua, luaL_checklstring(lua, 1, NULL));
	wrap_in_field(lua, "ok");
	return 1;
}

static int make_digest(lua_State *lua)
{
	struct word text;

	text.bytes = (const uint8_t *)luaL_checklstring(lua, 1, &text.length);
	limits_enforce(lua);

	const struct digest digest = digest_of(text);

	lua_pushstring(lua, digest.text);
	return 1;
}

static int choose_protocol(lua_State *lua)
{
	const lua_Integer version = luaL_checkinteger(lua, 1);

	if (version != 2 && version != 3)
		luaL_error(lua, "RESP version must be 2 or 3.");
	interpreter_of(lua)->takes_resp3 = version == 3;
	return 0;
}

/* Scripts ask whether their effects are replicated, and not their text. They are. */
static int agree(lua_State *lua)
{
	lua_pushboolean(lua, true);
	return 1;
}

/* A script may be run several times, so its lines would mislead. And every write is replicated. */
static int do_nothing(lua_State *lua)
{
	(void)lua;
	return 0;
}

void bridge_open(lua_State *lua)
{
	static const luaL_Reg functions[] = {
		{"call", call_or_raise},       {"pcall", call_or_return},
		{"error_reply", make_error},   {"status_reply", make_status},
		{"sha1hex", make_digest},      {"setresp", choose_protocol},
		{"replicate_commands", agree}, {"log", do_nothing},
		{"set_repl", do_nothing},
	};
	/* Each has its place in a row of four as its value. */
	static const char *const constants[] = {"LOG_DEBUG",    "LOG_VERBOSE", "LOG_NOTICE",
	                                        "LOG_WARNING",  "REPL_NONE",   "REPL_AOF",
	                                        "REPL_REPLICA", "REPL_ALL"};

	lua_newtable(lua);
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		lua_pushcfunction(lua, functions[i].func);
		lua_setfield(lua, -2, functions[i].name);
	}
	for (size_t i = 0; i < COUNT_OF(constants); i++) {
		lua_pushnumber(lua, (lua_Number)(i % 4));
		lua_setfield(lua, -2, constants[i]);
	}
	lua_pushstring(lua, REDIS_DIALECT);
	lua_setfield(lua, -2, "REDIS_VERSION");
	lua_pushnumber(lua, REDIS_DIALECT_NUMBER);
	lua_setfield(lua, -2, "REDIS_VERSION_NUM");
}
