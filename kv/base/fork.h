/*
 * Keeping a forked child away from its parent's stores. Whatever acts on a store notes the
 * generation that made it, and does nothing in another.
 */
#ifndef KV_BASE_FORK_H
#define KV_BASE_FORK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many forks lie between the first process and this one. */
extern uint32_t fork_generation;

static inline bool is_inherited(uint32_t generation)
{
	return generation != fork_generation;
}

/*
 * Between these, a fork in any thread waits. So a child finds no global lock taken, and nothing
 * opened that is not yet listed for it to drop. They nest. No user's code may run between them.
 */
void forks_hold(void);
void forks_resume(void);

/* An mmap that a child does not get, since a mapping keeps its file's locks alive. */
void *map_unforked(size_t length, int access, int flags, int fd);

#endif
