/* A pool's file: making it, locking it and mapping it, through libpmemobj. */
#ifndef KV_POOL_H
#define KV_POOL_H

#include <errno.h>
#include <limits.h>

#include "kv/base/error.h"
#include "kv/layout.h"
#include "kv/medium.h"

#define POOL_LAYOUT_NAME "rpkv"

/* Stays in place while it is open. */
struct pool {
	struct layout layout;
	struct medium medium;
	struct pmemobjpool *objects;
	bool salvaging; /* the mapping is a private one, and libpmemobj has no part in it */
	char draft_path[PATH_MAX]; /* of a new file, until pool_publish names it */
};

struct pool_wishes {
	uint64_t pool_bytes; /* 0: the default, or the whole device */
	uint64_t max_value;  /* 0: the default */
	/* A pool that would be refused for these is not made. */
	bool needs_apm;
	bool needs_power_loss;
};

/*
 * Makes a pool and leaves it open. A file appears at `path` only with pool_publish; closing first
 * removes it. RPKV_BUSY if something is there already.
 */
int pool_draft(const char *path, struct pool_wishes wishes, bool incomplete, struct pool *pool);
int pool_publish(struct pool *pool, const char *path);

/* Both steps, then closes. */
int pool_create(const char *path, struct pool_wishes wishes);

/* The same for a file, but RPKV_OK if something is there, or another process gets there first. */
int pool_create_if_missing(const char *path, struct pool_wishes wishes, uint64_t deadline_ns);

/* Waits until the deadline for a process that holds the pool, unless that is a server. */
int pool_open(const char *path, uint64_t deadline_ns, struct pool *pool);

/* The same for a damaged pool: changes stay in this process, and a cut-off end reads as zeros. */
int pool_open_to_salvage(const char *path, uint64_t deadline_ns, struct pool *pool);

/* The failure for a path that gave errno. */
static inline int pool_fail_to_open(const char *path)
{
	if (errno == ENOENT)
		return fail(RPKV_IO,
		            "there is no pool at %s; check the path, or make one with kvcli create",
		            path);
	if (errno == ENXIO)
		return fail(RPKV_IO, "%s is no pool; if it is a server's socket, use shm://%s",
		            path, path);
	return fail_errno("cannot open the pool %s", path);
}

/* Tells later openers that a server holds the pool, and where it listens. */
int pool_announce_server(struct pool *pool, const char *address);

void pool_close(struct pool *pool);

/*
 * libpmemobj crashes or hangs on damaged heap metadata. Nothing is allocated after creation, so
 * those bytes never change, and a checksum taken then tells whether opening is safe.
 */
uint64_t pool_heap_check(const uint8_t *base, const struct superblock *super);
uint32_t pool_extent_check(const uint8_t *base, const struct superblock *super, uint32_t extent);

#endif
