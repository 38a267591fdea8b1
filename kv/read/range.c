#include "kv/read/range.h"

#include "kv/base/error.h"
#include "kv/base/race.h"
#include "kv/log/read_ahead.h"
#include "kv/log/step.h"
#include "kv/read/gather.h"
#include "kv/read/order.h"

#define STEP_KEYS 8192

/* Copies of the next keys, so that the order's lock is not held while their records are read. */
struct picked_keys {
	struct gather gather;
	bool are_last;
	uint8_t bytes[3 * RPKV_MAX_KEY];
};

static bool is_beyond(const struct range *range, struct bytes key)
{
	if (range->flags & RANGE_REVERSE)
		return bytes_compare(key, range->low) < 0;
	return range->flags & RANGE_HAS_HIGH && bytes_compare(key, range->high) >= 0;
}

/* False if the order was dropped meanwhile. */
static bool pick_keys(struct store *store, const struct range *range, struct picked_keys *picked)
{
	struct order *order = &store->order;
	const bool backwards = range->flags & RANGE_REVERSE;
	const struct bytes *high = range->flags & RANGE_HAS_HIGH ? &range->high : NULL;
	const size_t most = min_u64(range->keys_left, GATHER_MOST_KEYS);
	struct tree_place place;
	struct bytes key;
	size_t count = 0;

	picked->are_last = false;
	lock_acquire(&order->lock);

	const bool is_built = load_relaxed(&order->is_built);

	key_tree_seek(&order->tree, backwards ? high : &range->low, &place);
	key_tree_prefetch(&place, backwards, most);
	for (size_t used = 0; count < most && used + RPKV_MAX_KEY <= sizeof(picked->bytes);
	     used += key.length) {
		picked->are_last = !key_tree_step(&place, backwards, &key) || is_beyond(range, key);
		if (picked->are_last)
			break;

		struct key *copy = &picked->gather.keys[count++];

		copy->bytes = memcpy(picked->bytes + used, key.data, key.length);
		copy->length = key.length;
		copy->hash = key_of(key.data, key.length, store->seed).hash;
	}
	lock_release(&order->lock);
	picked->gather.count = count;
	gather_begin(store, &picked->gather);
	return is_built;
}

static int append_key(const struct store *store, const struct range *range, const struct key *key,
                      struct buffer *out)
{
	struct lock *lock =
		table_reading_lock(&store->table, table_shard(&store->table, key->hash));
	struct probe probe;
	struct found found;

	lock_acquire(lock);
	read_find(store, key, &probe, &found);

	const int presence = read_presence(store, &found, range->time_is_marked);

	lock_release(lock);
	if (presence != RPKV_OK)
		return presence;

	const struct item item = {found.stamp & STAMP_SEQUENCE, found.expiry_ms, 0,
	                          (uint32_t)key->length};

	return item_append(out, found.damaged ? RPKV_CORRUPT : RPKV_OK, item, key->bytes) != NULL
	               ? RPKV_OK
	               : RPKV_IO;
}

/* RPKV_NOT_FOUND leaves nothing. A damaged record is named by the order's copy of its key. */
static int append_record(const struct store *store, const struct range *range,
                         const struct key *key, struct buffer *out)
{
	const struct read_terms terms = {.room = SIZE_MAX, .time_is_marked = range->time_is_marked};
	const size_t start = buffer_length(out);
	const int status = read_item(store, key, &terms, out);

	if (status != RPKV_OK || frame_at(buffer_data(out) + start).status == RPKV_OK)
		return status;

	const bool is_absent = frame_at(buffer_data(out) + start).status == RPKV_NOT_FOUND;
	struct item item = {0};

	item_parse(buffer_data(out) + start, &item);
	buffer_truncate(out, start);
	return is_absent ? RPKV_NOT_FOUND
	                 : item_append_failure(out, RPKV_CORRUPT, item.version, key);
}

