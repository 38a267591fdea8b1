/* A handle: a queue of encoded requests, and the backend that answers them in order. */
#ifndef CLIENT_HANDLE_H
#define CLIENT_HANDLE_H

#include "client/rpkv.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/parse.h"
#include "kv/log/store.h"
#include "kv/pool/pool.h"
#include "kv/wire/message.h"
#include "kv/wire/reference.h"

#define BAD_RECORD_TEXT                                                                            \
	"a value reached the pool with other bytes than it was checksummed with, so it and this "  \
	"handle's later appends may be lost; leave a lent value unchanged, and write them again"

#define fail_inherited()                                                                           \
	fail(RPKV_INVALID, "the handle was opened before a fork, and belongs to the parent; "      \
	                   "close it, and open the address again")

enum op_kind {
	OP_WRITE,
	OP_APPEND,
	OP_GET,
	OP_REQUEST, /* any other frame with one reply, safe to send twice */
	OP_CONNECT, /* no frame; finishes once the handle is ready */
};

enum route {
	ROUTE_NONE, /* nothing of it has left */
	ROUTE_MESSAGE,
	ROUTE_LEASE,        /* written one-sided; the server commits it when told */
	ROUTE_LEASE_SILENT, /* an append by APM, which has no reply */
	ROUTE_WITNESS,      /* the same in a group; its offsets are the ring's */
	ROUTE_DIRECT,       /* a one-sided get that has its answer */
};

struct op {
	enum op_kind kind;
	uint32_t request_length;
	uint64_t request_at; /* counted over all bytes ever queued */
	rpkv_callback *callback;
	void *context;
	struct destination destination; /* of a get */
	bool decided;                   /* without a reply: `status` is its outcome */
	bool has_reply;                 /* the next frame in the results is this one's */
	int status;

	/* A remote backend's. */
	enum route route;
	bool flushed; /* by this client */
	bool announced;
	bool hashed;
	uint32_t lease_start; /* like the end, an offset in the lease's segment */
	uint32_t lease_end;
	uint64_t lease_nonce;
	uint64_t hash; /* see op_key */
	uint64_t ticket;
	uint64_t sent_at; /* where its message ends in the link's stream */
	uint64_t deadline_ns;
	uint64_t began_ns; /* of a blocking call that first waited for others; else 0 */
};

/* As `until`: works on until a follower has something to ask for. */
#define UNTIL_A_CHANGE UINT64_MAX

struct backend {
	/* Works until the operations below `until` have finished, or the deadline (0: now). */
	void (*advance)(rpkv *db, uint64_t until, uint64_t deadline_ns);
	/* Makes rpkv_fd wake for the backend's news. Returns when it has work in any case. */
	uint64_t (*watch)(rpkv *db);
	void (*close)(rpkv *db);
	/*
	 * For a handle with nothing under way: appends the key's item to the results, or returns
	 * false and leaves the get to the queue. NULL where every get needs that.
	 */
	bool (*get_at_once)(rpkv *db, const void *key, size_t key_len);
	bool in_process; /* so a request may name where its value is to go */
	/* NULL where there is never a NIC. */
	int (*register_memory)(rpkv *db, struct destination memory);
	void (*unregister_memory)(rpkv *db, void *base);
};

struct rpkv {
	const struct backend *backend;
	void *state;         /* the backend's */
	uint32_t generation; /* see fork.h */
	rpkv_options options;
	struct welcome store;
	char writer_name[MAX_WRITER_NAME + 1];

	/* A ring. Operations from `head` await their callbacks, and from `finished` their ends. */
	struct op *ops;
	uint64_t ring_mask;
	uint64_t head;
	uint64_t finished;
	uint64_t tail;
	struct buffer requests;
	uint64_t requests_consumed;
	size_t request_start;           /* of the call that is being encoded */
	struct destination destination; /* likewise */
	struct buffer registered;       /* a struct destination for each rpkv_register */
	struct buffer *results;

