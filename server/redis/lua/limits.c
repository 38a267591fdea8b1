/* A script's limits of time and memory. Past one, its transaction is halted and changes nothing. */
#include <inttypes.h>
#include <stdlib.h>

#include "kv/base/clock.h"
#include "server/redis/lua/state.h"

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
	else if (clock_now_ns() > call->workspace->script_deadline_ns)
		transaction_fail(call->transaction,
		                 fail(RPKV_INVALID,
		                      "the script ran for more than %" PRIu64
		                      " ms, and nothing was changed; give it less to do",
		                      call->redis->service->script_limit_ns / NS_PER_MS));
	return call->transaction->halt != HALT_NONE;
}

void limits_enforce(lua_State *lua)
{
	if (!limits_are_passed(interpreter_of(lua)))
		return;
	lua_pushnil(lua);
	lua_error(lua);
}

void limits_watch(lua_State *lua, lua_Debug *event)
{
	(void)event;
	limits_enforce(lua);
}

int guard_pass_on(lua_State *lua)
{
	limits_enforce(lua);
	lua_pushvalue(lua, lua_upvalueindex(1));
	lua_insert(lua, 1);
	lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
	return lua_gettop(lua);
}
