/* The commands that change a pool in place: upgrade, history and grow. */
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"

static int upgrade(rpkv *db, uint64_t bytes)
{
	(void)bytes;
	return rpkv_upgrade(db);
}

static int configure(const struct invocation *call, int (*change)(rpkv *db, uint64_t bytes))
{
	rpkv_store_stats before;
	rpkv_store_stats after;
	uint64_t bytes = 0;
	rpkv *db = NULL;
	int status = RPKV_OK;

	if (call->argument_count > 0)
		status = parse_size(call->arguments[0], &bytes);
	if (status == RPKV_OK)
		status = rpkv_open(call->address, &call->store, &db);
	if (status == RPKV_OK)
		status = rpkv_stats(db, &before, sizeof(before));
	if (status == RPKV_OK)
		status = change(db, bytes);
	if (status == RPKV_OK && rpkv_stats(db, &after, sizeof(after)) == RPKV_OK) {
		if (after.format != before.format)
			program_say("upgraded the pool from format %u to %u, which release 1.0 "
			            "does not open",
			            before.format, after.format);
		else if (change == upgrade)
			program_say("the pool has format %u already", after.format);
	}
	rpkv_close(db);
	return status;
}

int command_upgrade(const struct invocation *call)
{
	return configure(call, upgrade);
}

int command_history(const struct invocation *call)
{
	return configure(call, rpkv_keep_history);
}

int command_grow(const struct invocation *call)
{
	return configure(call, rpkv_grow);
}
