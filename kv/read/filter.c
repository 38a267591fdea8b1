#include "kv/read/filter.h"

#include "kv/base/error.h"

int filter_fail_damage(void)
{
	return fail(RPKV_CORRUPT, "a record is too damaged to be copied; run kvcli check");
}

/* A damaged value goes along as it is, and stays damaged. */
static int append_record(const struct store *store, const struct found *found, struct buffer *out)
{
	if (found->damaged)
		return filter_fail_damage();

	uint8_t *copy = buffer_extend(out, found->size);

	if (copy == NULL)
		return RPKV_IO;
	memcpy(copy, slot_record(store, found->slot), found->size);
	memcpy(copy, &found->header, sizeof(found->header));
	return RPKV_OK;
}

int filter_append(const struct store *store, const struct filter *filter, const struct found *found,
                  struct buffer *out)
{
	if (filter->as_records_up_to != 0)
		return (found->stamp & STAMP_SEQUENCE) <= filter->as_records_up_to
		               ? append_record(store, found, out)
		               : RPKV_OK;
	if (found->damaged)
		return read_append_found(store, found, (struct destination){0}, out);

	const uint8_t *key = slot_record(store, found->slot) + record_key_offset(&found->header);
	const struct item item = {found->stamp & STAMP_SEQUENCE, found->expiry_ms, 0,
	                          found->header.key_length};

	if (item.key_length < filter->prefix_length ||
	    (filter->prefix_length > 0 && memcmp(key, filter->prefix, filter->prefix_length) != 0))
		return RPKV_OK;
	if (!filter->keys_only)
		return read_append_found(store, found, (struct destination){0}, out);
	return item_append(out, RPKV_OK, item, key) == NULL ? RPKV_IO : RPKV_OK;
}
