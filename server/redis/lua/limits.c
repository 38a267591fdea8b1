/* A script's limits of time and memory. Past one, its transaction is halted and changes nothing. */
#include <stdlib.h>

#include "server/redis/lua/state.h"

#define INSTRUCTIONS_PER_LOOK 1000
/* One instruction can go through a whole string or table, so large ones bring the looks closer. */
#define BYTES_PER_LOOK (16 * MIB)

static void watch(lua_State *lua, lua_Debug *event)
{
	(void)event;
	limits_enforce(lua);
}

void limits_begin_watching(struct interpreter *interpreter)
{
	const size_t instructions = 1 + BYTES_PER_LOOK / max_u64(interpreter->largest_block, 1);

	lua_sethook(interpreter->lua, watch, LUA_MASKCOUNT,
	            (int)min_u64(instructions, INSTRUCTIONS_PER_LOOK));
}

void *limits_allocate(void *context, void *memory, size_t old_size, size_t size)
{
	struct interpreter *interpreter = context;

	if (size == 0) {
		free(memory);
		interpreter->bytes -= old_size;
		return NULL;
	}

	const bool fits = size <= old_size ||
	                  (size <= interpreter->most_bytes &&
	                   interpreter->bytes - old_size + size <= interpreter->most_bytes);
	void *moved = fits ? realloc(memory, size) : NULL;

	if (moved != NULL)
		interpreter->bytes += size - old_size;
	else
		interpreter->lacked_memory = true;
	if (moved != NULL && size > 2 * interpreter->largest_block && interpreter->call != NULL) {
		interpreter->largest_block = size;
		limits_begin_watching(interpreter);
	}
	return moved;
}

bool limits_are_passed(struct interpreter *interpreter)
{
	const struct call *call = interpreter->call;

	if (interpreter->lacked_memory)
		transaction_fail(
			call->transaction,
			fail(RPKV_INVALID,
		             "the script needed more than %zu MiB of memory, and nothing was "
		             "changed; give it less to do",
		             (size_t)(interpreter->most_bytes / MIB)));
	else
		call_is_overdue(call);
	return call->transaction->halt != HALT_NONE;
}

void limits_enforce(lua_State *lua)
{
	if (!limits_are_passed(interpreter_of(lua)))
		return;
	lua_pushnil(lua);
	lua_error(lua);
}

int guard_pass_on(lua_State *lua)
{
	limits_enforce(lua);
	lua_pushvalue(lua, lua_upvalueindex(1));
	lua_insert(lua, 1);
	lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
	return lua_gettop(lua);
}
