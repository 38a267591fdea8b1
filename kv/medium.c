#include "kv/medium.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/base/parse.h"

static void sysfs_path(const struct stat *status, const char *leaf, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "/sys/dev/char/%u:%u/%s", major(status->st_rdev),
	         minor(status->st_rdev), leaf);
}

static bool sysfs_link_contains(const struct stat *status, const char *leaf, const char *part)
{
	char link[PATH_MAX];
	char target[PATH_MAX];

	sysfs_path(status, leaf, link);
	return realpath(link, target) != NULL && strstr(target, part) != NULL;
}

static int probe_device(const struct stat *status, struct medium *medium)
{
	char path[PATH_MAX];
	char text[32] = "";

	sysfs_path(status, "size", path);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return fail_errno("cannot read %s", path);

	const ssize_t length = read(fd, text, sizeof(text) - 1);

	close(fd);
	text[strcspn(text, "\n")] = '\0';
	if (length <= 0 || parse_count(text, &medium->bytes) != RPKV_OK)
		return fail(RPKV_IO, "%s holds no size; check the device with daxctl list", path);
	medium->kind = RPKV_MEDIUM_DEVDAX;
	/* Volatile CXL memory has the same device names, but no NVDIMM bus above it. */
	medium->survives_power_loss = sysfs_link_contains(status, ".", "/ndbus");
	return RPKV_OK;
}

/* Only fsdax takes MAP_SYNC. A lack of memory says nothing either way. */
static int probe_file(const char *path, struct medium *medium)
{
	const size_t page = (size_t)getpagesize();
	void *mapping = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC,
	                     medium->fd, 0);

	if (mapping == MAP_FAILED && errno == ENOMEM)
		return fail_errno("cannot map %s", path);
	medium->kind = mapping == MAP_FAILED ? RPKV_MEDIUM_FILE : RPKV_MEDIUM_FSDAX;
	medium->survives_power_loss = true;
	if (mapping != MAP_FAILED)
		munmap(mapping, page);
	return RPKV_OK;
}

int medium_probe(int fd, const char *path, struct medium *medium)
{
	struct stat status;
	struct statfs filesystem;

	*medium = (struct medium){.fd = fd};
	if (fstat(fd, &status) != 0 || fstatfs(fd, &filesystem) != 0)
		return fail_errno("cannot examine %s", path);
	if (S_ISCHR(status.st_mode) && sysfs_link_contains(&status, "subsystem", "/dax"))
		return probe_device(&status, medium);
	if (!S_ISREG(status.st_mode))
		return fail(RPKV_CORRUPT, "%s is not a pool: name a regular file or a DAX device",
		            path);

	medium->bytes = (uint64_t)status.st_size;
	medium->sparse = (uint64_t)status.st_blocks * S_BLKSIZE < medium->bytes;
	if (filesystem.f_type != TMPFS_MAGIC && filesystem.f_type != RAMFS_MAGIC)
		return probe_file(path, medium);
	medium->kind = RPKV_MEDIUM_TMPFS;
	return RPKV_OK;
}

static int memory_write(void *context, void *target, const void *source, size_t length)
{
	(void)context;
	flush_copy(target, source, length);
	return 0;
}

static int memory_persist(void *context, const struct span *spans, size_t count)
{
	(void)context;
	for (size_t i = 0; i < count; i++)
		if (spans[i].cached)
			flush_lines(spans[i].address, spans[i].length);
	flush_fence();
	return 0;
}

static size_t page_remainder(const void *address)
{
	return (uintptr_t)address % (size_t)getpagesize();
}

static int memory_prepare(void *context, void *address, size_t length, bool unused)
{
	const size_t lead = page_remainder(address);

	(void)context;
	(void)unused;
	/* One call in place of a fault for each page. Old kernels refuse it, and fault instead. */
	madvise((uint8_t *)address - lead, length + lead, MADV_POPULATE_WRITE);
	return 0;
}

/* Not through the mapping: each sync write-protects the page again, and a store would fault. */
static int file_write(void *context, void *target, const void *source, size_t length)
{
	const struct medium *medium = context;
	const off_t start = (uint8_t *)target - medium->base;

	for (size_t done = 0; done < length;) {
		const ssize_t written = pwrite(medium->fd, (const uint8_t *)source + done,
		                               length - done, start + (off_t)done);

		if (written > 0)
			done += (size_t)written;
		else if (written == 0 || errno != EINTR)
			return written == 0 ? ENOSPC : errno;
	}
	return 0;
}

static int file_persist(void *context, const struct span *spans, size_t count)
{
	const struct medium *medium = context;
	uint64_t first = UINT64_MAX;
	uint64_t end = 0;

	for (size_t i = 0; i < count; i++) {
		const uint64_t offset = (uint64_t)((uint8_t *)spans[i].address - medium->base);

		first = min_u64(first, offset - page_remainder(spans[i].address));
		end = max_u64(end, offset + spans[i].length);
	}
	return count == 0 || msync(medium->base + first, end - first, MS_SYNC) == 0 ? 0 : errno;
}

/* A sync into blocks that were never written must also commit the file system's journal. */
static int file_prepare(void *context, void *address, size_t length, bool unused)
{
	static const uint8_t zeros[4096];
	const struct span span = {address, length, false};
	int error = 0;

	if (!unused)
		return 0;
	/* A page at a time, so that the cache holds small pages and a sync writes little. */
	for (size_t done = 0; done < length && error == 0; done += sizeof(zeros))
		error = file_write(context, (uint8_t *)address + done, zeros,
		                   min_u64(sizeof(zeros), length - done));
	return error != 0 ? error : file_persist(context, &span, 1);
}

/* For memory that is never leased to clients. */
static bool is_never_held(void *context, const void *address, size_t length)
{
	(void)context;
	(void)address;
	(void)length;
	return false;
}

static bool is_held(void *context, const void *address, size_t length)
{
	const struct medium *medium = context;
	struct flock range = {
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = (const uint8_t *)address - medium->base,
		.l_len = (off_t)length,
	};

	return fcntl(medium->fd, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

static uint64_t wall_ms(void *context)
{
	(void)context;
	return clock_wall_ms();
}

static uint64_t random_word(void *context)
{
	uint64_t word = 0;

	(void)context;
	while (word == 0) /* 0 means "none" in nonces and guards */
		random_fill(&word, sizeof(word));
	return word;
}

struct platform medium_platform(struct medium *medium, void *base)
{
	const bool file = medium->kind == RPKV_MEDIUM_FILE;

	medium->base = base;
	/* Read-ahead would gather pages into large folios, which a sync writes whole. */
	if (file)
		madvise(base, medium->bytes, MADV_RANDOM);
	return (struct platform){
		.context = medium,
		.write = file ? file_write : memory_write,
		.persist = file ? file_persist : memory_persist,
		.prepare = file ? file_prepare : memory_prepare,
		.is_held = file ? is_never_held : is_held,
		.wall_ms = wall_ms,
		.random = random_word,
	};
}

struct platform medium_scratch_platform(struct medium *medium)
{
	return (struct platform){medium,        memory_write, memory_persist, memory_prepare,
	                         is_never_held, wall_ms,      random_word};
}
