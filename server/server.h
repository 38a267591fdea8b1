/* The server's parts: listeners, one loop for each thread, and their connections. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <pthread.h>
#include <sys/queue.h>

#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/pool/pool.h"
#include "kv/session/session.h"
#include "server/group/member.h"
#include "server/keyring.h"
#include "server/metrics.h"
#include "server/protocol.h"
#include "server/rpkv_server.h"
#include "server/threads/registrar.h"
#include "server/threads/shared_link.h"
#include "server/threads/standby.h"
#include "transport/transport.h"

#define TICK_AFTER_WORK_NS (2 * NS_PER_MS)

/* What an epoll event's cookie points to. */
enum watched {
	WATCHED_WAKER,
	WATCHED_STANDBY,
	WATCHED_ENDPOINT,
	WATCHED_CONNECTION,
};

/* What a listener has exposed for one-sided gets. */
struct read_exposures {
	struct lock lock;
	struct lengthening {
		struct registration *ready[32]; /* each longer than the last */
		size_t count;
		struct registration *next; /* until it is ready */
	} pool, table;
	struct registration *change_counts;
};

/* A listener, and what its clients are offered. */
struct endpoint {
	enum watched watched;
	struct listener *listener;
	const struct protocol *protocol;
	char address[ADDRESS_TEXT_BYTES];
	uint16_t port;
	bool offers_leases;
	const char *apm_refusal;
	char refusal_text[ERROR_TEXT_BYTES];
	atomic_flag told_of_locked_memory;
	struct read_exposures exposures;
	struct registration **kept_segments; /* the registrar's shelves, where leases cross a NIC */
	struct connection_counts counts;
};

struct connection {
	enum watched watched;
	struct loop *loop;
	struct endpoint *endpoint;
	struct shared_link link;
	struct session session;
	struct buffer *out;
	struct buffer in;
	size_t executed; /* the bytes of `in` that the commit queue refers to */
	bool established;
	bool admitted;            /* and so counted against the limit */
	bool hot;                 /* the loop polls it, rather than waiting for an event */
	bool parked;              /* the loop must leave it alone; see pending.c */
	bool returns_at_once;     /* its last write closely followed the reply to the one before */
	uint64_t committed_at_ns; /* of its last group; 0 once it is in another */
	bool lacks_input;         /* it can do nothing until the rest of a request has come */
	bool declines_input;      /* it has no room for any */
	bool starved;             /* it waits for memory */
	bool blocked;             /* output waits for the peer */
	bool withheld;            /* output waits for the member's lease */
	bool eager;               /* the last receive filled its room */
	bool busy;                /* its protocol has work even without input */
	bool closing;             /* once its output is sent */
	bool has_ended_output;
	bool failed;
	bool in_epoll_set;
	bool has_leased;
	bool hung_up;
	bool progressed;
	_Atomic bool wake_requested; /* by another thread */
	uint64_t active_at_ns;
	uint64_t keepalive_at_ns;
	uint64_t closes_at_ns;     /* 0 until it is dismissed, refused or turned away */
	size_t memory_bytes;       /* as last counted */
	uint64_t starved_since_ns; /* or 0 */
	size_t peak_bytes;         /* of its input and output, since the last trim was due */
	uint64_t trim_due_ns;
	uint64_t recall_due_ns; /* by when it must have given its leases back; 0: they are not
	                           wanted */
	LIST_ENTRY(connection) hot_entry; /* or, while it is parked, in a list of those */
	LIST_ENTRY(connection) entry;     /* in its loop's arrivals, and then in its connections */
	max_align_t state[];              /* its protocol's */
};

LIST_HEAD(connection_list, connection);

enum job {
	JOB_NONE,
	JOB_COMMIT,
	JOB_TICK,
};

/* A group's write requests, for the metrics. */
struct write_tally {
	uint32_t writes;
	uint64_t since_ns;
};

