/* Asking the arbiter, one call at a time, on a thread of its own so that nothing waits for it. */
#ifndef SERVER_GROUP_ARBITER_H
#define SERVER_GROUP_ARBITER_H

#include "kv/base/error.h"
#include "kv/base/worker.h"
#include "server/group/roster.h"

enum call_state {
	CALL_NONE,
	CALL_POSTED,
	CALL_ANSWERED,
};

struct arbiter {
	rpkv_arbiter *call;
	void *context;
	int bell_fd; /* rung at each answer */
	struct worker worker;
	_Atomic enum call_state state;
	bool swaps;
	struct roster wanted;
	/* The answer. After a swap that succeeded, `current` is what was wanted. */
	int status;
	struct roster current;
	char failure[ERROR_TEXT_BYTES];
};

void arbiter_open(struct arbiter *arbiter, rpkv_arbiter *call, void *context, int bell_fd);

/* Here and now. `wanted` may be NULL, to read. It sets the error, unless for RPKV_CONFLICT. */
int arbiter_call(const struct arbiter *arbiter, const struct roster *wanted,
                 struct roster *current);

/* Only while it is idle. */
void arbiter_post(struct arbiter *arbiter, const struct roster *wanted);

static inline bool arbiter_is_idle(const struct arbiter *arbiter)
{
	return atomic_load(&arbiter->state) == CALL_NONE;
}

/* True once for each call, whose answer then stays in place until the next is posted. */
bool arbiter_take_answer(struct arbiter *arbiter);

void arbiter_close(struct arbiter *arbiter);

#endif
