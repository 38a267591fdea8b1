#include "kv/pool/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libpmemobj.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/text.h"
#include "kv/base/wait.h"
#include "kv/format/record.h"
#include "kv/pool/disk_guard.h"
#include "kv/pool/growth.h"
#include "kv/pool/objects_format.h"
#include "kv/pool/private_copy.h"
#include "kv/pool/shutdown_check.h"
#include "kv/pool/watch.h"

/* libpmemobj describes each zone of its heap within this many bytes before the zone's objects. */
#define ZONE_METADATA_BYTES MIB

#define SUPERBLOCK_SEARCH_BYTES (16 * MIB)
/* A server's mark is a lock on this byte, far beyond any pool. It ends with the process. */
#define SERVER_MARK_OFFSET ((off_t)1 << 60)
#define RETRY_NS (2 * NS_PER_MS)

uint64_t pool_heap_check(const uint8_t *base, const struct superblock *super)
{
	return load_u64(base + OBJECTS_HEAP_SIZE_OFFSET) +
	       checksum_of(base + OBJECTS_LANES_OFFSET,
	                   max_u64(super->root_offset, OBJECTS_LANES_OFFSET) -
	                           OBJECTS_LANES_OFFSET);
}

uint32_t pool_extent_check(const uint8_t *base, const struct superblock *super, uint32_t extent)
{
	const uint64_t end = super->extents[extent].offset;
	uint64_t start = end - min_u64(end, ZONE_METADATA_BYTES);

	if (super->root_offset < end)
		start = max_u64(start,
		                super->root_offset + layout_root_bytes(super->segment_count));
	if (super->mirror_offset < end)
		start = max_u64(start,
		                super->mirror_offset + layout_mirror_bytes(super->segment_count));
	for (uint32_t i = 0; i < super->extent_count; i++) {
		const struct extent *other = &super->extents[i];

		if (other->offset < end)
			start = max_u64(start, other->offset + (uint64_t)other->segments *
			                                               super->segment_bytes);
	}
	return (uint32_t)checksum_of(base + start, end - min_u64(start, end));
}

/* RPKV_NOT_FOUND unless the page is a superblock in one of its own places. */
static int read_superblock(const uint8_t *base, uint64_t offset, struct pool *pool)
{
	struct superblock *super = &pool->layout.super;
	uint64_t magic = 0;

	/* On tmpfs even reading a hole through a mapping takes room, and is SIGBUS without any. */
	if (!pool->medium.sparse)
		magic = load_u64(base + offset);
	else if (pread(pool->medium.fd, &magic, sizeof(magic), (off_t)offset) < 0)
		return fail_errno("cannot read the file");
	if (magic != SUPERBLOCK_MAGIC)
		return RPKV_NOT_FOUND;
	memcpy(super, base + offset, sizeof(*super));

	const int status = superblock_check(super);

	return status == RPKV_OK && offset - super->root_offset > PAGE_BYTES &&
	                       offset != super->mirror_offset
	               ? RPKV_NOT_FOUND
	               : status;
}

static int find_superblock(const uint8_t *base, struct pool *pool, const char *path)
{
	const uint64_t pages = pool->medium.bytes / PAGE_BYTES;
	const uint64_t first_pages = min_u64(pages, SUPERBLOCK_SEARCH_BYTES / PAGE_BYTES);
	int status = RPKV_NOT_FOUND;

	for (uint64_t page = 0; page < first_pages && status == RPKV_NOT_FOUND; page++)
		status = read_superblock(base, page * PAGE_BYTES, pool);
	/* The mirror can be anywhere, so only a rescue takes the time to look for it. */
	for (uint64_t page = pages;
	     pool->access == POOL_SALVAGE && page > first_pages && status == RPKV_NOT_FOUND; page--)
		status = read_superblock(base, (page - 1) * PAGE_BYTES, pool);
	if (status == RPKV_NOT_FOUND && pool->access == POOL_SALVAGE)
		return fail(RPKV_CORRUPT,
		            "%s is not an rpkv pool, or too little of one is left; "
		            "check the path, or restore a copy",
		            path);
	if (status == RPKV_NOT_FOUND)
		return fail(RPKV_CORRUPT,
		            "%s is not an rpkv pool, or its start is destroyed; check the path, "
		            "make a pool with kvcli create, or try kvcli copy --salvage",
		            path);
	return status == RPKV_OK ? RPKV_OK : fail(status, "%s: %s", path, rpkv_errmsg());
}

