#include "transport/allowance.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

static _Atomic uint64_t taken_bytes;

int allowance_take(size_t bytes)
{
	if (bytes == 0)
		return RPKV_OK;

	const uint64_t others = atomic_fetch_add(&taken_bytes, bytes);
	const uint64_t limit = locked_limit();

	if (others + bytes <= limit / 2 || locked_may_exceed(limit))
		return RPKV_OK;
	allowance_return(bytes);
	return fail(RPKV_BUSY,
	            "one-sided access may pin half of the %" PRIu64 " KiB of locked memory, and "
	            "needs %" PRIu64 " KiB; " LOCKED_MEMORY_REMEDY,
	            limit / KIB, (others + bytes) / KIB);
}

void allowance_return(size_t bytes)
{
	atomic_fetch_sub(&taken_bytes, bytes);
}

bool region_is_paged_on_demand(const struct region *region)
{
	struct stat file;

	return region->persistent && fstat(region->fd, &file) == 0 && S_ISREG(file.st_mode);
}
