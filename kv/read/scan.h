/* Walking the keys in the order of their hashes, which no resize and no cleaning changes. */
#ifndef KV_READ_SCAN_H
#define KV_READ_SCAN_H

#include "kv/read/snapshot.h"

struct scan {
	uint64_t position; /* SCAN_END once all are passed */
	struct snapshot *snapshot;
	struct filter filter;
	uint32_t keys_left; /* that this step may pass; 0: any number */
};

/* Appends a bounded number of item frames, perhaps none, and moves the position. */
int scan_step(struct store *store, struct scan *scan, struct buffer *out);

#endif
