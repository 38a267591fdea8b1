/*
 * One command as it runs: by itself, in EXEC or in a script. A handler reads and writes through the
 * call's transaction, and gives one reply. It may be run again, so it changes nothing else but the
 * client's mode, unless it has the trait WAITS.
 */
#ifndef SERVER_REDIS_BASE_CALL_H
#define SERVER_REDIS_BASE_CALL_H

#include "server/redis/base/client.h"

#define NOT_A_NUMBER "ERR value is not an integer or out of range"
#define BAD_SYNTAX "ERR syntax error"
#define NEEDS_AUTH "NOAUTH Authentication required."
#define NO_SUCH_DATABASE "ERR DB index is out of range"

enum trait {
	READS = 1 << 0,
	WRITES = 1 << 1,
	SCRIPTED = 1 << 2, /* its script may do either */
	BEFORE_AUTH = 1 << 3,
	WAITS = 1 << 4,    /* until the client's earlier commands are answered */
	RELAYED = 1 << 5,  /* where it can be; see relay_ask */
	UNQUEUED = 1 << 6, /* it runs at once after MULTI */
	NO_SCRIPT = 1 << 7,
	UNLISTED = 1 << 8,
	ADDS = 1 << 9,          /* see addition_ask */
	MOSTLY_BLIND = 1 << 10, /* it seldom reads, so its keys are left for the commit to fetch */
};

struct call;
typedef void redis_handler(struct call *call);

struct command {
	const char *name;
	redis_handler *handle;
	int arity; /* its words, with its name; if negative, at least so many */
	unsigned traits;
	/* Among its words; all 0 if it has none. A negative `last` counts from the end. */
	struct {
		int first, last, step;
	} keys;
	unsigned variant; /* for a handler that serves several */
};

enum call_place {
	CALL_ALONE,
	/* The words of these two do not outlast them. */
	CALL_IN_EXEC,
	CALL_IN_SCRIPT,
};

struct call {
	struct redis *redis;
	struct workspace *workspace;
	struct transaction *transaction;
	struct reply *reply;
	enum call_place place;
	const struct command *command;
	const struct word *words;
	size_t count;
};

void commands_index(struct redis_service *service);

/* NULL if there is none. */
const struct command *command_find(const struct redis_service *service, struct word name);

/* Whether the call's command, which may be NULL, can run. Otherwise this replies. */
bool call_is_admissible(const struct call *call);

/* Notes it for the counts. */
void call_count(const struct call *call);

/* Halts the transaction if it has had its time. The first call starts that time. */
bool call_is_overdue(const struct call *call);

/* Runs a command within another's transaction. */
void call_nested(struct call *call);

/* The key in that word. */
struct held_key *call_key(const struct call *call, size_t word, enum depth depth);

/* The same, for a command that counts as a hit or a miss. */
struct held_key *call_look_up(const struct call *call, size_t word, enum depth depth);

/* Sets a key to the value in that word, and leaves its expiry. */
void call_store(const struct call *call, struct held_key *held, size_t word);

/* The same for any other bytes. */
void call_store_copy(const struct call *call, struct held_key *held, const void *value,
                     size_t length);

/* These reply if they return false. */
bool call_number(const struct call *call, size_t word, int64_t *number);
bool call_database(const struct call *call, size_t word);

void call_reply_value(const struct call *call, const struct held_key *held);
void call_refuse_arity(const struct call *call);
void call_refuse_reader(const struct call *call);
void call_refuse_subcommand(const struct call *call, const char *served);

/* A word as one line of text. */
struct shown_word {
	char text[80];
};
struct shown_word word_shown(struct word word);

#endif
