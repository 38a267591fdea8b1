#include "kv/pool/private_copy.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kv/base/parse.h"
#include "kv/machine/sysfs.h"

#define WRITABLE (PROT_READ | PROT_WRITE)
#define OWN_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* On tmpfs even reading a hole through a mapping takes room, and is SIGBUS without any. */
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

static int map_file(struct pool *pool, const char *path)
{
	const uint64_t present = min_u64(pool->medium.bytes, pool->mapping->bytes);
	const bool has_holes = pool->medium.sparse && pool->medium.kind == RPKV_MEDIUM_TMPFS;

	if (has_holes ? mprotect(pool->layout.base, present, WRITABLE) != 0
	              : mmap(pool->layout.base, present, PROT_READ,
	                     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, pool->medium.fd,
	                     0) == MAP_FAILED)
		return fail_errno("cannot map %s", path);
	return has_holes
	               ? read_around_holes(pool->medium.fd, pool->layout.base, (off_t)present, path)
	               : RPKV_OK;
}

/* Only what is writable counts against the limits on memory. */
static int allow_writes(void *medium, void *address, size_t length, bool unused)
{
	(void)medium;
	(void)unused;
	return mprotect(address, length, WRITABLE) == 0 ? 0 : errno;
}

static uint64_t device_alignment(const struct pool *pool)
{
	char folder[64];
	uint64_t bytes = 0;

	snprintf(folder, sizeof(folder), "/sys/dev/char/%u:%u", major(pool->file.st_rdev),
	         minor(pool->file.st_rdev));
	return parse_count(sysfs_text(folder, "align"), &bytes) == RPKV_OK && bytes > 0 ? bytes
	                                                                                : 2 * MIB;
}

/* A DAX device has no private mappings, and its mapping splits only at its alignment. */
static int copy_device_range(void *medium, void *address, size_t length, bool unused)
{
	const struct pool *pool = (struct pool *)((char *)medium - offsetof(struct pool, medium));
	const uint64_t alignment = device_alignment(pool);
	const uint64_t offset = (uint64_t)((uint8_t *)address - pool->layout.base);
	uint8_t *start = pool->layout.base + offset - offset % alignment;
	const uint64_t bytes = align_up(offset % alignment + length, alignment);
	void *copy = mmap(NULL, bytes, WRITABLE, OWN_MEMORY, -1, 0);

	(void)unused;
	if (copy == MAP_FAILED)
		return errno;
	memcpy(copy, start, bytes);
	if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED)
		return 0;
	munmap(copy, bytes);
	return ENOMEM;
}

/* The engine writes the root and the mirror unasked, and prepares a segment before it mends it. */
static int copy_meta_slots(struct layout *layout, const char *path)
{
	const struct superblock *super = &layout->super;
	const struct platform *platform = &layout->platform;

	errno = platform->prepare(platform->context, layout->base + super->root_offset,
	                          layout_root_bytes(super->segment_count), false);
	if (errno == 0)
		errno = platform->prepare(platform->context, layout->base + super->mirror_offset,
		                          layout_mirror_bytes(super->segment_count), false);
	/* One range, since a piece for each descriptor could exceed the kernel's count of mappings.
	 */
	if (errno == 0 && super->grown_bytes > super->pool_bytes)
		errno = platform->prepare(platform->context, layout->base + super->pool_bytes,
		                          super->grown_bytes - super->pool_bytes, false);
	return errno == 0 ? RPKV_OK : fail_errno("cannot map %s", path);
}

int private_copy_map(struct pool *pool, const char *path)
{
	const bool is_device = pool->medium.kind == RPKV_MEDIUM_DEVDAX;
	const uint64_t bytes = superblock_size(&pool->layout.super);

	if (is_device && bytes > pool->medium.bytes)
		return fail(RPKV_CORRUPT,
		            "%s is smaller than the pool on it; copy its bytes to a "
		            "file, and salvage that",
		            path);

	void *base = is_device ? mmap(NULL, pool->medium.bytes, PROT_READ, MAP_SHARED,
	                              pool->medium.fd, 0)
	                       : mmap(NULL, bytes, PROT_READ, OWN_MEMORY, -1, 0);

	if (base == MAP_FAILED)
		return fail_errno("cannot map %s", path);

	int status =
		mapping_adopt(base, is_device ? pool->medium.bytes : bytes, false, &pool->mapping);

	if (status != RPKV_OK)
		return status;
	pool->layout.base = base;
	pool->layout.platform = medium_scratch_platform(&pool->medium, base);
	pool->layout.platform.prepare = is_device ? copy_device_range : allow_writes;
	status = is_device ? RPKV_OK : map_file(pool, path);
	return status == RPKV_OK ? copy_meta_slots(&pool->layout, path) : status;
}
