/*
 * Moving bytes between a client and a server. A link is an ordered stream of bytes each way and,
 * where the transport can, one-sided access to regions that the server exposes.
 *
 * No call blocks, except that connect and listen resolve names. Calls return RPKV_OK or a failure
 * with the error set; a link that has failed stays failed. A link belongs to one thread at a time.
 */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include <poll.h>

#include "kv/base/parse.h"
#include "transport/auth/auth.h"

#define LINK_DESCRIPTORS 2

struct transport;

/*
 * Each transport's own link, listener, exposure and window begin with these, and are one
 * block of the heap.
 */
struct link {
	const struct transport *transport;
	/*
	 * What to sleep on after link_arm; -1 if unused. Each fd is fixed once the link is
	 * established. Until then a client's may change, and the link keeps its epoll set right.
	 */
	struct pollfd watch[LINK_DESCRIPTORS];
	int epoll_fd; /* -1 until link_watch */
	void *cookie;
	uint64_t work_requests; /* posted to a NIC's send queue so far */
	/* Set in a forked child, which may then only detach its windows and close it. */
	bool inherited;
	/* A server's. The second is known once the link is established. */
	char peer[RPKV_MAX_PEER];
	struct admission admission;
};

struct listener {
	const struct transport *transport;
	struct address address; /* with the real port */
	int fd;                 /* readable when accept has work */
	bool loopback;          /* only this host can connect */
	/* Why a one-sided flush is never durable here, with the remedy; NULL: it can be. */
	const char *flush_refusal;
};

/* Memory that a server lets clients reach. */
struct region {
	void *base;
	uint64_t length;
	bool writable;   /* for one link to write and flush; otherwise for any to read */
	bool persistent; /* it is persistent memory (DAX), and not tmpfs */
	/* For transports that hand over mappings: the file behind `base`, or -1. */
	int fd;
	uint64_t file_bytes;
	uint64_t file_offset;
	/*
	 * Where mappings are shared: a flush counts only if, after it, the 64-bit word at
	 * this offset of the file still holds this value. A value of 0 means no guard.
	 */
	uint64_t guard_offset;
	uint64_t guard_value;
};

struct exposure {
	const struct transport *transport;
};

/* What a client needs to reach a region. It travels in the caller's own messages. */
struct region_key {
	uint8_t bytes[64];
};

/* A client's view of a region. */
struct window {
	uint64_t length;
	const uint8_t *mapped; /* the region itself where it is plain memory, else NULL */
};

/*
 * One-sided access. A flush, read or send takes effect after the writes before it, and a send also
 * after the flushes before it. Nothing else is ordered: the words of a write land in any order, and
 * a read in flight may see them, or take its own words, at any time until its ticket completes.
 *
 * Nothing here stops one client's writes but closing its link. A NIC gives a freed key to the next
 * registration, so a late write may succeed even after revoke. A writable range is therefore read
 * for the last time, revoked or reused only once its holder has said that it is done, or its link
 * is closed. For the same reason, a read is not to be trusted merely because it succeeded.
 */
struct one_sided {
	/* A flush reaches the medium only if the operator says so (--direct-write-to-pmem). */
	bool flush_needs_operator;
	/* Not even close stops a client, which holds an OFD lock on a range that it may write. */
	bool shares_mappings;

	/*
	 * Server, any thread. It may be slow, and holds up no call in another thread.
	 * RPKV_UNSUPPORTED: never for this memory. RPKV_BUSY: not now.
	 */
	int (*expose)(struct listener *listener, const struct region *region,
	              struct exposure **exposure);
	/* Server, on the link's thread. Any number of times, on any links of the listener. */
	int (*grant)(struct link *link, struct exposure *exposure, struct region_key *key);
	/* Server, any thread. Frees the exposure, and fences nobody. */
	void (*revoke)(struct exposure *exposure);

	/*
	 * Client; NULL where a copy is the transfer. From then on, a large write from or read into
	 * bytes that lie wholly in this range goes straight between them and the NIC. The caller
	 * leaves such bytes alone until a later ticket has completed, a later message has been
	 * answered (for a write), or the link is closed. Memory that cannot be written serves
	 * writes only. RPKV_BUSY: too little locked memory. RPKV_UNSUPPORTED: never for this
	 * memory. The link is still good after either. Closing it drops its registrations.
	 */
	int (*register_memory)(struct link *link, void *base, size_t length);
	/* Undoes one registration at `base`, if there is any, whose bytes are no longer in use. */
	void (*unregister_memory)(struct link *link, void *base);

	/* RPKV_FENCED: the region's guard has already changed; the link is still good. */
	int (*attach)(struct link *link, const struct region_key *key, struct window **window);
	void (*detach)(struct link *link, struct window *window);
	/* Where mappings are shared: lets go of the range until the next write. */
	void (*rest)(struct window *window);

