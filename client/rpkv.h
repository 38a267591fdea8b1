/*
 * rpkv: a durable key-value store, embedded or across a network.
 *
 * Errors. Calls return an enum rpkv_status, and rpkv_errmsg() gives a failure's cause and remedy.
 * Beside the errors listed with it, any call on a handle can give RPKV_INVALID (a bad argument, or
 * input past a limit) and RPKV_IO, and on a remote handle RPKV_TIMEOUT, RPKV_DENIED and
 * RPKV_WRONG_STORE. Any write can give RPKV_FULL, RPKV_READ_ONLY, RPKV_FENCED and RPKV_UNKNOWN.
 * Only after RPKV_UNKNOWN may a failed write have happened. With a secret that may only read, any
 * call that would change something gives RPKV_DENIED.
 *
 * Durability. A write that returns RPKV_OK survives the crash of any process and, where
 * rpkv_stats says so, loss of power. No read returns a value that a crash could take back.
 *
 * Threads. A handle belongs to one thread at a time. Open the address again for another thread, or
 * in a forked child. There, closing an inherited handle or cursor only frees memory, and other
 * calls give RPKV_INVALID. The library never prints, exits, installs a signal handler, raises
 * SIGPIPE or keeps a descriptor below 3. libpmemobj aborts if a disk begins to fail just while a
 * pool is made or opened.
 */
#ifndef RPKV_H
#define RPKV_H

#include "rpkv_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rpkv rpkv;

/* Begin with RPKV_OPTIONS_INIT. Zero is each field's default. Later releases add fields. */
typedef struct rpkv_options {
	size_t struct_size;
	uint64_t pool_size;    /* of a pool that is created; 0: RPKV_DEFAULT_POOL_SIZE */
	uint64_t max_value;    /* likewise; 0: RPKV_DEFAULT_MAX_VALUE */
	const char *auth_file; /* holds the server's secret */
	/*
	 * Up to 255 bytes. Opening fences every earlier handle of this name and publishes its
	 * appends. That handle's writes then get RPKV_FENCED for good; its reads go on. An open
	 * that times out or loses its connection may have fenced too.
	 */
	const char *writer_name;
	enum rpkv_method method;
	enum rpkv_wait wait;
	enum rpkv_reads reads;
	uint32_t timeout_ms;     /* for each call or submission; 0: 10,000 */
	uint32_t queue_depth;    /* submissions that may be pending, up to 65,536; 0: 256 */
	bool create;             /* make a missing file pool; ignored for a server's address */
	bool require_power_loss; /* refuse a store that would not survive loss of power */
	/*
	 * The handle's writes get RPKV_READ_ONLY. A pool that is opened so needs no permission to
	 * write, has no byte changed, and is shared with readers in other processes, unless it
	 * joins a handle of this one that writes. It goes with neither `create` nor a writer's
	 * name.
	 */
	bool read_only;
	/*
	 * A pool that is opened here gets threads: several while it opens, and then one that
	 * cleans, sweeps and grows the table until its last handle closes. Without this, or
	 * if the system has no thread to give, those steps ride on the calls. Ignored for a
	 * server's address.
	 */
	bool background_thread;
	/*
	 * For tls://, in PEM. The server's certificate must name the address's host, and come from
	 * an authority in the first file, or without it from one of the system's. The other two are
	 * for a server that requires a certificate; the key may be in the certificate's file.
	 * Opening any other kind of address with them is RPKV_UNSUPPORTED.
	 */
	const char *tls_ca_file;
	const char *tls_cert_file;
	const char *tls_key_file;
} rpkv_options;

/* clang-format off */
#define RPKV_OPTIONS_INIT \
	{sizeof(rpkv_options), 0, 0, NULL, NULL, RPKV_METHOD_AUTO, RPKV_WAIT_ADAPTIVE, \
	 RPKV_READS_AUTO, 0, 0, false, false, false, false, NULL, NULL, NULL}
/* clang-format on */

/*
 * Makes a pool in a new file or on an unused DAX device, of options' pool_size and max_value. It
 * never overwrites: RPKV_BUSY if something is there. RPKV_INVALID for a size out of range.
 */
RPKV_API int rpkv_create(const char *path, const rpkv_options *options);

