/* How bytes become durable on each medium. */
#ifndef KV_POOL_MEDIUM_H
#define KV_POOL_MEDIUM_H

#include "kv/format/platform.h"
#include "kv/machine/medium_kind.h"

/* `medium` must outlive the platform, and stay in place. */
struct platform medium_platform(struct medium *medium, void *base);

/* For a new pool, after medium_platform. It lasts as long as the file, and may do nothing. */
void medium_use_huge_pages(const struct medium *medium);

/* For a private mapping, which has nothing to make durable. The caller adds `prepare`. */
struct platform medium_scratch_platform(struct medium *medium, void *base);

#endif
