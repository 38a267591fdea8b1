/*
 * The memory that a server's connections hold together, against one limit.
 *
 * Memory is first taken and then counted, and a taker asks beforehand whether its purpose may still
 * have any. Work that holds memory until a peer goes on stops well short of the limit, so there is
 * always some left for work that ends by itself, and then gives its memory back.
 */
#ifndef KV_BASE_MEMORY_BUDGET_H
#define KV_BASE_MEMORY_BUDGET_H

#include "kv/base/bytes.h"
#include "kv/base/wait.h"

#define SMALLEST_REPLY_ROOM (8 * KIB)
/* A value of the default limit fits. */
#define LARGEST_REPLY_ROOM (1536 * KIB)

struct memory_budget {
	int64_t limit;
	_Atomic int64_t used;
	_Atomic int64_t pinned;        /* the part of that which is copies of segments; see pin.h */
	_Atomic int64_t holders;       /* connections that have a part in it */
	_Atomic uint64_t wanted_at_ns; /* when a connection last had to wait for memory */
	_Atomic uint64_t
		needed_at_ns; /* the same, for one that had waited long while none got any */
	_Atomic uint64_t granted_at_ns; /* when a request last got the room to finish */
};

/* In sixteenths of the limit, how far each purpose may take the total. */
enum memory_purpose {
	MEMORY_AT_EASE = 8,          /* replies at full speed, and requests as they trickle in */
	MEMORY_FOR_PIPELINE = 12,    /* input from a client that is not reading */
	MEMORY_FOR_ONE_REQUEST = 15, /* all that it needs to finish */
	MEMORY_TO_THE_LIMIT = 16,
};

/* All of these take NULL, which has no limit. */

static inline bool memory_budget_allows(const struct memory_budget *budget, uint64_t bytes,
                                        enum memory_purpose purpose)
{
	return budget == NULL || load_relaxed(&budget->used) + (int64_t)bytes <=
	                                 budget->limit / 16 * (int64_t)purpose;
}

static inline void memory_budget_add(struct memory_budget *budget, int64_t change)
{
	if (budget != NULL)
		atomic_fetch_add_explicit(&budget->used, change, memory_order_relaxed);
}

/* A reader that goes on, however slowly, keeps its pins. So they get only half of the budget. */
static inline bool memory_budget_allows_pin(const struct memory_budget *budget, uint64_t bytes)
{
	return budget == NULL ||
	       (memory_budget_allows(budget, bytes, MEMORY_TO_THE_LIMIT) &&
	        load_relaxed(&budget->pinned) + (int64_t)bytes <= budget->limit / 2);
}

static inline void memory_budget_add_pinned(struct memory_budget *budget, int64_t change)
{
	memory_budget_add(budget, change);
	if (budget != NULL)
		atomic_fetch_add_explicit(&budget->pinned, change, memory_order_relaxed);
}

/* What one connection may have waiting to be sent: a small part of what is left at ease. */
static inline size_t memory_budget_reply_room(const struct memory_budget *budget)
{
	if (budget == NULL)
		return LARGEST_REPLY_ROOM;

	const int64_t share =
		(budget->limit / 16 * MEMORY_AT_EASE - load_relaxed(&budget->used)) / 128;

	return share < (int64_t)SMALLEST_REPLY_ROOM ? SMALLEST_REPLY_ROOM
	                                            : min_u64((uint64_t)share, LARGEST_REPLY_ROOM);
}

#endif
