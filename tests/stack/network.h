/* The simulated transport: wires that carry packets late, in pieces, or not at all. */
#ifndef TESTS_STACK_NETWORK_H
#define TESTS_STACK_NETWORK_H

#include "kv/base/buffer.h"
#include "transport/shm/link.h"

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
	size_t length;
	uint8_t *bytes; /* behind the packet */

	/* The rest is a NIC's. */
	uint64_t key;
	uint8_t *address;
	const uint8_t *source;               /* of a write or a message */
	uint8_t *target;                     /* of a read */
	const struct channel_memory *memory; /* that either lies in, if it is the caller's */
	struct operation *operation;         /* NULL: it gives no completion */
	uint32_t credits;
	uint32_t words_moved;
	uint32_t next_word;
	uint32_t stride;
	uint64_t paused_until_ns;
	bool done; /* it stays until those before it are done too */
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
	struct queue_pair *queue_pair; /* in the NIC's flavour, until it is closed */
	bool has_completions;
};

struct wire {
	struct end client;
	struct end server;
	struct wire *next;
	int number;
	bool accepted;
	bool cut; /* it takes no more packets */
	/* Of the pool: what the NIC has landed, and what the client locks. */
	const uint8_t *landed_from;
	const uint8_t *landed_to;
	uint32_t locked_segments; /* one bit each */
};

#define NIC_KEYS 1024

/* The server's NIC, whose habits each history chooses anew. */
struct nic_model {
	uint32_t pause_odds;     /* 0 until they are chosen */
	uint32_t tear_odds;      /* of a long pause in the middle of a large read */
	bool flushes_by_reading; /* otherwise a flush covers only the range that it names */
	bool completes_in_order;
	struct nic_registration *registrations[NIC_KEYS];
	uint16_t freed_keys[NIC_KEYS];
	uint16_t freed_count;
	uint16_t keys_made;
};

struct network {
	enum flavour flavour;
	bool calm; /* no new faults */
	struct wire *wires;
	int wires_made;
	bool listening;
	struct nic_model nic;
};

extern struct network network;

/* `bytes` is NULL for a packet that carries none. */
void packet_send(struct end *from, struct packet header, const void *bytes);

/* RPKV_IO if the link has failed, or its process is doomed. */
int end_status(const struct end *end);
bool end_has_news(void *end);
uint64_t end_due_ns(const struct end *end);
void end_deliver(struct end *end);

/* The link breaks at this end, and nothing more arrives. */
void end_fail(struct end *end);

/* What is under way arrives only in part. If `silently`, a side may never learn of it. */
void wire_cut(struct wire *wire, bool silently);

/* Whether anything is on its way to the server. */
bool network_is_busy(void);

/* Frees the wires that both sides have closed. */
void network_sweep(void);

#endif
