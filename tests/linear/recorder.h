/* A client that makes seeded calls on a few keys, and logs each in memory that outlives it. */
#ifndef TESTS_LINEAR_RECORDER_H
#define TESTS_LINEAR_RECORDER_H

#include <stdatomic.h>

#include "rpkv.h"
#include "tests/linear/operation.h"

#define LOG_CAPACITY 16384

struct log {
	atomic_size_t allowed; /* the client waits once it has invoked this many */
	atomic_size_t invoked;
	atomic_size_t answered; /* SUCCEEDED or REFUSED */
	atomic_size_t unanswered;
	struct operation operations[LOG_CAPACITY];
};

struct recorder {
	const char *address;
	rpkv_options options;
	uint64_t round; /* names the keys, and seeds the calls */
	unsigned client;
	bool in_group; /* which refuses writes while it has too few copies */
	atomic_uint_fast64_t *ticks;
	struct log *log;
};

/* Runs until it is killed. Returns only a status that no fault explains. */
int record_calls(const struct recorder *recorder);

#endif
