/* kvcli's commands. Each returns an enum rpkv_status, and leaves the message to its caller. */
#ifndef TOOLS_KVCLI_COMMANDS_H
#define TOOLS_KVCLI_COMMANDS_H

#include "rpkv.h"
#include "tools/kvcli/formats/formats.h"

struct optional_number {
	bool given;
	uint64_t number;
};

/* The command line, after its options and the number of its arguments were checked. */
struct invocation {
	const char *address;
	rpkv_options store;
	char **arguments; /* after the command's name */
	size_t argument_count;
	uint64_t ttl_ms;
	struct optional_number if_version;
	struct optional_number limit;
	const char *prefix;
	const char *from; /* a key, or for follow a position */
	const char *to;
	const char *until;
	enum dump_format format;
	bool if_absent;
	bool reverse;
	bool all;
	bool snapshot;
	bool positions;
	bool salvage;
	bool force;
	bool append;
	bool raw_keys;
	bool json;
	bool help;
	bool version;
};

int command_create(const struct invocation *call);
int command_put(const struct invocation *call);
int command_get(const struct invocation *call);
int command_del(const struct invocation *call);
int command_del_range(const struct invocation *call);
int command_scan(const struct invocation *call);
int command_follow(const struct invocation *call);
int command_grow(const struct invocation *call);
int command_history(const struct invocation *call);
int command_upgrade(const struct invocation *call);
int command_keys(const struct invocation *call);
int command_dump(const struct invocation *call);
int command_load(const struct invocation *call);
int command_load_redis(const struct invocation *call);
int command_copy(const struct invocation *call);
int command_check(const struct invocation *call);
int command_stats(const struct invocation *call);
int command_group(const struct invocation *call);
int command_clients(const struct invocation *call);
int command_doctor(const struct invocation *call);

/*
 * Ends standard output with a line that load refuses, which quotes rpkv_errmsg(). Returns `status`.
 */
int dump_mark_incomplete(const struct invocation *call, int status);

/* Opens the store only for as long as it takes to ask. */
int fetch_stats(const char *address, const rpkv_options *options, rpkv_store_stats *stats);

#endif
