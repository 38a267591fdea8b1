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
