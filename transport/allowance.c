#include "transport/allowance.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

static _Atomic uint64_t taken_bytes;

/*
 * Whether the process has CAP_IPC_LOCK where it counts: capget would also report a container's,
 * which lifts nothing. So this asks to lock more than the limit, of pages that never exist.
 */
static bool may_exceed(uint64_t limit)
{
	const size_t length = limit + MIB;
	void *range = mmap(NULL, length, PROT_NONE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);

	if (range == MAP_FAILED)
		return false;
	munmap(range, length);
	return true;
}

int allowance_take(size_t bytes)
{
	const uint64_t others = atomic_fetch_add(&taken_bytes, bytes);
	struct rlimit limit = {0};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (others + bytes <= limit.rlim_cur / 2 || may_exceed(limit.rlim_cur))
		return RPKV_OK;
	allowance_return(bytes);
	return fail(RPKV_BUSY,
	            "one-sided access may pin half of the %" PRIu64 " KiB of locked memory, and "
	            "needs %" PRIu64 " KiB; " LOCKED_MEMORY_REMEDY,
	            (uint64_t)(limit.rlim_cur / KIB), (others + bytes) / KIB);
}

void allowance_return(size_t bytes)
{
	atomic_fetch_sub(&taken_bytes, bytes);
}
