/* What the server counts for its metrics. Any thread may read these counters. */
#ifndef SERVER_METRICS_H
#define SERVER_METRICS_H

#include "kv/session/session.h"

enum refusal {
	REFUSAL_DENIED,
	REFUSAL_LIMIT,
	REFUSAL_MALFORMED,
	REFUSAL_STALLED,
	REFUSAL_VERSION,
	REFUSAL_OTHER,
	REFUSAL_KINDS,
};

/* A listener's. Any thread may change them. */
struct connection_counts {
	_Atomic int64_t open;
	_Atomic int64_t admitted;
	_Atomic int64_t refusals[REFUSAL_KINDS];
};

enum request_kind {
	REQUEST_OTHER,
	REQUEST_GET,
	REQUEST_MULTI_GET,
	REQUEST_WRITE,
	REQUEST_COMMIT,
	REQUEST_SYNC,
	REQUEST_SCAN,
	REQUEST_KINDS,
};

/* The last has no upper bound. */
#define LATENCY_BUCKETS 23

/* A loop's, for one kind of request. Only its thread changes them. */
struct latencies {
	_Atomic int64_t counts[LATENCY_BUCKETS];
	_Atomic double total_ns; /* a busy server would overflow 64 bits within months */
};

extern const uint64_t latency_bounds_ns[LATENCY_BUCKETS];

/* `status` is why a client was refused or dropped. */
void metrics_count_refusal(struct connection_counts *counts, int status);

void metrics_count(struct latencies *latencies, uint32_t requests, uint64_t duration_ns);

/* Takes the writes off the queue's tally, to be counted when their group is committed. */
uint32_t metrics_take_writes(struct commit_queue *queue);

/* Counts the queue's requests, which were answered together, and clears its tally of them. */
void metrics_count_requests(struct latencies latencies[REQUEST_KINDS], struct commit_queue *queue,
                            uint64_t duration_ns);

#endif
