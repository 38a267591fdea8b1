/* An interpreter, and the limits of the script that it runs. For the files of this folder. */
#ifndef SERVER_REDIS_LUA_STATE_H
#define SERVER_REDIS_LUA_STATE_H

#include "server/redis/base/call.h"
#include "server/redis/lua/library.h"

/* The registry's tables. */
#define GLOBALS "rpkv.globals"
#define COMPILED "rpkv.compiled"

#define DEEPEST_NESTING 128

struct interpreter {
	lua_State *lua;
	uint64_t generation; /* of the cache that its compiled scripts are from */
	size_t bytes;
	size_t most_bytes;
	size_t largest_block; /* to within a factor of two */
	bool lacked_memory;
	unsigned short random_state[3];
	struct buffer text; /* of a script, or of the numbers among a command's words */
	struct buffer words;
	struct buffer replies;

	/* Of the script that runs. */
	struct call *call;
	bool may_write;
	bool takes_resp3;
	int error_line;
};

static inline struct interpreter *interpreter_of(lua_State *lua)
{
	void *interpreter = NULL;

	lua_getallocf(lua, &interpreter);
	return interpreter;
}

/* Halts the transaction if the script is past a limit. Returns whether it is halted. */
bool limits_are_passed(struct interpreter *interpreter);

/* The same, but it raises an error. Whatever catches one calls this again. */
void limits_enforce(lua_State *lua);

/* Lua's allocator. */
void *limits_allocate(void *interpreter, void *memory, size_t old_size, size_t size);

void limits_begin_watching(struct interpreter *interpreter);

/*
 * The hook does not run within a library's function. So these stand in front of those that a short
 * script could keep busy for hours. Each has the real one as its upvalue.
 */
int guard_find(lua_State *lua);
int guard_match(lua_State *lua);
int guard_gmatch(lua_State *lua);
int guard_gsub(lua_State *lua);
int guard_pass_on(lua_State *lua);

/* Makes the globals that scripts see. It pops the table `redis`. */
void sandbox_build(lua_State *lua);

/* Pushes the table `redis`. */
void bridge_open(lua_State *lua);

/* Pushes the value of the reply at `*next`, and moves that on. */
void convert_to_lua(lua_State *lua, const uint8_t **next);

/* Replies with the value at the top of the stack, and pops it. */
void convert_to_reply(lua_State *lua, struct reply *reply, int depth);

/* Pushes a table's field, without metamethods. Returns whether it has that type; else it pops it.
 */
bool push_field(lua_State *lua, int table, const char *name, int type);

/* Replaces the value at the top of the stack by a table that has it in this field. */
void wrap_in_field(lua_State *lua, const char *name);

#endif
