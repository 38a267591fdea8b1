/* Making a pool. Nothing that exists is overwritten, and a half-made file has no name of note. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <libpmemobj.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/wait.h"
#include "kv/pool/disk_guard.h"
#include "kv/pool/objects_format.h"
#include "kv/pool/pool.h"
#include "kv/pool/shutdown_check.h"

#define EXTENT_TYPE 1
#define POOL_MODE 0600

static int fail_exists(const char *path)
{
	return fail(RPKV_BUSY,
	            "%s exists, and is never overwritten; remove it or choose another path", path);
}

static const char *folder_of(const char *path, char copy[PATH_MAX])
{
	snprintf(copy, PATH_MAX, "%s", path);
	return dirname(copy);
}

static int open_folder_of(const char *path)
{
	char copy[PATH_MAX];

	return DESCRIPTOR_FROM(open(folder_of(path, copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int check_medium(const struct medium *medium, struct create_options wanted)
{
	if (wanted.needs_apm && medium->kind == RPKV_MEDIUM_FILE)
		return fail(RPKV_UNSUPPORTED, "APM is not on offer: " APM_NEEDS_MEMORY);
	if (wanted.needs_power_loss && !medium->survives_power_loss)
		return fail(RPKV_UNSUPPORTED, VOLATILE_MEDIUM);
	return RPKV_OK;
}

static int start_device(const char *path, struct create_options wanted, struct pool *pool)
{
	struct superblock *super = &pool->layout.super;

	pool->medium.fd = DESCRIPTOR_FROM(open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
	if (pool->medium.fd < 0)
		return fail_errno("cannot open %s", path);

	int status = medium_identify(pool->medium.fd, path, &pool->medium);

	if (status == RPKV_OK)
		status = check_medium(&pool->medium, wanted);
	if (status != RPKV_OK)
		return status;
	if (wanted.pool_bytes != 0 && wanted.pool_bytes != pool->medium.bytes)
		return fail(RPKV_INVALID, "a pool takes all %" PRIu64 " bytes of %s; give no size",
		            pool->medium.bytes, path);
	super->pool_bytes = pool->medium.bytes;
	status = layout_choose_segment(super->pool_bytes, wanted.max_value, &super->segment_bytes);
	if (status == RPKV_OK)
		status = mapping_prepare_for_objects(super->pool_bytes, path);
	if (status != RPKV_OK)
		return status;

	PMEMobjpool *objects = shutdown_check_create_without(path, POOL_LAYOUT_NAME, 0, POOL_MODE);

	if (objects == NULL && (errno == EEXIST || errno == EWOULDBLOCK))
		return fail(RPKV_BUSY,
		            "%s is in use or holds data; to destroy that, stop its users and run: "
		            "daxio -z -o %s",
		            path, path);
	if (objects == NULL)
		return fail(RPKV_IO, "cannot format %s (%s); see what kvcli doctor says of it",
		            path, pmemobj_errormsg());
	return mapping_adopt(objects, super->pool_bytes, true, &pool->mapping);
}

static int start_file(const char *path, struct create_options wanted, struct pool *pool)
{
	struct superblock *super = &pool->layout.super;
	const uint64_t asked = wanted.pool_bytes != 0 ? wanted.pool_bytes : RPKV_DEFAULT_POOL_SIZE;
	char draft[PATH_MAX];
	uint32_t suffix;

	super->pool_bytes = asked - asked % PAGE_BYTES;

	int status = layout_choose_segment(asked < RPKV_MIN_POOL_SIZE ? asked : super->pool_bytes,
	                                   wanted.max_value, &super->segment_bytes);

	if (status == RPKV_OK)
		status = mapping_prepare_for_objects(super->pool_bytes, path);
	if (status != RPKV_OK)
		return status;
	random_fill(&suffix, sizeof(suffix));
	if (snprintf(draft, sizeof(draft), "%s.%08" PRIx32 ".partial", path, suffix) >= PATH_MAX)
		return fail(RPKV_INVALID, "the pool's path is too long; choose a shorter one");

	errno = disk_guard_try_folder(folder_of(path, (char[PATH_MAX]){0}));

	PMEMobjpool *objects =
		errno != 0 ? NULL
			   : shutdown_check_create_without(draft, POOL_LAYOUT_NAME,
	                                                   super->pool_bytes, POOL_MODE);

	if (objects == NULL)
		return fail_errno("cannot create a pool of %" PRIu64 "M at %s", asked / MIB, path);
	memcpy(pool->draft_path, draft, sizeof(draft));
	status = mapping_adopt(objects, super->pool_bytes, true, &pool->mapping);
	if (status != RPKV_OK)
		return status;
	pool->medium.fd = DESCRIPTOR_FROM(open(draft, O_RDWR | O_CLOEXEC));
	if (pool->medium.fd < 0)
		return fail_errno("cannot open %s", draft);
	status = medium_identify(pool->medium.fd, draft, &pool->medium);
	return status != RPKV_OK ? status : check_medium(&pool->medium, wanted);
}

/* Takes the whole heap as a few large objects, aligned by hand. The first ends in the mirror. */
static int allocate_log(struct pool *pool)
{
	struct superblock *super = &pool->layout.super;
	const uint32_t most = (uint32_t)(super->pool_bytes / super->segment_bytes);
	PMEMobjpool *objects = (PMEMobjpool *)pool->mapping->base;
	const PMEMoid root = pmemobj_root(objects, layout_root_bytes(most) + PAGE_BYTES);
	uint64_t segments =
		min_u64(most, (PMEMOBJ_MAX_ALLOC_SIZE - PAGE_BYTES) / super->segment_bytes);

	if (OID_IS_NULL(root))
		return fail(RPKV_IO, "cannot allocate the pool's root: %s", pmemobj_errormsg());
	super->root_offset = align_up(root.off, PAGE_BYTES);
	while (segments > 0 && super->extent_count < MAX_EXTENTS) {
		const uint64_t bytes = segments * super->segment_bytes;
		const uint64_t mirror_bytes =
			super->extent_count == 0 ? layout_mirror_bytes(most) : 0;
		PMEMoid object;

		if (pmemobj_alloc(objects, &object, bytes + mirror_bytes + PAGE_BYTES, EXTENT_TYPE,
		                  NULL, NULL) != 0) {
			segments--;
			continue;
		}
		if (mirror_bytes > 0)
			super->mirror_offset = align_up(object.off, PAGE_BYTES) + bytes;
		super->extents[super->extent_count++] =
			(struct extent){align_up(object.off, PAGE_BYTES), (uint32_t)segments, 0};
		super->segment_count += (uint32_t)segments;
	}
	return RPKV_OK;
}