	int append_failure;
	uint64_t append_failed_at; /* the first operation that this concerns */
	bool appends_lost;         /* acknowledged ones, which the next sync must report */
	bool in_callback;
	rpkv_handle_counters counters;
	char failure_text[ERROR_TEXT_BYTES]; /* explains operations that were decided to fail */

	/* For its follower. */
	bool follows;
	bool has_changes;           /* that were fetched, and that the caller has not had yet */
	uint64_t follow_due_ns;     /* when to ask for more; 0 once a change has been announced */
	struct buffer announcement; /* the latest FRAME_CHANGED since the last reply */
	int change_fd;              /* in this process, readable once one has; else -1 */

	/* Behind rpkv_fd, once it has been asked for. */
	int epoll_fd;
	int timer_fd;
	uint64_t timer_ns;
};

static inline struct op *op_at(const rpkv *db, uint64_t number)
{
	return &db->ops[number & db->ring_mask];
}

static inline uint8_t *op_request(const rpkv *db, const struct op *op)
{
	return buffer_data(&db->requests) + (op->request_at - db->requests_consumed);
}

static inline bool op_is_write(const struct op *op)
{
	return op->kind == OP_WRITE || op->kind == OP_APPEND;
}

static inline bool op_is_silent(const struct op *op)
{
	return op->route == ROUTE_LEASE_SILENT || op->route == ROUTE_WITNESS;
}

static inline struct destination *handle_registered(const rpkv *db)
{
	return (struct destination *)buffer_data(&db->registered);
}

static inline size_t handle_registered_count(const rpkv *db)
{
	return buffer_length(&db->registered) / sizeof(struct destination);
}

/* A value that a get returned lies among the results, which the very next call may overwrite. */
static inline bool handle_holds_result(const rpkv *db, const void *bytes)
{
	return (uintptr_t)bytes - (uintptr_t)db->results->memory < db->results->capacity;
}

static inline bool op_refers(const rpkv *db, const struct op *op)
{
	return frame_at(op_request(db, op)).status == REQUEST_REFERS;
}

/* One record of a write's request. Zeroed, it stands in front of the first. */
struct request_record {
	struct record header;
	uint8_t *encoded;
	uint32_t end; /* in the request */
};

static inline bool op_next_record(const rpkv *db, const struct op *op,
                                  struct request_record *record)
{
	const uint32_t offset = record->end == 0 ? sizeof(struct frame) : record->end;

	if (offset == op->request_length)
		return false;
	record->encoded = op_request(db, op) + offset;
	memcpy(&record->header, record->encoded, sizeof(record->header));
	record->end = offset + (uint32_t)record_encoded_size(&record->header, op_refers(db, op));
	return true;
}

/* The key of a get, or the first of a write. It is in the request, which a submission may move. */
static inline struct key op_key(const rpkv *db, struct op *op)
{
	const uint8_t *request = op_request(db, op);
	struct key key = {request + sizeof(struct frame), frame_at(request).detail, op->hash};
	struct request_record first = {0};

	if (op->kind != OP_GET && op_next_record(db, op, &first)) {
		key.bytes = first.encoded + record_key_offset(&first.header);
		key.length = first.header.key_length;
	}
	if (!op->hashed)
		key.hash = op->hash = key_of(key.bytes, key.length, db->store.hash_seed).hash;
	op->hashed = true;
	return key;
}

/* Copies a caller's options, and fills in the defaults. */
int handle_read_options(const rpkv_options *given, rpkv_options *options);

int handle_check_pool_path(const char *path);
struct create_options handle_create_options(const rpkv_options *options);

/* Makes appends from operation `number` on fail, until the next sync. */
void handle_fail_appends(rpkv *db, uint64_t number, int status);

/* Ends operation `finished`, whose reply is now the last in the results. */
void handle_answer(rpkv *db, struct frame reply);

/* Sets the error for an append that follows a failed one, and returns its status. */
int handle_refuse_append(const rpkv *db);

/* Appends the handle's greeting. */
int handle_greet(const rpkv *db, struct hello hello, struct buffer *out);

/* Takes the reply to it, and checks what the options require. */
int handle_welcome(rpkv *db, const uint8_t *frame);

#endif
