#include "tests/support/scratch.h"

#include <dirent.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "rpkv.h"

static bool make_in(struct scratch *scratch, const char *parent)
{
	rpkv_options options = RPKV_OPTIONS_INIT;

	snprintf(scratch->folder, sizeof(scratch->folder), "%s/rpkv-test.XXXXXX", parent);
	if (mkdtemp(scratch->folder) == NULL) {
		perror(scratch->folder);
		*scratch = (struct scratch){0};
		return false;
	}
	snprintf(scratch->pool, sizeof(scratch->pool), "%s/pool", scratch->folder);
	snprintf(scratch->shm_address, sizeof(scratch->shm_address), "shm://%s/socket",
	         scratch->folder);
	options.pool_size = RPKV_MIN_POOL_SIZE;
	if (rpkv_create(scratch->pool, &options) == RPKV_OK)
		return true;
	fprintf(stderr, "%s\n", rpkv_errmsg());
	scratch_remove(scratch);
	return false;
}

bool scratch_on_disk(struct scratch *scratch)
{
	const char *parent = getenv("TMPDIR");

	return make_in(scratch, parent != NULL ? parent : "/var/tmp");
}

bool scratch_on_tmpfs(struct scratch *scratch)
{
	return make_in(scratch, "/dev/shm");
}

bool scratch_has_tmpfs(void)
{
	struct statfs system;

	return statfs("/dev/shm", &system) == 0 && system.f_type == TMPFS_MAGIC &&
	       system.f_bavail * (uint64_t)system.f_bsize > 2 * RPKV_MIN_POOL_SIZE;
}

void scratch_remove(struct scratch *scratch)
{
	DIR *folder = opendir(scratch->folder);

	if (folder == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
		if (entry->d_type != DT_DIR)
			unlinkat(dirfd(folder), entry->d_name, 0);
	closedir(folder);
	rmdir(scratch->folder);
	*scratch = (struct scratch){0};
}