/* A sparse copy would meet a full disk as SIGBUS, in the middle of an access to the mapping. */
static int fill_holes(const struct medium *medium, const char *path)
{
	if (medium->sparse && fallocate(medium->fd, 0, 0, (off_t)medium->bytes) != 0 &&
	    errno != EOPNOTSUPP)
		return fail_errno("cannot reserve space for the sparse file %s", path);
	return RPKV_OK;
}

static int check_heap(const uint8_t *base, struct pool *pool, const char *path)
{
	const struct superblock *super = &pool->layout.super;

	if (pool->medium.bytes < superblock_size(super))
		return fail(RPKV_CORRUPT,
		            "%s is cut short: it has %" PRIu64 " of %" PRIu64
		            " bytes; restore it, or rescue what is left with kvcli copy --salvage",
		            path, pool->medium.bytes, superblock_size(super));

	const int status = pool->access == POOL_WRITE ? fill_holes(&pool->medium, path) : RPKV_OK;

	if (status != RPKV_OK)
		return status;

	bool intact = super->heap_check == pool_heap_check(base, super);

	for (uint32_t i = 0; i < super->extent_count && intact; i++)
		intact = super->extents[i].heap_check == pool_extent_check(base, super, i);
	if (!intact)
		return fail(RPKV_CORRUPT,
		            "%s has a damaged libpmemobj heap; "
		            "rescue its keys with kvcli copy --salvage",
		            path);
	return RPKV_OK;
}

static struct flock server_mark(void)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = SERVER_MARK_OFFSET, .l_len = 1};
}

static bool is_served(const struct pool *pool)
{
	struct flock mark = server_mark();

	return fcntl(pool->medium.fd, F_OFD_GETLK, &mark) == 0 && mark.l_type != F_UNLCK;
}

static int name_server(const uint8_t *base, struct pool *pool, const char *path)
{
	const uint64_t offset = superblock_notice_offset(&pool->layout.super);
	struct runtime_info board = {0};
	char address[sizeof(board.server_address)];

	if (offset + sizeof(board) <= pool->medium.bytes)
		memcpy(&board, base + offset, sizeof(board));
	escape_bytes(board.server_address, strnlen(board.server_address, sizeof(address)), address,
	             sizeof(address));
	return fail(RPKV_BUSY, "%s is held by a server; use its address, %s, or stop it", path,
	            address);
}

/* Reads the file through a mapping of its own, before libpmemobj may touch it. */
static int inspect(struct pool *pool, const char *path,
                   int (*then)(const uint8_t *base, struct pool *pool, const char *path))
{
	const uint64_t bytes = pool->medium.bytes;

	if (bytes == 0)
		return fail(RPKV_CORRUPT,
		            "%s is empty, not an rpkv pool; remove it and run kvcli create", path);

	uint8_t *base = mmap(NULL, bytes, PROT_READ, MAP_SHARED, pool->medium.fd, 0);

	if (base == MAP_FAILED)
		return fail_errno("cannot map %s", path);

	int status = find_superblock(base, pool, path);

	if (status == RPKV_OK)
		status = then(base, pool, path);
	munmap(base, bytes);
	return status;
}

static int map_to_read(const uint8_t *base, struct pool *pool, const char *path)
{
	int status = private_copy_map(pool, path);

	(void)base;
	if (status != RPKV_OK || pool->access == POOL_SALVAGE)
		return status;
	status = check_heap(pool->layout.base, pool, path);
	/* libpmemobj has no part in this open, but would refuse the pool at the next. */
	if (status == RPKV_OK && !objects_header_is_intact(pool->layout.base))
		return fail(RPKV_CORRUPT,
		            "%s has a damaged libpmemobj header; "
		            "rescue its keys with kvcli copy --salvage",
		            path);
	pool->was_left_open = shutdown_check_is_pending(pool->layout.base);
	return status;
}

