/* Executing requests: the one place, for embedded handles and for every kind of connection. */
#ifndef KV_SESSION_SESSION_H
#define KV_SESSION_SESSION_H

#include "kv/pool/medium.h"
#include "kv/wire/message.h"
#include "kv/wire/reference.h"
#include "kv/write/lease.h"

/* Execution pauses while this much waits to be sent, which bounds a peer that never reads. */
#define SESSION_OUTPUT_LIMIT (256 * KIB)

/* What a session's surroundings offer. */
struct session_host {
	const struct medium *medium;
	bool embedded;           /* it is no connection, and its output has no limit */
	bool builds_records;     /* in this process, so they need no second checksum */
	const char *apm_refusal; /* NULL where APM is on offer */
	/* Where leases are on offer; else `expose` is NULL. */
	struct lease_access access;
	/* From any thread: session_execute has something to say, even without input. */
	void (*wake)(void *context);
	/*
	 * Fills in a view's keys, and the extras' key if they are given and of use. NULL where
	 * nobody could use a view. After RPKV_AGAIN, the session is executed again once it is
	 * ready.
	 */
	int (*show)(void *context, struct view *view, struct view_extras *extras);
	/* Told of each get that meets damage. May be NULL. */
	void (*damaged)(void *context, const struct key *key);
	/*
	 * Told of each greeting, secret or syntax that is refused; rpkv_errmsg() says why. May be
	 * NULL.
	 */
	void (*refused)(void *context, int status);
};

struct session {
	struct sender sender; /* first, so that a sender leads to its session */
	struct store *store;
	struct session_host host;
	struct buffer out;
	uint32_t abilities;       /* from its greeting */
	uint32_t unanswered_asks; /* for leases that are still being exposed */
	bool awaits_first_lease;  /* later requests wait, so that replies keep their order */
	bool awaits_view;
	bool has_view;
	bool told_of_recall;
	uint64_t committed_bytes; /* in leases, during this call of session_execute */
	bool greeted;
	bool ignoring; /* until FRAME_RESUME */
	bool append_queued;
	uint64_t last_drain; /* the queue's `number` when this session last added a write */
	_Atomic int64_t gets;
	_Atomic int64_t one_sided_gets;
	/* Under the store's sessions lock. */
	uint64_t handle_id;
	uint32_t connection;
	bool named;
	uint64_t name_hash;
	LIST_ENTRY(session) entry;
};

/* The writes, from any number of sessions, that one thread commits together. */
struct commit_queue {
	struct store *store;
	struct buffer writes;
	struct buffer sums; /* room for the records of additions */
	size_t sum_bytes;
	uint64_t number;
	uint64_t hashes[16]; /* a filter of their keys */
	uint32_t favourite_writer;
	uint32_t requests[FRAME_TYPES]; /* served, by type or else at 0; its owner may clear them */
};

void commit_queue_open(struct commit_queue *queue, struct store *store);

/* Commits, and fills in the replies. Until then no session's output may be sent or consumed. */
void commit_queue_drain(struct commit_queue *queue);

void commit_queue_close(struct commit_queue *queue);

void session_open(struct session *session, struct store *store, const struct session_host *host);

/*
 * Executes whole frames at the front of `bytes`, which must stay in place until commit_queue_drain.
 * It leaves the rest for the next call when it has done a step's work, or waits for its host. A
 * failure means that the peer must be dropped, after commit_queue_drain.
 */
int session_execute(struct session *session, struct commit_queue *queue, const uint8_t *bytes,
                    size_t length, size_t *consumed);

/* Its client's link must be closed, so that no NIC can reach its leases. */
void session_close(struct session *session);

/* The host owes it a lease or a view. */
static inline bool session_awaits_host(const struct session *session)
{
	return session->unanswered_asks > 0 || session->awaits_view;
}

/* The store wants its leases back. If the client does not answer, the host must close its link. */
static inline bool session_is_recalled(const struct session *session)
{
	return session->sender.chain != NULL && atomic_load(&session->sender.recalled);
}

/* Tells the host, for a client that gets an answer and is not simply dropped. */
void session_note_refusal(const struct session *session, int status);

/* All but `offers_apm`, from any thread. It writes nothing, so expired keys count until swept. */
void sessions_describe(struct store *store, const struct medium *medium, rpkv_store_stats *stats);

/* For the files that hold requests' handlers. */
int session_greet(struct session *session, struct commit_queue *queue, const uint8_t *frame);
int session_report(struct session *session);
int session_serve_view(struct session *session);
int lending_serve(struct session *session, const uint8_t *frame);
/* Sends the offers that are ready, and the news of a recall or an end. */
int lending_report(struct session *session);
int query_read(struct session *session, const uint8_t *frame);
int query_scan(struct session *session, const uint8_t *frame);
int query_snapshot(struct session *session, const uint8_t *frame);
int query_check(struct session *session, const uint8_t *frame);
int commit_queue_add(struct commit_queue *queue, struct session *session, const uint8_t *frame);
bool commit_queue_may_hold(const struct commit_queue *queue, const struct session *session,
                           uint64_t hash);
void reply_to_write(uint8_t *reply, const struct store *store, const struct write *write,
                    uint16_t changed_keys);

/* Addresses in a request mean something only to a session in the caller's own process. */
static inline struct destination session_destination(const struct session *session,
                                                     const uint8_t *get)
{
	return session->host.embedded ? frame_destination(get) : (struct destination){0};
}

/* Counts a get whose item begins at `start` in the output. */
static inline void session_count_get(struct session *session, const struct key *key, size_t start)
{
	counter_add(&session->gets, 1);
	if (frame_at(buffer_data(&session->out) + start).status == RPKV_CORRUPT &&
	    session->host.damaged != NULL)
		session->host.damaged(session->host.access.context, key);
}

#define fail_malformed() fail(RPKV_INVALID, "it sent a malformed request")
#define WRITE_REPLY_BYTES (sizeof(struct frame) + sizeof(uint64_t))

#endif
