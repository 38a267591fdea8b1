/* A caller's range as two keys, which close in as a walk goes on. */
#ifndef CLIENT_API_BOUNDS_H
#define CLIENT_API_BOUNDS_H

#include "client/rpkv.h"

struct bound {
	size_t length;
	uint8_t bytes[RPKV_MAX_KEY + 1];
};

struct bounds {
	bool has_high;
	struct bound low;  /* included */
	struct bound high; /* left out */
};

/* RPKV_INVALID for a bad range. NULL is all keys. */
int bounds_of_range(const rpkv_range *range, struct bounds *bounds);

/* Leaves out this key, and all that a walk in this direction gives before it. */
void bounds_pass(struct bounds *bounds, const void *key, size_t length, bool reverse);

#endif
