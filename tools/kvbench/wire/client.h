/* One connection to a listener, and the points that are measured over such connections. */
#ifndef TOOLS_KVBENCH_WIRE_CLIENT_H
#define TOOLS_KVBENCH_WIRE_CLIENT_H

#include "tools/kvbench/measure/histogram.h"
#include "tools/kvbench/wire/stream.h"

/* What one row of the report measures. */
struct wire_point {
	const char *address;
	const struct secret *secret;
	enum wire_op op;
	uint64_t size;
	uint32_t depth;
	uint32_t threads;
	uint32_t flush_every; /* writes in a run; `depth` counts runs */
	uint32_t read_percent;
	bool random;
	uint64_t span;
	enum rpkv_wait wait;
	uint32_t time_ms;
	uint32_t warmup_ms;
	uint32_t timeout_ms;
};

struct wire_tally {
	uint64_t reads;
	uint64_t writes; /* or echoes */
	uint64_t began_ns;
	uint64_t ended_ns;
	uint64_t client_cpu_ns;
	uint64_t server_cpu_ns;
	struct histogram latency;
};

struct wire_client {
	const struct wire_point *point;
	struct wire_stream stream;
	struct wire_offer offer;
	struct window *window; /* NULL where all goes in messages */
};

/* client.c. The client starts zeroed, and is closed also after a failure. */
int wire_client_open(struct wire_client *client, const struct wire_point *point);
void wire_client_close(struct wire_client *client);

/* A request whose reply is one word. Nothing else may be in flight. */
int wire_client_ask(struct wire_client *client, struct wire_request request, uint64_t *word);

int wire_client_fail_silence(const struct wire_client *client);

/* load.c: warms up from `start_ns`, measures, checks that the bytes arrived, and closes. */
int wire_load_run(struct wire_client *client, uint64_t seed, uint64_t start_ns,
                  struct wire_tally *tally);

/* measure.c: all of a point's threads. `total` starts zeroed. */
int wire_measure(const struct wire_point *point, struct wire_offer *offer,
                 struct wire_tally *total);

#endif
