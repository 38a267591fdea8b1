/* A pool's file: making it, locking it and mapping it, through libpmemobj. */
#ifndef KV_POOL_POOL_H
#define KV_POOL_POOL_H

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "kv/base/error.h"
#include "kv/format/layout.h"
#include "kv/pool/mapping.h"
#include "kv/pool/medium.h"

#define POOL_LAYOUT_NAME "rpkv"

enum pool_access {
	POOL_WRITE,
	POOL_READ,    /* changes stay in this process, and other readers may have it too */
	POOL_SALVAGE, /* the same for a damaged pool, whose cut-off end reads as zeros */
};

/* Stays in place while it is open. */
struct pool {
	struct layout layout;
	struct medium medium;
	struct mapping *mapping; /* NULL until it is open */
	enum pool_access access;
	struct stat file;          /* as it was when it was locked */
	uint64_t heartbeat;        /* see watch.h */
	bool was_left_open;        /* by libpmemobj's record of shutdowns */
	uint32_t generation;       /* see fork.h */
	char draft_path[PATH_MAX]; /* of a new file, until pool_publish names it */
};

struct create_options {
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
int pool_draft(const char *path, struct create_options wanted, bool incomplete, struct pool *pool);
int pool_publish(struct pool *pool, const char *path);

/* Both steps, then closes. */
int pool_create(const char *path, struct create_options wanted);

/* The same for a file, but RPKV_OK if something is there, or another process gets there first. */
int pool_create_if_missing(const char *path, struct create_options wanted, uint64_t deadline_ns,
                           bool *created);

/*
 * Waits until the deadline for a process that holds the pool, unless that is a server. It opens the
 * file that the path names when its turn comes.
 */
int pool_open(const char *path, enum pool_access access, uint64_t deadline_ns, struct pool *pool);

/* The failure for a path that gave errno. */
int pool_fail_to_open(const char *path);

/* RPKV_IO if the path is a symbolic link that leads nowhere. */
int pool_refuse_dangling_link(const char *path);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Tells later openers that a server holds the pool, and where it listens. */
int pool_announce_server(struct pool *pool, const char *address);

/* In a forked child it only frees memory. */
void pool_close(struct pool *pool);

/*
 * libpmemobj crashes or hangs on damaged heap metadata. Nothing is allocated after creation, so
 * those bytes never change, and a checksum taken then tells whether opening is safe.
 */
uint64_t pool_heap_check(const uint8_t *base, const struct superblock *super);
uint32_t pool_extent_check(const uint8_t *base, const struct superblock *super, uint32_t extent);

#endif
