/* What all of a server's Redis clients share. */
#ifndef SERVER_REDIS_BASE_SERVICE_H
#define SERVER_REDIS_BASE_SERVICE_H

#include <locale.h>

#include "kv/session/transaction.h"
#include "server/redis/base/resp.h"
#include "transport/auth/auth.h"

#define MOST_COMMANDS 96
#define DIGEST_DIGITS 40

/* The release whose replies these are; clients choose their commands by it. */
#define REDIS_DIALECT "7.0.0"
#define REDIS_DIALECT_NUMBER 0x070000

struct command;
struct interpreter;

/* What running commands needs, and a waiting client does not. A thread borrows one for a turn. */
struct workspace {
	struct workspace *next;
	struct resp_reader queued_reader;
	struct interpreter *interpreter; /* NULL until a script runs */
	/* For call_is_overdue; both 0 when a transaction begins. */
	uint64_t looks_at_ns;
	uint64_t cpu_began_ns;
	struct transaction transaction;
};

struct script_cache {
	struct lock lock;
	void *tree;
	size_t bytes;
	_Atomic size_t count;
	_Atomic uint64_t generation; /* rises whenever it is emptied */
};

struct redis_counts {
	_Atomic uint64_t connections;
	_Atomic uint64_t rejections; /* for --max-connections */
	_Atomic uint64_t input_bytes;
	_Atomic uint64_t output_bytes;
	_Atomic uint64_t hits;
	_Atomic uint64_t misses;
	_Atomic uint64_t errors;
	_Atomic uint64_t reruns; /* after a conflict */
	struct {
		_Atomic uint64_t calls;
		_Atomic uint64_t duration_ns;
	} commands[MOST_COMMANDS];
};

struct redis_service {
	struct gate *gate;
	uint32_t max_connections;
	uint64_t time_limit_ns;
	uint64_t started_ns;
	uint8_t run_id[20];
	locale_t plain_locale; /* the program's own may spell numbers otherwise */
	const struct command *commands;
	size_t command_count;
	uint8_t command_index[256]; /* 1 + their places, by the hashes of their names */
	struct lock workspaces_lock;
	struct workspace *idle_workspaces;
	struct script_cache scripts;
	struct redis_counts counts;
};

#endif
