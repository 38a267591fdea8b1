#include "kv/machine/locked.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "kv/base/bytes.h"

uint64_t locked_limit(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

/*
 * capget would also report a container's capability, which lifts nothing. So this asks to lock
 * more than the limit, of pages that never exist.
 */
bool locked_may_exceed(uint64_t limit)
{
	const size_t length = limit + MIB;
	void *range = mmap(NULL, length, PROT_NONE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);

	if (range == MAP_FAILED)
		return false;
	munmap(range, length);
	return true;
}
