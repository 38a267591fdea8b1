#include "server/redis/lua/interpreter.h"

#include <stdlib.h>

#include "kv/base/clock.h"
#include "server/redis/lua/cache.h"
#include "server/redis/lua/state.h"

#define SOURCE_BYTES_PER_LOOK 512
#define CHUNK_NAME "@user_script"
#define LEAST_MEMORY (64 * MIB)
/* An interpreter that has grown beyond this is not kept. */
#define KEPT_BYTES (16 * MIB)
#define LONGEST_SHOWN_ERROR 600

struct job {
	struct call *call;
	enum script_task task;
	struct word script;
	size_t keys;
	struct digest digest;
};

void interpreter_close(struct interpreter *interpreter)
{
	if (interpreter == NULL)
		return;
	if (interpreter->lua != NULL)
		lua_close(interpreter->lua);
	buffer_free(&interpreter->text);
	buffer_free(&interpreter->words);
	buffer_free(&interpreter->replies);
	free(interpreter);
}

static int furnish(lua_State *lua)
{
	bridge_open(lua);
	sandbox_build(lua);
	lua_newtable(lua);
	lua_setfield(lua, LUA_REGISTRYINDEX, COMPILED);
	return 0;
}

static struct interpreter *open_interpreter(const struct call *call, uint64_t generation)
{
	struct interpreter *interpreter = calloc(1, sizeof(*interpreter));

	if (interpreter == NULL)
		return NULL;
	interpreter->generation = generation;
	interpreter->most_bytes =
		max_u64(LEAST_MEMORY, 8 * (uint64_t)store_max_value(call->redis->session->store));
	random_fill(interpreter->random_state, sizeof(interpreter->random_state));
	interpreter->lua = lua_newstate(limits_allocate, interpreter);
	if (interpreter->lua != NULL && lua_cpcall(interpreter->lua, furnish, NULL) == 0)
		return interpreter;
	interpreter_close(interpreter);
	return NULL;
}

/* A first line such as "#!lua flags=no-writes". Its end stays, so that lines keep their numbers. */
static bool take_shebang(struct word *text)
{
	static const char start[] = "#!lua";
	static const char flag[] = "no-writes";

	if (text->length < strlen(start) || memcmp(text->bytes, start, strlen(start)) != 0)
		return true;

	const uint8_t *end = memchr(text->bytes, '\n', text->length);
	const size_t length = end != NULL ? (size_t)(end - text->bytes) : text->length;
	const bool may_write = memmem(text->bytes, length, flag, strlen(flag)) == NULL;

	*text = (struct word){text->bytes + length, text->length - length};
	return may_write;
}

/* In pieces, since compiling can take the square of a script's length, and has no hook. */
static const char *read_source(lua_State *lua, void *context, size_t *length)
{
	struct word *rest = context;
	const uint8_t *piece = rest->bytes;

	*length = limits_are_passed(interpreter_of(lua))
	                  ? 0
	                  : min_u64(rest->length, SOURCE_BYTES_PER_LOOK);
	if (*length == 0)
		return NULL;
	*rest = (struct word){piece + *length, rest->length - *length};
	return (const char *)piece;
}

/* Pushes a table: the function, and whether it may write. This replies if it returns false. */
static bool compile(lua_State *lua, const struct job *job, struct word text)
{
	const bool may_write = take_shebang(&text);

	/* Lua runs bytecode unchecked. */
	if (text.length > 0 && text.bytes[0] == LUA_SIGNATURE[0]) {
		resp_error(job->call->reply,
		           "ERR Error compiling script (new function): rpkv takes "
		           "no bytecode; send the source");
		return false;
	}
	lua_createtable(lua, 2, 0);

	const int complaint = lua_load(lua, read_source, &text, CHUNK_NAME);

	/* A text that was cut short may well compile. */
	limits_enforce(lua);
	if (complaint != 0) {
		resp_error(job->call->reply, "ERR Error compiling script (new function): %s",
		           lua_tostring(lua, -1));
		return false;
	}
	lua_rawseti(lua, -2, 1);
	lua_pushboolean(lua, may_write);
	lua_rawseti(lua, -2, 2);
	return true;
}

static bool push_script(lua_State *lua, const struct job *job)
{
	struct interpreter *interpreter = interpreter_of(lua);
	struct script_cache *cache = &job->call->redis->service->scripts;
	struct word text = job->script;

	lua_getfield(lua, LUA_REGISTRYINDEX, COMPILED);
	if (push_field(lua, -1, job->digest.text, LUA_TTABLE))
		return true;
	buffer_clear(&interpreter->text);
	if (job->task == SCRIPT_RUN_CACHED) {
		const int status = script_cache_find(cache, &job->digest, &interpreter->text);

		interpreter->lacked_memory |= status == RPKV_IO;
		if (status != RPKV_OK) {
			resp_error(job->call->reply,
			           "NOSCRIPT No matching script. Please use EVAL.");
			return false;
		}
		text = (struct word){buffer_data(&interpreter->text),
		                     buffer_length(&interpreter->text)};
	}
	if (!compile(lua, job, text))
		return false;
	interpreter->lacked_memory |= script_cache_add(cache, &job->digest, text) != RPKV_OK;
	lua_pushvalue(lua, -1);
	lua_setfield(lua, -3, job->digest.text);
	return true;
}

