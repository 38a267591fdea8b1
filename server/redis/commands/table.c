/* Every command that is served. Dispatch, limits, COMMAND and INFO all go by this. */
#include "server/redis/commands/handlers.h"

/* clang-format off */
#define NO_KEY {0, 0, 0}
#define ONE_KEY {1, 1, 1}
#define TWO_KEYS {1, 2, 1}
#define ALL_KEYS {1, -1, 1}
#define PAIRS {1, -1, 2}
/* clang-format on */

static const struct command commands[] = {
	{"get", redis_get, 2, READS | RELAYED, ONE_KEY, 0},
	{"mget", redis_mget, -2, READS | RELAYED, ALL_KEYS, 0},
	{"getdel", redis_getdel, 2, WRITES, ONE_KEY, 0},
	{"getex", redis_getex, -2, WRITES, ONE_KEY, 0},
	{"getset", redis_getset, 3, WRITES, ONE_KEY, 0},
	{"set", redis_set, -3, WRITES | MOSTLY_BLIND, ONE_KEY, 0},
	{"setex", redis_setex, 4, WRITES | MOSTLY_BLIND, ONE_KEY, 0},
	{"psetex", redis_setex, 4, WRITES | MOSTLY_BLIND, ONE_KEY, IN_MS},
	{"setnx", redis_mset, 3, WRITES, ONE_KEY, IF_ABSENT},
	{"mset", redis_mset, -3, WRITES | MOSTLY_BLIND, PAIRS, 0},
	{"msetnx", redis_mset, -3, WRITES, PAIRS, IF_ABSENT},
	{"strlen", redis_strlen, 2, READS, ONE_KEY, 0},
	{"append", redis_append, 3, WRITES, ONE_KEY, 0},
	{"getrange", redis_getrange, 4, READS, ONE_KEY, 0},
	{"substr", redis_getrange, 4, READS, ONE_KEY, 0},
	{"setrange", redis_setrange, 4, WRITES, ONE_KEY, 0},
	{"incr", redis_incr, 2, WRITES | ADDS, ONE_KEY, 0},
	{"incrby", redis_incr, 3, WRITES | ADDS, ONE_KEY, 0},
	{"decr", redis_incr, 2, WRITES | ADDS, ONE_KEY, NEGATED},
	{"decrby", redis_incr, 3, WRITES | ADDS, ONE_KEY, NEGATED},
	{"incrbyfloat", redis_incrbyfloat, 3, WRITES, ONE_KEY, 0},
	{"lcs", redis_lcs, -3, READS, TWO_KEYS, 0},

	{"del", redis_del, -2, WRITES, ALL_KEYS, 0},
	{"unlink", redis_del, -2, WRITES, ALL_KEYS, 0},
	{"exists", redis_exists, -2, READS, ALL_KEYS, 0},
	{"touch", redis_exists, -2, READS, ALL_KEYS, 0},
	{"type", redis_type, 2, READS, ONE_KEY, 0},
	{"rename", redis_rename, 3, WRITES, TWO_KEYS, 0},
	{"renamenx", redis_rename, 3, WRITES, TWO_KEYS, IF_ABSENT},
	{"copy", redis_copy, -3, WRITES, TWO_KEYS, 0},
	{"memory", redis_memory, -2, READS, NO_KEY, 0},

	{"expire", redis_expire, -3, WRITES, ONE_KEY, 0},
	{"pexpire", redis_expire, -3, WRITES, ONE_KEY, IN_MS},
	{"expireat", redis_expire, -3, WRITES, ONE_KEY, ABSOLUTE},
	{"pexpireat", redis_expire, -3, WRITES, ONE_KEY, IN_MS | ABSOLUTE},
	{"ttl", redis_ttl, 2, READS, ONE_KEY, 0},
	{"pttl", redis_ttl, 2, READS, ONE_KEY, IN_MS},
	{"expiretime", redis_ttl, 2, READS, ONE_KEY, ABSOLUTE},
	{"pexpiretime", redis_ttl, 2, READS, ONE_KEY, IN_MS | ABSOLUTE},
	{"persist", redis_persist, 2, WRITES, ONE_KEY, 0},

	{"scan", redis_scan, -2, READS | WAITS, NO_KEY, 0},
	{"keys", redis_keys, 2, READS | WAITS, NO_KEY, 0},
	{"randomkey", redis_randomkey, 1, READS | WAITS, NO_KEY, 0},
	{"dbsize", redis_dbsize, 1, READS | WAITS, NO_KEY, 0},
	{"flushdb", redis_flush, -1, WRITES | WAITS, NO_KEY, 0},
	{"flushall", redis_flush, -1, WRITES | WAITS, NO_KEY, 0},

	{"multi", redis_multi, 1, UNQUEUED | NO_SCRIPT, NO_KEY, 0},
	{"exec", redis_exec, -1, UNQUEUED | NO_SCRIPT, NO_KEY, 0},
	{"discard", redis_discard_queued, 1, UNQUEUED | NO_SCRIPT, NO_KEY, 0},
	{"watch", redis_watch, -2, READS | WAITS | UNQUEUED | NO_SCRIPT, ALL_KEYS, 0},
	{"unwatch", redis_unwatch, 1, NO_SCRIPT, NO_KEY, 0},

	{"eval", redis_eval, -3, SCRIPTED | WRITES | NO_SCRIPT, NO_KEY, 0},
	{"evalsha", redis_eval, -3, SCRIPTED | WRITES | NO_SCRIPT, NO_KEY, BY_DIGEST},
	{"eval_ro", redis_eval, -3, SCRIPTED | NO_SCRIPT, NO_KEY, 0},
	{"evalsha_ro", redis_eval, -3, SCRIPTED | NO_SCRIPT, NO_KEY, BY_DIGEST},
	{"script", redis_script, -2, WAITS | NO_SCRIPT, NO_KEY, 0},

	{"ping", redis_ping, -1, 0, NO_KEY, 0},
	{"echo", redis_echo, 2, 0, NO_KEY, 0},
	{"time", redis_time, 1, 0, NO_KEY, 0},
	{"select", redis_select, 2, 0, NO_KEY, 0},
	{"auth", redis_auth, -2, BEFORE_AUTH | WAITS | NO_SCRIPT, NO_KEY, 0},
	{"hello", redis_hello, -1, BEFORE_AUTH | WAITS | NO_SCRIPT, NO_KEY, 0},
	{"reset", redis_reset, 1, BEFORE_AUTH | WAITS | UNQUEUED | NO_SCRIPT, NO_KEY, 0},
	{"quit", redis_quit, -1, BEFORE_AUTH | UNQUEUED | NO_SCRIPT, NO_KEY, 0},
	{"client", redis_client, -2, WAITS | NO_SCRIPT, NO_KEY, 0},
	{"post", redis_http, -1, BEFORE_AUTH | UNQUEUED | NO_SCRIPT | UNLISTED, NO_KEY, 0},
	{"host:", redis_http, -1, BEFORE_AUTH | UNQUEUED | NO_SCRIPT | UNLISTED, NO_KEY, 0},

	{"command", redis_command, -1, NO_SCRIPT, NO_KEY, 0},
	{"config", redis_config, -2, NO_SCRIPT, NO_KEY, 0},
	{"slowlog", redis_empty_log, -2, NO_SCRIPT, NO_KEY, 0},
	{"latency", redis_empty_log, -2, NO_SCRIPT, NO_KEY, 0},
	{"info", redis_info, -1, WAITS, NO_KEY, 0},
	{"role", redis_role, 1, WAITS | NO_SCRIPT, NO_KEY, 0},
	{"wait", redis_wait, 3, READS | WAITS | NO_SCRIPT, NO_KEY, 0},
};

_Static_assert(COUNT_OF(commands) <= MOST_COMMANDS, "each has its counts");

void commands_install(struct redis_service *service)
{
	service->commands = commands;
	service->command_count = COUNT_OF(commands);
	commands_index(service);
}
