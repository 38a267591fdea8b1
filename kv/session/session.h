/* Executing requests: the one place, for embedded handles and for every kind of connection. */
#ifndef KV_SESSION_SESSION_H
#define KV_SESSION_SESSION_H

#include "kv/pool/medium.h"
#include "kv/wire/message.h"
#include "kv/wire/reference.h"
#include "kv/write/lease.h"

#define LARGEST_OUTPUT_LIMIT (256 * KIB)

/* What a session's surroundings offer. */
struct session_host {
	const struct medium *medium;
	const char *peer;        /* or NULL; only for session_open */
	bool embedded;           /* it is no connection, and its output has no limit */
	bool builds_records;     /* in this process, so they need no second checksum */
	bool shares_mappings;    /* its client maps the pool's file */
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

/* Why a session has left a request for a later call. */
enum stall {
	STALL_NONE,
	STALL_EXPOSURE,   /* its host is making a view or a ring, and will execute it again */
	STALL_STEP,       /* it has done one step of several */
	STALL_COMMIT,     /* it goes on once the queue's group is committed */
	STALL_QUEUE_FULL, /* it goes on once the queue's group is sealed */
	STALL_MEMORY,
};

/* How far the request at the front has come. */
struct request_progress {
	uint64_t sweep_pass; /* that stats wait for */
	size_t fetched;      /* of a multi-get's bytes, whose records are in memory */
	bool time_is_marked; /* see read_presence */
	bool counted;
};

/* See clients.h. Its own thread changes what is not atomic only under the sessions lock. */
struct client_card {
	uint64_t id;
	uint64_t opened_ms;
	uint64_t secret_id; /* 0 until one has let it in */
	bool is_admitted;
	bool reads_only;
	const char *_Atomic dismissal; /* why it is to end; or NULL */
	_Atomic int64_t operations;
	_Atomic int64_t bytes_in;
	_Atomic int64_t bytes_out;
	char peer[RPKV_MAX_PEER];
	char name[RPKV_MAX_CLIENT_NAME];
};

struct session {
	struct sender sender; /* first, so that a sender leads to its session */
	struct store *store;
	struct session_host host;
	struct buffer out;
	struct buffer staged;     /* the records of its transactions that are in the queue */
	uint32_t abilities;       /* from its greeting */
	uint32_t unanswered_asks; /* for leases that are still being exposed */
	bool awaits_first_lease;  /* later requests wait, so that replies keep their order */
	enum stall stall;
	struct request_progress progress;
	struct long_reply *long_reply; /* later requests wait for its end; or NULL */
	size_t room;                   /* for one reply, during this call of session_execute */
	bool worked; /* in a way that no input or output shows; its host clears this */
	int failure; /* of an errand, for which the peer must be dropped */
	struct watcher watcher;
	uint64_t watched_position; /* FOLLOW_FROM_NOW once its follower has been told */
	struct buffer watched_prefix;
	bool has_view;
	bool awaits_witness; /* its request has made one, which is still to be offered */
	struct witness_places witness_places;
	bool told_of_recall;
	uint64_t committed_bytes; /* in leases, during this call of session_execute */
	bool greeted;
	bool ignoring;           /* until FRAME_RESUME */
	bool was_refused;        /* a range that it committed; cleared when its host has noticed */
	bool was_sent_on;        /* to the primary, or away, so it is ignored for good */
	_Atomic bool is_primary; /* its peer is, and ships to this member */
	bool append_queued;
	uint64_t last_group; /* the queue's `number` when this session last added to it */
	_Atomic int64_t gets;
	_Atomic int64_t one_sided_gets;
	/* Under the store's sessions lock. */
	uint64_t handle_id;
	uint32_t connection;
	LIST_ENTRY(session) entry;
	/* Under its names lock. */
	bool named;
	uint64_t name_hash;
	struct client_card card;
};

/* Work for a session that may have to wait for the medium. It is given a queue that may. */
struct commit_queue;
struct errand {
	int (*run)(const struct errand *errand, struct commit_queue *queue);
	struct session *session;
	void *context;
	const uint8_t *frame;
};

/* What is committed together: writes from any number of sessions, and then errands. */
struct commit_group {
	struct buffer writes;
	struct buffer sums; /* room for the records of additions */
	size_t sum_bytes;
	struct buffer errands;
};

/*
 * A group gathers, is sealed, and is pending until it has been committed. Meanwhile the next one
 * gathers. A session with a part in a group is left alone until then: its input stays in place, and
 * its output has gaps for the replies.
 */
struct commit_queue {
	struct store *store;
	/* Its thread must not wait for the medium, so a session stalls where it would drain. */
	bool defers;
	bool has_members; /* some session has a part in the group that gathers */
	struct commit_group gathering;
	struct commit_group pending;
	uint64_t number;     /* of the group that gathers */
	uint64_t hashes[16]; /* a filter of its keys */
	/* Their latest writes, as 1 + their places. It is made only as far as it is asked for. */
	uint16_t *index;
	size_t indexed;
	uint32_t favourite_writer;
	uint32_t requests[FRAME_TYPES]; /* served, by type or else at 0; its owner may clear them */
};

void commit_queue_open(struct commit_queue *queue, struct store *store);

static inline bool commit_queue_is_empty(const struct commit_queue *queue)
{
	return !queue->has_members;
}

/* Whether the session has a part in the group that gathers. */
static inline bool commit_queue_holds(const struct commit_queue *queue,
                                      const struct session *session)
{
	return session->last_group == queue->number;
}

/* Makes the gathered group the pending one. The last must have been committed. */
void commit_queue_seal(struct commit_queue *queue);

/* Commits the pending group, and fills in its replies. Another thread may gather meanwhile. */
void commit_queue_commit(struct commit_queue *queue);

/* For a queue that does not defer: commits what has gathered, here and now. */
void commit_queue_drain(struct commit_queue *queue);

/* For a queue that defers. The session stalls, and RPKV_AGAIN is the result. */
int commit_queue_add_errand(struct commit_queue *queue, struct errand errand);

void commit_queue_close(struct commit_queue *queue);

void session_open(struct session *session, struct store *store, const struct session_host *host);

/*
 * Executes whole frames at the front of `bytes`. They, and `*consumed`, must stay in place until
 * the queue's group is committed. It leaves the rest for the next call when it has done a step's
 * work, or stalls. A failure means that the peer must be dropped, after that commit; with
 * `was_refused`, only once it could read why.
 */
int session_execute(struct session *session, struct commit_queue *queue, const uint8_t *bytes,
                    size_t length, size_t *consumed);

/* Its client's link must be closed, so that no NIC can reach its leases. */
void session_close(struct session *session);

/* The host owes it a lease or a view. */
static inline bool session_awaits_host(const struct session *session)
{
	return session->unanswered_asks > 0 || session->stall == STALL_EXPOSURE;
}

static inline void session_update_room(struct session *session)
{
	session->room = session->host.embedded
	                        ? SIZE_MAX
	                        : memory_budget_reply_room(session->store->options.memory_budget);
}

/* Execution pauses while this much waits to be sent. */
static inline size_t session_output_limit(const struct session *session)
{
	return min_u64(session->room, LARGEST_OUTPUT_LIMIT);
}

/* The store wants its leases back. If the client does not answer, the host must close its link. */
static inline bool session_is_recalled(const struct session *session)
{
	return (session->sender.chain != NULL || session->sender.witness_id != 0) &&
	       atomic_load(&session->sender.recalled);
}

/* Tells the host, for a client that gets an answer and is not simply dropped. */
void session_note_refusal(const struct session *session, int status);

/* All but `offers_apm`, from any thread. It writes nothing, so expired keys count until swept. */
void sessions_describe(struct store *store, const struct medium *medium, rpkv_store_stats *stats);

/* For the files that hold requests' handlers. */
int session_greet(struct session *session, struct commit_queue *queue, const uint8_t *frame);
int session_report(struct session *session, const struct commit_queue *queue);
int session_serve_view(struct session *session);
int lending_serve(struct session *session, const uint8_t *frame);
/* Sends the offers that are ready, and the news of a recall or an end. */
int lending_report(struct session *session);
int witnessing_begin(struct session *session, const struct commit_queue *queue);
int witnessing_join(struct session *session, const struct commit_queue *queue,
                    const uint8_t *frame);
int witnessing_cover(struct session *session, const struct commit_queue *queue,
                     const uint8_t *frame);
/* Sends the news of a recall. */
int witnessing_report(struct session *session);
/* Also for a lone get whose record is larger than the session's room. */
int multi_get(struct session *session, const uint8_t *frame);
int query_scan(struct session *session, const uint8_t *frame);
int query_range(struct session *session, const uint8_t *frame);
int query_snapshot(struct session *session, const struct commit_queue *queue, const uint8_t *frame);
int query_changes(struct session *session, const uint8_t *frame);
/* Brings the first changes along where it can, which spares the follower a round trip. */
int query_announce_changes(struct session *session);
int session_configure(struct session *session, const struct commit_queue *queue,
                      const uint8_t *frame);
int query_check(struct session *session, const uint8_t *frame);
int commit_queue_add(struct commit_queue *queue, struct session *session, const uint8_t *frame);
/* For one more batch. The session stalls, or a queue that does not defer is drained. */
int commit_queue_make_room(struct commit_queue *queue, struct session *session);
/* Takes the batch that the caller has loaded just behind the gathered writes. */
int commit_queue_add_loaded(struct commit_queue *queue, struct session *session, size_t count);
/* Before the first transaction. */
int commit_queue_keep_index(struct commit_queue *queue);
/* 1 + the place of the latest gathered write to this key, from any session; or 0. */
size_t commit_queue_find(struct commit_queue *queue, const struct key *key);
bool commit_queue_may_hold(const struct commit_queue *queue, const struct session *session,
                           uint64_t hash);
void reply_to_write(uint8_t *reply, const struct store *store, const struct write *write,
                    uint16_t changed_keys);

/*
 * A handler that cannot finish leaves no reply and returns one of these, or RPKV_AGAIN from
 * read_presence. Its request is served again later.
 */
static inline int session_stall(struct session *session, enum stall stall)
{
	session->stall = stall;
	session->worked |= stall == STALL_STEP;
	return RPKV_AGAIN;
}

/* It would wait for the medium, and its queue defers. No peer ever sees this status. */
#define NEEDS_ERRAND UINT8_MAX

/* Whether the budget has `bytes` more for a reply that cannot be sent in pieces. */
static inline bool session_affords(const struct session *session, uint64_t bytes)
{
	return memory_budget_allows(session->store->options.memory_budget, bytes,
	                            MEMORY_FOR_ONE_REQUEST);
}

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

/* Appends the key's item to the output, and fails, as read_item does. */
static inline int session_get(struct session *session, const struct key *key,
                              struct destination destination)
{
	const size_t start = buffer_length(&session->out);
	const struct read_terms terms = {destination, session->room,
	                                 session->progress.time_is_marked};
	const int status = read_item(session->store, key, &terms, &session->out);

	if (status == RPKV_OK)
		session_count_get(session, key, start);
	return status;
}

/* Begins a reply whose length is not known yet. */
int listing_open(struct buffer *out, enum frame_type type);

/* Completes it, or replaces it by the failure. For RPKV_AGAIN it leaves nothing. */
int listing_close(struct buffer *out, size_t start, enum frame_type type, int status,
                  struct listing listing);

#define fail_malformed() fail(RPKV_INVALID, "it sent a malformed request")
#define WRITE_REPLY_BYTES (sizeof(struct frame) + sizeof(uint64_t))

#endif
