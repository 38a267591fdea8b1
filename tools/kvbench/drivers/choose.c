/* From an address to its driver, and what drivers share. */
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "kv/base/parse.h"
#include "tools/kvbench/driver.h"

/* Only the kvbench of `make bench` has the peers, so that the installed one needs none of them. */
#pragma weak peer_driver_for

const struct driver *driver_for(const char *address)
{
	const struct driver *peer = peer_driver_for != NULL ? peer_driver_for(address) : NULL;

	if (peer != NULL)
		return peer;
	return strcmp(address, "null:") == 0 ? &driver_null : &driver_rpkv;
}

void driver_describe_place(const char *path, struct store_description *description)
{
	struct statfs filesystem;

	*description = (struct store_description){"none", "nothing", RPKV_LARGEST_MAX_VALUE, 0};
	if (statfs(path, &filesystem) != 0)
		return;
	description->medium = filesystem.f_type == TMPFS_MAGIC ? "tmpfs" : "file";
	description->survives = survival_name(filesystem.f_type != TMPFS_MAGIC);
}

int driver_finish_nothing(void *handle)
{
	(void)handle;
	return RPKV_OK;
}

void driver_count_no_paths(void *handle, rpkv_handle_counters *counts)
{
	(void)handle;
	*counts = (rpkv_handle_counters){0};
}