/*
 * Opens a pool's path, or a server's address such as tcp://HOST:PORT or rdma://HOST:PORT. For a
 * group, give its members' addresses with commas between; the handle then follows the primary. NULL
 * options are the defaults. It waits, up to the timeout, for a server that is not yet there and
 * for a pool that another process holds. Errors: RPKV_INVALID for a bad address; RPKV_IO for a
 * missing pool or a failing disk; RPKV_BUSY for a pool that a server or a slow process holds;
 * RPKV_READ_ONLY for a group member's pool, unless it is opened read-only;
 * RPKV_CORRUPT for a file that is no pool or is damaged; RPKV_UNSUPPORTED for a newer format, or
 * for a method or durability that was required and is not on offer. The options and their strings
 * are not needed once it has returned. RPKV_DENIED also for a certificate that either side refuses,
 * and RPKV_BUSY for a server at its limit of connections. When the handle connects again, it reads
 * the secret and the certificates anew if their files have changed.
 */
RPKV_API int rpkv_open(const char *address, const rpkv_options *options, rpkv **db);

/* Pending submissions get no callback, and may or may not have happened. Takes NULL. */
RPKV_API void rpkv_close(rpkv *db);

/* Sets a key's value. When it returns RPKV_OK, the value is durable and visible to all. */
RPKV_API int rpkv_put(rpkv *db, const void *key, size_t key_len, const void *value,
                      size_t value_len);

/*
 * A put that trades visibility for speed: by APM it needs nothing from the server. It replaces the
 * value; it does not concatenate. When it returns RPKV_OK the value is durable. It takes effect
 * before this handle's next call of another kind, and for others within 100 ms on a running
 * server, or by their next rpkv_sync. After an append fails, later ones fail until rpkv_sync, so
 * that a log has no holes. In a group it is durable on every member in sync, and the 100 ms hold
 * while the primary can commit.
 */
RPKV_API int rpkv_append(rpkv *db, const void *key, size_t key_len, const void *value,
                         size_t value_len);

/*
 * The value is valid until the handle's next call returns, and may be passed to that call.
 * Errors: RPKV_NOT_FOUND; RPKV_CORRUPT if the key's record is damaged.
 */
RPKV_API int rpkv_get(rpkv *db, const void *key, size_t key_len, const void **value,
                      size_t *value_len);

/* Durable and visible like a put. Errors: RPKV_NOT_FOUND. */
RPKV_API int rpkv_delete(rpkv *db, const void *key, size_t key_len);

/* Makes every append acknowledged so far, to any handle, visible. */
RPKV_API int rpkv_sync(rpkv *db);

/*
 * Versions. Each write gives its key a version above all that the key has ever had, also across
 * deletes, restarts and copies, and by the clock across restores. An absent key's version is 0.
 */
enum rpkv_change_kind {
	RPKV_PUT = 0,
	RPKV_DELETE = 1, /* of an absent key: does nothing, and succeeds */
};

enum rpkv_condition {
	RPKV_ALWAYS = 0,
	RPKV_IF_ABSENT = 1,
	RPKV_IF_PRESENT = 2,
	RPKV_IF_VERSION = 3,
};

/* Zero is each field's default. */
typedef struct rpkv_change {
	enum rpkv_change_kind kind;
	enum rpkv_condition condition;
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
	uint64_t version; /* for RPKV_IF_VERSION */
	uint64_t ttl_ms;  /* the key is gone this long after the write, by the store's clock */
	uint64_t expires_at_ms; /* or at this time since 1970; give at most one of the two */
	uint64_t reserved[2];   /* must be zero */
} rpkv_change;

/*
 * Applies all the changes or none, durably and at one instant. Conditions see the state before the
 * call, and of two changes to one key the last counts. A batch has up to RPKV_MAX_BATCH changes,
 * whose keys and values total at most the value limit. Its keys all get `*version`; the pointer may
 * be NULL. Errors: RPKV_CONFLICT if a condition is not met.
 */
RPKV_API int rpkv_write(rpkv *db, const rpkv_change *changes, size_t count, uint64_t *version);

typedef struct rpkv_item {
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
	uint64_t version;
	uint64_t expires_at_ms; /* 0: never */
	int status;             /* RPKV_OK, RPKV_NOT_FOUND or RPKV_CORRUPT */
	uint32_t reserved[3];   /* for later releases to fill in */
} rpkv_item;

