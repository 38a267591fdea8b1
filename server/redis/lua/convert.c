/* Between replies and Lua's values, by Redis's rules. */
#include <math.h>
#include <stdio.h>

#include "kv/base/decimal.h"
#include "server/redis/lua/state.h"

bool push_field(lua_State *lua, int table, const char *name, int type)
{
	lua_pushstring(lua, name);
	lua_rawget(lua, table < 0 ? table - 1 : table);
	if (lua_type(lua, -1) == type)
		return true;
	lua_pop(lua, 1);
	return false;
}

void wrap_in_field(lua_State *lua, const char *name)
{
	lua_createtable(lua, 0, 1);
	lua_insert(lua, -2);
	lua_setfield(lua, -2, name);
}

/* The reply is our own, and so is whole and shallow. */
void convert_to_lua(lua_State *lua, const uint8_t **next)
{
	const uint8_t kind = **next;
	const uint8_t *line = *next + 1;
	const size_t length = (size_t)((const uint8_t *)rawmemchr(line, '\r') - line);
	int64_t number = 0;

	*next = line + length + 2;
	decimal_read(line, length, &number);
	luaL_checkstack(lua, 4, "nesting");
	if (kind == '+' || kind == '-') {
		lua_pushlstring(lua, (const char *)line, length);
		wrap_in_field(lua, kind == '+' ? "ok" : "err");
	} else if (kind == ':') {
		lua_pushnumber(lua, (lua_Number)number);
	} else if (kind == '_') {
		lua_pushnil(lua);
	} else if (number < 0) {
		lua_pushboolean(lua, false);
	} else if (kind == '$' || kind == '=') {
		const size_t prefix = kind == '=' ? strlen("txt:") : 0;

		lua_pushlstring(lua, (const char *)*next + prefix, (size_t)number - prefix);
		*next += number + 2;
	} else {
		lua_createtable(lua, (int)number, 0);
		for (int i = 1; i <= number; i++) {
			if (kind == '%')
				convert_to_lua(lua, next);
			else
				lua_pushnumber(lua, i);
			convert_to_lua(lua, next);
			lua_rawset(lua, -3);
		}
		if (kind == '%')
			wrap_in_field(lua, "map");
	}
}

static void reply_double(struct reply *reply, double number)
{
	char text[32];
	const size_t length =
		(size_t)snprintf(text, sizeof(text), "%.17g", isnan(number) ? NAN : number);

	if (reply->is_resp3)
		resp_line(reply, ',', text, length);
	else
		resp_bulk(reply, text, length);
}

/* The keys of the table at the top, and for a map their values. */
static void reply_members(lua_State *lua, struct reply *reply, bool is_map, int depth)
{
	const size_t start = buffer_length(reply->out);
	const int table = lua_gettop(lua);
	size_t count = 0;

	for (lua_pushnil(lua); resp_is_sound(reply) && lua_next(lua, table); count++) {
		lua_pushvalue(lua, -2);
		convert_to_reply(lua, reply, depth + 1);
		if (is_map)
			convert_to_reply(lua, reply, depth + 1);
		else
			lua_pop(lua, 1);
	}
	resp_insert_head(reply, start, is_map ? resp_map : resp_set, count);
}

/* Up to its first nil. */
static void reply_elements(lua_State *lua, struct reply *reply, int depth)
{
	int count = 0;

	for (bool goes_on = true; goes_on; lua_pop(lua, 1)) {
		lua_rawgeti(lua, -1, count + 1);
		goes_on = !lua_isnil(lua, -1);
		count += goes_on;
	}
	resp_array(reply, (size_t)count);
	for (int i = 1; i <= count && resp_is_sound(reply); i++) {
		lua_rawgeti(lua, -1, i);
		convert_to_reply(lua, reply, depth + 1);
	}
}

static void reply_table(lua_State *lua, struct reply *reply, int depth)
{
	const bool is_error = push_field(lua, -1, "err", LUA_TSTRING);

	limits_enforce(lua);
	if (is_error || push_field(lua, -1, "ok", LUA_TSTRING)) {
		const char *text = lua_tostring(lua, -1);

		resp_line(reply, is_error ? '-' : '+', text, strlen(text));
	} else if (push_field(lua, -1, "double", LUA_TNUMBER)) {
		reply_double(reply, lua_tonumber(lua, -1));
	} else if (push_field(lua, -1, "big_number", LUA_TSTRING)) {
		if (reply->is_resp3)
			resp_line(reply, '(', lua_tostring(lua, -1), lua_objlen(lua, -1));
		else
			resp_bulk(reply, lua_tostring(lua, -1), lua_objlen(lua, -1));
	} else if (push_field(lua, -1, "map", LUA_TTABLE)) {
		reply_members(lua, reply, true, depth);
	} else if (push_field(lua, -1, "set", LUA_TTABLE)) {
		reply_members(lua, reply, false, depth);
	} else {
		reply_elements(lua, reply, depth);
	}
}

/* Towards zero. One that does not fit gives the lowest, as Redis does on x86. */
static int64_t integer_of(double number)
{
	return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}

void convert_to_reply(lua_State *lua, struct reply *reply, int depth)
{
	const int top = lua_gettop(lua);
	const int type = lua_type(lua, top);

	luaL_checkstack(lua, 6, "nesting");
	if (type == LUA_TSTRING)
		resp_bulk(reply, lua_tostring(lua, top), lua_objlen(lua, top));
	else if (type == LUA_TNUMBER)
		resp_integer(reply, integer_of(lua_tonumber(lua, top)));
	else if (type == LUA_TBOOLEAN && interpreter_of(lua)->takes_resp3 && reply->is_resp3)
		resp_line(reply, '#', lua_toboolean(lua, top) ? "t" : "f", 1);
	else if (type == LUA_TBOOLEAN &&
	         (interpreter_of(lua)->takes_resp3 || lua_toboolean(lua, top)))
		resp_integer(reply, lua_toboolean(lua, top));
	else if (type != LUA_TTABLE)
		resp_nil(reply);
	else if (depth == DEEPEST_NESTING)
		resp_error(reply, "ERR reached lua stack limit");
	else
		reply_table(lua, reply, depth);
	lua_settop(lua, top - 1);
}