static int fail_in_libpmemobj(const char *path)
{
	const char *cause = pmemobj_errormsg();

	/* It gives EINVAL for this as for damage, so only its words tell them apart. */
	if (strstr(cause, "for bad blocks failed") != NULL)
		return fail(RPKV_DENIED,
		            "libpmemobj cannot search %s for bad blocks; let this user read "
		            "/sys/bus/nd/devices/*/resource, as kvcli doctor explains",
		            path);
	if (shutdown_check_has_failed(cause))
		return shutdown_check_fail(path);
	if (errno == EEXIST)
		return fail(RPKV_BUSY,
		            "this process has a byte-for-byte copy of %s open, which libpmemobj "
		            "cannot tell from it; close that, or open one of them read-only",
		            path);
	if (errno == ENOMEM || errno == EMFILE || errno == ENFILE)
		return fail_errno("cannot open %s", path);
	if (errno == EINVAL || errno < 0)
		return fail(RPKV_CORRUPT,
		            "libpmemobj refuses %s (%s); rescue its keys with kvcli copy --salvage",
		            path, cause);
	return fail(RPKV_IO, "cannot open %s: %s", path, cause);
}

static int check_disk(const struct medium *medium, const char *path)
{
	errno = medium->kind == RPKV_MEDIUM_FILE ? disk_guard_try_file(medium->fd) : 0;
	return errno == 0 ? RPKV_OK
	                  : fail_errno("cannot write %s; mend the disk, or rescue the keys to "
	                               "another with kvcli copy --salvage",
	                               path);
}

static int prepare_for_libpmemobj(const uint8_t *base, struct pool *pool, const char *path)
{
	const struct medium *medium = &pool->medium;
	int status = check_heap(base, pool, path);

	if (status == RPKV_OK)
		status = check_disk(medium, path);
	if (status == RPKV_OK)
		status = shutdown_check_fit(base, medium, shutdown_counter_of_medium(medium), path);
	return status;
}

/* Through our own descriptor, so that it gets the file that was inspected. */
static int open_objects(struct pool *pool, const char *path)
{
	const uint64_t bytes = pool->medium.bytes - pool->medium.bytes % PAGE_BYTES;
	char own_path[40];
	int status = mapping_prepare_for_objects(bytes, path);

	if (status != RPKV_OK)
		return status;
	snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", pool->medium.fd);

	PMEMobjpool *objects =
		pmemobj_open(access(own_path, F_OK) == 0 ? own_path : path, POOL_LAYOUT_NAME);

	if (objects == NULL)
		return errno == EWOULDBLOCK ? RPKV_AGAIN : fail_in_libpmemobj(path);
	status = mapping_adopt(objects, bytes, true, &pool->mapping);
	if (status != RPKV_OK)
		return status;
	pool->layout.base = (uint8_t *)objects;
	pool->layout.platform = medium_platform(&pool->medium, objects);
	return RPKV_OK;
}

static int open_without_objects(struct pool *pool)
{
	const int status = growth_map(&pool->medium, pool->medium.bytes, &pool->mapping);

	if (status != RPKV_OK)
		return status;
	pool->layout.base = pool->mapping->base;
	pool->layout.platform = medium_platform(&pool->medium, pool->layout.base);
	return RPKV_OK;
}

