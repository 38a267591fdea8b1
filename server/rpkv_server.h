/*
 * Serving a pool to remote clients from inside your own program. kvserver is built on this.
 *
 * In a forked child, an inherited server does nothing: closing it frees memory, stopping it is
 * ignored, and running it or asking for its metrics gives RPKV_INVALID.
 */
#ifndef RPKV_SERVER_H
#define RPKV_SERVER_H

#include "rpkv_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rpkv_server rpkv_server;

/*
 * Receives one line, without a line end, from any of the server's threads, one call at a time.
 * Clients wait meanwhile. Of rpkv's functions it may call only rpkv_server_stop.
 */
typedef void rpkv_server_log(void *context, const char *line);

/* A group's one value, as its arbiter keeps it. */
typedef struct rpkv_group_value {
	uint64_t revision; /* rises with each change; 0: there is no value */
	char text[2048];   /* with a final NUL */
} rpkv_group_value;

/*
 * The arbiter of a group; kvserver's is etcd. With `wanted` NULL it reads the value into `current`,
 * and may be stale. Otherwise it sets the text, atomically and durably, if the revision is still
 * `wanted`'s, and gives the new revision; if it is not, it gives the value and RPKV_CONFLICT. After
 * any other status the change may yet happen, and `current->text` says what went wrong; RPKV_IO
 * means that a later try may succeed. Calls come one at a time, from any thread, and should end
 * within a second or two.
 */
typedef int rpkv_arbiter(void *context, const rpkv_group_value *wanted, rpkv_group_value *current);

/* Begin with RPKV_SERVER_OPTIONS_INIT. Zero is each field's default. */
typedef struct rpkv_server_options {
	size_t struct_size;
	const char *pool;          /* a file or a DAX device */
	uint64_t create_size;      /* makes a missing file pool of this size; 0: never create */
	const char *const *listen; /* addresses; none: tcp://127.0.0.1:7204 */
	size_t listen_count;
	const char *auth_file; /* admit only clients that know this file's secret */
	rpkv_server_log *log;
	void *log_context;
	enum rpkv_wait wait;
	uint32_t threads;         /* 0: one */
	uint32_t max_connections; /* 0: 4,096 */
	uint32_t socket_mode;     /* of shm:// sockets, which decides who may connect; 0: 0600 */
	bool no_auth;             /* admit everyone, even beyond loopback */
	/* Your word that a NIC's writes reach the medium (on Intel: DDIO is off). APM needs it. */
	bool direct_write_to_pmem;
	bool ordered;        /* sort the keys while opening, and not at the first range */
	uint8_t reserved[5]; /* must be zero */
	/* For all connections' buffers: at least 16M, and 8 times the value limit. 0: 512M. */
	uint64_t max_memory;

	/* For a member of a group; see docs/groups.md. */
	const char *group;
	const char *member;
	const char *advertise; /* where members and clients reach it; NULL: the first listener */
	rpkv_arbiter *arbiter; /* it and its context are needed until the server is closed */
	void *arbiter_context;
	uint32_t min_copies;        /* refuse writes with fewer members in sync; 0: two */
	uint32_t failover_after_ms; /* the silence after which a member is given up; 0: 1,000 */
	bool bootstrap;             /* found the group with this pool, unless it exists */
	uint8_t reserved_too[7];    /* must be zero */

	/* Beside auth_file, for rotation; and secrets that may only read. Up to 16 in all. */
	const char *const *more_auth_files;
	size_t more_auth_file_count;
	const char *const *read_auth_files;
	size_t read_auth_file_count;
	/* For tls:// and rediss://, in PEM. The key may be in the certificate's file. */
	const char *tls_cert_file;
	const char *tls_key_file;
	const char *tls_ca_file; /* clients must then show a certificate of this authority */
} rpkv_server_options;

/* clang-format off */
#define RPKV_SERVER_OPTIONS_INIT \
	{sizeof(rpkv_server_options), NULL, 0, NULL, 0, NULL, NULL, NULL, RPKV_WAIT_ADAPTIVE, \
	 0, 0, 0, false, false, false, {0}, 0, NULL, NULL, NULL, NULL, NULL, 0, 0, false, {0}, \
	 NULL, 0, NULL, 0, NULL, NULL, NULL}
/* clang-format on */

/*
 * Listens, then opens and recovers the pool. Clients that connect now are served by
 * rpkv_server_run. Errors: RPKV_INVALID for bad options, among them a listener beyond loopback
 * with neither auth_file, no_auth nor TLS with tls_ca_file; RPKV_BUSY if the pool or an address is
 * in use; RPKV_IO for an address that this machine lacks; RPKV_UNSUPPORTED, RPKV_CORRUPT,
 * RPKV_DENIED and RPKV_IO as for rpkv_open. A member also gets RPKV_WRONG_STORE for a pool with
 * other data than its group's, RPKV_INVALID for one that is too small, and its arbiter's errors.
 * The options and their strings are not needed once it has returned.
 */
RPKV_API int rpkv_server_open(const rpkv_server_options *options, rpkv_server **server);

/* The address of each listener, with its real port; NULL past the last. Any thread. */
RPKV_API const char *rpkv_server_address(const rpkv_server *server, size_t index);

/*
 * Serves on the calling thread, and on threads - 1 more, until rpkv_server_stop. Call it once. With
 * a one-sided listener, a further thread registers memory. On a disk, each serving thread has a
 * second, and one serves while the other syncs. A write is acknowledged only when it is durable.
 * A member has two more threads. Errors: RPKV_IO if a thread cannot start; for a member also those
 * of rpkv_server_open, if it learns of them only now.
 */
RPKV_API int rpkv_server_run(rpkv_server *server);

/*
 * The server's metrics in Prometheus's text format, as a string that the caller gives to free().
 * Any thread, at any time between open and close. Errors: RPKV_IO without memory.
 */
RPKV_API int rpkv_server_metrics(rpkv_server *server, char **text);

/*
 * Reads the secrets and certificates again, and closes the connections of a secret that is gone.
 * Any thread, at any time between open and close, but no signal handler. After a failure all that
 * was in force still is. Errors: RPKV_INVALID, RPKV_DENIED and RPKV_IO, for a file.
 */
RPKV_API int rpkv_server_reload(rpkv_server *server);

/* Makes rpkv_server_run return. Safe in any thread and in a signal handler. */
RPKV_API void rpkv_server_stop(rpkv_server *server);

/* Drops the clients, publishes their appends and closes the pool. Not during run. Takes NULL. */
RPKV_API void rpkv_server_close(rpkv_server *server);

#ifdef __cplusplus
}
#endif

#endif
