#ifndef CLIENT_CURSOR_H
#define CLIENT_CURSOR_H

#include "client/queue.h"

struct rpkv_cursor {
	rpkv *db;
	struct buffer items; /* item frames of the last reply */
	struct listing listing;
	uint64_t snapshot;
	bool keys_only;
	bool lost; /* a reply was taken from the snapshot and not kept */
	size_t prefix_length;
	uint8_t prefix[];
};

/* How far a scan or a check has come, from 0 to 1. */
static inline double listing_fraction(const struct listing *listing)
{
	return listing->position >= listing->span
	               ? 1
	               : (double)listing->position / (double)listing->span;
}

#endif
