/*
 * Mapping a pool that must not change. Recovery runs as usual, but each page that it writes becomes
 * a copy of this process's own.
 */
#ifndef KV_POOL_PRIVATE_COPY_H
#define KV_POOL_PRIVATE_COPY_H

#include "kv/pool/pool.h"

/* Gives the pool its mapping and platform, once its superblock is known. A cut-off end is zeros. */
int private_copy_map(struct pool *pool, const char *path);

#endif
