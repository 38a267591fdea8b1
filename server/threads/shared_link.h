/*
 * A connection's link, which any thread may sever: taking a lease from a client across a NIC means
 * destroying its queue pair, and whoever needs the lease cannot wait for the connection's own loop.
 */
#ifndef SERVER_SHARED_LINK_H
#define SERVER_SHARED_LINK_H

#include "kv/base/wait.h"
#include "transport/transport.h"

struct shared_link {
	bool severable; /* else only its own loop ever touches it, and it needs no lock */
	struct lock lock;
	struct link *link;
	struct link severed; /* takes the link's place, and fails every call */
};

/* Until shared_link_give_back, the caller may take no lock of the store's. */
static inline struct link *shared_link_borrow(struct shared_link *shared)
{
	if (shared->severable)
		lock_acquire(&shared->lock);
	return shared->link;
}

static inline void shared_link_give_back(struct shared_link *shared)
{
	if (shared->severable)
		lock_release(&shared->lock);
}

/* Closes the link, unless that has happened. */
void shared_link_sever(struct shared_link *shared);

#endif
