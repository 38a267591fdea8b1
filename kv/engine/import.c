#include "kv/engine/import.h"

#include "kv/base/error.h"
#include "kv/engine/configure.h"
#include "kv/engine/engine.h"
#include "kv/write/commit.h"
#include "kv/write/writer.h"

#define GROUP_BYTES MIB

int import_open(struct import *import, const char *path, struct create_options wanted)
{
	*import = (struct import){0};

	const int status = pool_draft(path, wanted, true, &import->pool);

	return status != RPKV_OK
	               ? status
	               : engine_open(&import->pool.layout,
	                             (struct store_options){.importing = true}, &import->store);
}

static int commit_records(struct import *import)
{
	struct write *writes =
		(struct write *)buffer_reserve(&import->writes, import->count * sizeof(*writes));
	const uint8_t *record = buffer_data(&import->records);
	uint32_t favourite = 0;

	if (writes == NULL)
		return RPKV_IO;
	for (size_t i = 0; i < import->count; record += writes[i++].size) {
		writes[i].sender = NULL;
		if (!write_load(import->store, record, UINT32_MAX, &writes[i]))
			return fail(RPKV_INVALID,
			            "the source gave a malformed key; run kvcli check on it");
		writes[i].is_stamped = true;
	}
	writer_commit(import->store, &favourite, writes, import->count);
	for (size_t i = 0; i < import->count; i++) {
		if (writes[i].status == RPKV_FULL)
			return fail(RPKV_FULL,
			            "the new pool is too small for the keys; give a larger --size");
		if (writes[i].status != RPKV_OK)
			return fail(RPKV_IO, "cannot fill the new pool: %s", rpkv_errmsg());
	}
	buffer_clear(&import->records);
	import->count = 0;
	return RPKV_OK;
}

int import_add(struct import *import, const void *key, size_t key_length, const void *value,
               size_t value_length, uint64_t version, uint64_t expiry_ms)
{
	struct record header = {
		.stamp = version & STAMP_SEQUENCE,
		.value_length = (uint32_t)value_length,
		.key_length = (uint16_t)key_length,
		.kind = RECORD_VALUE,
		.flags = expiry_ms != 0 ? RECORD_EXPIRES : 0,
	};

	if (value_length > import->store->layout.super.max_value)
		return fail(RPKV_INVALID,
		            "a value has %zu bytes, more than the new pool takes; "
		            "give a larger --max-value",
		            value_length);

	uint8_t *record = buffer_extend(&import->records, record_size(&header));

	if (record == NULL)
		return RPKV_IO;
	record_build(record, &header, expiry_ms, key, value);
	if (++import->count < MOST_GROUP_WRITES && buffer_length(&import->records) < GROUP_BYTES)
		return RPKV_OK;
	return commit_records(import);
}

int import_finish(struct import *import, const char *path, uint64_t stamp_ceiling, uint64_t time_ms,
                  uint64_t history_bytes)
{
	int status = commit_records(import);

	if (status == RPKV_OK)
		status = configure_history(import->store, history_bytes);
	if (status == RPKV_OK)
		status = engine_complete(import->store, stamp_ceiling, time_ms);
	return status != RPKV_OK ? status : pool_publish(&import->pool, path);
}

void import_close(struct import *import)
{
	if (import->store != NULL)
		engine_close(import->store);
	pool_close(&import->pool);
	buffer_free(&import->records);
	buffer_free(&import->writes);
}
