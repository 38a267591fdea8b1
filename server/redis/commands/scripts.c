/* EVAL and SCRIPT. */
#include "server/redis/commands/handlers.h"
#include "server/redis/lua/cache.h"
#include "server/redis/lua/interpreter.h"

void redis_eval(struct call *call)
{
	const bool by_digest = call->command->variant & BY_DIGEST;
	int64_t keys = 0;

	if (by_digest && call->words[1].length != DIGEST_DIGITS)
		resp_error(call->reply, "NOSCRIPT No matching script. Please use EVAL.");
	else if (!call_number(call, 2, &keys))
		return;
	else if (keys > (int64_t)call->count - 3)
		resp_error(call->reply, "ERR Number of keys can't be greater than number of args");
	else if (keys < 0)
		resp_error(call->reply, "ERR Number of keys can't be negative");
	else
		interpreter_take(call, by_digest ? SCRIPT_RUN_CACHED : SCRIPT_RUN_TEXT,
		                 call->words[1], (size_t)keys);
}

void redis_script(struct call *call)
{
	struct script_cache *cache = &call->redis->service->scripts;
	const struct word *words = call->words;

	if (word_is(words[1], "load") && call->count == 3) {
		interpreter_take(call, SCRIPT_LOAD, words[2], 0);
	} else if (word_is(words[1], "exists") && call->count > 2) {
		resp_array(call->reply, call->count - 2);
		for (size_t i = 2; i < call->count; i++) {
			const struct digest digest = digest_named(words[i]);

			resp_integer(call->reply,
			             script_cache_find(cache, &digest, NULL) == RPKV_OK);
		}
	} else if (word_is(words[1], "flush") && call->redis->session->card.reads_only) {
		call_refuse_reader(call);
	} else if (word_is(words[1], "flush") && call->count <= 3) {
		script_cache_empty(cache);
		resp_ok(call->reply);
	} else if (word_is(words[1], "kill") && call->count == 2) {
		resp_error(call->reply, "NOTBUSY No scripts in execution right now.");
	} else {
		call_refuse_subcommand(call, "SCRIPT LOAD, EXISTS, FLUSH and KILL");
	}
}
