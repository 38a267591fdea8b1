#include "server/threads/registrar.h"

#include <stdlib.h>
#include <string.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/machine/locked.h"

/* For this long after a client went without, nobody gets a lease ahead. */
#define SHORTAGE_NS NS_PER_S

static const struct one_sided *access_of(const struct registration *registration)
{
	return registration->order.listener->transport->one_sided;
}

static void destroy(struct registration *registration)
{
	if (registration->exposure != NULL)
		access_of(registration)->revoke(registration->exposure);
	buffer_free(&registration->failure);
	free(registration);
}

/* Under the lock. */
static void unshelve(struct registration *kept)
{
	TAILQ_REMOVE(&kept->registrar->kept, kept, entry);
	*kept->order.shelf = NULL;
}

/* The newest goes, since a writer that circles the pool will come back to the oldest first. */
static bool evict_one(struct registrar *registrar)
{
	lock_acquire(&registrar->lock);

	struct registration *newest = TAILQ_LAST(&registrar->kept, registrations);

	if (newest != NULL)
		unshelve(newest);
	lock_release(&registrar->lock);
	if (newest == NULL)
		return false;
	destroy(newest);
	return true;
}

static int expose(struct registration *registration)
{
	struct registrar *registrar = registration->registrar;
	const struct registration_order *order = &registration->order;
	const struct one_sided *access = access_of(registration);
	const bool may_evict =
		order->region.writable || order->region.length < registrar->hopeless_bytes;
	int status;

	/* On memory this is only a hint, and has no failure. */
	if (order->prefault.length > 0)
		registrar->platform->prepare(registrar->platform->context, order->prefault.address,
		                             order->prefault.length, false);
	do
		status = access->expose(order->listener, &order->region, &registration->exposure);
	while (status == RPKV_BUSY && may_evict && evict_one(registrar));

	if (status == RPKV_BUSY && may_evict && !order->region.writable)
		registrar->hopeless_bytes = order->region.length;
	if (status == RPKV_OK && !access->shares_mappings)
		atomic_fetch_add(&registrar->registered, 1);
	if (status == RPKV_BUSY && order->region.writable && !order->optional)
		atomic_store(&registrar->short_until_ns, clock_now_ns() + SHORTAGE_NS);
	if (status != RPKV_OK)
		buffer_append(&registration->failure, rpkv_errmsg(), strlen(rpkv_errmsg()) + 1);
	return status;
}

static bool do_one_job(void *context)
{
	struct registrar *registrar = context;

	lock_acquire(&registrar->lock);

	struct registration *job = TAILQ_FIRST(&registrar->jobs);
	bool released = job != NULL && job->released;

	if (job != NULL)
		TAILQ_REMOVE(&registrar->jobs, job, entry);
	lock_release(&registrar->lock);
	if (job == NULL)
		return false;

	if (!released) {
		const int status = expose(job);

		/* From here on it is its owner's to destroy, unless that has left meanwhile. */
		lock_acquire(&registrar->lock);
		released = job->released;
		atomic_store(&job->status, status);
		lock_release(&registrar->lock);
	}
	if (released)
		destroy(job);
	else
		registrar->tell(registrar->context);
	return true;
}

void registrar_open(struct registrar *registrar, const struct platform *platform,
                    void (*tell)(void *context), void *context)
{
	*registrar = (struct registrar){.platform = platform,
	                                .tell = tell,
	                                .context = context,
	                                .hopeless_bytes = UINT64_MAX};
	TAILQ_INIT(&registrar->jobs);
	TAILQ_INIT(&registrar->kept);
	worker_open(&registrar->worker, do_one_job, registrar);
}

void registrar_close(struct registrar *registrar)
{
	worker_close(&registrar->worker);
}

/* Under the lock. */
static void add_job(struct registration *registration)
{
	TAILQ_INSERT_TAIL(&registration->registrar->jobs, registration, entry);
	worker_wake(&registration->registrar->worker);
}

static struct registration *take_kept(struct registrar *registrar,
                                      const struct registration_order *order)
{
	if (order->shelf == NULL)
		return NULL;
	lock_acquire(&registrar->lock);

	struct registration *kept = *order->shelf;

	if (kept != NULL) {
		unshelve(kept);
		kept->order.holder = order->holder;
	}
	lock_release(&registrar->lock);
	return kept;
}

int registrar_order(struct registrar *registrar, const struct registration_order *order,
                    struct registration **registration)
{
	if (order->optional && clock_now_ns() < atomic_load(&registrar->short_until_ns))
		return fail(RPKV_BUSY,
		            "other clients wait for locked memory; " LOCKED_MEMORY_REMEDY);
	*registration = take_kept(registrar, order);
	if (*registration != NULL)
		return RPKV_OK;

	struct registration *made = malloc(sizeof(*made));

	if (made == NULL)
		return fail_memory();
	*made = (struct registration){
		.registrar = registrar, .order = *order, .status = RPKV_AGAIN};
	*registration = made;

	/* Sharing pages that are mapped already costs nothing. */
	if (access_of(made)->shares_mappings && order->prefault.length == 0) {
		atomic_store(&made->status, expose(made));
		return RPKV_OK;
	}
	lock_acquire(&registrar->lock);
	add_job(made);
	lock_release(&registrar->lock);
	return RPKV_OK;
}

int registration_status(const struct registration *registration)
{
	const int status = atomic_load(&registration->status);

	if (status == RPKV_OK || status == RPKV_AGAIN)
		return status;
	return fail(status, "%s",
	            buffer_length(&registration->failure) > 0
	                    ? (const char *)buffer_data(&registration->failure)
	                    : rpkv_strerror(status));
}

void registration_release(struct registration *registration)
{
	if (registration == NULL)
		return;

	struct registrar *registrar = registration->registrar;
	bool destroys = false;

	lock_acquire(&registrar->lock);
	if (atomic_load(&registration->status) == RPKV_AGAIN) {
		registration->released = true;
	} else if (registration->exposure == NULL || access_of(registration)->shares_mappings) {
		destroys = true;
	} else if (registration->order.shelf != NULL) {
		*registration->order.shelf = registration;
		TAILQ_INSERT_TAIL(&registrar->kept, registration, entry);
	} else {
		registration->released = true;
		add_job(registration);
	}
	lock_release(&registrar->lock);
	if (destroys)
		destroy(registration);
}

void registrar_forget(struct registrar *registrar, const void *holder)
{
	lock_acquire(&registrar->lock);
	for (struct registration *next = TAILQ_FIRST(&registrar->kept); next != NULL;) {
		struct registration *kept = next;

		next = TAILQ_NEXT(kept, entry);
		if (kept->order.holder != holder)
			continue;
		unshelve(kept);
		kept->released = true;
		add_job(kept);
	}
	lock_release(&registrar->lock);
}

int registration_grant(struct shared_link *shared, const struct registration *registration,
                       uint8_t key[sizeof(struct region_key)])
{
	struct region_key granted;
	int status = registration_status(registration);

	if (status != RPKV_OK)
		return status;

	struct link *link = shared_link_borrow(shared);

	status = link->transport->one_sided->grant(link, registration->exposure, &granted);
	shared_link_give_back(shared);
	if (status == RPKV_OK)
		memcpy(key, granted.bytes, sizeof(granted.bytes));
	return status;
}
