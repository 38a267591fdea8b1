#include "kv/write/claim.h"

#include <sched.h>

#include "kv/base/clock.h"

/* Most claims end sooner than a sleep could. */
#define SLEEP_NS (100 * NS_PER_US)

void claim_take(struct store *store, const struct sender *holder)
{
	lock_acquire(&store->claim.lock);
	atomic_store(&store->claim.holder, holder);
}

void claim_extend(struct store *store, uint64_t span_ns)
{
	atomic_store(&store->claim.until_ns, clock_now_ns() + span_ns);
}

void claim_release(struct store *store)
{
	atomic_store(&store->claim.holder, NULL);
	atomic_store(&store->claim.until_ns, 0);
	atomic_fetch_add(&store->claim.ended, 1);
	lock_release(&store->claim.lock);
}

/* For one claim only, or a run of them could starve the others in their turn. */
void claim_outwait(struct store *store)
{
	const uint64_t ended = atomic_load(&store->claim.ended);
	const uint64_t began_ns = clock_now_ns();

	for (uint64_t now_ns = began_ns; atomic_load(&store->claim.ended) == ended &&
	                                 now_ns < atomic_load(&store->claim.until_ns);
	     now_ns = clock_now_ns()) {
		if (now_ns < began_ns + SLEEP_NS)
			sched_yield();
		else
			wait_until(now_ns + SLEEP_NS);
	}
}
