/*
 * What a script can reach: computing, and nothing that loads code or outlasts it. Every table that
 * scripts share is seen through an empty one, which refuses changes.
 */
#include <stdlib.h>

#include "server/redis/lua/state.h"

#define VALUE_BYTES 16 /* that Lua takes for each member of an array */

static int refuse_change(lua_State *lua)
{
	return luaL_error(lua, "Attempt to modify a readonly table");
}

static int refuse_missing_global(lua_State *lua)
{
	return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
	                  luaL_checklstring(lua, 2, NULL));
}

static void set_function(lua_State *lua, const char *name, lua_CFunction function)
{
	lua_pushcfunction(lua, function);
	lua_setfield(lua, -2, name);
}

static void hide_metatable(lua_State *lua)
{
	lua_pushboolean(lua, false);
	lua_setfield(lua, -2, "__metatable");
}

/* Replaces the table at the top of the stack by a view of it. */
static void make_read_only(lua_State *lua)
{
	wrap_in_field(lua, "__index");
	set_function(lua, "__newindex", refuse_change);
	hide_metatable(lua);
	lua_newtable(lua);
	lua_insert(lua, -2);
	lua_setmetatable(lua, -2);
}

static int guard_raw_change(lua_State *lua)
{
	if (luaL_getmetafield(lua, 1, "__newindex")) {
		if (lua_tocfunction(lua, -1) == refuse_change)
			refuse_change(lua);
		lua_pop(lua, 1);
	}
	return guard_pass_on(lua);
}

/* A table of thirty members can claim a length of a billion, which these functions go through. */
static int guard_length(lua_State *lua)
{
	luaL_checktype(lua, 1, LUA_TTABLE);
	if (lua_objlen(lua, 1) > interpreter_of(lua)->bytes / VALUE_BYTES)
		luaL_argerror(lua, 1, "the table has holes");
	return guard_raw_change(lua);
}

static int guard_insert(lua_State *lua)
{
	if (lua_gettop(lua) == 3 && (int)luaL_checkinteger(lua, 2) < 0)
		luaL_argerror(lua, 2, "position out of bounds");
	return guard_length(lua);
}

static int compare_in_time(lua_State *lua)
{
	if (!lua_isnil(lua, lua_upvalueindex(1)))
		return guard_pass_on(lua);
	limits_enforce(lua);
	lua_pushboolean(lua, lua_lessthan(lua, 1, 2));
	return 1;
}

static int guard_sort(lua_State *lua)
{
	lua_settop(lua, 2);
	lua_pushcclosure(lua, compare_in_time, 1);
	return guard_length(lua);
}

/* Lua's own count of the results overflows, and it then writes past its stack. */
static int guard_unpack(lua_State *lua)
{
	luaL_checktype(lua, 1, LUA_TTABLE);

	const int64_t first = (int)luaL_optinteger(lua, 2, 1);
	const int64_t last = (int)luaL_optinteger(lua, 3, (lua_Integer)lua_objlen(lua, 1));

	if (last - first >= LUAI_MAXCSTACK || last == INT32_MAX)
		luaL_error(lua, "too many results to unpack");
	return guard_pass_on(lua);
}

/* The lowest width overruns the module's buffer, however it is spelt. */
static int guard_tohex(lua_State *lua)
{
	enum {
		WIDEST = 8
	};
	const lua_Integer width = luaL_optinteger(lua, 2, WIDEST);

	lua_settop(lua, 1);
	lua_pushnumber(lua, (lua_Number)(width < -WIDEST  ? -WIDEST
	                                 : width > WIDEST ? WIDEST
	                                                  : width));
	return guard_pass_on(lua);
}

/* The other options would tune the collector for later scripts too. */
static int guard_collection(lua_State *lua)
{
	const char *option = lua_isnoneornil(lua, 1) ? "collect" : luaL_checklstring(lua, 1, NULL);

	if (strcmp(option, "collect") != 0 && strcmp(option, "count") != 0)
		luaL_argerror(lua, 1, "rpkv takes 'collect' and 'count'");
	return guard_pass_on(lua);
}

static int guard_rep(lua_State *lua)
{
	size_t length = 0;

	luaL_checklstring(lua, 1, &length);
	if (length > 0)
		return guard_pass_on(lua);
	lua_settop(lua, 1);
	return 1;
}

