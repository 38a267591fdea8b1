/*
 * An NVDIMM counts the losses of power in which it could not save what was flushed to it, and
 * libpmemobj can refuse a pool that was open during one. That check is a feature in the pool's
 * header. It must be off where there is no counter, since PMDK 2.1 refuses the pool otherwise. A
 * pool can move, so it is made without the feature, and each open fits that to the hardware.
 */
#ifndef KV_POOL_SHUTDOWN_CHECK_H
#define KV_POOL_SHUTDOWN_CHECK_H

#include <sys/types.h>

#include "kv/machine/shutdown_counter.h"

/* This is pmemobj_create, with the check off. */
struct pmemobjpool *shutdown_check_create_without(const char *path, const char *layout,
                                                  uint64_t bytes, mode_t mode);

/* Call it before pmemobj_open, while holding the pool's lock. `base` maps the pool for reading. */
int shutdown_check_fit(const uint8_t *base, const struct medium *medium,
                       enum shutdown_counter counter, const char *path);

/* Whether pmemobj_open's message says that the check failed. Its errno is that of any damage. */
bool shutdown_check_has_failed(const char *message);

/* Returns RPKV_CORRUPT, with the remedies. */
int shutdown_check_fail(const char *path);

/* Whether the header's checksums hold, with the check on or off. */
bool objects_header_is_intact(const uint8_t *base);

/* Whether the pool was left open under the check, which only an open for writing makes. */
bool shutdown_check_is_pending(const uint8_t *base);

#endif