/*
 * Gets up to RPKV_MAX_BATCH keys at one instant, in one round trip and never one-sided. Set each
 * item's key; the call fills in the rest, and returns RPKV_OK whatever the items' statuses. Values
 * are valid as for rpkv_get. RPKV_INVALID if they total more than 64 MiB.
 */
RPKV_API int rpkv_read(rpkv *db, rpkv_item *items, size_t count);

/*
 * Your own buffers. The _from calls are their twins above, but take a large value straight from
 * your memory. It must stay unchanged until the call returns. If it does not, its key may read as
 * RPKV_CORRUPT, and this handle's later appends may be lost; rpkv_sync then gives RPKV_CORRUPT,
 * but for the rare cases in docs/library.md.
 */
RPKV_API int rpkv_put_from(rpkv *db, const void *key, size_t key_len, const void *value,
                           size_t value_len);
RPKV_API int rpkv_append_from(rpkv *db, const void *key, size_t key_len, const void *value,
                              size_t value_len);
RPKV_API int rpkv_write_from(rpkv *db, const rpkv_change *changes, size_t count, uint64_t *version);

/*
 * rpkv_get, straight into `buffer`, all of which it may overwrite whatever its outcome. Errors:
 * those of rpkv_get; RPKV_INVALID if the value is longer than `capacity`, and then `*value_len` is
 * its length. `buffer` may be NULL if `capacity` is 0.
 */
RPKV_API int rpkv_get_into(rpkv *db, const void *key, size_t key_len, void *buffer, size_t capacity,
                           size_t *value_len);

typedef struct rpkv_buffer {
	void *data;
	size_t capacity;
} rpkv_buffer;

/*
 * rpkv_read, with each item's value in the buffer of the same index. An item whose value does not
 * fit has the status RPKV_INVALID, a NULL value and the length that it needs.
 */
RPKV_API int rpkv_read_into(rpkv *db, rpkv_item *items, const rpkv_buffer *buffers, size_t count);

/*
 * Lets this handle's NIC reach `memory`, so that the _from and _into calls move large values
 * in it without any copy. By default, a get into 4 KiB or more of it is tried one-sided. Its pages
 * are locked, and must stay mapped until rpkv_unregister or rpkv_close. It lasts across reconnects.
 * Where there is no NIC it only succeeds. Errors: RPKV_BUSY for too little locked memory;
 * RPKV_UNSUPPORTED for memory that the NIC cannot reach. Unregistered memory works too, with one
 * more copy.
 */
RPKV_API int rpkv_register(rpkv *db, void *memory, size_t length);

/*
 * Undoes the latest rpkv_register of this address, once pending submissions have finished; it runs
 * no callback. Errors: RPKV_INVALID if there was none.
 */
RPKV_API int rpkv_unregister(rpkv *db, void *memory);

typedef struct rpkv_cursor rpkv_cursor;

enum rpkv_cursor_flag {
	RPKV_CURSOR_KEYS_ONLY = 1 << 0,
	RPKV_CURSOR_SNAPSHOT = 1 << 1, /* only for rpkv_cursor_open */
	RPKV_CURSOR_REVERSE = 1 << 2,  /* only for rpkv_cursor_open_range */
};

/*
 * Walks the keys that begin with `prefix`, in no order. It returns once each key that exists
 * throughout, and other keys at most once. The handle may be used meanwhile; close its cursors
 * before it. With RPKV_CURSOR_SNAPSHOT it gives the store as of this call, with every append
 * acknowledged before. Errors: RPKV_BUSY if eight snapshots were read in the last 30 s.
 */
RPKV_API int rpkv_cursor_open(rpkv *db, const void *prefix, size_t prefix_len, unsigned flags,
                              rpkv_cursor **cursor);

/* The keys that meet all of these. Zeroed, it is all keys. */
typedef struct rpkv_range {
	const void *prefix;
	size_t prefix_len;
	const void *from; /* the lowest key, which is included */
	size_t from_len;
	const void *to; /* the key above the highest, which is not; NULL: no such bound */
	size_t to_len;
	uint64_t limit;       /* only the first so many; 0: all */
	uint64_t reserved[2]; /* must be zero */
} rpkv_range;

