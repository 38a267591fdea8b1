/* A set of records' offsets within one segment. */
#ifndef KV_READ_OFFSET_SET_H
#define KV_READ_OFFSET_SET_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it is empty. It holds no memory while it is. */
struct offset_set {
	uint32_t *cells;
	uint32_t capacity;
	uint32_t count;
	uint32_t used;  /* cells that hold an offset, or once did */
	uint32_t first; /* no offset is in an earlier cell */
};

/* The offset is a multiple of 8, and not in the set. False without memory. */
bool offset_set_add(struct offset_set *set, uint32_t offset);

/* Returns whether it was there. */
bool offset_set_remove(struct offset_set *set, uint32_t offset);

/* One of the offsets, of which there must be some. */
uint32_t offset_set_any(struct offset_set *set);

/* One that offset_set_any will give soon, or else any number, for prefetching. */
uint32_t offset_set_upcoming(const struct offset_set *set);

void offset_set_free(struct offset_set *set);

#endif
