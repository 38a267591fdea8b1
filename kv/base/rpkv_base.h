/* Statuses, limits and plain types that <rpkv.h> and <rpkv_server.h> share. */
#ifndef RPKV_BASE_H
#define RPKV_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RPKV_API __attribute__((visibility("default")))

#define RPKV_VERSION "1.1.0"

#define RPKV_MAX_KEY 4096
#define RPKV_DEFAULT_MAX_VALUE ((uint64_t)1 << 20)
#define RPKV_LARGEST_MAX_VALUE ((uint64_t)64 << 20)
#define RPKV_MAX_BATCH 2048 /* changes in a batch, keys in a multi-get */
#define RPKV_MIN_POOL_SIZE ((uint64_t)64 << 20)
#define RPKV_DEFAULT_POOL_SIZE ((uint64_t)256 << 20)

/*
 * Only RPKV_UNKNOWN means that a write may have happened. After any other failure it did not, and
 * never will.
 */
enum rpkv_status {
	RPKV_OK = 0,
	RPKV_NOT_FOUND = 1,     /* no such key */
	RPKV_CONFLICT = 2,      /* a write's condition was not met */
	RPKV_FULL = 3,          /* the pool has no room for more live bytes */
	RPKV_CORRUPT = 4,       /* a record or the pool is damaged, or the file is no pool */
	RPKV_INVALID = 5,       /* a bad argument, or input past a limit */
	RPKV_BUSY = 6,          /* someone else holds what the call needs */
	RPKV_AGAIN = 7,         /* the queue is full: poll, then submit again */
	RPKV_TIMEOUT = 8,       /* the deadline passed */
	RPKV_DENIED = 9,        /* not admitted, or no permission */
	RPKV_UNSUPPORTED = 10,  /* a method, format or version that is not on offer */
	RPKV_READ_ONLY = 11,    /* opened so; a failed sync, a lost file, or too few copies */
	RPKV_FENCED = 12,       /* a later handle took this handle's writer name */
	RPKV_WRONG_STORE = 13,  /* the address now leads to another pool */
	RPKV_IO = 14,           /* the system refused: a missing pool, no memory, no connection */
	RPKV_UNKNOWN = 15,      /* the write may or may not have happened */
	RPKV_HISTORY_LOST = 16, /* the changes after a follower's position are not all kept */
};

/* How a record becomes durable. */
enum rpkv_method {
	RPKV_METHOD_AUTO = 0,  /* the faster one on offer, for each write */
	RPKV_METHOD_APM = 1,   /* the writer flushes; never falls back, except in a group */
	RPKV_METHOD_GPSPM = 2, /* the server flushes */
};

enum rpkv_wait {
	RPKV_WAIT_ADAPTIVE = 0, /* spin briefly, then sleep */
	RPKV_WAIT_BUSY = 1,
	RPKV_WAIT_SLEEP = 2,
};

/* Who does the work of a remote get. In any doubt, and for a key that expires, the server does. */
enum rpkv_reads {
	RPKV_READS_AUTO = 0,      /* one-sided over shm://, and into registered memory */
	RPKV_READS_ONE_SIDED = 1, /* rpkv_open fails where they are not on offer */
	RPKV_READS_SERVED = 2,
};

enum rpkv_medium {
	RPKV_MEDIUM_FILE = 0,
	RPKV_MEDIUM_TMPFS = 1,
	RPKV_MEDIUM_FSDAX = 2,
	RPKV_MEDIUM_DEVDAX = 3,
};

enum rpkv_role {
	RPKV_ROLE_ALONE = 0, /* in no group */
	RPKV_ROLE_PRIMARY = 1,
	RPKV_ROLE_IN_SYNC = 2, /* it has every acknowledged write, and may take over */
	RPKV_ROLE_CATCHING_UP = 3,
	RPKV_ROLE_DOWN = 4, /* out of touch with the primary */
};