/*
 * Walks a range in byte order, or with RPKV_CURSOR_REVERSE from its high end. It gives once each
 * key that exists throughout, and other keys at most once, and it outlasts restarts of the server.
 * The first range in a store sorts its keys, in DRAM, which then stay in order until it is closed.
 * NULL is all keys. Errors, from rpkv_cursor_next: RPKV_UNSUPPORTED from a server of release 1.0.
 */
RPKV_API int rpkv_cursor_open_range(rpkv *db, const rpkv_range *range, unsigned flags,
                                    rpkv_cursor **cursor);

/*
 * Deletes a range's keys, lowest first, in durable batches: after a crash or a failure, the keys
 * that are gone are the lowest. Keys that others write meanwhile may stay. `*deleted` counts those
 * that it found and deleted, also on failure; the pointer may be NULL. Errors: those of a range and
 * of a write; RPKV_CORRUPT at the end, if damage has made some key unreadable.
 */
RPKV_API int rpkv_delete_range(rpkv *db, const rpkv_range *range, uint64_t *deleted);

/*
 * The item is valid until the cursor's next call. Errors: RPKV_NOT_FOUND at the end. RPKV_CORRUPT
 * for a damaged record, with its key if that is intact, else NULL; the walk can go on. RPKV_BUSY
 * if a snapshot lost its connection, lacked memory or fell too far behind: no writer waits for one.
 */
RPKV_API int rpkv_cursor_next(rpkv_cursor *cursor, rpkv_item *item);

/* For a snapshot of a store that keeps history: where rpkv_follow continues it. Else 0. */
RPKV_API uint64_t rpkv_cursor_position(const rpkv_cursor *cursor);

/* Takes NULL. */
RPKV_API void rpkv_cursor_close(rpkv_cursor *cursor);

/*
 * Keeps about the last `bytes` of changes for followers, and more where space allows; 0, the
 * default, turns that off. It is durable, and upgrades the pool. A write's version is then also its
 * position: positions rise, with gaps, and all writes commit one group at a time. Writers win: in a
 * pool that is short of space, less is kept.
 */
RPKV_API int rpkv_keep_history(rpkv *db, uint64_t bytes);

typedef struct rpkv_follower rpkv_follower;

#define RPKV_FROM_NOW UINT64_MAX

/*
 * Follows the changes to keys that begin with `prefix`, after `position`. That is RPKV_FROM_NOW, or
 * a position that the store gave: a follower's, a snapshot's, a write's version, or one in
 * rpkv_stats. A handle has one follower at a time, and may be used meanwhile; close the follower
 * before it. Errors: RPKV_UNSUPPORTED if no history is kept; RPKV_BUSY for a second follower;
 * RPKV_HISTORY_LOST.
 */
RPKV_API int rpkv_follow(rpkv *db, const void *prefix, size_t prefix_len, uint64_t position,
                         rpkv_follower **follower);

typedef struct rpkv_event {
	uint64_t position;
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
	uint64_t expires_at_ms; /* 0: never. Expiring is not itself a change */
	bool deleted;
	bool more;            /* the next event is of the same batch, and has the same position */
	uint8_t reserved[22]; /* for later releases to fill in */
} rpkv_event;

/*
 * Gives each change once, in order, and only when it is durable, also across restarts of the
 * server. The event is valid until the follower's next call. It waits up to wait_ms for one (0: not
 * at all; negative: for ever), and may take a round trip beyond that, or the handle's timeout while
 * the server is away. After RPKV_AGAIN, rpkv_fd becomes readable when it is worth calling again.
 * Errors: RPKV_AGAIN if none came. RPKV_HISTORY_LOST if any is no longer kept; start again from a
 * snapshot. RPKV_CORRUPT for a damaged change, with its position and perhaps its key; the next call
 * goes on behind it. After RPKV_TIMEOUT or RPKV_IO, the next call tries again.
 */
RPKV_API int rpkv_follower_next(rpkv_follower *follower, int wait_ms, rpkv_event *event);

/* Where to resume: all changes up to here have been given, and no batch only in part. */
RPKV_API uint64_t rpkv_follower_position(const rpkv_follower *follower);

/* Takes NULL. */
RPKV_API void rpkv_follower_close(rpkv_follower *follower);

/*
 * Grows the pool to this size in place, while all its handles go on. It is durable, upgrades the
 * pool, and happens wholly or not at all. After a timeout or a lost connection, call it again.
 * Errors: RPKV_INVALID for a size below the present one or past the pool's limit; RPKV_IO if the
 * medium lacks the space; RPKV_BUSY while it is being grown to another size; RPKV_UNSUPPORTED on a
 * DAX device.
 */
