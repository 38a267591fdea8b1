/* How bytes become durable on each medium. */
#ifndef KV_MEDIUM_H
#define KV_MEDIUM_H

#include "kv/base/probe.h"
#include "kv/platform.h"

/* `medium` must outlive the platform, and stay in place. */
struct platform medium_platform(struct medium *medium, void *base);

/* For a private mapping, which has nothing to make durable. The caller adds `prepare`. */
struct platform medium_scratch_platform(struct medium *medium);

#endif
