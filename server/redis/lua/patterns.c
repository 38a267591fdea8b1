/*
 * Lua 5.1's matcher can take exponential time, recurses without a bound, and cannot be interrupted.
 * So each search is first rehearsed here, under the script's limits. The real one then takes about
 * as long, and gives the result or the complaint about a malformed pattern.
 */
#include <ctype.h>

#include "server/redis/lua/state.h"

#define STEPS_PER_LOOK 65536
#define DEEPEST_MATCH 200
#define MOST_REPLACED_BYTES (32 * MIB)
#define OPEN (-1)

struct rehearsal {
	lua_State *lua;
	const uint8_t *start;
	const uint8_t *end;
	size_t steps;
	int depth;
	int captures;
	struct {
		const uint8_t *start;
		ptrdiff_t length;
	} capture[LUA_MAXCAPTURES];
};

static void spend(struct rehearsal *rehearsal, size_t steps)
{
	rehearsal->steps += steps;
	if (rehearsal->steps < STEPS_PER_LOOK)
		return;
	rehearsal->steps = 0;
	limits_enforce(rehearsal->lua);
}

static bool is_of_class(uint8_t byte, uint8_t name)
{
	static const char letters[] = "acdlpsuwx";
	static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, islower, ispunct,
	                                    isspace, isupper, isalnum, isxdigit};
	const char *letter = memchr(letters, tolower(name), COUNT_OF(tests));

	if (letter == NULL && tolower(name) != 'z')
		return byte == name;
	return (letter != NULL ? tests[letter - letters](byte) != 0 : byte == 0) == !isupper(name);
}

/* The end of one byte's description: a byte, a dot, a class or a set. */
static const uint8_t *end_of_item(const struct rehearsal *rehearsal, const uint8_t *item)
{
	const uint8_t *next = item + 1;

	if (*item == '%' && *next == '\0')
		luaL_error(rehearsal->lua, "malformed pattern (ends with '%%')");
	if (*item != '[')
		return next + (*item == '%');
	next += *next == '^';
	do {
		if (*next == '\0')
			luaL_error(rehearsal->lua, "malformed pattern (missing ']')");
		next += *next == '%' && next[1] != '\0' ? 2 : 1;
	} while (*next != ']');
	return next + 1;
}

static bool item_takes(struct rehearsal *rehearsal, const uint8_t *item, const uint8_t *end,
                       uint8_t byte)
{
	spend(rehearsal, (size_t)(end - item));
	if (*item != '[')
		return *item == '%' ? is_of_class(byte, item[1]) : *item == '.' || *item == byte;

	const bool is_negated = item[1] == '^';

	for (const uint8_t *part = item + 1 + is_negated; part < end - 1; part++) {
		const uint8_t first = *part;
		bool takes = first == byte;

		if (first == '%') {
			takes = is_of_class(byte, *++part);
		} else if (part[1] == '-' && part + 2 < end - 1) {
			part += 2;
			takes = first <= byte && byte <= *part;
		}
		if (takes)
			return !is_negated;
	}
	return is_negated;
}

static const uint8_t *match(struct rehearsal *rehearsal, const uint8_t *at, const uint8_t *pattern);

static const uint8_t *match_capture(struct rehearsal *rehearsal, const uint8_t *at,
                                    const uint8_t *pattern)
{
	int number = rehearsal->captures;
	const bool opens = *pattern == '(';

	if (opens && number == LUA_MAXCAPTURES)
		luaL_error(rehearsal->lua, "too many captures");
	while (!opens && --number >= 0 && rehearsal->capture[number].length != OPEN)
		;
	if (number < 0 || number == LUA_MAXCAPTURES) {
		luaL_error(rehearsal->lua, "invalid pattern capture");
		return NULL;
	}
	if (opens)
		rehearsal->capture[rehearsal->captures++].start = at;
	/* One of a position, (), is never open, and nothing equals it. */
	rehearsal->capture[number].length = !opens ? at - rehearsal->capture[number].start
	                                    : pattern[1] == ')' ? PTRDIFF_MAX
	                                                        : OPEN;

	const uint8_t *end = match(rehearsal, at, pattern + 1 + (opens && pattern[1] == ')'));

	if (end == NULL) {
		rehearsal->captures -= opens;
		rehearsal->capture[number].length = OPEN;
	}
	return end;
}

