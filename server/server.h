/* The server's parts: listeners, one loop for each thread, and their connections. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <pthread.h>
#include <sys/queue.h>

#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/pool/pool.h"
#include "kv/session/session.h"
#include "server/metrics.h"
#include "server/protocol.h"
#include "server/registrar.h"
#include "server/rpkv_server.h"
#include "server/shared_link.h"
#include "transport/transport.h"

/* What an epoll event's cookie points to. */
enum watched {
	WATCHED_WAKER,
	WATCHED_ENDPOINT,
	WATCHED_CONNECTION,
};

/* What a listener has exposed for one-sided gets. */
struct read_exposures {
	struct lock lock;
	struct registration *pool;
	struct registration *change_counts;
	struct registration *tables[32]; /* each longer than the last */
	size_t table_count;
	struct registration *next_table; /* until it is ready */
};

/* A listener, and what its clients are offered. */
struct endpoint {
	enum watched watched;
	struct listener *listener;
	const struct protocol *protocol;
	char address[ADDRESS_TEXT_BYTES];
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
	bool admitted; /* and so counted against the limit */
	bool hot;      /* the loop polls it, rather than waiting for an event */
	bool blocked;  /* output waits for the peer */
	bool eager;    /* the last receive filled its room */
	bool busy;     /* its protocol has work even without input */
	bool closing;  /* once its output is sent */
	bool failed;
	bool in_epoll_set;
	bool has_leased;
	bool hung_up;
	bool progressed;
	_Atomic bool wake_requested; /* by another thread */
	uint64_t active_at_ns;
	uint64_t keepalive_at_ns;
	uint64_t recall_due_ns; /* by when it must have given its leases back; 0: they are not
	                           wanted */
	LIST_ENTRY(connection) hot_entry;
	LIST_ENTRY(connection) entry; /* in its loop's arrivals, and then in its connections */
	max_align_t state[];          /* its protocol's */
};

struct loop {
	enum watched watched; /* its waker's */
	rpkv_server *server;
	pthread_t thread;
	int epoll_fd;
	int waker_fd;
	struct commit_queue queue;
	struct spinner spinner;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, connection) hot;
	size_t hot_count;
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
	struct gate *gate;
	struct registrar registrar;
	struct endpoint *endpoints;
	size_t endpoint_count;
	struct loop *loops;
	size_t loop_count;
	size_t next_loop;
	_Atomic uint32_t connection_count;
	_Atomic uint64_t damaged_reads;
	_Atomic bool stopping;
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

/* Counts and logs that a client was "refused" or "dropped", for this thread's error. */
void server_log_refusal(rpkv_server *server, struct endpoint *endpoint, const char *deed,
                        int status);

/* The same, as a session host's `refused`. */
void server_report_refusal(void *context, int status);

/* A session host's `damaged`: logs and counts it. */
void server_report_damage(void *context, const struct key *key);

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
/* Any thread, or a signal handler. */
void loop_wake(const struct loop *loop);
void loop_close(struct loop *loop);

/* Takes the link, also on failure. */
int connection_open(struct loop *loop, struct endpoint *endpoint, struct link *link,
                    struct connection **connection);
/* Before commit_queue_drain: receives, and executes. */
void connection_take_input(struct connection *connection);
/* After it: sends. */
void connection_give_output(struct connection *connection);
/* Takes what made its descriptors ready. */
void connection_woken(struct connection *connection);

/* Prepares it for the loop's epoll set. False if it has work after all. */
bool connection_cool(struct connection *connection);
/* Drops it if it has stalled, and trims its memory. Returns whether to review it again. */
bool connection_review(struct connection *connection, uint64_t now_ns);
void connection_close(struct connection *connection);
/* Marks it to be closed, for the reason in `status` and this thread's error. */
void connection_drop(struct connection *connection, int status);

#endif
