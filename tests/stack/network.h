/* The simulated transport: wires that carry packets late, in pieces, or not at all. */
#ifndef TESTS_STACK_NETWORK_H
#define TESTS_STACK_NETWORK_H

#include "kv/base/buffer.h"
#include "transport/shm_link.h"

enum flavour {
	FLAVOUR_MESSAGES,
	FLAVOUR_NIC,
	FLAVOUR_MAPPINGS,
	FLAVOURS,
};

enum packet_kind {
	PACKET_BYTES,
	PACKET_GOODBYE,
	PACKET_WRITE,
	PACKET_FLUSH,
	PACKET_READ,
	PACKET_COMPLETION,
};

struct packet {
	struct packet *next;
	enum packet_kind kind;
	uint64_t region; /* its number */
	uint64_t offset;
	uint64_t ticket;
	uint8_t *target; /* of a read */
	size_t length;
	uint8_t *bytes; /* behind the packet */
};

struct end {
	struct shm_link shm; /* the mappings' flavour runs the real shm:// access on it */
	struct wire *wire;
	struct end *peer;
	bool closed;
	bool failed;
	struct packet *arriving;
	uint64_t delayed_until_ns; /* what is arriving */
	struct buffer received;
	uint64_t last_ticket;
	uint64_t completed_ticket;
	bool has_completions;
};

struct wire {
	struct end client;
	struct end server;
	struct wire *next;
	int number;
	bool accepted;
	bool cut; /* it takes no more packets */
	/* Of the pool: what the NIC has landed since the last flush, and what the client locks. */
	const uint8_t *landed_from;
	const uint8_t *landed_to;
	uint64_t locked_from;
	uint64_t locked_to;
};

struct network {
	enum flavour flavour;
	bool calm; /* no new faults */
	struct wire *wires;
	int wires_made;
	bool listening;
};

extern struct network network;

/* `bytes` is NULL for a packet that carries none. */
void packet_send(struct end *from, struct packet header, const void *bytes);

/* RPKV_IO if the link has failed, or its process is doomed. */
int end_status(const struct end *end);
bool end_has_news(void *end);
uint64_t end_due_ns(const struct end *end);
void end_deliver(struct end *end);

/* What is under way arrives only in part. If `silently`, a side may never learn of it. */
void wire_cut(struct wire *wire, bool silently);

/* Whether anything is on its way to the server. */
bool network_is_busy(void);

/* Frees the wires that both sides have closed. */
void network_sweep(void);

#endif