/* Used only where the loop's queue defers. */
struct pending {
	enum watched watched; /* the standby's `done_fd` */
	struct standby standby;
	struct worker second_thread;
	enum job job;
	enum job last_job;
	uint64_t tick_delay_ns;
	uint64_t sealed_at_ns;
	uint64_t committed_at_ns;
	uint64_t gathering_ns;    /* how long after that the next group waits for... */
	uint32_t awaited_writers; /* ...those of the last that are expected straight back */
	struct connection_list gathering;
	struct connection_list committing;
	struct connection_list crowded_out; /* of the group that gathers */
	struct write_tally gathering_tally;
	struct write_tally committing_tally;
	struct connection *last_reader; /* the last that was answered without a commit; or NULL */
};

struct loop {
	enum watched watched; /* its waker's */
	rpkv_server *server;
	pthread_t thread;
	int epoll_fd;
	int waker_fd;
	_Atomic bool was_woken; /* so that a loop that spins need not wait to look at that */
	struct commit_queue queue;
	struct pending pending;
	struct spinner spinner;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, connection) hot;
	size_t hot_count;
	size_t unwatched;       /* connections that the last review had to poll */
	size_t unauthenticated; /* connections that are not admitted yet */
	bool hot_alone;
	uint32_t turns;
	uint64_t events_seen_ns;
	uint64_t events_due_ns;
	uint64_t tick_due_ns;
	uint64_t review_due_ns;
	uint64_t watch_due_ns;     /* if it is awake anyway */
	uint64_t wake_to_watch_ns; /* if it is not */
	struct latencies latencies[REQUEST_KINDS];
	struct lock arrivals_lock;
	LIST_HEAD(, connection) arrivals; /* accepted on another thread */
};

/* What is known, and has been told, of the pool and the store. */
struct watch {
	struct lock lock;
	char path[2 * PATH_MAX]; /* the pool's, from the root */
	uint64_t looked_at_ns;
	uint64_t path_due_ns;
	bool moved;
	_Atomic bool lost_contents; /* so nobody may map the file */
	bool told_of_failure;
	bool told_of_full;
	int64_t damaged_segments;
};

struct rpkv_server {
	uint32_t generation; /* see fork.h */
	rpkv_server_options options;
	struct pool pool;
	struct store *store;
	struct lock store_lock; /* held while a member replaces it, and for the metrics */
	struct member *member;  /* or NULL */
	struct memory_budget memory_budget;
	struct keyring keyring;
	struct gate *gate;
	struct redis_service *redis;
	struct registrar registrar;
	struct endpoint *endpoints;
	size_t endpoint_count;
	struct loop *loops;
	size_t loop_count;
	size_t next_loop;
	_Atomic uint32_t connection_count;
	_Atomic uint64_t damaged_reads;
	_Atomic bool stopping;
	_Atomic bool halting; /* the loops, for that or while a member empties its pool */
	struct watch watch;
	struct lock log_lock;
	uint64_t log_second;
	uint32_t log_lines; /* in that second */
};

/* One line, to the user's callback. A flood is cut short. */
__attribute__((format(printf, 2, 3))) void server_log(rpkv_server *server, const char *format, ...);

/* The same for what is said only once, which no flood may hide. */
__attribute__((format(printf, 2, 3))) void server_log_once(rpkv_server *server, const char *format,
                                                           ...);

/* Counts and logs that a client was "refused" or "dropped", for this thread's error. `peer` may be
 * empty. */
void server_log_refusal(rpkv_server *server, struct endpoint *endpoint, const char *peer,
                        const char *deed, int status);

/* The same, as a session host's `refused`. */
void server_report_refusal(void *context, int status);

/* A session host's `damaged`: logs and counts it. */
void server_report_damage(void *context, const struct key *key);

/* Any thread, or a signal handler. */
void server_wake_loops(void *server);
void server_halt(void *server);

/* Opens the pool, which is made if it is missing, and recovers it. */
int server_open_store(rpkv_server *server);

/* For a member, while the loops are halted. */
int server_empty_store(rpkv_server *server);

