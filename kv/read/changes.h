/* Reading the history: the records after a position, merged from their segments. It takes no lock
 * that a writer needs for long. */
#ifndef KV_READ_CHANGES_H
#define KV_READ_CHANGES_H

#include "kv/read/filter.h"

struct changes {
	uint64_t position; /* or FOLLOW_FROM_NOW; a step moves it to the end of a batch */
	struct filter filter;
	size_t room; /* the step ends with the batch that brings it to so much */
};

/*
 * Appends a step's item frames, perhaps none. A delete has RPKV_NOT_FOUND. After a failure, such as
 * RPKV_HISTORY_LOST, what it has appended must not be used.
 */
int changes_step(struct store *store, struct changes *changes, struct buffer *out);

#endif
