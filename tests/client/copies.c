#include "tests/client/copies.h"

#include <stdio.h>
#include <unistd.h>

int open_copy(rpkv *db, rpkv_observer *observer, void *context, rpkv **copy)
{
	char path[64];
	snprintf(path, sizeof(path), "./copy-%d.pool", (int)getpid());
	rpkv_options options = RPKV_OPTIONS_INIT;
	options.pool_size = RPKV_MIN_POOL_SIZE;
	int status = rpkv_copy(db, path, &options, observer, context);
	if (status != RPKV_OK)
		return status;
	status = rpkv_open(path, NULL, copy);
	unlink(path);
	return status;
}
