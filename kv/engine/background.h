/* A thread for an embedded store's background steps, which otherwise ride on its calls. */
#ifndef KV_ENGINE_BACKGROUND_H
#define KV_ENGINE_BACKGROUND_H

#include "kv/log/store.h"

/* Does nothing if it runs already, the store only reads, or no thread can be had. */
void background_start(struct store *store);

/* Before engine_close. In a forked child it only frees memory. */
void background_stop(struct store *store);

#endif
