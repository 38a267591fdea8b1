#include "kv/pool/watch.h"

#include <unistd.h>

/* It reads the file, since the mapping's page may be gone and would raise SIGBUS. */
static bool has_other_runtime_info(const struct pool *pool, uint64_t epoch)
{
	const off_t offset = (off_t)superblock_notice_offset(&pool->layout.super);
	struct runtime_info found = {0};

	return pread(pool->medium.fd, &found, sizeof(found), offset) >= 0 &&
	       (found.epoch != epoch ||
	        (pool->heartbeat != 0 && found.heartbeat != pool->heartbeat));
}

void pool_beat(struct pool *pool)
{
	layout_runtime_info(&pool->layout)->heartbeat = ++pool->heartbeat;
}

int pool_check_file(struct pool *pool, uint64_t epoch)
{
	/* Before the file's length is read, since a growth may end in between. */
	const uint64_t bytes = max_u64(superblock_size(&pool->layout.super),
	                               atomic_load(&pool->medium.grown_bytes));
	struct stat file;

	if (!S_ISREG(pool->file.st_mode) || fstat(pool->medium.fd, &file) != 0)
		return 0;

	const bool is_short = (uint64_t)file.st_size < bytes;
	const bool is_foreign = pool->access == POOL_WRITE && has_other_runtime_info(pool, epoch);

	if (is_short || is_foreign) {
		const uint64_t left = is_foreign ? 0 : (uint64_t)file.st_size;

		mapping_cut_off(pool->mapping, left);
		for (struct mapping *later = pool->medium.later_mappings; later != NULL;
		     later = later->earlier)
			mapping_cut_off(later, left);
		return is_short ? POOL_WAS_CUT_SHORT : POOL_WAS_REPLACED;
	}
	return file.st_nlink == 0 && pool->file.st_nlink > 0 ? POOL_WAS_REMOVED : 0;
}

enum pool_naming pool_check_path(const struct pool *pool, const char *path)
{
	struct stat named;

	if (stat(path, &named) != 0)
		return errno == ENOENT ? POOL_MOVED : POOL_AT_ITS_PATH;
	return is_same_file(&named, &pool->file) ? POOL_AT_ITS_PATH : POOL_DISPLACED;
}
