#include "tools/kvbench/wire/scratch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/flush.h"
#include "tools/common/program.h"

#define DEFAULT_HUGE_BYTES (64 * MIB)
#define DEVICE_HEADER_BYTES (2 * MIB)

/* A file in memory, since shm:// hands its clients a descriptor. */
static int open_memory(struct wire_scratch *scratch, bool huge, uint64_t bytes)
{
	struct medium *medium = &scratch->pool.medium;
	const char *remedy = huge ? "reserve huge pages with sysctl vm.nr_hugepages, "
	                            "or give a smaller --size"
	                          : "give a smaller --size";
	void *base = MAP_FAILED;
	struct stat file;

	if (bytes == 0)
		bytes = huge ? DEFAULT_HUGE_BYTES : RPKV_DEFAULT_POOL_SIZE;
	medium->kind = RPKV_MEDIUM_TMPFS;
	medium->fd = memfd_create("kvbench-wire", MFD_CLOEXEC | (huge ? MFD_HUGETLB : 0));
	if (medium->fd >= 0 && fstat(medium->fd, &file) == 0) {
		medium->bytes = align_up(bytes, (uint64_t)file.st_blksize);
		if (ftruncate(medium->fd, (off_t)medium->bytes) == 0)
			base = mmap(NULL, medium->bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
			            medium->fd, 0);
	}
	if (base == MAP_FAILED)
		return fail_errno("cannot map %" PRIu64 " bytes of scratch memory; %s", bytes,
		                  remedy);
	scratch->medium_name = huge ? "huge" : "dram";
	scratch->pool.layout.platform = medium_platform(medium, base);
	scratch->end = medium->bytes;
	return RPKV_OK;
}

/* The pool is marked incomplete and never published, so nothing takes it for a store. */
static int open_pool(struct wire_scratch *scratch, const char *path, uint64_t bytes)
{
	struct pool *pool = &scratch->pool;

	if (strncmp(path, "/dev/dax", strlen("/dev/dax")) == 0 && access(path, F_OK) != 0)
		return fail(RPKV_IO, "there is no device %s; list the DAX devices with daxctl list",
		            shown(path));

	const int status =
		pool_draft(path, (struct create_options){.pool_bytes = bytes}, true, pool);

	if (status != RPKV_OK)
		return status;
	/* Without a name, not even a killed listener leaves the file behind. */
	if (pool->draft_path[0] != '\0' && unlink(pool->draft_path) == 0)
		pool->draft_path[0] = '\0';

	const struct superblock *super = &pool->layout.super;

	scratch->path = path;
	scratch->medium_name = medium_name(pool->medium.kind);
	scratch->start = super->extents[0].offset;
	scratch->end = scratch->start + (uint64_t)super->extents[0].segments * super->segment_bytes;
	return RPKV_OK;
}

int wire_scratch_open(struct wire_scratch *scratch, const char *target, uint64_t bytes)
{
	const bool huge = strcmp(target, "huge") == 0;
	struct address address;

	*scratch = (struct wire_scratch){.pool.medium.fd = -1};
	if (huge || strcmp(target, "dram") == 0) {
		const int status = open_memory(scratch, huge, bytes);

		if (status != RPKV_OK)
			wire_scratch_close(scratch);
		return status;
	}
	if (parse_address(target, &address) != RPKV_OK || address.scheme != SCHEME_PATH)
		return fail(RPKV_INVALID, "--scratch takes dram, huge or a path, not '%s'",
		            shown(target));
	return open_pool(scratch, target, bytes);
}

/* Leaves the device free, as it was found. It follows pool_close, which writes the header. */
static void clear_device(const char *path, uint64_t bytes)
{
	const int fd = open(path, O_RDWR | O_CLOEXEC);
	void *base = MAP_FAILED;

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base != MAP_FAILED) {
		memset(base, 0, DEVICE_HEADER_BYTES);
		flush_lines(base, DEVICE_HEADER_BYTES);
		flush_fence();
		munmap(base, bytes);
	} else {
		program_say("cannot clear the scratch pool; run: daxio -z -o %s", shown(path));
	}
	if (fd >= 0)
		close(fd);
}

void wire_scratch_close(struct wire_scratch *scratch)
{
	const struct medium medium = scratch->pool.medium;

	if (scratch->path != NULL) {
		pool_close(&scratch->pool);
		if (medium.kind == RPKV_MEDIUM_DEVDAX)
			clear_device(scratch->path, medium.bytes);
		return;
	}
	if (medium.base != NULL)
		munmap(medium.base, medium.bytes);
	if (medium.fd >= 0)
		close(medium.fd);
}

/* Takes the first gap that is large enough. */
static bool place(struct wire_scratch *scratch, uint64_t length, struct wire_slice *slice)
{
	const struct medium *medium = &scratch->pool.medium;
	struct wire_slice *before = NULL;
	struct wire_slice *other;
	uint64_t offset = scratch->start;

	LIST_FOREACH (other, &scratch->slices, entry) {
		if (other->region.file_offset - offset >= length)
			break;
		offset = align_up(other->region.file_offset + other->region.length, PAGE_BYTES);
		before = other;
	}
	if (length > scratch->end - offset)
		return false;
	slice->region = (struct region){.base = medium->base + offset,
	                                .length = length,
	                                .persistent = medium->kind == RPKV_MEDIUM_FSDAX ||
	                                              medium->kind == RPKV_MEDIUM_DEVDAX,
	                                .fd = medium->fd,
	                                .file_bytes = medium->bytes,
	                                .file_offset = offset};
	if (before == NULL)
		LIST_INSERT_HEAD(&scratch->slices, slice, entry);
	else
		LIST_INSERT_AFTER(before, slice, entry);
	return true;
}

/* The run then meets no missing page or unwritten block, and a read has something to check. */
static int fill(const struct platform *platform, const struct region *region)
{
	const struct span all = {region->base, region->length, false};
	uint64_t page[PAGE_BYTES / sizeof(uint64_t)];
	int error = 0;

	random_fill(page, sizeof(page));
	for (uint64_t done = 0; done < region->length && error == 0; done += sizeof(page)) {
		page[0]++;
		error = platform->write(platform->context, (uint8_t *)region->base + done, page,
		                        min_u64(sizeof(page), region->length - done));
	}
	errno = error != 0 ? error : platform->persist(platform->context, &all, 1);
	return errno == 0 ? RPKV_OK : fail_errno("cannot write the scratch pool");
}

int wire_scratch_take(struct wire_scratch *scratch, uint64_t length, struct wire_slice *slice)
{
	lock_acquire(&scratch->lock);

	const bool placed = place(scratch, length, slice);

	lock_release(&scratch->lock);
	if (!placed)
		return fail(RPKV_FULL,
		            "its scratch memory has no %" PRIu64 " bytes free; give the listener a "
		            "larger --size, or use a smaller --span or fewer threads",
		            length);
	return fill(&scratch->pool.layout.platform, &slice->region);
}

void wire_scratch_return(struct wire_scratch *scratch, struct wire_slice *slice)
{
	struct wire_slice *placed;

	lock_acquire(&scratch->lock);
	LIST_FOREACH (placed, &scratch->slices, entry)
		if (placed == slice)
			break;
	if (placed != NULL)
		LIST_REMOVE(slice, entry);
	lock_release(&scratch->lock);
}