/* The state of a store. Later releases add fields at the end. */
typedef struct rpkv_store_stats {
	uint8_t pool_id[16];
	uint32_t format;
	uint32_t medium;              /* enum rpkv_medium */
	uint32_t survives_power_loss; /* 1; or 0 if only a crash of any process */
	uint32_t offers_apm;          /* to this handle; GPSPM is always on offer */
	uint32_t read_only;
	uint32_t connections; /* 0 for an embedded store */
	uint64_t pool_bytes;
	uint64_t max_value;
	uint64_t keys;
	uint64_t live_bytes;  /* current records, with their headers and index entries */
	uint64_t free_bytes;  /* how many more live bytes it takes, at the sizes that it holds */
	uint64_t table_bytes; /* DRAM that the lookup table uses */
	uint64_t segments;
	uint64_t segment_bytes;
	uint64_t free_segments;
	uint64_t client_leases;
	uint64_t cleaned_segments; /* since the store was opened, like the next three */
	uint64_t cleaned_bytes;    /* copied by the cleaner */
	uint64_t served_gets;
	uint64_t one_sided_gets;  /* as clients report them: with their next message, or at close */
	uint64_t cpu_ns;          /* of the process that holds the pool */
	uint64_t version_ceiling; /* above every version so far */
	uint64_t expired_until_ms; /* what expired by then stays so, whatever the clock says */
	uint64_t left_open;        /* 1 if this open found work that a crash had left; else 0 */
	uint64_t damaged_segments; /* that the cleaner cannot free; salvage the pool */
	uint64_t order_bytes;      /* DRAM that the key order uses; 0 until a range needs it */
	uint64_t history_bytes; /* as given to rpkv_keep_history; without it, the next two are 0 */
	uint64_t position;      /* of the newest change */
	uint64_t oldest_position; /* that a follower can still start from */
	uint32_t role;            /* enum rpkv_role */
	uint32_t copies;          /* in-sync members with the primary, as far as this one knows */
} rpkv_store_stats;

enum rpkv_access {
	RPKV_ACCESS_WRITE = 0,
	RPKV_ACCESS_READ = 1,   /* its secret may only read */
	RPKV_ACCESS_MEMBER = 2, /* it is the group's primary, which ships to this member */
	RPKV_ACCESS_NONE = 3,   /* it has not been admitted */
};

#define RPKV_MAX_PEER 64         /* with the final NUL */
#define RPKV_MAX_CLIENT_NAME 128 /* likewise; a longer one is cut */

/* A server's connection. One-sided reads and writes pass the server by, and are not counted. */
typedef struct rpkv_client {
	uint64_t id;
	uint64_t age_ms;
	uint64_t operations; /* requests, or Redis commands */
	uint64_t bytes_in;
	uint64_t bytes_out;
	uint32_t access; /* enum rpkv_access */
	uint32_t speaks_redis;
	char peer[RPKV_MAX_PEER];        /* HOST:PORT; over shm://, its process and user */
	char name[RPKV_MAX_CLIENT_NAME]; /* its writer's name, or that of CLIENT SETNAME */
} rpkv_client;

#define RPKV_MAX_MEMBERS 3
#define RPKV_MAX_NAME 64     /* of a group or a member, with its final NUL */
#define RPKV_MAX_ADDRESS 320 /* likewise */

typedef struct rpkv_member {
	char name[RPKV_MAX_NAME];
	char address[RPKV_MAX_ADDRESS];
	uint64_t position; /* of the newest change that it is known to have */
	uint32_t role;     /* enum rpkv_role */
	uint32_t behind_s; /* for how many seconds this primary has had it out of sync */
} rpkv_member;

/* A group, as its primary sees it. Later releases add fields at the end. */
typedef struct rpkv_group_info {
	uint64_t epoch; /* rises with each new primary */
	uint64_t member_count;
	rpkv_member members[RPKV_MAX_MEMBERS];
} rpkv_group_info;

/* A fixed description of a status. Never NULL. Any thread may call it. */
RPKV_API const char *rpkv_strerror(int status);

/* This thread's last failure: one line, with cause and remedy. Valid until its next call. */
RPKV_API const char *rpkv_errmsg(void);

/* The release of the library that is loaded, in the form of RPKV_VERSION. */
RPKV_API const char *rpkv_version(void);

#ifdef __cplusplus
}
#endif

#endif
