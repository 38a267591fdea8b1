#include "kv/read/order.h"

#include "kv/base/error.h"
#include "kv/read/scan.h"

#define KEYS_PER_STEP 1024

static void drop(struct order *order)
{
	store_relaxed(&order->is_kept, false);
	store_relaxed(&order->is_built, false);
	order->nameless_keys = 0;
	key_tree_free(&order->tree, true);
}

/* Under the order's lock. */
static enum tree_change insert(struct order *order, struct bytes key)
{
	const enum tree_change change = key_tree_insert(&order->tree, key);

	if (change == TREE_LACKS_MEMORY)
		drop(order);
	store_relaxed(&order->bytes, key_tree_bytes(&order->tree));
	return change;
}

void order_add(struct store *store, const struct key *key, bool replaces_damage)
{
	struct order *order = &store->order;

	lock_acquire(&order->lock);
	if (order_is_kept(store) &&
	    insert(order, (struct bytes){key->bytes, key->length}) == TREE_CHANGED &&
	    replaces_damage)
		order->nameless_keys -= order->nameless_keys > 0;
	lock_release(&order->lock);
}

void order_remove(struct store *store, const struct key *key, bool replaces_damage)
{
	struct order *order = &store->order;

	lock_acquire(&order->lock);
	if (key_tree_remove(&order->tree, (struct bytes){key->bytes, key->length}) ==
	            TREE_UNCHANGED &&
	    replaces_damage)
		order->nameless_keys -= order->nameless_keys > 0;
	lock_release(&order->lock);
}

/* A key that has been deleted since it was listed stays in the tree, where it does no harm. */
static void add_listed(struct store *store, struct buffer *items)
{
	struct order *order = &store->order;

	for (; buffer_length(items) > 0;
	     buffer_consume(items, frame_at(buffer_data(items)).length)) {
		struct item item = {0};
		const uint8_t *key = item_parse(buffer_data(items), &item);

		lock_acquire(&order->lock);
		if (frame_at(buffer_data(items)).detail & ITEM_KEYLESS)
			order->nameless_keys += order_is_kept(store);
		else if (order_is_kept(store))
			insert(order, (struct bytes){key, item.key_length});
		lock_release(&order->lock);
	}
}

static int build_step(struct store *store)
{
	struct order *order = &store->order;
	struct buffer items = {0};

	/* From here on writers add their keys, and the scan finds all that were there before. */
	if (!atomic_exchange(&order->is_kept, true))
		order->scanned_to = 0;

	struct scan scan = {.position = order->scanned_to,
	                    .filter.keys_only = true,
	                    .keys_left = KEYS_PER_STEP,
	                    .room = MIB,
	                    .includes_expired = true};
	int status = scan_step(store, &scan, &items);

	if (status == RPKV_OK) {
		add_listed(store, &items);
		order->scanned_to = scan.position;
	}
	buffer_free(&items);
	lock_acquire(&order->lock);
	if (status == RPKV_OK && !order_is_kept(store))
		status = fail_memory();
	store_relaxed(&order->is_built, status == RPKV_OK && scan.position == SCAN_END);
	lock_release(&order->lock);
	return status == RPKV_OK && scan.position != SCAN_END ? RPKV_AGAIN : status;
}

int order_build(struct store *store)
{
	struct order *order = &store->order;

	if (load_relaxed(&order->is_built))
		return RPKV_OK;
	lock_acquire(&order->build_lock);

	const int status = load_relaxed(&order->is_built) ? RPKV_OK : build_step(store);

	lock_release(&order->build_lock);
	return status;
}
