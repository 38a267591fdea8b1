#include "kv/read/filter.h"

int filter_append(const struct store *store, const struct filter *filter, const struct found *found,
                  struct buffer *out)
{
	if (found->damaged)
		return read_append_found(store, found, (struct destination){0}, out);

	const uint8_t *key = slot_record(store, found->slot) + record_key_offset(&found->header);
	const struct item item = {found->stamp & STAMP_SEQUENCE, found->expiry_ms, 0,
	                          found->header.key_length};

	if (item.key_length < filter->prefix_length ||
	    memcmp(key, filter->prefix, filter->prefix_length) != 0)
		return RPKV_OK;
	if (!filter->keys_only)
		return read_append_found(store, found, (struct destination){0}, out);
	return item_append(out, RPKV_OK, item, key) == NULL ? RPKV_IO : RPKV_OK;
}
