/*
 * Lua 5.1, its cjson and bit modules, and libmd's SHA-1. They are loaded for the first script, so
 * that no program links them. With this header, Lua's functions are called by their usual names.
 */
#ifndef SERVER_REDIS_LUA_LIBRARY_H
#define SERVER_REDIS_LUA_LIBRARY_H

#include <lua5.1/lauxlib.h>
#include <lua5.1/lua.h>
#include <lua5.1/lualib.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define LUA_FUNCTIONS(each) \
	each(luaL_argerror) each(luaL_checkany) each(luaL_checkinteger) each(luaL_checklstring) \
	each(luaL_checkstack) each(luaL_checktype) each(luaL_error) each(luaL_getmetafield) \
	each(lua_load) each(luaL_optinteger) each(lua_call) each(lua_close) \
	each(lua_concat) each(lua_cpcall) each(lua_createtable) each(lua_error) each(lua_touserdata) \
	each(lua_getallocf) each(lua_getfield) each(lua_getinfo) each(lua_getstack) \
	each(lua_gettop) each(lua_insert) each(lua_isstring) each(lua_lessthan) \
	each(lua_newstate) each(lua_next) each(lua_objlen) each(lua_pcall) each(lua_pushboolean) \
	each(lua_pushcclosure) each(lua_pushlstring) each(lua_pushnil) each(lua_pushnumber) \
	each(lua_pushstring) each(lua_pushvalue) each(lua_rawget) each(lua_rawgeti) \
	each(lua_rawset) each(lua_rawseti) each(lua_replace) each(lua_setfield) each(lua_sethook) \
	each(lua_setmetatable) each(lua_settop) each(lua_toboolean) \
	each(lua_tocfunction) each(lua_tolstring) each(lua_tonumber) each(lua_type) \
	each(luaopen_base) each(luaopen_math) each(luaopen_string) each(luaopen_table)
/* clang-format on */

struct lua_library {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare. */
#define DECLARE(name) __typeof__(name) *call_##name;
	LUA_FUNCTIONS(DECLARE)
#undef DECLARE
	lua_CFunction open_cjson; /* these two may be NULL */
	lua_CFunction open_bit;
	char *(*sha1_as_text)(const uint8_t *bytes, size_t length, char *text);
};

extern struct lua_library lua_library;

/* Any thread. RPKV_UNSUPPORTED says what to install. */
int lua_library_load(void);

#define luaL_argerror lua_library.call_luaL_argerror
#define luaL_checkany lua_library.call_luaL_checkany
#define luaL_checkinteger lua_library.call_luaL_checkinteger
#define luaL_checklstring lua_library.call_luaL_checklstring
#define luaL_checkstack lua_library.call_luaL_checkstack
#define luaL_checktype lua_library.call_luaL_checktype
#define luaL_error lua_library.call_luaL_error
#define luaL_getmetafield lua_library.call_luaL_getmetafield
#define lua_load lua_library.call_lua_load
#define luaL_optinteger lua_library.call_luaL_optinteger
#define lua_call lua_library.call_lua_call
#define lua_close lua_library.call_lua_close
#define lua_concat lua_library.call_lua_concat
#define lua_cpcall lua_library.call_lua_cpcall
#define lua_createtable lua_library.call_lua_createtable
#define lua_error lua_library.call_lua_error
#define lua_touserdata lua_library.call_lua_touserdata
#define lua_getallocf lua_library.call_lua_getallocf
#define lua_getfield lua_library.call_lua_getfield
#define lua_getinfo lua_library.call_lua_getinfo
#define lua_getstack lua_library.call_lua_getstack
#define lua_gettop lua_library.call_lua_gettop
#define lua_insert lua_library.call_lua_insert
#define lua_isstring lua_library.call_lua_isstring
#define lua_lessthan lua_library.call_lua_lessthan
#define lua_newstate lua_library.call_lua_newstate
#define lua_next lua_library.call_lua_next
#define lua_objlen lua_library.call_lua_objlen
#define lua_pcall lua_library.call_lua_pcall
#define lua_pushboolean lua_library.call_lua_pushboolean
#define lua_pushcclosure lua_library.call_lua_pushcclosure
#define lua_pushlstring lua_library.call_lua_pushlstring
#define lua_pushnil lua_library.call_lua_pushnil
#define lua_pushnumber lua_library.call_lua_pushnumber
#define lua_pushstring lua_library.call_lua_pushstring
#define lua_pushvalue lua_library.call_lua_pushvalue
#define lua_rawget lua_library.call_lua_rawget
#define lua_rawgeti lua_library.call_lua_rawgeti
#define lua_rawset lua_library.call_lua_rawset
#define lua_rawseti lua_library.call_lua_rawseti
#define lua_replace lua_library.call_lua_replace
#define lua_setfield lua_library.call_lua_setfield
#define lua_sethook lua_library.call_lua_sethook
#define lua_setmetatable lua_library.call_lua_setmetatable
#define lua_settop lua_library.call_lua_settop
#define lua_toboolean lua_library.call_lua_toboolean
#define lua_tocfunction lua_library.call_lua_tocfunction
#define lua_tolstring lua_library.call_lua_tolstring
#define lua_tonumber lua_library.call_lua_tonumber
#define lua_type lua_library.call_lua_type
#define luaopen_base lua_library.call_luaopen_base
#define luaopen_math lua_library.call_luaopen_math
#define luaopen_string lua_library.call_luaopen_string
#define luaopen_table lua_library.call_luaopen_table

#endif
