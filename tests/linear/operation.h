/* One call as its client saw it. Gets, puts, deletes and batches all take this form. */
#ifndef TESTS_LINEAR_OPERATION_H
#define TESTS_LINEAR_OPERATION_H

#include <stdint.h>
#include <stdio.h>

#define HISTORY_KEYS 3
/* A value is known by a number that no other write uses. All keys begin absent. */
#define ABSENT 0

enum action {
	UNTOUCHED,
	READ,
	WRITE,
	WRITE_IF_PRESENT,
	WRITE_IF_HOLDS,
};

struct access {
	enum action action;
	uint32_t value;    /* read or written; to write ABSENT is to delete */
	uint32_t expected; /* by WRITE_IF_HOLDS */
};

enum outcome {
	UNCERTAIN, /* RPKV_UNKNOWN, or no answer: it takes effect at any later time, or never */
	SUCCEEDED,
	REFUSED, /* a condition was not met */
	FAILED,  /* it had no effect, and never will */
};

struct operation {
	uint64_t invoked; /* these two are ticks of one counter that all clients share */
	uint64_t returned;
	enum outcome outcome;
	int status;
	unsigned client;
	struct access keys[HISTORY_KEYS];
};

/* One line, as a TAP comment. */
void operation_print(const struct operation *operation, FILE *output);

#endif
