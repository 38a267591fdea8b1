/*
 * A pool's mapping, and libpmemobj's hold on it, from opening to closing.
 *
 * libpmemobj keeps its pointers in the pool's own second page, and its lock alive through the
 * mapping. So wherever the file may no longer be ours, in a forked child or after it was cut or
 * overwritten, memory takes the mapping's place, with that page as it was.
 */
#ifndef KV_POOL_MAPPING_H
#define KV_POOL_MAPPING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "kv/machine/pages.h"

struct mapping {
	uint8_t *base;
	uint64_t bytes;
	uint64_t file_bytes; /* how much of it, from the front, is still the file */
	uint32_t generation;
	bool is_objects;         /* libpmemobj made it */
	struct mapping *earlier; /* among those that growth has made of one file */
	LIST_ENTRY(mapping) link;
	uint8_t runtime_page[SUPPORTED_PAGE_BYTES];
};

/*
 * Before libpmemobj opens or makes a pool of this size. It fails if the process lacks what that
 * takes, since libpmemobj would call the lack damage, or crash.
 */
int mapping_prepare_for_objects(uint64_t bytes, const char *path);

/* Takes over a mapping, also on failure. The caller has held forks since it was made. */
int mapping_adopt(void *base, uint64_t bytes, bool is_objects, struct mapping **mapping);

/* Puts zeros of this process's own in the place of all from `offset` on. */
void mapping_cut_off(struct mapping *mapping, uint64_t offset);

/* Takes NULL. */
void mapping_close(struct mapping *mapping);

/* Frees those that this process inherited. It touches no file. */
void mappings_close_inherited(void);

#endif