static const uint8_t *pass_balanced(struct rehearsal *rehearsal, const uint8_t *at,
                                    const uint8_t *pair)
{
	if (pair[0] == '\0' || pair[1] == '\0')
		luaL_error(rehearsal->lua, "unbalanced pattern");
	if (at == rehearsal->end || *at != pair[0])
		return NULL;
	for (size_t open = 1; ++at < rehearsal->end; spend(rehearsal, 1)) {
		if (*at == pair[1] && --open == 0)
			return at + 1;
		open += *at != pair[1] && *at == pair[0];
	}
	return NULL;
}

static const uint8_t *pass_repeat(struct rehearsal *rehearsal, const uint8_t *at, int number)
{
	if (number < 0 || number >= rehearsal->captures ||
	    rehearsal->capture[number].length == OPEN) {
		luaL_error(rehearsal->lua, "invalid capture index");
		return NULL;
	}

	const ptrdiff_t length = rehearsal->capture[number].length;

	if (length > rehearsal->end - at)
		return NULL;
	spend(rehearsal, (size_t)length / 16);
	return memcmp(rehearsal->capture[number].start, at, (size_t)length) == 0 ? at + length
	                                                                         : NULL;
}

/* For %b, %f and %1 to %9. It moves `*pattern` on. */
static const uint8_t *pass_special(struct rehearsal *rehearsal, const uint8_t *at,
                                   const uint8_t **pattern)
{
	const uint8_t *rest = *pattern + 2;

	if (rest[-1] == 'b') {
		at = pass_balanced(rehearsal, at, rest);
		*pattern = rest + 2;
		return at;
	}
	*pattern = rest;
	if (rest[-1] != 'f')
		return pass_repeat(rehearsal, at, rest[-1] - '1');
	if (*rest != '[')
		luaL_error(rehearsal->lua, "missing '[' after '%%f' in pattern");
	*pattern = end_of_item(rehearsal, rest);
	/* A Lua string has a NUL behind it. */
	return !item_takes(rehearsal, rest, *pattern, at > rehearsal->start ? at[-1] : 0) &&
	                       item_takes(rehearsal, rest, *pattern, *at)
	               ? at
	               : NULL;
}

/* An item with a quantifier, which is at `end`, and all that follows. */
static const uint8_t *match_repeated(struct rehearsal *rehearsal, const uint8_t *at,
                                     const uint8_t *item, const uint8_t *end)
{
	const uint8_t *last = *end == '?' && at < rehearsal->end ? at + 1 : rehearsal->end;
	const uint8_t *first = at + (*end == '+');
	const uint8_t *matched = NULL;

	while ((*end != '-' || (matched = match(rehearsal, at, end + 1)) == NULL) && at < last &&
	       item_takes(rehearsal, item, end, *at))
		at++;
	for (ptrdiff_t more = at - first; *end != '-' && matched == NULL && more >= 0; more--)
		matched = match(rehearsal, first + more, end + 1);
	return matched;
}

static const uint8_t *match_items(struct rehearsal *rehearsal, const uint8_t *at,
                                  const uint8_t *pattern)
{
	while (at != NULL && *pattern != '\0') {
		spend(rehearsal, 1);
		if (*pattern == '(' || *pattern == ')')
			return match_capture(rehearsal, at, pattern);
		if (*pattern == '$' && pattern[1] == '\0')
			return at == rehearsal->end ? at : NULL;
		if (*pattern == '%' &&
		    (pattern[1] == 'b' || pattern[1] == 'f' || isdigit(pattern[1]))) {
			at = pass_special(rehearsal, at, &pattern);
			continue;
		}

		const uint8_t *end = end_of_item(rehearsal, pattern);

		spend(rehearsal, (size_t)(end - pattern));
		if (*end != '\0' && strchr("?*+-", *end) != NULL)
			return match_repeated(rehearsal, at, pattern, end);
		at = at < rehearsal->end && item_takes(rehearsal, pattern, end, *at) ? at + 1
		                                                                     : NULL;
		pattern = end;
	}
	return at;
}