	/*
	 * Takes up to `length` bytes, and says how many. Unless they are registered, it copies
	 * them, and consecutive ranges leave as one write, no later than the next flush, send or
	 * post. Offset and length are multiples of 8; `bytes` may have any alignment.
	 */
	int (*write)(struct link *link, struct window *window, uint64_t offset, const void *bytes,
	             size_t length, size_t *taken);
	/*
	 * Flush, post and read each give a ticket, numbered from 1 on each link, or RPKV_AGAIN when
	 * the queue is full. A flush's ticket completes when every byte written to that window
	 * is durable, and says nothing of other windows. A post's completes when all earlier writes
	 * have left. RPKV_FENCED from flush: the guard has changed; the link is
	 * still good.
	 */
	int (*flush)(struct link *link, struct window *window, uint64_t *ticket);
	int (*post)(struct link *link, uint64_t *ticket);
	/* Reads up to `length` bytes; `bytes` holds `*taken` of them once the ticket completes. */
	int (*read)(struct link *link, struct window *window, uint64_t offset, void *bytes,
	            size_t length, size_t *taken, uint64_t *ticket);
	/* The highest ticket up to which all are complete; set also when the link has failed. */
	int (*completed)(struct link *link, uint64_t *ticket);
};

struct transport {
	/* Looking for work costs no system call, so a spinning loop should poll the link itself. */
	bool polls_memory;
	const struct one_sided *one_sided; /* NULL: messages only */

	/* `gate` outlives the listener and its links. */
	int (*listen)(const struct address *address, struct gate *gate, struct listener **listener);
	/* RPKV_AGAIN: nobody waits. Any other failure concerns one caller; the listener goes on. */
	int (*accept)(struct listener *listener, struct link **link);
	/* After its links are closed and its exposures revoked. */
	void (*stop)(struct listener *listener);

	/* `attempt` counts a caller's tries, so that each of a name's addresses gets its turn. */
	int (*connect)(const struct address *address, const struct secret *secret, uint32_t attempt,
	               struct link **link);
	/*
	 * Both sides call this until it stops returning RPKV_AGAIN, and only then move bytes. From
	 * connect and establish, RPKV_IO means that a later try may succeed; any other failure
	 * (RPKV_DENIED, RPKV_UNSUPPORTED, RPKV_INVALID) is final.
	 */
	int (*establish)(struct link *link);

	/*
	 * Each moves as much as it can now, which may be nothing. A closed peer is RPKV_IO. What a
	 * send has left must come first in the next.
	 */
	int (*send)(struct link *link, const void *bytes, size_t length, size_t *sent);
	int (*receive)(struct link *link, void *bytes, size_t capacity, size_t *received);

	/*
	 * Prepares to sleep: `watch` will become ready when establish, receive or completed has
	 * news or, if `blocked`, when send, write, flush, post or read can go on. True: do not
	 * sleep, since that is so already. Callers use link_arm.
	 */
	bool (*arm)(struct link *link, bool blocked);
	/* Takes what made `watch` ready, a peer's departure included. Harmless at any time. */
	void (*woken)(struct link *link);

	/*
	 * Server, every few seconds on an idle link; NULL where the kernel watches the peer. It
	 * makes the link fail if the peer's machine is gone, and needs nothing from the peer's
	 * program.
	 */
	void (*keepalive)(struct link *link);

	/*
	 * Tells the peer that nothing more will be sent. NULL unless closing a link that the peer
	 * still writes to could discard what it has yet to read.
	 */
	void (*end_output)(struct link *link);

	/*
	 * Once it returns, the peer writes nothing more through this link, unless mappings are
	 * shared. Any thread may call it, provided that no other call on the link is running.
	 */
	void (*close)(struct link *link);

	/* In a forked child: frees what the link has allocated beside itself. May be NULL. */
	void (*forget)(struct link *link);
};

/* RPKV_UNSUPPORTED where this build or machine lacks the scheme. */
int transport_find(enum scheme scheme, const struct transport **transport);

/* Adds the link's descriptors to an epoll set, whose events then carry `cookie`. */
int link_watch(struct link *link, int epoll_fd, void *cookie);

/* Takes them out again. */
void link_unwatch(struct link *link);

/* The transport's arm, which also keeps the epoll set up to date. */
bool link_arm(struct link *link, bool blocked);

/* Arms the link, sleeps until it has news or the deadline passes, and takes the wake-up. */
void link_sleep(struct link *link, bool blocked, uint64_t deadline_ns);

/* Leaves the epoll set and closes; an inherited one is only freed. Takes NULL. */
void link_close(struct link *link);

#endif
