/* What the two sides of kvbench wire say to each other. Replies come in order, with no header. */
#ifndef TOOLS_KVBENCH_WIRE_PROTOCOL_H
#define TOOLS_KVBENCH_WIRE_PROTOCOL_H

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "transport/transport.h"

#define WIRE_MAGIC UINT64_C(0x3165726977766b72) /* "rkvwire1" */
#define WIRE_MAX_SIZE (64 * MIB)
#define WIRE_MAX_DEPTH 512
#define WIRE_WORD sizeof(uint64_t)

enum wire_op {
	WIRE_WRITE,
	WIRE_READ,
	WIRE_SEND,
	WIRE_APM,
	WIRE_GPSPM,
	WIRE_OPS,
};

/* A client's first message. */
struct wire_hello {
	uint64_t magic;
	uint64_t span; /* the bytes that it wants to itself */
	uint32_t op;
	uint32_t reads; /* 1: it mixes one-sided reads in */
};

struct wire_offer {
	uint64_t magic;
	int32_t status;
	uint8_t one_sided; /* `key` is set; otherwise the bytes travel in messages */
	uint8_t durable;   /* flushed bytes survive loss of power */
	uint8_t wait;
	uint8_t reserved;
	char medium[16];
	struct region_key key;
	char refusal[ERROR_TEXT_BYTES];
};

enum wire_request_kind {
	WIRE_REQUEST_ECHO = 1, /* bytes follow, and come back */
	WIRE_REQUEST_STORE,    /* bytes follow, for the range; no reply */
	WIRE_REQUEST_FLUSH,    /* a word comes back once the range is persisted */
	WIRE_REQUEST_DIGEST,   /* the range's XXH3 comes back */
	WIRE_REQUEST_CPU,      /* the CPU time spent on this connection comes back */
};

struct wire_request {
	uint32_t kind;
	uint32_t length;
	uint64_t offset; /* in the client's span */
};

#endif
