/* Running scripts. A workspace keeps an interpreter, with the scripts that it has compiled. */
#ifndef SERVER_REDIS_LUA_INTERPRETER_H
#define SERVER_REDIS_LUA_INTERPRETER_H

#include "server/redis/base/call.h"

enum script_task {
	SCRIPT_LOAD,
	SCRIPT_RUN_TEXT,
	SCRIPT_RUN_CACHED,
};

/*
 * `script` is a text or a digest. To run it, the call's words from the fourth on are its keys and
 * then its arguments. This replies, or halts the transaction.
 */
void interpreter_take(struct call *call, enum script_task task, struct word script, size_t keys);

/* Takes NULL. */
void interpreter_close(struct interpreter *interpreter);

#endif
