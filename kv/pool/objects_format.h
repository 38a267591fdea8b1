/*
 * What rpkv knows of libpmemobj's pool format 6, which its headers do not publish. The offsets hold
 * only for pages of 4 KiB, so page_sizes_check comes before any use of them.
 */
#ifndef KV_POOL_OBJECTS_FORMAT_H
#define KV_POOL_OBJECTS_FORMAT_H

#include <stdint.h>

#include "kv/machine/pages.h"

/* The second page has its run id, its statistics and its state in memory. The lanes follow. */
#define OBJECTS_RUNTIME_OFFSET SUPPORTED_PAGE_BYTES
#define OBJECTS_DESCRIPTION_BYTES 2048 /* at its front, ending in their checksum */
#define OBJECTS_HEAP_SIZE_OFFSET (OBJECTS_RUNTIME_OFFSET + 2080)
#define OBJECTS_LANES_OFFSET (2 * SUPPORTED_PAGE_BYTES)

/* The feature by which it compares the shutdown record with the hardware at each open. */
#define OBJECTS_CHECKS_SHUTDOWN UINT32_C(4)

struct shutdown_record {
	uint64_t unsafe_shutdowns; /* the NVDIMMs' count when the pool was last opened */
	uint64_t device_id;        /* 0 if the pool was not on NVDIMMs */
	uint8_t left_open;
	uint8_t reserved[39];
	uint64_t checksum;
};

struct objects_header {
	char signature[8];
	uint32_t format;
	uint32_t optional_features;
	uint32_t required_features;
	uint8_t other_summed[2028];
	uint8_t unused[1976]; /* the checksum takes all from here on as zeros */
	struct shutdown_record shutdown;
	uint64_t checksum;
};

_Static_assert(sizeof(struct objects_header) == OBJECTS_RUNTIME_OFFSET, "stored layout");

#endif
