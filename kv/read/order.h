/*
 * The store's keys in byte order. It holds every key that exists and perhaps a few that do not, and
 * no places, so overwrites and the cleaner leave it alone. It costs nothing until it is first
 * built.
 */
#ifndef KV_READ_ORDER_H
#define KV_READ_ORDER_H

#include "kv/read/read.h"

/* One step. RPKV_AGAIN until it is complete. */
int order_build(struct store *store);

/* Call it between table_begin_change and table_end_change, or a build could miss the key. */
static inline bool order_is_kept(const struct store *store)
{
	return load_relaxed(&store->order.is_kept);
}

/* Neither can fail. Without memory the order is dropped, and built again when it is next needed. */
void order_add(struct store *store, const struct key *key, bool replaces_damage);
void order_remove(struct store *store, const struct key *key, bool replaces_damage);

#endif
