/* Verifying every record of a store. */
#include <inttypes.h>
#include <stdio.h>

#include "tools/kvcli/commands.h"
#include "tools/kvcli/progress.h"
#include "tools/kvcli/reading.h"

int command_check(const struct invocation *call)
{
	struct progress progress = progress_start("records checked");
	rpkv *db;
	int status = open_to_read_whole(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	status = rpkv_check(db, progress_observe, &progress);
	progress_erase(&progress);
	rpkv_close(db);
	if (status == RPKV_OK)
		printf("ok: checked %" PRIu64 " record%s\n", progress.done, plural(progress.done));
	return status;
}
