/* A cursor's state, in which a copy reads how far it has come. */
#ifndef CLIENT_API_CURSOR_H
#define CLIENT_API_CURSOR_H

#include "client/api/bounds.h"
#include "client/queue.h"

struct rpkv_cursor {
	rpkv *db;
	uint32_t generation; /* see fork.h */
	struct buffer items; /* item frames of the last reply */
	struct listing listing;
	uint64_t snapshot;
	uint64_t history_position; /* of the snapshot */
	uint64_t keys_left;
	uint16_t range_flags;
	bool is_ordered;
	bool keys_only;
	bool lost;            /* a reply was taken from the snapshot and not kept */
	struct bounds bounds; /* of what is left; without an order, the low one is the prefix */
};

#endif
