#include "kv/pool/growth.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/wait.h"

/* A zone of libpmemobj's heap: 65,528 chunks, and their headers. The first begins within 8 MiB. */
#define ZONE_BYTES (65528 * 256 * KIB + 512 * KIB)
#define HEAP_BEGINS_WITHIN (8 * MIB)

bool growth_hides_from_libpmemobj(uint64_t first_bytes, uint64_t file_bytes)
{
	return file_bytes > first_bytes &&
	       file_bytes / ZONE_BYTES > (first_bytes - HEAP_BEGINS_WITHIN) / ZONE_BYTES;
}

int growth_map(const struct medium *medium, uint64_t bytes, struct mapping **mapping)
{
	/* On fsdax, only a synchronous mapping makes a flush of cache lines durable. */
	const int flags =
		medium->kind == RPKV_MEDIUM_FSDAX ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, medium->fd, 0);

	if (base == MAP_FAILED)
		return fail_errno("cannot map a pool of %" PRIu64 "M", bytes / MIB);
	/* As for the first mapping: a sync would write large folios whole. */
	if (medium->kind == RPKV_MEDIUM_FILE)
		madvise(base, bytes, MADV_RANDOM);
	return mapping_adopt(base, bytes, false, mapping);
}

/* Beforehand, since filling a file system even for a moment can harm its other users. */
static int check_room(const struct medium *medium, uint64_t bytes)
{
	struct statvfs volume;
	struct stat file;
	struct rlimit limit;

	/* Past this limit the kernel sends a signal that ends the process. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
		return fail(RPKV_IO,
		            "the process that holds the pool may make no file of %" PRIu64
		            "M; raise its ulimit -f",
		            bytes / MIB);
	if (fstatvfs(medium->fd, &volume) != 0 || fstat(medium->fd, &file) != 0)
		return fail_errno("cannot examine the pool's file system");

	const uint64_t needed = bytes - min_u64((uint64_t)file.st_size, bytes);
	const uint64_t available = volume.f_bavail * volume.f_frsize;

	if (volume.f_blocks != 0 && needed > available)
		return fail(RPKV_IO,
		            "growing the pool takes %" PRIu64
		            "M more, and its file system has %" PRIu64
		            "M free; make room there, or give a smaller size",
		            align_up(needed, MIB) / MIB, available / MIB);
	return RPKV_OK;
}

int growth_begin(void *context, uint64_t first_bytes, uint64_t bytes, uint8_t **base)
{
	struct medium *medium = context;
	struct mapping *mapping = NULL;

	if (medium->kind == RPKV_MEDIUM_FSDAX && growth_hides_from_libpmemobj(first_bytes, bytes))
		return fail(
			RPKV_UNSUPPORTED,
			"on fsdax this pool grows only to %" PRIu64
			"M, since beyond that libpmemobj "
			"could not check it for unsafe shutdowns; use kvcli copy DEST --size SIZE",
			(((first_bytes - HEAP_BEGINS_WITHIN) / ZONE_BYTES + 1) * ZONE_BYTES - 1) /
				MIB);

	int status = check_room(medium, bytes);

	if (status != RPKV_OK)
		return status;
	forks_hold();
	status = growth_map(medium, bytes, &mapping);
	forks_resume();
	if (status != RPKV_OK)
		return status;
	mapping->earlier = atomic_load(&medium->later_mappings);
	atomic_store(&medium->later_mappings, mapping);
	*base = mapping->base;
	return RPKV_OK;
}

int growth_allocate(void *context, uint64_t offset, uint64_t length)
{
	const struct medium *medium = context;
	int error;

	do
		error = posix_fallocate(medium->fd, (off_t)offset, (off_t)length);
	while (error == EINTR);
	return error;
}

int growth_end(void *context, uint64_t bytes)
{
	struct medium *medium = context;

	if (ftruncate(medium->fd, (off_t)bytes) != 0 || fsync(medium->fd) != 0)
		return errno;
	atomic_store(&medium->grown_bytes, bytes);
	return 0;
}

uint8_t *growth_base_of(const struct medium *medium, const void *address)
{
	for (const struct mapping *mapping = atomic_load(&medium->later_mappings); mapping != NULL;
	     mapping = mapping->earlier)
		if ((uintptr_t)address - (uintptr_t)mapping->base < mapping->bytes)
			return mapping->base;
	return medium->base;
}
