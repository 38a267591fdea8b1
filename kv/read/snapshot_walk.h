/* Reading a snapshot. */
#ifndef KV_READ_SNAPSHOT_WALK_H
#define KV_READ_SNAPSHOT_WALK_H

#include "kv/read/snapshot.h"

/*
 * Appends a step's item frames, perhaps none, and stops once they fill `room`. The listing says how
 * far it has come. RPKV_BUSY if the snapshot was given up.
 */
int snapshot_step(struct store *store, struct snapshot *snapshot, size_t room,
                  struct listing *listing, struct buffer *out);

#endif
