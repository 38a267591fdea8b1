/* Opening: from the pool's indexes and open tails to the lookup table. */
#ifndef KV_ENGINE_RECOVER_H
#define KV_ENGINE_RECOVER_H

#include "kv/log/store.h"

/* A crash at any point of this leaves a pool that recovers to the same keys. */
int recover(struct store *store);

/* Fills the table from every segment's index, and counts what is live and dead. */
int recover_table(struct store *store);

#endif
