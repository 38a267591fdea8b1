/* Copying a store into a new pool, or what is left of a damaged one. */
#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/progress.h"
#include "tools/kvcli/reading.h"

static int require_path(const char *text, const char *remedy)
{
	struct address address;
	const int status = parse_address(text, &address);

	if (status == RPKV_OK && address.scheme != SCHEME_PATH)
		return fail(RPKV_INVALID, "'%s' is a server's address; %s", shown(text), remedy);
	return status;
}

static int copy_snapshot(const struct invocation *call, struct progress *progress)
{
	rpkv *db;
	int status = open_to_read_whole(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	status = rpkv_copy(db, call->arguments[0], &call->store, progress_observe, progress);
	rpkv_close(db);
	return status;
}

static int salvage(const struct invocation *call, struct progress *progress)
{
	const int status = require_path(call->address,
	                                "for --salvage, stop the server and give its pool's path");

	if (status != RPKV_OK)
		return status;
	return rpkv_salvage(call->address, call->arguments[0], &call->store, progress_observe,
	                    progress);
}

int command_copy(const struct invocation *call)
{
	const char *destination = call->arguments[0];
	struct progress progress = progress_start("keys copied");
	int status = require_path(destination, "copy makes a local pool. To fill a server, use "
	                                       "'kvcli dump | kvcli -s ADDRESS load'");

	if (status == RPKV_OK)
		status = call->salvage ? salvage(call, &progress) : copy_snapshot(call, &progress);
	progress_erase(&progress);
	if (status == RPKV_OK)
		program_say("copied %" PRIu64 " key%s to '%s'%s", progress.done,
		            plural(progress.done), shown(destination),
		            progress.damaged > 0 ? ", without what is named above" : "");
	return status;
}
