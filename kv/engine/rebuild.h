/* Building the lookup table from index entries. A record is read only when a tag repeats. */
#ifndef KV_ENGINE_REBUILD_H
#define KV_ENGINE_REBUILD_H

#include "kv/log/store.h"

/* Fills the table from every segment's index, and counts what is live and dead. */
int rebuild_table(struct store *store);

/* How many threads should share the work on the indexes. */
uint32_t rebuild_parts(const struct store *store);

#endif
