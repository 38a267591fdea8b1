/*
 * A link over a reliable queue pair, whichever library drives it: what rdma:// and ofi:// share.
 *
 * Each side posts DATA_CREDITS + CREDIT_SLOTS receives before it connects. A SEND with bytes spends
 * a credit, which comes back in the immediate data of a later SEND once the bytes have been read.
 * A side that owes CREDIT_BATCH and has nothing to say returns them in an empty SEND. That costs no
 * credit, so returning credits never waits for any; and as no more than DATA_CREDITS can be on
 * their way back, no more than CREDIT_SLOTS such SENDs are ever unread.
 */
#ifndef TRANSPORT_CHANNEL_CHANNEL_H
#define TRANSPORT_CHANNEL_CHANNEL_H

#include <sys/queue.h>

#include "kv/base/bytes.h"
#include "transport/channel/device_search.h"
#include "transport/failure.h"
#include "transport/transport.h"

#define SLOT_BYTES (4 * KIB)
#define DATA_CREDITS 10U
#define CREDIT_BATCH 5U
#define CREDIT_SLOTS (DATA_CREDITS / CREDIT_BATCH)
#define RECEIVE_SLOTS (DATA_CREDITS + CREDIT_SLOTS)
#define RECEIVE_BYTES (RECEIVE_SLOTS * SLOT_BYTES)
#define OUTBOX_BYTES (24 * KIB)
#define MESSAGE_BYTES (RECEIVE_BYTES + OUTBOX_BYTES)
#define STAGING_BYTES (256 * KIB)
/* Below this, a copy into the staging ring costs less than a request of its own. */
#define DIRECT_FROM_BYTES (4 * KIB)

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
	bool signalled;     /* it must be posted so that it gives a completion */
	bool complete;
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

/* A driver's own window begins with this. */
struct channel_window {
	struct window base;
	bool writable;
	/* What the next flush must cover. The two are equal if nothing has been written. */
	uint64_t unflushed_from;
	uint64_t unflushed_to;
	LIST_ENTRY(channel_window) entry;
};

/* A range that the caller has registered. A driver's own begins with this. */
struct channel_memory {
	uint8_t *base;
	size_t length;
	bool writable;
	uint64_t needed_until; /* no request uses it once this many are retired */
	LIST_ENTRY(channel_memory) entry;
};

LIST_HEAD(memory_list, channel_memory);

/* The staging ring's newest bytes, which will leave as one WRITE. */
struct staged_write {
	struct channel_window *window;
	uint64_t offset;
	size_t length; /* 0: there is none */
};

/* Calls that came up short, so that arm knows which room a blocked caller waits for. */
enum stall {
	STALL_SEND = 1 << 0,
	STALL_STAGING = 1 << 1,
	STALL_QUEUE = 1 << 2,
};

struct channel;

/* A request that moves bytes between local memory and a window, or that flushes a range. */
struct transfer {
	const struct channel_window *window; /* NULL: an empty write */
	uint64_t offset;
	const struct channel_memory *memory; /* NULL: the staging ring */
	size_t local_offset;
	size_t length;
};

/* A library's part. A request that it cannot post fails the link. */
struct channel_driver {
	/* Where false, a completion says nothing of earlier requests, so each is signalled. */
	bool completes_in_order;

	/* Offsets are into `messages`. */
	void (*send)(struct channel *channel, size_t offset, size_t length, uint32_t credits,
	             struct operation *operation);
	void (*receive)(struct channel *channel, size_t offset);
	void (*write)(struct channel *channel, const struct transfer *transfer,
	              struct operation *operation);
	void (*read)(struct channel *channel, const struct transfer *transfer,
	             struct operation *operation);
	void (*flush)(struct channel *channel, const struct transfer *range,
	              struct operation *operation);
	/* Gives each completion to queue_complete or stream_arrived. */
	void (*poll)(struct channel *channel);

	/* Sets `staging_memory`. */
	int (*open_staging)(struct channel *channel);
	int (*open_window)(const struct region_key *key, struct channel_window **window);
	void (*close_window)(struct channel_window *window);
	/* Sets the memory's `base`, `length` and `writable`, and zeroes the rest. */
	int (*open_memory)(struct channel *channel, void *base, size_t length,
	                   struct channel_memory **memory);
	void (*close_memory)(struct channel_memory *memory);
};

/* A driver's own link begins with this. */
struct channel {
	struct link base;
	const struct channel_driver *driver;
	bool connected;
	bool established; /* the caller has been told */
	unsigned stalls;

