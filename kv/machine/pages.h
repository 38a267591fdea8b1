/* Whether this machine's pages are those that a pool is laid out for. */
#ifndef KV_MACHINE_PAGES_H
#define KV_MACHINE_PAGES_H

#include <stdint.h>

#define SUPPORTED_PAGE_BYTES UINT64_C(4096)

struct page_sizes {
	uint64_t kernel;
	uint64_t libpmemobj; /* the unit of its layout, which is fixed for each architecture */
};

struct page_sizes page_sizes_here(void);

/* RPKV_UNSUPPORTED, as "cause; remedy", if no pool can be made or opened with such pages. */
int page_sizes_check(struct page_sizes sizes);

#endif
