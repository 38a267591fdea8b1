/* Walking the keys in the order of their hashes, which no resize and no cleaning changes. */
#ifndef KV_READ_SCAN_H
#define KV_READ_SCAN_H

#include "kv/read/filter.h"

struct scan {
	uint64_t position; /* SCAN_END once all are passed */
	struct filter filter;
	uint32_t keys_left; /* that this step may pass; 0: any number */
	size_t room;        /* the step ends once it has appended so much */
	bool time_is_marked;
	bool includes_expired; /* those that no sweep has found yet */
};

/* Appends a step's item frames, perhaps none, and moves the position. See read_presence. */
int scan_step(struct store *store, struct scan *scan, struct buffer *out);

#endif