RPKV_API int rpkv_grow(rpkv *db, uint64_t pool_bytes);

/* Brings the pool to the newest format, durably and in place. Older releases then refuse to open
 * it. */
RPKV_API int rpkv_upgrade(rpkv *db);

/*
 * Describes the group of the handle's server, as its primary sees it. That member comes first. If
 * it has another role, it hears no primary, and this is only what it knows. `size` is as for
 * rpkv_stats. Errors: RPKV_UNSUPPORTED for a store in no group.
 */
RPKV_API int rpkv_group(rpkv *db, rpkv_group_info *group, size_t size);

/*
 * These wait until the group has durably done what they ask. Errors: RPKV_NOT_FOUND for a name that
 * it does not know; RPKV_UNKNOWN if it has not by the handle's timeout, and may still; and as
 * above.
 *
 * A promotion is a planned switch-over, which fails no client's call. RPKV_BUSY: that member is not
 * in sync, or the arbiter is down. Refounding makes a member the primary whatever it lacks, and so
 * may lose acknowledged writes. RPKV_INVALID: the handle was not opened at that member's address
 * alone, or the member has no whole copy. Removing forgets a member until it is started again.
 * RPKV_INVALID: it is the primary. RPKV_BUSY: the arbiter is down.
 */
RPKV_API int rpkv_group_promote(rpkv *db, const char *member);
RPKV_API int rpkv_group_refound(rpkv *db, const char *member);
RPKV_API int rpkv_group_remove(rpkv *db, const char *member);

/* The client is valid until this returns. It may make no call on the handle. */
typedef void rpkv_client_visitor(void *context, const rpkv_client *client);

/*
 * Visits the connections of the handle's server, oldest first, with this one among them. An
 * embedded store has none. Errors: RPKV_UNSUPPORTED from a server of release 1.0.
 */
RPKV_API int rpkv_clients(rpkv *db, rpkv_client_visitor *visit, void *context);

/*
 * Has the server answer what it has executed for that connection, and close it within a second. A
 * handle then connects again at its next call. Errors: RPKV_NOT_FOUND; and as above.
 */
RPKV_API int rpkv_dismiss_client(rpkv *db, uint64_t id);

/* News from a long call. Valid until the callback returns. */
typedef struct rpkv_progress {
	uint64_t done;      /* keys copied, or records checked */
	double fraction;    /* of the work, from 0 to 1 */
	const char *damage; /* NULL, or one line on what was found */
	const void *key;    /* that the damage concerns; NULL if that is not known */
	size_t key_len;
} rpkv_progress;

/* Runs for each piece of damage, now and then between, and at the end. May make no call on `db`. */
typedef void rpkv_observer(void *context, const rpkv_progress *progress);

/*
 * Writes a snapshot into a new local pool, with versions and expiries. The pool opens only when it
 * is complete and durable. Its size and value limit are the options', else the source's, or
 * a larger size if the keys need it. The observer may be NULL. Errors: those of rpkv_create and of
 * a snapshot; RPKV_FULL if the new pool is too small; RPKV_CORRUPT if a record is damaged.
 */
RPKV_API int rpkv_copy(rpkv *db, const char *destination, const rpkv_options *options,
                       rpkv_observer *observer, void *context);

/*
 * The same from a pool's path, even one that does not open, and without changing it. It copies what
 * is intact and tells the observer what is not; that is still RPKV_OK. Where damage cannot be
 * traced to a key, some keys may come back with older values. RPKV_CORRUPT if no pool is found, or
 * damage and no key.
 */
RPKV_API int rpkv_salvage(const char *path, const char *destination, const rpkv_options *options,
                          rpkv_observer *observer, void *context);

/* Verifies every record, current or not. RPKV_CORRUPT if it told the observer of any damage. */
RPKV_API int rpkv_check(rpkv *db, rpkv_observer *observer, void *context);

/* Pass sizeof(*stats) as `size`. */
RPKV_API int rpkv_stats(rpkv *db, rpkv_store_stats *stats, size_t size);

