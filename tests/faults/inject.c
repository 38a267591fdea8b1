#include "tests/faults/inject.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "tests/support/wrap.h"
#include "transport/shm/shm.h"
#include "transport/transport.h"

/* Each failure ages the clock, so that a caller who keeps retrying soon meets its deadline. */
#define FAILURE_TAKES_NS (500 * NS_PER_MS)

static struct fault plan;
static atomic_bool armed;
static atomic_uint calls;
static atomic_bool pretends_disk;
static _Atomic uint64_t skipped_ns;
static _Atomic int64_t blocks;
static _Atomic int64_t mapped_bytes;

void inject_begin(struct fault fault)
{
	plan = fault;
	calls = 0;
	armed = true;
}

bool inject_has_struck(void)
{
	return calls >= plan.nth;
}

void inject_end(void)
{
	armed = false;
}

void inject_disk(bool pretend)
{
	pretends_disk = pretend;
}

void inject_time(uint64_t ns)
{
	skipped_ns += ns;
}

struct holdings holdings_now(void)
{
	struct holdings holdings = {blocks, mapped_bytes, 0};
	DIR *folder = opendir("/proc/self/fd");

	if (folder == NULL)
		abort();
	while (readdir(folder) != NULL)
		holdings.descriptors++;
	closedir(folder);
	return holdings;
}

static bool strikes(enum fault_kind kind)
{
	static const int causes[] = {[FAULT_ALLOCATION] = ENOMEM,
	                             [FAULT_SYNC] = EIO,
	                             [FAULT_REGISTRATION] = ENOMEM,
	                             [FAULT_SEND] = ECONNRESET};

	if (!armed || plan.kind != kind)
		return false;

	const uint32_t call = ++calls;

	if (call < plan.nth || (call > plan.nth && !plan.lasting))
		return false;
	inject_time(FAILURE_TAKES_NS);
	errno = causes[kind];
	return true;
}

static void *counted(void *block)
{
	blocks += block != NULL;
	return block;
}

