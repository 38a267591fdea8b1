#include "kv/log/store.h"

#include "kv/base/error.h"

int store_note_result(struct store *store, int error)
{
	int first = 0;

	if (error == 0)
		return RPKV_OK;
	/* Final: after a failed sync the kernel may call pages clean that it never wrote. */
	atomic_compare_exchange_strong(&store->failure, &first, error);
	error_set_unwritable(error);
	return RPKV_READ_ONLY;
}

int store_write_state(struct store *store)
{
	const int failure = load_relaxed(&store->failure);

	return store_note_result(store, failure != 0 ? failure
	                                             : meta_slot_write(&store->layout,
	                                                               POOL_STATE_META_SLOT,
	                                                               &store->state));
}

struct superblock store_superblock(const struct store *store)
{
	struct superblock super = store->layout.super;

	if (atomic_load(&store->format) != super.format)
		super = superblock_upgraded(&super);
	super.grown_bytes = atomic_load(&store->pool_bytes);
	if (super.grown_bytes == super.pool_bytes)
		super.grown_bytes = 0;
	super.history_bytes = atomic_load(&store->history.wanted_bytes);
	super.membership = store->membership;
	return super;
}

struct membership store_membership(struct store *store)
{
	lock_acquire(&store->configure_lock);

	const struct membership membership = store->membership;

	lock_release(&store->configure_lock);
	return membership;
}

void store_stop_writers(struct store *store)
{
	for (uint32_t i = 0; i < store->writer_count; i++)
		lock_acquire(&store->writers[i].lock);
	lock_acquire(&store->cleaner.lock);
}

void store_resume_writers(struct store *store)
{
	lock_release(&store->cleaner.lock);
	for (uint32_t i = 0; i < store->writer_count; i++)
		lock_release(&store->writers[i].lock);
}
