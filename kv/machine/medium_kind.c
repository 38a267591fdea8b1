#include "kv/machine/medium_kind.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "kv/machine/sysfs.h"

static bool leads_through(const char *folder, const char *name, const char *part)
{
	char link[PATH_MAX];
	char target[PATH_MAX];

	snprintf(link, sizeof(link), "%s/%s", folder, name);
	return realpath(link, target) != NULL && strstr(target, part) != NULL;
}

int medium_identify_dax(const char *folder, struct medium *medium)
{
	if (parse_count(sysfs_text(folder, "size"), &medium->bytes) != RPKV_OK)
		return fail(RPKV_IO, "cannot read %s/size; check the device with daxctl list",
		            folder);
	medium->kind = RPKV_MEDIUM_DEVDAX;
	/* Volatile CXL memory has the same device names, but no NVDIMM bus above it. */
	medium->survives_power_loss = leads_through(folder, ".", "/ndbus");
	return RPKV_OK;
}

/* Only fsdax takes MAP_SYNC. A lack of memory says nothing either way. */
static int identify_file(const char *path, struct medium *medium)
{
	const size_t page = (size_t)getpagesize();
	void *mapping = mmap(NULL, page, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, medium->fd, 0);

	if (mapping == MAP_FAILED && errno == ENOMEM)
		return fail_errno("cannot map %s", path);
	medium->kind = mapping == MAP_FAILED ? RPKV_MEDIUM_FILE : RPKV_MEDIUM_FSDAX;
	if (mapping != MAP_FAILED)
		munmap(mapping, page);
	return RPKV_OK;
}

int medium_identify_file_system(int fd, const char *path, struct medium *medium)
{
	struct statfs filesystem;

	*medium = (struct medium){.kind = RPKV_MEDIUM_TMPFS, .fd = fd};
	if (fstatfs(fd, &filesystem) != 0)
		return fail_errno("cannot examine %s", path);

	const bool in_memory = filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC;
	int status = in_memory ? RPKV_OK : identify_file(path, medium);

	/* On fsdax the CPU's flushes make a write durable, whatever a sync would do. */
	if (status == RPKV_OK && medium->kind != RPKV_MEDIUM_FSDAX)
		status = survival_judge("", fd, path, &medium->doubt);
	medium->survives_power_loss = status == RPKV_OK && medium->doubt == NULL;
	return status;
}

int medium_identify(int fd, const char *path, struct medium *medium)
{
	struct stat file;
	char folder[64];

	*medium = (struct medium){.fd = fd};
	if (fstat(fd, &file) != 0)
		return fail_errno("cannot examine %s", path);
	snprintf(folder, sizeof(folder), "/sys/dev/char/%u:%u", major(file.st_rdev),
	         minor(file.st_rdev));
	if (S_ISCHR(file.st_mode) && leads_through(folder, "subsystem", "/dax"))
		return medium_identify_dax(folder, medium);
	if (!S_ISREG(file.st_mode))
		return fail(RPKV_CORRUPT, "%s is not a pool: name a regular file or a DAX device",
		            path);

	const int status = medium_identify_file_system(fd, path, medium);

	medium->bytes = (uint64_t)file.st_size;
	medium->sparse = (uint64_t)file.st_blocks * S_BLKSIZE < medium->bytes;
	return status;
}