/* RPKV_AGAIN: another process holds the pool. */
static int lock_and_map(struct pool *pool, const char *path)
{
	const int fd = pool->medium.fd;
	const bool writes = pool->access == POOL_WRITE;
	const bool locked = flock(fd, (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;

	if (!locked && errno != EWOULDBLOCK)
		return fail_errno("cannot lock %s", path);
	if (fstat(fd, &pool->file) != 0)
		return fail_errno("cannot examine %s", path);
	if (!locked && !is_served(pool))
		return RPKV_AGAIN;

	int status = medium_identify(fd, path, &pool->medium);

	if (status == RPKV_OK)
		status = inspect(pool, path,
		                 !locked  ? name_server
		                 : writes ? prepare_for_libpmemobj
		                          : map_to_read);
	if (status != RPKV_OK || !writes)
		return status;
	if (growth_hides_from_libpmemobj(pool->layout.super.pool_bytes, pool->medium.bytes))
		return open_without_objects(pool);
	/* libpmemobj takes the same lock, through a descriptor of its own. */
	flock(fd, LOCK_UN);
	return open_objects(pool, path);
}

/* Each try opens the path anew, since another file may have come there during the wait. */
static int try_open(const char *path, enum pool_access access, struct pool *pool)
{
	const int mode = access == POOL_WRITE ? O_RDWR : O_RDONLY;

	*pool = (struct pool){.access = access, .generation = fork_generation};
	forks_hold();
	standard_descriptors_guard();
	pool->medium.fd = DESCRIPTOR_FROM(open(path, mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));

	int status = pool->medium.fd < 0 ? pool_fail_to_open(path) : lock_and_map(pool, path);

	if (status == RPKV_OK && pool_check_path(pool, path) != POOL_AT_ITS_PATH)
		status = RPKV_AGAIN;
	if (status != RPKV_OK)
		pool_close(pool);
	standard_descriptors_unguard();
	forks_resume();
	return status;
}

int pool_open(const char *path, enum pool_access access, uint64_t deadline_ns, struct pool *pool)
{
	int status = page_sizes_check(page_sizes_here());

	*pool = (struct pool){.medium.fd = -1};
	while (status == RPKV_OK && (status = try_open(path, access, pool)) == RPKV_AGAIN) {
		const uint64_t now = clock_now_ns();

		if (now >= deadline_ns)
			return fail(RPKV_BUSY,
			            "%s is held by another process; wait for it, "
			            "raise the timeout, or share the pool through kvserver",
			            path);
		/* An uneven wait, so that waiters do not keep colliding. */
		wait_until(min_u64(now + RETRY_NS + now % RETRY_NS, deadline_ns));
		status = RPKV_OK;
	}
	return status;
}

int pool_refuse_dangling_link(const char *path)
{
	char target[PATH_MAX];
	const ssize_t length = readlink(path, target, sizeof(target));

	if (length < 0 || access(path, F_OK) == 0 || errno != ENOENT)
		return RPKV_OK;
	return fail(RPKV_IO,
	            "%s is a symbolic link to %.*s, which does not exist; mount or create the pool "
	            "there, or remove the link",
	            path, (int)length, target);
}

int pool_fail_to_open(const char *path)
{
	if (errno == ENXIO)
		return fail(RPKV_IO, "%s is no pool; if it is a server's socket, use shm://%s",
		            path, path);
	if (errno == EROFS || (errno == EACCES && access(path, R_OK) == 0))
		return fail_errno("cannot open the pool %s; to read it alone, open it read-only",
		                  path);
	if (errno != ENOENT)
		return fail_errno("cannot open the pool %s", path);
	if (pool_refuse_dangling_link(path) != RPKV_OK)
		return RPKV_IO;
	return fail(RPKV_IO,
	            "there is no pool at %s; check the path, or make one with kvcli create", path);
}

int pool_announce_server(struct pool *pool, const char *address)
{
	struct runtime_info *board = layout_runtime_info(&pool->layout);
	struct flock mark = server_mark();

	snprintf(board->server_address, sizeof(board->server_address), "%s", address);
	if (fcntl(pool->medium.fd, F_OFD_SETLK, &mark) != 0)
		return fail_errno("cannot mark the pool as served");
	return RPKV_OK;
}

void pool_close(struct pool *pool)
{
	if (pool->mapping != NULL && is_inherited(pool->generation)) {
		mappings_close_inherited();
	} else {
		descriptor_close(pool->medium.fd);
		if (pool->mapping != NULL && pool->mapping->is_objects &&
		    pool->medium.kind == RPKV_MEDIUM_FILE)
			disk_guard_detach(pool->mapping->base);
		mapping_close(pool->mapping);
		for (struct mapping *later = pool->medium.later_mappings, *earlier; later != NULL;
		     later = earlier) {
			earlier = later->earlier;
			mapping_close(later);
		}
		if (pool->draft_path[0] != '\0')
			unlink(pool->draft_path);
	}
	*pool = (struct pool){.medium.fd = -1};
}