/* Works out what the endpoint offers, once the store is open. */
int endpoint_choose_offer(rpkv_server *server, struct endpoint *endpoint);

/* What a connection's session may use. */
struct session_host endpoint_host(struct connection *connection);

struct region server_pool_region(const rpkv_server *server, uint8_t *base, uint64_t length);

/* A session host's `show`. */
int view_show(void *context, struct view *view, struct view_extras *extras);
void view_withdraw(struct endpoint *endpoint);

/* Between two turns of a loop: acts on what has become of the pool, and logs it. */
void watch_over_pool(struct loop *loop, uint64_t now_ns);

#define fail_inherited_server()                                                                    \
	fail(RPKV_INVALID, "the server was opened before a fork, and belongs to the parent; "      \
	                   "close it here, and open a server after forking")

int loop_open(struct loop *loop, rpkv_server *server);
void loop_run(struct loop *loop);

static inline void loop_review_by(struct loop *loop, uint64_t due_ns)
{
	loop->review_due_ns = min_u64(loop->review_due_ns, due_ns);
}

/* Puts a connection on its loop's hot list, unless it is parked; and takes it off. */
void loop_heat(struct connection *connection);
void loop_chill(struct connection *connection);
/* Any thread, or a signal handler. */
void loop_wake(struct loop *loop);
/* Once it has halted: drops its connections. It can then resume, with another store. */
void loop_clear(struct loop *loop);
void loop_resume(struct loop *loop);
void loop_close(struct loop *loop);

/* The standby's job. */
void pending_do_job(void *loop);
/* After the hot connections' input: parks those that wait for the group. Returns whether any. */
bool pending_park(struct loop *loop, uint64_t now_ns);
/* Returns whether there is now a job to do, by standby_post or by pending_cover. */
bool pending_begin_job(struct loop *loop, uint64_t now_ns);

/* When the next tick or commit will be due. */
uint64_t pending_job_due_ns(const struct loop *loop);
bool pending_expects_reads(const struct loop *loop, uint64_t now_ns);
/* False if this thread is no longer the loop. */
bool pending_cover(struct loop *loop);
/* Answers the connections of a job that the other thread has done. Returns whether it had. */
bool pending_collect(struct loop *loop);
/* At the end, with no other thread left: commits and answers all that was taken. */
void pending_finish_all(struct loop *loop);

/* Brings the budget up to date with what the connection holds. */
void memory_count(struct connection *connection);
/* The same after its output; while memory is short, it also gives back what it can. */
void memory_end_turn(struct connection *connection);
void memory_forget(struct connection *connection);
/* RPKV_AGAIN: it must not receive now. */
int memory_make_input_room(struct connection *connection);
void memory_await(struct connection *connection);
/* Shrinks what a burst has left. Returns whether to review it again. */
bool memory_review(struct connection *connection, uint64_t now_ns);
/* If a connection waits for memory, the next one to drop for it; or NULL. */
struct connection *memory_find_hoarder(struct loop *loop, uint64_t freed_bytes, uint64_t now_ns);

/* Takes the link, also on failure. */
int connection_open(struct loop *loop, struct endpoint *endpoint, struct link *link,
                    struct connection **connection);
/* Before the commit: receives, and executes. */
void connection_take_input(struct connection *connection);
/* After it: sends. */
void connection_give_output(struct connection *connection);
/* Takes what made its descriptors ready. */
void connection_woken(struct connection *connection);

/* Takes it out of the loop's epoll set, until it cools again. */
void connection_unwatch(struct connection *connection);

/* Prepares it for the loop's epoll set. False if it has work after all. */
bool connection_cool(struct connection *connection);
/* Drops it if it has stalled, and trims its memory. Returns whether to review it again. */
bool connection_review(struct connection *connection, uint64_t now_ns);
void connection_close(struct connection *connection);
/* Marks it to be closed, for the reason in `status` and this thread's error. */
void connection_drop(struct connection *connection, int status);

#endif
