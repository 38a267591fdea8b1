/* What a user may change about an open pool. Each change also brings the pool to format 2. */
#ifndef KV_ENGINE_CONFIGURE_H
#define KV_ENGINE_CONFIGURE_H

#include "kv/log/store.h"

int configure_upgrade(struct store *store);

/* 0 turns history off. */
int configure_history(struct store *store, uint64_t bytes);

/* It also brings the pool to the newest format. */
int configure_membership(struct store *store, const struct membership *membership);

/* One step. RPKV_AGAIN until the pool has that size. A failure leaves it as it was. */
int configure_growth(struct store *store, uint64_t bytes);

/* Gives up a growth whose client has gone. Returns how many nanoseconds may pass before the next
 * call. */
uint64_t configure_tick(struct store *store);

/* At closing: gives back the space of a growth that nobody has finished. */
void configure_abandon_growth(struct store *store);

#endif
