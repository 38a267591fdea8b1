/* Opening what is left of a damaged pool. It happens in private memory; the pool is not changed. */
#ifndef KV_ENGINE_SALVAGE_H
#define KV_ENGINE_SALVAGE_H

#include "kv/log/store.h"

/* Tells the rescuer of a loss that cannot be traced to keys. */
__attribute__((format(printf, 2, 3))) void salvage_report(const struct store *store,
                                                          const char *format, ...);

/* Indexes every stamped record that can still be found, stepping over damage, and closes it. */
void salvage_segment(struct store *store, struct segment *segment);

#endif
