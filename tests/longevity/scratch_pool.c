#include "tests/longevity/scratch_pool.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

static char path[64];

rpkv *create_pool(void **state, uint64_t bytes)
{
	struct statfs tmpfs;
	if (statfs("/dev/shm", &tmpfs) != 0 || tmpfs.f_type != TMPFS_MAGIC ||
	    tmpfs.f_bavail * (uint64_t)tmpfs.f_bsize < bytes + 32 * MIB) {
		print_message("# /dev/shm is not a tmpfs with over %zu MiB free\n",
		              (size_t)bytes / MIB + 32);
		skip();
	}
	snprintf(path, sizeof(path), "/dev/shm/rpkv-longevity.%d", (int)getpid());
	store_address = path;
	store_options.pool_size = bytes;
	assert_ok(rpkv_create(path, &store_options));
	return *state = open_handle();
}

rpkv *reopen_pool(void **state)
{
	rpkv_close(*state);
	*state = NULL;
	return *state = open_handle();
}

int remove_pool(void **state)
{
	rpkv_close(*state);
	*state = NULL;
	unlink(path);
	return 0;
}

size_t fill_pool(rpkv *db, const char *prefix, size_t length)
{
	size_t count = 0;
	int status;
	while ((status = put_seeded(db, numbered_key(prefix, count).text, length, count)) ==
	       RPKV_OK)
		assert_in_range(++count, 0, store_options.pool_size / length);
	assert_status(status, RPKV_FULL);
	return count;
}
