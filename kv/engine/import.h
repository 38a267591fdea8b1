/* Filling a new pool with records that keep their versions. It opens only after import_finish. */
#ifndef KV_ENGINE_IMPORT_H
#define KV_ENGINE_IMPORT_H

#include "kv/log/store.h"
#include "kv/pool/pool.h"

struct import {
	struct pool pool;
	struct store *store;
	struct buffer records;
	struct buffer writes;
	size_t count;
};

/* Whatever the result, end with import_close. */
int import_open(struct import *import, const char *path, struct create_options wanted);

int import_add(struct import *import, const void *key, size_t key_length, const void *value,
               size_t value_length, uint64_t version, uint64_t expiry_ms);

/* The source's ceiling and time go along, so that no version repeats and no expiry is undone. */
int import_finish(struct import *import, const char *path, uint64_t stamp_ceiling, uint64_t time_ms,
                  uint64_t history_bytes);

/* Removes a file that was not finished. */
void import_close(struct import *import);

#endif
