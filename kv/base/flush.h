/* Moving stores out of the CPU's caches. libpmem chooses the instructions at run time. */
#ifndef KV_BASE_FLUSH_H
#define KV_BASE_FLUSH_H

#include <stddef.h>

/* Starts writing back the range's cache lines. */
void flush_lines(const void *address, size_t length);

/* Copies past the caches, so the target needs no flush. Target and length are multiples of 8. */
void flush_copy(void *target, const void *source, size_t length);

/* Waits for this thread's earlier flushes and copies. */
void flush_fence(void);

/* The same, and no later load overtakes an earlier store: for memory that other processes share. */
void flush_full_fence(void);

#endif