static void set_words(lua_State *lua, const char *name, const struct word *words, size_t count)
{
	lua_getfield(lua, LUA_REGISTRYINDEX, GLOBALS);
	lua_createtable(lua, (int)count, 0);
	for (size_t i = 0; i < count; i++) {
		lua_pushlstring(lua, (const char *)words[i].bytes, words[i].length);
		lua_rawseti(lua, -2, (int)i + 1);
	}
	lua_setfield(lua, -2, name);
	lua_pop(lua, 1);
}

static int note_line(lua_State *lua)
{
	lua_Debug frame = {.currentline = -1};

	for (int level = 1; frame.currentline < 0 && lua_getstack(lua, level, &frame); level++)
		lua_getinfo(lua, "l", &frame);
	interpreter_of(lua)->error_line = frame.currentline;
	return 1;
}

/* As in Redis, what the script wrote before its error stands. */
static void reply_with_error(lua_State *lua, const struct job *job)
{
	const bool has_code =
		lua_type(lua, -1) == LUA_TTABLE && push_field(lua, -1, "err", LUA_TSTRING);

	resp_error(job->call->reply, "%s%.*s script: %s, on @user_script:%d.",
	           has_code ? "" : "ERR ", LONGEST_SHOWN_ERROR,
	           lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "unknown error",
	           job->digest.text, interpreter_of(lua)->error_line);
}

static void run(lua_State *lua, const struct job *job)
{
	struct interpreter *interpreter = interpreter_of(lua);
	const struct call *call = job->call;

	set_words(lua, "KEYS", call->words + 3, job->keys);
	set_words(lua, "ARGV", call->words + 3 + job->keys, call->count - 3 - job->keys);
	lua_rawgeti(lua, -1, 2);
	interpreter->may_write = call->command->traits & WRITES && lua_toboolean(lua, -1);
	interpreter->takes_resp3 = false;
	lua_pushcfunction(lua, note_line);
	lua_rawgeti(lua, -3, 1);
	limits_begin_watching(interpreter);
	if (lua_pcall(lua, 0, 1, -2) == 0)
		convert_to_reply(lua, call->reply, 0);
	else
		reply_with_error(lua, job);
}

/* Protected, since any of Lua's functions may raise an error for lack of memory. */
static int do_job(lua_State *lua)
{
	const struct job *job = lua_touserdata(lua, 1);

	if (!push_script(lua, job))
		return 0;
	if (job->task == SCRIPT_LOAD)
		resp_text(job->call->reply, job->digest.text);
	else
		run(lua, job);
	return 0;
}

/* Its compiled scripts must be those of the cache. */
static struct interpreter *ready_interpreter(const struct call *call)
{
	struct workspace *workspace = call->workspace;
	const uint64_t generation = atomic_load(&call->redis->service->scripts.generation);

	if (workspace->interpreter == NULL || workspace->interpreter->generation != generation) {
		interpreter_close(workspace->interpreter);
		workspace->interpreter = open_interpreter(call, generation);
	}
	return workspace->interpreter;
}

void interpreter_take(struct call *call, enum script_task task, struct word script, size_t keys)
{
	struct workspace *workspace = call->workspace;

	if (lua_library_load() != RPKV_OK) {
		resp_error(call->reply, "ERR %s", rpkv_errmsg());
		return;
	}

	const locale_t outer = uselocale(call->redis->service->plain_locale);
	struct interpreter *interpreter = ready_interpreter(call);
	struct job job = {call, task, script, keys,
	                  task == SCRIPT_RUN_CACHED ? digest_named(script) : digest_of(script)};

	call_is_overdue(call);
	if (interpreter != NULL)
		interpreter->call = call;

	const bool is_done = interpreter != NULL && lua_cpcall(interpreter->lua, do_job, &job) == 0;

	if (interpreter != NULL)
		limits_are_passed(interpreter);
	if (!is_done)
		transaction_fail(call->transaction, fail_memory());
	if (!is_done || interpreter->lacked_memory ||
	    interpreter->bytes + interpreter->replies.capacity > KEPT_BYTES) {
		interpreter_close(interpreter);
		workspace->interpreter = NULL;
	}
	uselocale(outer);
}