	uint8_t *messages; /* the receive slots, then the outbox */
	struct ring outbox;
	struct outgoing outgoing[DATA_CREDITS];
	uint64_t outgoing_head;
	uint64_t outgoing_tail;
	struct incoming incoming[DATA_CREDITS];
	uint64_t incoming_head;
	uint64_t incoming_tail;
	uint32_t credits;
	uint32_t credits_owed;

	uint8_t *staging_memory; /* from the first attach on */
	struct ring staging;
	struct staged_write staged;
	LIST_HEAD(, channel_window) windows;
	struct memory_list memories;
	struct memory_list removed_memories; /* unregistered, but a request still uses them */
	size_t direct_from_bytes;
	uint64_t last_ticket;
	uint64_t last_flush_ticket;
	uint64_t completed_ticket;
	uint64_t reported_ticket;

	struct failure failure;

	/* Counts of requests, like base.work_requests. */
	uint64_t signalled;
	uint64_t retired;
	uint64_t keepalive_request; /* the last keepalive is answered once this many are retired */
	uint64_t keepalive_at_ns;
	uint32_t send_depth;
	struct operation *operations;
};

static inline bool has_failed(const struct channel *channel)
{
	return channel->failure.status != RPKV_OK;
}

/* channel.c */

/* For a zeroed channel. `operations` has `send_depth` entries. */
void channel_init(struct channel *channel, const struct transport *transport,
                  const struct channel_driver *driver, struct operation *operations,
                  uint32_t send_depth);

/* `cause` is the errno value behind the library's `reason`. */
int channel_fail_to_listen(const struct address *address, int cause, const char *reason);

/*
 * Goes on with a client's search. When that ends, `dial` is given its status, and either starts
 * the connection and sets the link's descriptors, or fails the link.
 */
void channel_dial(struct channel *channel, struct device_search *search,
                  int (*dial)(struct channel *channel, int found,
                              const struct found_device *device));

/* A transport's establish, once it has taken the connection's events. */
int channel_establish(struct channel *channel);

/* Takes completions, and says whether the caller has reason to stay awake. */
bool channel_has_news(struct link *link, bool blocked);

/* An empty write, which the peer's NIC or kernel acknowledges without its program. */
void channel_keepalive(struct link *link);

/* queue.c */

/* Whether `count` more requests fit, beside the one that an open staged write is owed. */
bool queue_has_room(const struct channel *channel, uint32_t count);

/* Enters the request that is about to be posted, and gives the context to post it with. */
struct operation *queue_enter(struct channel *channel, const struct operation *operation);

void queue_complete(struct channel *channel, struct operation *operation);

/* A ticket that completes with all that is posted, or 0 if no completion is due for that. */
uint64_t queue_share_ticket(struct channel *channel);

/* post.c */

/* Posts waiting messages, and credits that are due. */
void post_messages(struct channel *channel);

/* Posts the open staged write, if there is one. */
void post_staged(struct channel *channel);

/* The same, but one must be open. Its completion completes the ticket. */
void post_staged_with_ticket(struct channel *channel, uint64_t ticket);

/* Takes completions, and posts what waited for them. No system call when there are none. */
void channel_progress(struct channel *channel);

/* stream.c */

int stream_send(struct link *link, const void *bytes, size_t length, size_t *sent);
int stream_receive(struct link *link, void *bytes, size_t capacity, size_t *received);
bool stream_can_send(const struct channel *channel);

/* A SEND as it arrived. */
struct arrival {
	uint8_t *slot;
	size_t length;
	bool has_credits; /* every SEND of ours has */
	uint32_t credits;
};

/* False if the peer broke the rules, which fails the link. */
bool stream_arrived(struct channel *channel, const struct arrival *arrival);

/* access.c */

int access_attach(struct link *link, const struct region_key *key, struct window **window);
void access_detach(struct link *link, struct window *window);
int access_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                 size_t length, size_t *taken);
int access_flush(struct link *link, struct window *window, uint64_t *ticket);
int access_post(struct link *link, uint64_t *ticket);
int access_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                size_t length, size_t *taken, uint64_t *ticket);
int access_completed(struct link *link, uint64_t *ticket);

void access_unregister(struct link *link, void *base);

bool access_can_stage(const struct channel *channel);

/* Frees the windows and registered memories, once the connection is gone. */
void access_close(struct channel *channel);

/* memory.c */

int memory_add(struct link *link, void *base, size_t length);
void memory_remove(struct link *link, void *base);

/* The registration to move these bytes through, or NULL if they are to be staged. */
struct channel_memory *memory_find(const struct channel *channel, const void *bytes, size_t length,
                                   bool to_fill);

/* Deregisters the removed memories that no request uses any more. */
void memory_sweep(struct channel *channel);
void memory_close(struct channel *channel);

#endif
