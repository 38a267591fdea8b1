/*
 * Failures on demand. The linker's --wrap (see tests.mk) puts this between rpkv and the system;
 * calls that libpmemobj or libc make for themselves pass by.
 */
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

enum fault_kind {
	FAULT_NONE,
	FAULT_ALLOCATION,   /* malloc, calloc, realloc, aligned_alloc, mmap */
	FAULT_SYNC,         /* msync, fsync, pwrite */
	FAULT_REGISTRATION, /* a transport's expose, grant and attach */
	FAULT_SEND,         /* a transport's send, and send and sendmsg below it */
};

struct fault {
	enum fault_kind kind;
	uint32_t nth; /* from 1, over all threads */
	bool lasting; /* later calls fail too */
};

void inject_begin(struct fault fault);

/* Whether a call has failed since inject_begin. */
bool inject_has_struck(void);

void inject_end(void);

/* While set, rpkv takes tmpfs for a disk, and so writes and syncs without a disk's delay. */
void inject_disk(bool pretend);

/* Moves rpkv's monotonic clock forward. */
void inject_time(uint64_t ns);

/* What the process holds. */
struct holdings {
	int64_t blocks;
	int64_t mapped_bytes;
	int64_t descriptors;
};

struct holdings holdings_now(void);

#endif
