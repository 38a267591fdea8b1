/*
 * A store as one of a group's copies. Its stream is its changes in the order of their positions.
 *
 * Each primary begins by writing the lineage: a record of the engine's own, which lists where the
 * recent primaries' parts of the stream begin. It is shipped like any other. So two members can
 * tell whether one's stream is a prefix of the other's from a random id and a position.
 */
#ifndef KV_ENGINE_REPLICA_H
#define KV_ENGINE_REPLICA_H

#include "kv/log/store.h"

#define LINEAGE_LENGTH 32

struct lineage {
	size_t count;
	struct lineage_entry {
		uint64_t stream_id;
		uint64_t previous; /* the position before that primary's first */
	} entries[LINEAGE_LENGTH]; /* the oldest first */
};

/* None if the store has had no primary, or if the record is damaged. */
void lineage_read(struct store *store, struct lineage *lineage);

/* Adds an entry for a part that begins now, and returns the longer lineage. */
struct lineage lineage_extended(const struct store *store, const struct lineage *lineage);

/* The first write of a term. */
int lineage_write(struct store *store, const struct lineage *lineage, uint64_t term);

static inline uint64_t lineage_stream_id(const struct lineage *lineage)
{
	return lineage->count == 0 ? 0 : lineage->entries[lineage->count - 1].stream_id;
}

/* Whether a stream that ends there is a prefix of ours, which ends at `own_position`. */
bool lineage_contains(const struct lineage *lineage, uint64_t own_position, uint64_t stream_id,
                      uint64_t position);

/* Waits out the commits of a term that has ended. From then on, stamps come with the records. */
int replica_become_backup(struct store *store);

/* From then on the store stamps again, above every version that it has. */
void replica_become_primary(struct store *store);

struct shipped_records {
	const uint8_t *bytes;
	size_t length;
	struct writer *in_lease_of; /* at whose tail they lie, and which is locked; or NULL */
};

/*
 * Commits shipped records, which must be whole batches. In a stream their stamps must rise from
 * `*position`, which is moved. For a copy it is NULL. `scratch` keeps its memory between calls.
 */
int replica_apply(struct store *store, const struct shipped_records *records, uint64_t *position,
                  struct buffer *scratch);

/* The copy is whole, as of this position. */
int replica_end_copy(struct store *store, uint64_t position, uint64_t history_bytes);

/*
 * Durably empties a pool that no engine has open, for a copy from the group with this identity.
 * Returns 0 or an errno value.
 */
int replica_empty(struct layout *layout, const struct pool_identity *identity);

#endif
