/* A store's life: opening it, its background work, what it reports, and closing it. */
#ifndef KV_ENGINE_ENGINE_H
#define KV_ENGINE_ENGINE_H

#include "kv/log/store.h"

/* Recovers the pool. The layout's mapping must outlive the store. */
int engine_open(const struct layout *layout, struct store_options options, struct store **store);

/*
 * Closes every lease, so that the next open scans nothing. No session may be left. In a forked
 * child it only frees memory.
 */
void engine_close(struct store *store);

/* Ends an import: closes the leases, and only then calls the pool complete. */
int engine_complete(struct store *store, uint64_t stamp_ceiling, uint64_t time_ms);

/* Background work, in one small step. Returns how many nanoseconds may pass before the next. */
uint64_t engine_tick(struct store *store);

/* Fills in what the engine knows. */
void engine_describe(struct store *store, rpkv_store_stats *stats);

/* What a server watches for. */
struct engine_health {
	int failure; /* why it takes no more writes, as an errno value; or 0 */
	int64_t damaged_segments;
	bool has_room; /* enough that being full would be news again */
};

struct engine_health engine_health(const struct store *store);

/* Whether a write has been refused for lack of space since the last call. */
bool engine_take_refusal(struct store *store);

/* Users' records since the store was opened, by kind and by the status that refused them. */
struct write_counts {
	uint64_t written[WRITE_KINDS];
	uint64_t refused[STATUS_COUNT];
};

struct write_counts engine_count_writes(const struct store *store);

/* The part of the keys that has an expiry. */
uint64_t engine_count_expiring_keys(struct store *store);

#endif
