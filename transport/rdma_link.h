/*
 * The state that the files of rdma:// share.
 *
 * Each side posts DATA_CREDITS + CREDIT_SLOTS receives before it connects. A SEND with bytes spends
 * a credit, which comes back in the immediate data of a later SEND once the bytes have been read.
 * A side that owes CREDIT_BATCH and has nothing to say returns them in an empty SEND. That costs no
 * credit, so returning credits never waits for any; and as no more than DATA_CREDITS can be on
 * their way back, no more than CREDIT_SLOTS such SENDs are ever unread.
 */
#ifndef TRANSPORT_RDMA_LINK_H
#define TRANSPORT_RDMA_LINK_H

#include "kv/base/bytes.h"
#include "transport/failure.h"
#include "transport/rdma.h"
#include "transport/rdma_library.h"

#define SLOT_BYTES (4 * KIB)
#define DATA_CREDITS 10U
#define CREDIT_BATCH 5U
#define CREDIT_SLOTS (DATA_CREDITS / CREDIT_BATCH)
#define RECEIVE_SLOTS (DATA_CREDITS + CREDIT_SLOTS)
#define RECEIVE_BYTES (RECEIVE_SLOTS * SLOT_BYTES)
#define OUTBOX_BYTES (24 * KIB)
#define STAGING_BYTES (256 * KIB)

/* One less than a power of two, which is what providers round up to. */
#define SERVER_SEND_DEPTH 15U
#define CLIENT_SEND_DEPTH 127U

/* Registered bytes that are taken and given back in order. Positions only grow. */
struct ring {
	uint64_t taken;
	uint64_t signalled; /* up to here, a completion that gives them back is due */
	uint64_t freed;
};

/* A request in the send queue, and what its completion settles. */
struct operation {
	uint64_t outbox_end; /* 0 where it holds nothing of that ring */
	uint64_t staging_end;
	uint64_t ticket;
	void *read_target;
	size_t read_length; /* the bytes before staging_end */
};

/* Bytes in the outbox that wait for their SEND. */
struct outgoing {
	uint64_t end;
	size_t length;
	uint64_t after_ticket;
};

/* A receive slot with bytes that the caller has not read. */
struct incoming {
	uint8_t *slot;
	size_t length;
	size_t consumed;
};

struct rdma_window {
	struct window base;
	struct rpma_mr_remote *remote;
	bool writable;
	uint64_t flush_offset; /* of the last word written */
	struct rdma_window *next;
};

/* The staging ring's newest bytes, which will leave as one WRITE. */
struct run {
	struct rdma_window *window;
	uint64_t offset;
	size_t length; /* 0: there is none */
};

/* Calls that came up short, so that arm knows which room a blocked caller waits for. */
enum stall {
	STALL_SEND = 1 << 0,
	STALL_STAGING = 1 << 1,
	STALL_QUEUE = 1 << 2,
};

struct rdma_link {
	struct link base;
	struct rpma_peer *peer;
	bool is_client; /* then the peer is its own; a server's links share the listener's */
	struct rpma_conn *connection;
	struct rpma_cq *completions;
	bool connected;
	bool established; /* the caller has been told */
	unsigned stalls;

	struct pinned messages; /* the receive slots, then the outbox */
	struct ring outbox;
	struct outgoing outgoing[DATA_CREDITS];
	uint64_t outgoing_head;
	uint64_t outgoing_tail;
	struct incoming incoming[DATA_CREDITS];
	uint64_t incoming_head;
	uint64_t incoming_tail;
	uint32_t credits;
	uint32_t credits_owed;

	struct pinned staging_memory; /* from the first attach on */
	struct ring staging;
	struct run run;
	struct rdma_window *windows;
	uint64_t last_ticket;
	uint64_t last_flush_ticket;
	uint64_t completed_ticket;
	uint64_t reported_ticket;

	struct failure failure;

	/* Counts of requests, like base.work_requests. */
	uint64_t signalled;
	uint64_t retired;
	uint32_t send_depth;
	struct operation operations[];
};

struct rdma_listener {
	struct listener base; /* its fd is an epoll set of the two below */
	int request_fd;
	int timer_fd;
	struct gate *gate;
	struct rpma_peer *peer;
	struct rpma_ep *endpoint;
	struct rpma_conn_cfg *config;
	uint64_t rejections_paid_ns; /* when the rejections so far will be within the rate */
	bool paused;
};

static inline bool has_failed(const struct rdma_link *rdma)
{
	return rdma->failure.status != RPKV_OK;
}

/* rdma.c */

/* Consumes the request, also when it fails. A client's link owns `peer` only on success. */
int rdma_link_open(struct rpma_peer *peer, bool is_client, struct rpma_conn_req **request,
                   const struct rpma_conn_private_data *hello, struct link **link);

/* rdma_listener.c */

int listener_open(const struct address *address, struct gate *gate, struct listener **listener);
int listener_accept(struct listener *listener, struct link **link);
void listener_stop(struct listener *listener);

/* rdma_queue.c */

/* Whether `count` more requests fit, beside the one that an open run is owed. */
bool queue_has_room(const struct rdma_link *rdma, uint32_t count);

/* Enters the request that is about to be posted, and gives the flags and context to post it with.
 */
int queue_enter(struct rdma_link *rdma, const struct operation *operation, const void **context);

/* Fails the link unless librpma's `result` is 0. */
void queue_check(struct rdma_link *rdma, int result);

/* A ticket that completes with all that is posted, or 0 if no completion is due for that. */
uint64_t queue_share_ticket(struct rdma_link *rdma);

/* Takes completions, and posts what waited for them. No system call when there are none. */
void queue_progress(struct rdma_link *rdma);

/* rdma_stream.c */

int stream_send(struct link *link, const void *bytes, size_t length, size_t *sent);
int stream_receive(struct link *link, void *bytes, size_t capacity, size_t *received);
bool stream_can_send(const struct rdma_link *rdma);

/* False if the peer broke the rules, which fails the link. */
bool stream_arrived(struct rdma_link *rdma, uint8_t *slot, const struct ibv_wc *completion);

/* Posts waiting messages, and credits that are due. */
void stream_post(struct rdma_link *rdma);

/* rdma_access.c */

extern const struct one_sided rdma_one_sided;

bool access_can_stage(const struct rdma_link *rdma);

/* Posts the open run, if there is one. */
void access_post_run(struct rdma_link *rdma);

/* Frees what attach made, once the connection is gone. */
void access_close(struct rdma_link *rdma);

#endif
