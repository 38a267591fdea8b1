/* A pool so small that copying it is cheap, and that a short history fills it many times. */
#ifndef TESTS_SIM_SMALL_POOL_H
#define TESTS_SIM_SMALL_POOL_H

#include "kv/format/layout.h"

#define SMALL_SEGMENTS 20
#define SMALL_SEGMENT_BYTES (4 * KIB)
#define SMALL_MAX_VALUE 700
#define SMALL_ROOT_BYTES (5 * PAGE_BYTES)
#define SMALL_LOG_START (SMALL_ROOT_BYTES + 2 * PAGE_BYTES) /* behind the mirror */
#define SMALL_POOL_BYTES (SMALL_LOG_START + SMALL_SEGMENTS * SMALL_SEGMENT_BYTES)

/* Ready for layout_format. */
static inline struct layout small_layout(uint8_t *base, struct platform platform)
{
	return (struct layout){
		.base = base,
		.super = {.extent_count = 1,
	                  .pool_bytes = SMALL_POOL_BYTES,
	                  .max_value = SMALL_MAX_VALUE,
	                  .segment_bytes = SMALL_SEGMENT_BYTES,
	                  .segment_count = SMALL_SEGMENTS,
	                  .mirror_offset = SMALL_ROOT_BYTES,
	                  .extents = {{SMALL_LOG_START, SMALL_SEGMENTS, 0}}},
		.platform = platform,
	};
}

#endif
