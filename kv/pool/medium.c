#include "kv/pool/medium.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/flush.h"
#include "kv/pool/growth.h"

/* From Linux 6.1, which Debian 12's C library does not know yet. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* The kernel cuts one request to the device's read-ahead, of which this is the default. */
#define READ_AHEAD_PIECE (128 * KIB)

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

static off_t file_offset_of(const struct medium *medium, const void *address)
{
	return (const uint8_t *)address - growth_base_of(medium, address);
}

/* Not through the mapping: each sync write-protects the page again, and a store would fault. */
static int file_write(void *context, void *target, const void *source, size_t length)
{
	const struct medium *medium = context;
	const off_t start = file_offset_of(medium, target);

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
	uint8_t *base = NULL; /* of a mapping that reaches the end */

	for (size_t i = 0; i < count; i++) {
		const uint64_t offset = (uint64_t)file_offset_of(medium, spans[i].address);

		first = min_u64(first, offset - page_remainder(spans[i].address));
		if (offset + spans[i].length >= end) {
			end = offset + spans[i].length;
			base = (uint8_t *)spans[i].address - offset;
		}
	}
	return count == 0 || msync(base + first, end - first, MS_SYNC) == 0 ? 0 : errno;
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

/* Unlike the read-ahead that a fault starts, this fills the cache with small pages. */
static void file_read_ahead(void *context, const void *address, size_t length)
{
	const struct medium *medium = context;
	const off_t start = file_offset_of(medium, address);

	for (size_t done = 0; done < length; done += READ_AHEAD_PIECE)
		posix_fadvise(medium->fd, start + (off_t)done,
		              (off_t)min_u64(length - done, READ_AHEAD_PIECE), POSIX_FADV_WILLNEED);
}

/* For memory that is never leased to clients. */
static bool is_never_client_locked(void *context, const void *address, size_t length)
{
	(void)context;
	(void)address;
	(void)length;
	return false;
}

static bool is_client_locked(void *context, const void *address, size_t length)
{
	const struct medium *medium = context;
	struct flock range = {
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = file_offset_of(medium, address),
		.l_len = (off_t)length,
	};

	return fcntl(medium->fd, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

static uint64_t wall_ms(void *context)
{
	(void)context;
	return clock_wall_ms();
}

static uint64_t steady_ms(void *context)
{
	(void)context;
	return clock_now_ns() / NS_PER_MS;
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
		.is_client_locked = file ? is_never_client_locked : is_client_locked,
		.wall_ms = wall_ms,
		.steady_ms = steady_ms,
		.random = random_word,
		.read_ahead = file ? file_read_ahead : NULL,
		.begin_growth = medium->kind == RPKV_MEDIUM_DEVDAX ? NULL : growth_begin,
		.allocate = growth_allocate,
		.end_growth = growth_end,
		.writes_memory = !file,
		.persists_slowly = file,
	};
}

void medium_use_huge_pages(const struct medium *medium)
{
	if (medium->kind == RPKV_MEDIUM_TMPFS)
		madvise(medium->base, medium->bytes, MADV_COLLAPSE);
}

struct platform medium_scratch_platform(struct medium *medium, void *base)
{
	medium->base = base;
	return (struct platform){
		.context = medium,
		.write = memory_write,
		.persist = memory_persist,
		.is_client_locked = is_never_client_locked,
		.wall_ms = wall_ms,
		.steady_ms = steady_ms,
		.random = random_word,
		.read_ahead = medium->kind == RPKV_MEDIUM_FILE ? file_read_ahead : NULL,
		.writes_memory = true,
	};
}
