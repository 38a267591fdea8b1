/* A cursor's state, in which a copy reads how far it has come. */
#ifndef CLIENT_API_CURSOR_H
#define CLIENT_API_CURSOR_H

#include "client/queue.h"

struct rpkv_cursor {
	rpkv *db;
	uint32_t generation; /* see fork.h */
	struct buffer items; /* item frames of the last reply */
	struct listing listing;
	uint64_t snapshot;
	bool keys_only;
	bool lost; /* a reply was taken from the snapshot and not kept */
	size_t prefix_length;
	uint8_t prefix[];
};

#endif
