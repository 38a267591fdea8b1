#include "client/api/bounds.h"

#include "client/queue.h"

static void set_bound(struct bound *bound, const void *key, size_t length)
{
	copy_bytes(bound->bytes, key, length);
	bound->length = length;
}

static int compare(const void *key, size_t length, const struct bound *bound)
{
	return bytes_compare((struct bytes){key, length},
	                     (struct bytes){bound->bytes, bound->length});
}

static void end_behind_prefix(struct bounds *bounds, const void *prefix, size_t length)
{
	struct bound *high = &bounds->high;

	set_bound(high, prefix, length);
	while (high->length > 0 && high->bytes[high->length - 1] == UINT8_MAX)
		high->length--;
	bounds->has_high = high->length > 0;
	if (bounds->has_high)
		high->bytes[high->length - 1]++;
}

int bounds_of_range(const rpkv_range *range, struct bounds *bounds)
{
	static const rpkv_range all_keys;

	if (range == NULL)
		range = &all_keys;
	if (range->reserved[0] != 0 || range->reserved[1] != 0)
		return fail(RPKV_INVALID,
		            "the range has an unknown field; zero it before filling it in");
	if (queue_check_key(range->prefix, range->prefix_len) != RPKV_OK ||
	    queue_check_key(range->from, range->from_len) != RPKV_OK ||
	    queue_check_key(range->to, range->to_len) != RPKV_OK)
		return RPKV_INVALID;
	set_bound(&bounds->low, range->prefix, range->prefix_len);
	end_behind_prefix(bounds, range->prefix, range->prefix_len);
	if (compare(range->from, range->from_len, &bounds->low) > 0)
		set_bound(&bounds->low, range->from, range->from_len);
	if (range->to != NULL &&
	    (!bounds->has_high || compare(range->to, range->to_len, &bounds->high) < 0)) {
		set_bound(&bounds->high, range->to, range->to_len);
		bounds->has_high = true;
	}
	return RPKV_OK;
}

void bounds_pass(struct bounds *bounds, const void *key, size_t length, bool reverse)
{
	set_bound(reverse ? &bounds->high : &bounds->low, key, length);
	if (reverse)
		bounds->has_high = true;
	else
		bounds->low.bytes[bounds->low.length++] = 0;
}
