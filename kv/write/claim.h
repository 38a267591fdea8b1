/*
 * A claim makes all other senders' commits wait, so that one which keeps losing to them gets
 * through. It is only a courtesy: conditions are still checked. So it can lapse at a deadline,
 * which also ends any wait in a circle between its holder and a commit that holds some lock.
 */
#ifndef KV_WRITE_CLAIM_H
#define KV_WRITE_CLAIM_H

#include "kv/log/store.h"

/* Waits for the last holder. The caller must hold no lock. */
void claim_take(struct store *store, const struct sender *holder);

/* From now on. A new claim holds nobody up before this. */
void claim_extend(struct store *store, uint64_t span_ns);

void claim_release(struct store *store);

void claim_outwait(struct store *store);

static inline void claim_give_way(struct store *store, const struct sender *sender)
{
	const struct sender *holder = load_relaxed(&store->claim.holder);

	if (holder != NULL && holder != sender)
		claim_outwait(store);
}

#endif
