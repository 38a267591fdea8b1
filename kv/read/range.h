/* Reading keys in byte order. Nothing is kept between steps: the last key says where to go on. */
#ifndef KV_READ_RANGE_H
#define KV_READ_RANGE_H

#include "kv/read/read.h"

struct range {
	struct bytes low;  /* included */
	struct bytes high; /* left out; it counts only with RANGE_HAS_HIGH */
	uint32_t flags;
	uint32_t keys_left; /* that this step may give */
	size_t room;        /* the step ends once it has appended so much */
	bool time_is_marked;
	bool has_ended;
};

/*
 * Appends a step's item frames, none while the order is being built. If the last key that it
 * passed does not exist, an item with RPKV_NOT_FOUND names it. See read_presence for RPKV_AGAIN.
 */
int range_step(struct store *store, struct range *range, struct buffer *out);

#endif
