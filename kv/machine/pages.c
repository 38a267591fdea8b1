#include "kv/machine/pages.h"

#include <inttypes.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

/* This is PMDK's PMEM_PAGESIZE, which it does not publish. */
#if defined(__PPC64__)
#define LIBPMEMOBJ_PAGE_BYTES (64 * KIB)
#elif defined(__loongarch64)
#define LIBPMEMOBJ_PAGE_BYTES (16 * KIB)
#else
#define LIBPMEMOBJ_PAGE_BYTES (4 * KIB)
#endif

struct page_sizes page_sizes_here(void)
{
	return (struct page_sizes){(uint64_t)getpagesize(), LIBPMEMOBJ_PAGE_BYTES};
}

int page_sizes_check(struct page_sizes sizes)
{
	/* The heap's checksum would take in bytes that libpmemobj changes at each open. */
	if (sizes.libpmemobj != SUPPORTED_PAGE_BYTES)
		return fail(RPKV_UNSUPPORTED,
		            "on this architecture libpmemobj lays a pool out in pages of %" PRIu64
		            " KiB, and rpkv knows only those of 4 KiB; keep the pool on an x86-64 "
		            "machine, and use its server's address here",
		            sizes.libpmemobj / KIB);
	/* libpmemobj's header would share a page with the state that disk_guard_detach unmaps. */
	if (sizes.kernel != SUPPORTED_PAGE_BYTES)
		return fail(
			RPKV_UNSUPPORTED,
			"this kernel has pages of %" PRIu64
			" KiB, and a pool needs those of 4 KiB; boot a kernel with 4 KiB pages, "
			"or keep the pool on another machine and use its server's address here",
			sizes.kernel / KIB);
	return RPKV_OK;
}