/* Counts down the most that the value at the top can take as JSON. One table may be in it often. */
static void measure_json(lua_State *lua, int64_t *room, int depth)
{
	enum {
		LONGEST_ESCAPE = 6,
		LONGEST_NUMBER = 32,
		DEEPEST_JSON = 1000
	};

	*room -= lua_type(lua, -1) == LUA_TSTRING
	                 ? 4 + LONGEST_ESCAPE * (int64_t)lua_objlen(lua, -1)
	                 : LONGEST_NUMBER / 2;
	if (*room < 0) {
		interpreter_of(lua)->lacked_memory = true;
		limits_enforce(lua);
	}
	if (lua_type(lua, -1) != LUA_TTABLE)
		return;
	if (depth == DEEPEST_JSON)
		luaL_error(lua, "Cannot serialise, excessive nesting");
	luaL_checkstack(lua, 3, "nesting");
	for (lua_pushnil(lua); lua_next(lua, -2);) {
		measure_json(lua, room, depth + 1);
		lua_pop(lua, 1);
		measure_json(lua, room, depth + 1);
	}
}

/* cjson allocates for itself, and ends the process if it cannot. */
static int guard_encode(lua_State *lua)
{
	int64_t room = (int64_t)interpreter_of(lua)->most_bytes;

	luaL_checkany(lua, 1);
	measure_json(lua, &room, 0);
	return guard_pass_on(lua);
}

/* With the function and its arguments on the stack. It leaves the outcome in front of the results.
 */
static bool call_protected(lua_State *lua, int function)
{
	const bool is_done = lua_pcall(lua, lua_gettop(lua) - function, LUA_MULTRET, 0) == 0;

	limits_enforce(lua);
	luaL_checkstack(lua, 3, "results");
	lua_pushboolean(lua, is_done);
	lua_insert(lua, function);
	return is_done;
}

/* A command's error is a table, but scripts expect its text here. */
static int protected_call(lua_State *lua)
{
	luaL_checkany(lua, 1);
	if (!call_protected(lua, 1) && lua_type(lua, 2) == LUA_TTABLE &&
	    push_field(lua, 2, "err", LUA_TSTRING))
		lua_replace(lua, 2);
	return lua_gettop(lua);
}

/* Lua's own would run the handler for a passed limit inside the hook, where no limit reaches it. */
static int handled_call(lua_State *lua)
{
	luaL_checkany(lua, 2);
	lua_settop(lua, 2);
	lua_insert(lua, 1);
	if (!call_protected(lua, 2)) {
		lua_pushvalue(lua, 1);
		lua_insert(lua, 3);
		lua_call(lua, 1, 1);
	}
	return lua_gettop(lua) - 1;
}

/* Lua's own share the state of rand() with the whole program. */
static int draw_number(lua_State *lua)
{
	const double share = erand48(interpreter_of(lua)->random_state);
	const int count = lua_gettop(lua);

	if (count == 0) {
		lua_pushnumber(lua, share);
		return 1;
	}

	const int64_t low = count > 1 ? (int)luaL_checkinteger(lua, 1) : 1;
	const int64_t high = (int)luaL_checkinteger(lua, count > 1 ? 2 : 1);

	if (low > high)
		luaL_argerror(lua, count, "interval is empty");
	lua_pushnumber(lua, (lua_Number)(low + (int64_t)(share * (double)(high - low + 1))));
	return 1;
}

static int seed_numbers(lua_State *lua)
{
	const int64_t seed = luaL_checkinteger(lua, 1);

	memcpy(interpreter_of(lua)->random_state, &seed, sizeof(interpreter_of(lua)->random_state));
	return 0;
}

/* A name that scripts get. A function of ours in its place has the real one as its upvalue. */
struct export
{
	const char *name;
	lua_CFunction function;
};

static const struct export base_exports[] = {
	{"_VERSION", NULL},
	{"assert", NULL},
	{"error", NULL},
	{"getmetatable", NULL},
	{"ipairs", NULL},
	{"next", NULL},
	{"pairs", NULL},
	{"pcall", protected_call},
	{"rawequal", NULL},
	{"rawget", NULL},
	{"rawset", guard_raw_change},
	{"select", NULL},
	{"setmetatable", NULL},
	{"tonumber", NULL},
	{"tostring", NULL},
	{"type", NULL},
	{"unpack", guard_unpack},
	{"collectgarbage", guard_collection},
	{"xpcall", handled_call},
	{NULL, NULL},
};

