#include "kv/machine/shutdown_counter.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kv/base/parse.h"
#include "kv/machine/sysfs.h"

/* Only a missing file shows that there is no counter. A passing failure must not end the check. */
static enum shutdown_counter judge_by_errno(void)
{
	return errno == ENOENT ? SHUTDOWN_COUNTER_ABSENT : SHUTDOWN_COUNTER_UNKNOWN;
}

static enum shutdown_counter counter_of_mapping(const char *region, uint64_t mapping)
{
	char name[SYSFS_TEXT_BYTES];
	char nvdimm[SYSFS_TEXT_BYTES];
	char path[PATH_MAX];

	/* A mapping reads like "nmem0,0,268435456,0". */
	snprintf(name, sizeof(name), "mapping%u", (unsigned)mapping);
	sysfs_read(region, name, nvdimm);
	nvdimm[strcspn(nvdimm, ",")] = '\0';
	if (nvdimm[0] == '\0' || snprintf(path, sizeof(path), "%s/../%s/nfit/dirty_shutdown",
	                                  region, nvdimm) >= PATH_MAX)
		return SHUTDOWN_COUNTER_UNKNOWN;
	return access(path, R_OK) == 0 ? SHUTDOWN_COUNTER_PRESENT : judge_by_errno();
}

enum shutdown_counter shutdown_counter_of_region(const char *folder)
{
	/* Memory that memmap= sets aside is a region of no NVDIMMs. */
	enum shutdown_counter counter = SHUTDOWN_COUNTER_ABSENT;
	uint64_t mappings = 0;

	if (parse_count(sysfs_text(folder, "mappings"), &mappings) != RPKV_OK)
		return SHUTDOWN_COUNTER_UNKNOWN;
	for (uint64_t i = 0; i < mappings; i++) {
		counter = counter_of_mapping(folder, i);
		if (counter != SHUTDOWN_COUNTER_PRESENT)
			break;
	}
	return counter;
}

enum shutdown_counter shutdown_counter_of_device(const char *folder)
{
	char path[PATH_MAX];

	if (realpath(folder, path) == NULL)
		return judge_by_errno();

	/* The path is like .../ndbus0/region0/pfn0.0/block/pmem0. */
	char *bus = strstr(path, "/ndbus");
	char *region = bus != NULL ? strstr(bus, "/region") : NULL;

	/* libpmemobj finds the region of a whole block device, but not of a partition. */
	if (region == NULL || sysfs_text(folder, "partition")[0] != '\0')
		return SHUTDOWN_COUNTER_ABSENT;
	*strchrnul(region + 1, '/') = '\0';
	return shutdown_counter_of_region(path);
}

enum shutdown_counter shutdown_counter_of_medium(const struct medium *medium)
{
	const bool is_device = medium->kind == RPKV_MEDIUM_DEVDAX;
	struct stat file;
	char folder[64];

	if (!is_device && medium->kind != RPKV_MEDIUM_FSDAX)
		return SHUTDOWN_COUNTER_ABSENT;
	if (fstat(medium->fd, &file) != 0)
		return SHUTDOWN_COUNTER_UNKNOWN;

	const dev_t device = is_device ? file.st_rdev : file.st_dev;

	snprintf(folder, sizeof(folder), "/sys/dev/%s/%u:%u", is_device ? "char" : "block",
	         major(device), minor(device));
	return shutdown_counter_of_device(folder);
}