/* The end of a match that begins at `at`, or NULL. */
static const uint8_t *match(struct rehearsal *rehearsal, const uint8_t *at, const uint8_t *pattern)
{
	if (++rehearsal->depth > DEEPEST_MATCH)
		luaL_error(rehearsal->lua, "pattern too complex");
	at = match_items(rehearsal, at, pattern);
	rehearsal->depth--;
	return at;
}

/* Returns the number of matches. */
static uint64_t rehearse(lua_State *lua, size_t from, bool may_anchor, uint64_t most_matches)
{
	size_t length = 0;
	const uint8_t *subject = (const uint8_t *)luaL_checklstring(lua, 1, &length);
	const uint8_t *pattern = (const uint8_t *)luaL_checklstring(lua, 2, NULL);
	const bool is_anchored = may_anchor && *pattern == '^';
	struct rehearsal rehearsal = {.lua = lua, .start = subject, .end = subject + length};
	uint64_t matches = 0;

	while (from <= length && matches < most_matches) {
		rehearsal.captures = 0;
		spend(&rehearsal, 1);

		const uint8_t *end = match(&rehearsal, subject + from, pattern + is_anchored);

		matches += end != NULL;
		if (is_anchored)
			break;
		from = end != NULL ? max_u64((size_t)(end - subject), from + 1) : from + 1;
	}
	return matches;
}

/* The third argument, as an offset. */
static size_t start_of_search(lua_State *lua)
{
	size_t length = 0;
	const lua_Integer position = luaL_optinteger(lua, 3, 1);

	luaL_checklstring(lua, 1, &length);
	if (position > 0)
		return min_u64((size_t)position - 1, length);
	return position == 0 || position < -(lua_Integer)length
	               ? 0
	               : (size_t)((lua_Integer)length + position);
}

int guard_match(lua_State *lua)
{
	rehearse(lua, start_of_search(lua), true, 1);
	return guard_pass_on(lua);
}

/* Lua's own search for plain text can take the product of the lengths. */
int guard_find(lua_State *lua)
{
	size_t length = 0;
	size_t wanted_length = 0;
	const char *subject = luaL_checklstring(lua, 1, &length);
	const char *wanted = luaL_checklstring(lua, 2, &wanted_length);

	if (!lua_toboolean(lua, 4) && strpbrk(wanted, "^$*+?.([%-") != NULL)
		return guard_match(lua);

	const size_t from = start_of_search(lua);
	const char *found = memmem(subject + from, length - from, wanted, wanted_length);

	limits_enforce(lua);
	if (found == NULL) {
		lua_pushnil(lua);
		return 1;
	}
	lua_pushnumber(lua, (lua_Number)(found - subject + 1));
	lua_pushnumber(lua, (lua_Number)((size_t)(found - subject) + wanted_length));
	return 2;
}

/* Its iterator repeats a search that has failed, as often as it is called. */
int guard_gmatch(lua_State *lua)
{
	rehearse(lua, 0, false, UINT64_MAX);
	guard_pass_on(lua);
	lua_pushcclosure(lua, guard_pass_on, 1);
	return 1;
}

/* Each match goes through the replacement, which may add nothing and so escape the memory limit. */
int guard_gsub(lua_State *lua)
{
	const int most = (int)luaL_optinteger(lua, 4, INT32_MAX);
	const uint64_t matches = rehearse(lua, 0, true, most > 0 ? (uint64_t)most : 0);

	if (lua_type(lua, 3) == LUA_TSTRING && lua_objlen(lua, 3) * matches > MOST_REPLACED_BYTES)
		luaL_error(lua, "replacement too complex");
	return guard_pass_on(lua);
}
