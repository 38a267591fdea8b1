#include "kv/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libpmemobj.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/text.h"
#include "kv/base/wait.h"
#include "kv/disk_guard.h"
#include "kv/objects_format.h"
#include "kv/record.h"
#include "kv/shutdown_check.h"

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
	     pool->salvaging && page > first_pages && status == RPKV_NOT_FOUND; page--)
		status = read_superblock(base, (page - 1) * PAGE_BYTES, pool);
	if (status == RPKV_NOT_FOUND && pool->salvaging)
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

	if (pool->medium.bytes < super->pool_bytes)
		return fail(RPKV_CORRUPT,
		            "%s is cut short: it has %" PRIu64 " of %" PRIu64
		            " bytes; restore it, or rescue what is left with kvcli copy --salvage",
		            path, pool->medium.bytes, super->pool_bytes);

	const int status = fill_holes(&pool->medium, path);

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
	struct notice_board board = {0};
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

/* Copies all but the holes, for the reason in read_superblock. */
static int read_around_holes(int fd, uint8_t *target, off_t length, const char *path)
{
	off_t at = 0;

	while ((at = lseek(fd, at, SEEK_DATA)) >= 0 && at < length) {
		const off_t end = lseek(fd, at, SEEK_HOLE);
		const ssize_t got =
			end < 0 ? -1
				: pread(fd, target + at,
		                        (size_t)((end < length ? end : length) - at), at);

		if (got <= 0)
			return got == 0 ? RPKV_OK : fail_errno("cannot read %s", path);
		at += got;
	}
	return at >= 0 || errno == ENXIO ? RPKV_OK : fail_errno("cannot read %s", path);
}

static int map_privately(const uint8_t *base, struct pool *pool, const char *path)
{
	const uint64_t bytes = pool->layout.super.pool_bytes;
	const uint64_t present = min_u64(pool->medium.bytes, bytes);
	const int access = PROT_READ | PROT_WRITE;
	uint8_t *copy =
		mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (copy == MAP_FAILED)
		return fail_errno("cannot map %s", path);
	pool->layout.base = copy;
	pool->layout.platform = medium_scratch_platform(&pool->medium);
	if (pool->medium.sparse && pool->medium.kind == RPKV_MEDIUM_TMPFS)
		return read_around_holes(pool->medium.fd, copy, (off_t)present, path);
	/* A DAX device has no private mappings. */
	if (pool->medium.kind == RPKV_MEDIUM_DEVDAX)
		memcpy(copy, base, present);
	else if (mmap(copy, present, access, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
	              pool->medium.fd, 0) == MAP_FAILED)
		return fail_errno("cannot map %s", path);
	return RPKV_OK;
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

/* RPKV_AGAIN: another process holds the pool. */
static int try_open(struct pool *pool, const char *path)
{
	if (flock(pool->medium.fd, LOCK_EX | LOCK_NB) != 0)
		return errno == EWOULDBLOCK ? RPKV_AGAIN : fail_errno("cannot lock %s", path);

	if (pool->salvaging)
		return inspect(pool, path, map_privately);

	const int status = inspect(pool, path, prepare_for_libpmemobj);

	/* libpmemobj takes the same lock, through a descriptor of its own. */
	flock(pool->medium.fd, LOCK_UN);
	if (status != RPKV_OK)
		return status;

	pool->objects = pmemobj_open(path, POOL_LAYOUT_NAME);
	if (pool->objects == NULL && errno == EWOULDBLOCK)
		return RPKV_AGAIN;
	if (pool->objects == NULL)
		return fail_in_libpmemobj(path);
	pool->layout.base = (uint8_t *)pool->objects;
	pool->layout.platform = medium_platform(&pool->medium, pool->objects);
	return RPKV_OK;
}

static int open_in_turn(struct pool *pool, const char *path, uint64_t deadline_ns)
{
	int status;

	while ((status = try_open(pool, path)) == RPKV_AGAIN) {
		const uint64_t now = clock_now_ns();

		if (is_served(pool))
			return inspect(pool, path, name_server);
		if (now >= deadline_ns)
			return fail(RPKV_BUSY,
			            "%s is held by another process; wait for it, "
			            "raise the timeout, or share the pool through kvserver",
			            path);
		/* An uneven wait, so that waiters do not keep colliding. */
		wait_until(min_u64(now + RETRY_NS + now % RETRY_NS, deadline_ns));
	}
	return status;
}

static int open_pool(const char *path, uint64_t deadline_ns, bool salvaging, struct pool *pool)
{
	const int fd =
		open(path, (salvaging ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	*pool = (struct pool){.medium.fd = fd, .salvaging = salvaging};
	if (fd < 0)
		return pool_fail_to_open(path);

	int status = page_sizes_check(page_sizes_here());

	if (status == RPKV_OK)
		status = medium_probe(fd, path, &pool->medium);
	if (status == RPKV_OK)
		status = open_in_turn(pool, path, deadline_ns);
	if (status != RPKV_OK)
		pool_close(pool);
	return status;
}

int pool_open(const char *path, uint64_t deadline_ns, struct pool *pool)
{
	return open_pool(path, deadline_ns, false, pool);
}

int pool_open_to_salvage(const char *path, uint64_t deadline_ns, struct pool *pool)
{
	return open_pool(path, deadline_ns, true, pool);
}

int pool_announce_server(struct pool *pool, const char *address)
{
	struct notice_board *board = layout_notice_board(&pool->layout);
	struct flock mark = server_mark();

	snprintf(board->server_address, sizeof(board->server_address), "%s", address);
	if (fcntl(pool->medium.fd, F_OFD_SETLK, &mark) != 0)
		return fail_errno("cannot mark the pool as served");
	return RPKV_OK;
}

void pool_close(struct pool *pool)
{
	if (pool->medium.fd >= 0)
		close(pool->medium.fd);
	if (pool->objects != NULL) {
		if (pool->medium.kind == RPKV_MEDIUM_FILE)
			disk_guard_detach(pool->objects);
		pmemobj_close(pool->objects);
	}
	if (pool->salvaging && pool->layout.base != NULL)
		munmap(pool->layout.base, pool->layout.super.pool_bytes);
	if (pool->draft_path[0] != '\0')
		unlink(pool->draft_path);
	*pool = (struct pool){.medium.fd = -1};
}