static int format(struct pool *pool, const char *path, bool incomplete)
{
	struct layout *layout = &pool->layout;
	const int status = allocate_log(pool);

	if (status != RPKV_OK)
		return status;
	layout->base = pool->mapping->base;
	layout->platform = medium_platform(&pool->medium, layout->base);
	medium_use_huge_pages(&pool->medium);
	layout->super.heap_check = pool_heap_check(layout->base, &layout->super);
	for (uint32_t i = 0; i < layout->super.extent_count; i++)
		layout->super.extents[i].heap_check =
			pool_extent_check(layout->base, &layout->super, i);

	/* libpmemobj leaves some of its metadata unflushed, since it can rebuild it. We cannot. */
	struct span heap = {layout->base + OBJECTS_RUNTIME_OFFSET,
	                    layout->super.root_offset - OBJECTS_RUNTIME_OFFSET, true};
	int error = layout->platform.persist(layout->platform.context, &heap, 1);

	for (uint32_t i = 0; i < layout->super.extent_count && error == 0; i++) {
		heap = (struct span){layout->base + layout->super.extents[i].offset - MIB, MIB,
		                     true};
		error = layout->platform.persist(layout->platform.context, &heap, 1);
	}
	errno = error != 0 ? error : layout_format(layout, incomplete);
	return errno == 0 ? RPKV_OK : fail_errno("cannot write the new pool %s", path);
}

int pool_draft(const char *path, struct create_options wanted, bool incomplete, struct pool *pool)
{
	struct stat existing;
	int status = page_sizes_check(page_sizes_here());

	*pool = (struct pool){.medium.fd = -1, .generation = fork_generation};
	if (status == RPKV_OK)
		status = pool_refuse_dangling_link(path);
	if (status != RPKV_OK)
		return status;
	if (wanted.max_value == 0)
		wanted.max_value = RPKV_DEFAULT_MAX_VALUE;
	pool->layout.super.max_value = (uint32_t)wanted.max_value;

	forks_hold();
	standard_descriptors_guard();
	if (stat(path, &existing) == 0 && S_ISCHR(existing.st_mode))
		status = start_device(path, wanted, pool);
	else if (lstat(path, &existing) == 0)
		status = fail_exists(path);
	else
		status = start_file(path, wanted, pool);
	if (status == RPKV_OK)
		status = format(pool, path, incomplete);
	if (status != RPKV_OK)
		pool_close(pool);
	standard_descriptors_unguard();
	forks_resume();
	return status;
}

int pool_publish(struct pool *pool, const char *path)
{
	if (pool->draft_path[0] == '\0')
		return RPKV_OK;
	if (fsync(pool->medium.fd) != 0)
		return fail_errno("cannot sync the new pool %s", path);
	/* Neither call replaces a file. Some file systems have only the second. */
	if (renameat2(AT_FDCWD, pool->draft_path, AT_FDCWD, path, RENAME_NOREPLACE) != 0) {
		if (errno == EEXIST || link(pool->draft_path, path) != 0)
			return errno == EEXIST ? fail_exists(path)
			                       : fail_errno("cannot create %s", path);
		unlink(pool->draft_path);
	}
	pool->draft_path[0] = '\0';

	/* A write is not durable in a file whose name is not. */
	const int folder = open_folder_of(path);
	const int status = folder >= 0 && fsync(folder) == 0
	                           ? RPKV_OK
	                           : fail_errno("cannot sync the folder of %s", path);

	descriptor_close(folder);
	return status;
}

int pool_create(const char *path, struct create_options wanted)
{
	struct pool pool;
	int status = pool_draft(path, wanted, false, &pool);

	if (status == RPKV_OK)
		status = pool_publish(&pool, path);
	pool_close(&pool);
	return status;
}

int pool_create_if_missing(const char *path, struct create_options wanted, uint64_t deadline_ns,
                           bool *created)
{
	*created = false;
	if (access(path, F_OK) == 0)
		return RPKV_OK;
	/* A mistyped or absent DAX device must not become a file in memory. */
	if (strncmp(path, "/dev/dax", strlen("/dev/dax")) == 0)
		return fail(RPKV_IO, "there is no device %s; list the DAX devices with daxctl list",
		            path);

	/* Only saves racing creators the space and time of a draft each; the rename decides. */
	const int folder = open_folder_of(path);

	while (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
	       access(path, F_OK) != 0 && clock_now_ns() < deadline_ns)
		wait_until(clock_now_ns() + 2 * NS_PER_MS);

	const int status = pool_create(path, wanted);

	descriptor_close(folder);
	*created = status == RPKV_OK;
	return status == RPKV_BUSY ? RPKV_OK : status;
}