static int append_one(struct store *store, const struct range *range, struct gather *gather,
                      size_t index, struct buffer *out)
{
	gather_locate(store, gather, index);
	read_ahead_if_popular(store, &store->segments[slot_segment(gather->slots[index])]);
	return (range->flags & RANGE_KEYS_ONLY ? append_key : append_record)(
		store, range, &gather->keys[index], out);
}

/* Returns the last key's status, and leaves in `*passed` how many it has dealt with. */
static int append_picked(struct store *store, struct range *range, struct gather *gather,
                         struct step *step, size_t limit, size_t *passed, struct buffer *out)
{
	/* On a disk any key may wait for a page, so the step looks at the clock after each. */
	const bool goes_in_runs = !(range->flags & RANGE_KEYS_ONLY) && !reads_may_wait(store);
	int status = RPKV_OK;
	size_t i = 0;

	while (i < gather->count && (status == RPKV_OK || status == RPKV_NOT_FOUND) &&
	       (i == 0 || (buffer_length(out) < limit && step_goes_on(step)))) {
		const size_t run = goes_in_runs ? gather_items(store, gather, i, limit, out) : 0;
		const size_t count = run > 0 ? run : 1;

		status = run > 0 ? RPKV_OK : append_one(store, range, gather, i, out);
		range->keys_left -= status == RPKV_OK ? (uint32_t)count : 0;
		step_add_units(step, count - 1);
		i += count;
	}
	*passed = i;
	return status;
}

static bool has_nameless_keys(struct order *order)
{
	lock_acquire(&order->lock);

	const bool any = order->nameless_keys > 0;

	lock_release(&order->lock);
	return any;
}

/* It moves the range's bounds, which then lie in `bound`. */
FLATTENED static int append_keys(struct store *store, struct range *range,
                                 uint8_t bound[RPKV_MAX_KEY + 1], struct buffer *out)
{
	const size_t limit = buffer_length(out) + range->room;
	struct step step = step_begin(store, STEP_KEYS);
	struct picked_keys picked;

	while (pick_keys(store, range, &picked)) {
		size_t passed;
		const int status =
			append_picked(store, range, &picked.gather, &step, limit, &passed, out);

		if (status != RPKV_OK && status != RPKV_NOT_FOUND)
			return status;
		range->has_ended = picked.are_last && passed == picked.gather.count;
		if (range->has_ended || passed == 0)
			break;

		const struct key *last = &picked.gather.keys[passed - 1];

		if (status == RPKV_NOT_FOUND)
			return item_append_failure(out, RPKV_NOT_FOUND, 0, last);
		if (range->keys_left == 0 || buffer_length(out) >= limit || !step_goes_on(&step))
			break;
		/* The key that follows any other is that key with a zero byte. */
		memcpy(bound, last->bytes, last->length);
		bound[last->length] = 0;
		if (range->flags & RANGE_REVERSE) {
			range->high = (struct bytes){bound, last->length};
			range->flags |= RANGE_HAS_HIGH;
		} else {
			range->low = (struct bytes){bound, last->length + 1};
		}
	}
	return RPKV_OK;
}

int range_step(struct store *store, struct range *range, struct buffer *out)
{
	if (range->flags & RANGE_IF_BUILT &&
	    (!load_relaxed(&store->order.is_built) || has_nameless_keys(&store->order))) {
		error_set_static("the keys are not in order");
		return RPKV_UNSUPPORTED;
	}

	int status = order_build(store);

	if (status != RPKV_OK)
		return status == RPKV_AGAIN ? RPKV_OK : status;
	/* A key that damage has made unreadable could belong anywhere, so every range tells of it.
	 */
	if (range->flags & RANGE_FIRST_STEP && has_nameless_keys(&store->order))
		status = item_append_failure(out, RPKV_CORRUPT, 0, NULL);
	if (status != RPKV_OK)
		return status;

	struct range moving = *range;
	uint8_t bound[RPKV_MAX_KEY + 1];

	status = append_keys(store, &moving, bound, out);
	range->has_ended = moving.has_ended;
	return status;
}
