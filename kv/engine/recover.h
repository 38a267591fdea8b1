/* Opening: from the pool's indexes and open tails to the lookup table. */
#ifndef KV_ENGINE_RECOVER_H
#define KV_ENGINE_RECOVER_H

#include "kv/log/store.h"

/* A crash at any point of this leaves a pool that recovers to the same keys. */
int recover(struct store *store);

#endif