/* What one handle has done, by the path that it took. Later releases add fields at the end. */
typedef struct rpkv_handle_counters {
	uint64_t embedded_writes;
	uint64_t apm_appends;    /* a one-sided write and flush, and no more */
	uint64_t apm_puts;       /* the same, then a message to publish it */
	uint64_t gpspm_writes;   /* a one-sided write that the server flushed */
	uint64_t gpspm_messages; /* a message that the server copied and flushed */
	uint64_t embedded_gets;
	uint64_t one_sided_gets;
	uint64_t served_gets;
	uint64_t work_requests; /* posted to the NIC's send queue */
	uint64_t reconnects;
	uint64_t lease_changes;    /* times that it filled a lease and went on in another */
	uint64_t lease_waits;      /* those of them at which it had to wait for the server */
	uint64_t read_round_trips; /* that its one-sided gets took across a NIC */
} rpkv_handle_counters;

/* Pass sizeof(*counters) as `size`. It asks no server and cannot fail. */
RPKV_API void rpkv_counters(const rpkv *db, rpkv_handle_counters *counters, size_t size);

/*
 * Pipelining. A submission copies its arguments and never blocks on the network. It returns
 * RPKV_AGAIN when the queue is full, and RPKV_INVALID as its blocking twin would; only after
 * RPKV_OK does its callback run. Operations on one key take effect in the order of submission.
 * Blocking calls may be mixed in: they queue behind the submissions, and run no callback.
 */
typedef struct rpkv_result {
	int status;        /* as the blocking call would return; rpkv_errmsg() explains it */
	uint64_t version;  /* of the value written or read; 0 for an append by APM */
	const void *value; /* of a get; valid until the callback returns */
	size_t value_len;
	uint64_t expires_at_ms; /* of a get; 0: never */
} rpkv_result;

/* May submit, but may make no other call on the handle. NULL discards the result. */
typedef void rpkv_callback(void *context, const rpkv_result *result);

RPKV_API int rpkv_submit_put(rpkv *db, const void *key, size_t key_len, const void *value,
                             size_t value_len, rpkv_callback *callback, void *context);
RPKV_API int rpkv_submit_append(rpkv *db, const void *key, size_t key_len, const void *value,
                                size_t value_len, rpkv_callback *callback, void *context);
RPKV_API int rpkv_submit_get(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                             void *context);
RPKV_API int rpkv_submit_delete(rpkv *db, const void *key, size_t key_len, rpkv_callback *callback,
                                void *context);
RPKV_API int rpkv_submit_write(rpkv *db, const rpkv_change *changes, size_t count,
                               rpkv_callback *callback, void *context);

/*
 * Submissions that copy keys but no large value. A value must stay unchanged, as for rpkv_put_from,
 * and a buffer untouched, until the callback runs or the handle is closed. A get's result points to
 * its buffer; if the value does not fit, the status is RPKV_INVALID and `value_len` is its length.
 */
RPKV_API int rpkv_submit_put_from(rpkv *db, const void *key, size_t key_len, const void *value,
                                  size_t value_len, rpkv_callback *callback, void *context);
RPKV_API int rpkv_submit_append_from(rpkv *db, const void *key, size_t key_len, const void *value,
                                     size_t value_len, rpkv_callback *callback, void *context);
RPKV_API int rpkv_submit_write_from(rpkv *db, const rpkv_change *changes, size_t count,
                                    rpkv_callback *callback, void *context);
RPKV_API int rpkv_submit_get_into(rpkv *db, const void *key, size_t key_len, void *buffer,
                                  size_t capacity, rpkv_callback *callback, void *context);

/*
 * Sends what is queued and runs the callbacks of finished operations: once each, in the order of
 * submission. It waits up to wait_ms for the first (0: not at all; negative: until one finishes,
 * which its timeout bounds). It returns RPKV_OK also when none finished or none was pending; an
 * operation's failure goes to its callback. An idle handle need not be polled.
 */
RPKV_API int rpkv_poll(rpkv *db, int wait_ms);

/* Submissions whose callbacks have yet to run. */
RPKV_API size_t rpkv_pending(const rpkv *db);

/*
 * A descriptor for poll or epoll that is readable when rpkv_poll has work: something to send, a
 * reply, or a deadline. It stays the same across reconnects. Do not read or close it. Returns -1
 * if the system has none to give.
 */
RPKV_API int rpkv_fd(rpkv *db);

#ifdef __cplusplus
}
#endif

#endif
