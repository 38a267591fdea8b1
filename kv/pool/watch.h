/* Noticing what others have done to the file of an open pool. */
#ifndef KV_POOL_WATCH_H
#define KV_POOL_WATCH_H

#include "kv/pool/pool.h"

/*
 * Returns 0, or one of the POOL_WAS causes. What the file has lost, or all of one that now holds
 * other bytes, is zeros in the mapping afterwards, so that touching it raises no SIGBUS and changes
 * no file. `epoch` is the one that the engine has stored in the runtime info.
 */
int pool_check_file(struct pool *pool, uint64_t epoch);

/* After a check that found nothing: from now on, any copy made before counts as other bytes. */
void pool_beat(struct pool *pool);

enum pool_naming {
	POOL_AT_ITS_PATH,
	POOL_MOVED,    /* nothing is at the path */
	POOL_DISPLACED /* another file is */
};

enum pool_naming pool_check_path(const struct pool *pool, const char *path);

#endif