static const struct export string_exports[] = {
	{"byte", NULL},
	{"char", NULL},
	{"find", guard_find},
	{"format", guard_pass_on},
	{"gmatch", guard_gmatch},
	{"gsub", guard_gsub},
	{"len", NULL},
	{"lower", guard_pass_on},
	{"match", guard_match},
	{"rep", guard_rep},
	{"reverse", guard_pass_on},
	{"sub", NULL},
	{"upper", guard_pass_on},
	{NULL, NULL},
};

static const struct export table_exports[] = {
	{"concat", guard_pass_on},
	{"getn", NULL},
	{"insert", guard_insert},
	{"maxn", guard_pass_on},
	{"remove", guard_length},
	{"sort", guard_sort},
	{NULL, NULL},
};

static const struct export cjson_exports[] = {
	{"decode", guard_pass_on}, {"encode", guard_encode}, {"null", NULL}, {NULL, NULL}};

/* Replaces the table at the top of the stack by one with only these members. */
static void select_exports(lua_State *lua, const struct export *exports)
{
	lua_newtable(lua);
	for (const struct export *export = exports; export->name != NULL; export ++) {
		lua_getfield(lua, -2, export->name);
		if (export->function != NULL)
			lua_pushcclosure(lua, export->function, 1);
		lua_setfield(lua, -2, export->name);
	}
	lua_replace(lua, -2);
}

static void open_library(lua_State *lua, lua_CFunction open)
{
	lua_pushcfunction(lua, open);
	lua_call(lua, 0, 1);
}

/* Into the globals, which lie beneath it on the stack. */
static void add_global(lua_State *lua, const char *name)
{
	make_read_only(lua);
	lua_setfield(lua, -2, name);
}

static void add_strings(lua_State *lua)
{
	open_library(lua, luaopen_string);
	select_exports(lua, string_exports);
	/* A string's methods would otherwise be the unguarded ones. */
	lua_pushstring(lua, "");
	lua_pushvalue(lua, -2);
	wrap_in_field(lua, "__index");
	hide_metatable(lua);
	lua_setmetatable(lua, -2);
	lua_pop(lua, 1);
	add_global(lua, "string");
}

static void add_libraries(lua_State *lua)
{
	add_strings(lua);
	open_library(lua, luaopen_table);
	select_exports(lua, table_exports);
	add_global(lua, "table");
	open_library(lua, luaopen_math);
	set_function(lua, "random", draw_number);
	set_function(lua, "randomseed", seed_numbers);
	add_global(lua, "math");
	if (lua_library.open_cjson != NULL) {
		open_library(lua, lua_library.open_cjson);
		/* Or it would keep the memory of the longest text for good. */
		lua_getfield(lua, -1, "encode_keep_buffer");
		lua_pushboolean(lua, false);
		lua_call(lua, 1, 0);
		select_exports(lua, cjson_exports);
		add_global(lua, "cjson");
	}
	if (lua_library.open_bit != NULL) {
		open_library(lua, lua_library.open_bit);
		lua_getfield(lua, -1, "tohex");
		lua_pushcclosure(lua, guard_tohex, 1);
		lua_setfield(lua, -2, "tohex");
		add_global(lua, "bit");
	}
}

void sandbox_build(lua_State *lua)
{
	open_library(lua, luaopen_base);
	select_exports(lua, base_exports);
	lua_insert(lua, -2);
	add_global(lua, "redis");
	add_libraries(lua);
	lua_newtable(lua);
	set_function(lua, "__index", refuse_missing_global);
	lua_setmetatable(lua, -2);
	lua_pushvalue(lua, -1);
	lua_setfield(lua, LUA_REGISTRYINDEX, GLOBALS);
	lua_pushvalue(lua, -1);
	make_read_only(lua);
	lua_pushvalue(lua, -1);
	lua_replace(lua, LUA_GLOBALSINDEX);
	lua_setfield(lua, -2, "_G");
	lua_pop(lua, 1);
}
