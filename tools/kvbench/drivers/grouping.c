#include "tools/kvbench/drivers/grouping.h"

#include <stdlib.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/error.h"

struct pending {
	size_t key_len;
	size_t value_len;
	bool is_write;
	rpkv_callback *callback;
	void *context;
};

struct grouping {
	const struct grouping_store *calls;
	void *store;
	const char *place;
	struct buffer bytes; /* each pending key, then its value */
	size_t count;
	size_t depth;
	struct pair *pairs;
	struct pending pending[];
};

int grouping_open(const struct grouping_store *calls, const struct store_settings *settings,
                  void **handle)
{
	const size_t depth = settings->depth;
	struct grouping *grouping = calloc(
		1, sizeof(*grouping) + depth * (sizeof(struct pending) + sizeof(struct pair)));

	if (grouping == NULL)
		return fail_memory();
	grouping->calls = calls;
	grouping->place = strchr(settings->address, ':') + 1;
	grouping->depth = depth;
	grouping->pairs = (struct pair *)(grouping->pending + depth);

	const int status = calls->open(grouping->place, settings, &grouping->store);

	if (status == RPKV_OK)
		*handle = grouping;
	else
		free(grouping);
	return status;
}

void grouping_close(void *handle)
{
	struct grouping *grouping = handle;

	if (grouping->calls->close != NULL)
		grouping->calls->close(grouping->store);
	buffer_free(&grouping->bytes);
	free(grouping);
}

int grouping_describe(void *handle, struct store_description *description)
{
	driver_describe_place(((struct grouping *)handle)->place, description);
	return RPKV_OK;
}

int grouping_read(void *handle, const void *key, size_t key_len, const void **value,
                  size_t *value_len)
{
	const struct grouping *grouping = handle;
	struct pair pair = {key, key_len, "", 0};
	const int status = grouping->calls->read == NULL
	                           ? RPKV_OK
	                           : grouping->calls->read(grouping->store, &pair);

	*value = pair.value;
	*value_len = pair.value_len;
	return status;
}

int grouping_write(void *handle, const void *key, size_t key_len, const void *value,
                   size_t value_len)
{
	const struct grouping *grouping = handle;

	return grouping->calls->write(grouping->store,
	                              &(struct pair){key, key_len, value, value_len}, 1);
}

int grouping_scan(void *handle, const void *key, size_t key_len, uint64_t count)
{
	const struct grouping *grouping = handle;

	if (grouping->calls->scan != NULL)
		return grouping->calls->scan(grouping->store, key, key_len, count);
	return grouping->calls->read == NULL ? RPKV_OK : fail_no_order();
}

static int submit(struct grouping *grouping, struct pending pending, const void *key,
                  const void *value)
{
	if (grouping->count == grouping->depth)
		return RPKV_AGAIN;

	uint8_t *bytes = buffer_extend(&grouping->bytes, pending.key_len + pending.value_len);

	if (bytes == NULL)
		return RPKV_IO;
	copy_bytes(bytes, key, pending.key_len);
	copy_bytes(bytes + pending.key_len, value, pending.value_len);
	grouping->pending[grouping->count++] = pending;
	return RPKV_OK;
}

int grouping_submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                         void *context)
{
	return submit(handle, (struct pending){key_len, 0, false, callback, context}, key, NULL);
}

int grouping_submit_write(void *handle, const void *key, size_t key_len, const void *value,
                          size_t value_len, rpkv_callback *callback, void *context)
{
	return submit(handle, (struct pending){key_len, value_len, true, callback, context}, key,
	              value);
}

static int write_pending(const struct grouping *grouping)
{
	const uint8_t *bytes = buffer_data(&grouping->bytes);
	size_t writes = 0;

	for (const struct pending *next = grouping->pending;
	     next < grouping->pending + grouping->count; next++) {
		if (next->is_write)
			grouping->pairs[writes++] = (struct pair){
				bytes, next->key_len, bytes + next->key_len, next->value_len};
		bytes += next->key_len + next->value_len;
	}
	return writes == 0 ? RPKV_OK
	                   : grouping->calls->write(grouping->store, grouping->pairs, writes);
}

int grouping_poll(void *handle)
{
	struct grouping *grouping = handle;
	const uint8_t *bytes = buffer_data(&grouping->bytes);
	const int written = write_pending(grouping);

	for (const struct pending *next = grouping->pending;
	     next < grouping->pending + grouping->count; next++) {
		rpkv_result result = {.status = written};

		if (!next->is_write)
			result.status = grouping_read(grouping, bytes, next->key_len, &result.value,
			                              &result.value_len);
		next->callback(next->context, &result);
		bytes += next->key_len + next->value_len;
	}
	grouping->count = 0;
	buffer_clear(&grouping->bytes);
	return RPKV_OK;
}
