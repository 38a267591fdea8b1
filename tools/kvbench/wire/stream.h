/* A link with a queue of bytes each way, and its owner's way of waiting. */
#ifndef TOOLS_KVBENCH_WIRE_STREAM_H
#define TOOLS_KVBENCH_WIRE_STREAM_H

#include "kv/base/buffer.h"
#include "kv/base/clock.h"
#include "kv/base/wait.h"
#include "tools/kvbench/wire/protocol.h"

/* With this much unsent, a side takes on no more work. */
#define WIRE_BACKLOG_BYTES (256 * KIB)

struct wire_stream {
	struct link *link;
	struct buffer in;
	struct buffer out;
	struct spinner spinner;
	uint64_t moved;     /* bytes either way, so far */
	uint64_t listen_ns; /* when a spinning wait next looks for the peer's departure */
};

/* The transport of an address that a user typed. Errors: RPKV_INVALID, RPKV_UNSUPPORTED. */
int wire_find_transport(const char *text, struct address *address,
                        const struct transport **transport);

/* Each moves what it can now. */
int wire_stream_send(struct wire_stream *stream);
int wire_stream_receive(struct wire_stream *stream);

/* Spins once, or sleeps for a quarter of a second at most. `blocked`: a one-sided call stalled. */
void wire_stream_wait(struct wire_stream *stream, bool blocked, uint64_t now_ns);

void wire_stream_close(struct wire_stream *stream);

/* The calling thread's CPU time. */
uint64_t wire_thread_cpu_ns(void);

#endif
