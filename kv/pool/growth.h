/*
 * Lengthening an open pool's file. Nothing that is mapped may move, so each growth maps the whole
 * file anew, and the earlier mappings stay. They all show the same bytes.
 */
#ifndef KV_POOL_GROWTH_H
#define KV_POOL_GROWTH_H

#include "kv/machine/medium_kind.h"
#include "kv/pool/mapping.h"

/* The platform's calls. Their context is a struct medium. */
int growth_begin(void *context, uint64_t first_bytes, uint64_t bytes, uint8_t **base);
int growth_allocate(void *context, uint64_t offset, uint64_t length);
int growth_end(void *context, uint64_t bytes);

/* Without libpmemobj. The caller holds forks. */
int growth_map(const struct medium *medium, uint64_t bytes, struct mapping **mapping);

/*
 * libpmemobj reckons the zones of its heap from the file's length, and would write into any that it
 * newly found there. So it must not see a file that has grown past its last zone.
 */
bool growth_hides_from_libpmemobj(uint64_t first_bytes, uint64_t file_bytes);

/* The start of the mapping that holds this address. */
uint8_t *growth_base_of(const struct medium *medium, const void *address);

#endif
