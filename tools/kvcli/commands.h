/* kvcli's commands. Each returns an enum rpkv_status, and leaves the message to its caller. */
#ifndef TOOLS_KVCLI_COMMANDS_H
#define TOOLS_KVCLI_COMMANDS_H

#include "rpkv.h"

/* The command line, after its options and the number of its arguments were checked. */
struct invocation {
	const char *address;
	rpkv_options store;
	char **arguments; /* after the command's name */
	size_t argument_count;
	bool append;
	bool json;
	bool help;
	bool version;
};

int command_create(const struct invocation *call);
int command_put(const struct invocation *call);
int command_get(const struct invocation *call);
int command_del(const struct invocation *call);
int command_stats(const struct invocation *call);

/* Opens the store only for as long as it takes to ask. */
int fetch_stats(const struct invocation *call, rpkv_store_stats *stats);

#endif