WRAP(void *, malloc, size_t size)
{
	return strikes(FAULT_ALLOCATION) ? NULL : counted(REAL(malloc)(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
	return strikes(FAULT_ALLOCATION) ? NULL : counted(REAL(calloc)(count, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
	if (strikes(FAULT_ALLOCATION))
		return NULL;
	return block == NULL ? counted(REAL(realloc)(NULL, size)) : REAL(realloc)(block, size);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
	return strikes(FAULT_ALLOCATION) ? NULL : counted(REAL(aligned_alloc)(alignment, size));
}

/* getline allocates inside the C library. When optimising, its header calls the second name. */
WRAP(ssize_t, __getdelim, char **line, size_t *capacity, int delimiter, FILE *file)
{
	const bool had_block = *line != NULL;
	const ssize_t length =
		strikes(FAULT_ALLOCATION) ? -1 : REAL(__getdelim)(line, capacity, delimiter, file);

	if (!had_block)
		counted(*line);
	return length;
}

WRAP(ssize_t, getline, char **line, size_t *capacity, FILE *file)
{
	return wrap___getdelim(line, capacity, '\n', file);
}

WRAP(void, free, void *block)
{
	blocks -= block != NULL;
	REAL(free)(block);
}

static int64_t whole_pages(size_t length)
{
	return (int64_t)align_up(length, (uint64_t)getpagesize());
}

WRAP(void *, mmap, void *address, size_t length, int access, int flags, int fd, off_t offset)
{
	if (strikes(FAULT_ALLOCATION))
		return MAP_FAILED;

	void *mapping = REAL(mmap)(address, length, access, flags, fd, offset);

	if (mapping != MAP_FAILED && !(flags & MAP_FIXED))
		mapped_bytes += whole_pages(length);
	return mapping;
}

WRAP(int, munmap, void *address, size_t length)
{
	const int result = REAL(munmap)(address, length);

	if (result == 0)
		mapped_bytes -= whole_pages(length);
	return result;
}

WRAP(int, msync, void *address, size_t length, int flags)
{
	return strikes(FAULT_SYNC) ? -1 : REAL(msync)(address, length, flags);
}

WRAP(int, fsync, int fd)
{
	return strikes(FAULT_SYNC) ? -1 : REAL(fsync)(fd);
}

WRAP(ssize_t, pwrite, int fd, const void *bytes, size_t length, off_t offset)
{
	static _Thread_local const void *last_bytes;
	static _Thread_local off_t last_end;
	/* Zeroing a segment repeats one write hundreds of times, which counts as one. */
	const bool repeats = bytes == last_bytes && offset == last_end && length == 4 * KIB;

	last_bytes = bytes;
	last_end = offset + (off_t)length;
	return !repeats && strikes(FAULT_SYNC) ? -1 : REAL(pwrite)(fd, bytes, length, offset);
}

WRAP(ssize_t, send, int fd, const void *bytes, size_t length, int flags)
{
	return strikes(FAULT_SEND) ? -1 : REAL(send)(fd, bytes, length, flags);
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	return strikes(FAULT_SEND) ? -1 : REAL(sendmsg)(fd, message, flags);
}

WRAP(int, fstatfs, int fd, struct statfs *system)
{
	const int result = REAL(fstatfs)(fd, system);

	if (pretends_disk)
		system->f_type = EXT4_SUPER_MAGIC;
	return result;
}

WRAP(uint64_t, clock_now_ns, void)
{
	return REAL(clock_now_ns)() + skipped_ns;
}

/* shm:// sends and registers without a system call, so its own functions are replaced. */
static struct transport faulty_shm;
static struct one_sided faulty_access;

static int fail_registration(void)
{
	return fail(RPKV_BUSY, "no memory can be registered now");
}

static int faulty_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	return strikes(FAULT_REGISTRATION)
	               ? fail_registration()
	               : shm_transport.one_sided->expose(listener, region, exposure);
}

static int faulty_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	return strikes(FAULT_REGISTRATION) ? fail_registration()
	                                   : shm_transport.one_sided->grant(link, exposure, key);
}

static int faulty_attach(struct link *link, const struct region_key *key, struct window **window)
{
	return strikes(FAULT_REGISTRATION) ? fail_registration()
	                                   : shm_transport.one_sided->attach(link, key, window);
}

static int faulty_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	*sent = 0;
	return strikes(FAULT_SEND) ? fail_errno("cannot send")
	                           : shm_transport.send(link, bytes, length, sent);
}

static int faulty_listen(const struct address *address, struct gate *gate,
                         struct listener **listener)
{
	const int status = shm_transport.listen(address, gate, listener);

	if (status == RPKV_OK)
		(*listener)->transport = &faulty_shm;
	return status;
}

static int faulty_accept(struct listener *listener, struct link **link)
{
	const int status = shm_transport.accept(listener, link);

	if (status == RPKV_OK)
		(*link)->transport = &faulty_shm;
	return status;
}

static int faulty_connect(const struct address *address, const struct secret *secret,
                          uint32_t attempt, struct link **link)
{
	const int status = shm_transport.connect(address, secret, attempt, link);

	if (status == RPKV_OK)
		(*link)->transport = &faulty_shm;
	return status;
}

__attribute__((constructor)) static void make_faulty_shm(void)
{
	faulty_access = *shm_transport.one_sided;
	faulty_access.expose = faulty_expose;
	faulty_access.grant = faulty_grant;
	faulty_access.attach = faulty_attach;
	faulty_shm = shm_transport;
	faulty_shm.one_sided = &faulty_access;
	faulty_shm.send = faulty_send;
	faulty_shm.listen = faulty_listen;
	faulty_shm.accept = faulty_accept;
	faulty_shm.connect = faulty_connect;
}

WRAP(int, transport_find, enum scheme scheme, const struct transport **transport)
{
	if (scheme != SCHEME_SHM)
		return REAL(transport_find)(scheme, transport);
	*transport = &faulty_shm;
	return RPKV_OK;
}
