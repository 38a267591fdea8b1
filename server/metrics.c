#include "server/metrics.h"

#include "kv/base/clock.h"

#define DECADE(ns) (ns), (ns)*5 / 2, (ns)*5

const uint64_t latency_bounds_ns[LATENCY_BUCKETS] = {
	DECADE(NS_PER_US), DECADE(10 * NS_PER_US), DECADE(100 * NS_PER_US),
	DECADE(NS_PER_MS), DECADE(10 * NS_PER_MS), DECADE(100 * NS_PER_MS),
	DECADE(NS_PER_S),  10 * NS_PER_S,          UINT64_MAX,
};

static const uint8_t request_kinds[FRAME_TYPES] = {
	[FRAME_GET] = REQUEST_GET,       [FRAME_READ] = REQUEST_MULTI_GET,
	[FRAME_WRITE] = REQUEST_WRITE,   [FRAME_ADD] = REQUEST_WRITE,
	[FRAME_COMMIT] = REQUEST_COMMIT, [FRAME_SYNC] = REQUEST_SYNC,
	[FRAME_SCAN] = REQUEST_SCAN,     [FRAME_RANGE] = REQUEST_SCAN,
	[FRAME_FOLLOW] = REQUEST_SCAN,   [FRAME_COVER] = REQUEST_COMMIT,
};

static enum refusal refusal_for(int status)
{
	switch (status) {
	case RPKV_DENIED:
		return REFUSAL_DENIED;
	case RPKV_BUSY:
		return REFUSAL_LIMIT;
	case RPKV_INVALID:
		return REFUSAL_MALFORMED;
	case RPKV_TIMEOUT:
		return REFUSAL_STALLED;
	case RPKV_UNSUPPORTED:
		return REFUSAL_VERSION;
	default:
		return REFUSAL_OTHER;
	}
}

void metrics_count_refusal(struct connection_counts *counts, int status)
{
	atomic_fetch_add(&counts->refusals[refusal_for(status)], 1);
}

void metrics_count(struct latencies *latencies, uint32_t requests, uint64_t duration_ns)
{
	size_t bucket = 0;

	while (duration_ns > latency_bounds_ns[bucket])
		bucket++;
	counter_add(&latencies->counts[bucket], requests);
	store_relaxed(&latencies->total_ns,
	              load_relaxed(&latencies->total_ns) + (double)(requests * duration_ns));
}

void metrics_count_requests(struct latencies latencies[REQUEST_KINDS], struct commit_queue *queue,
                            uint64_t duration_ns)
{
	for (size_t type = 0; type < FRAME_TYPES; type++) {
		if (queue->requests[type] > 0)
			metrics_count(&latencies[request_kinds[type]], queue->requests[type],
			              duration_ns);
		queue->requests[type] = 0;
	}
}

uint32_t metrics_take_writes(struct commit_queue *queue)
{
	const uint32_t writes = queue->requests[FRAME_WRITE] + queue->requests[FRAME_ADD];

	queue->requests[FRAME_WRITE] = queue->requests[FRAME_ADD] = 0;
	return writes;
}
