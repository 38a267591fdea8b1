/*
 * Makes a driver of a store that has only blocking calls. All writes that are pending at a poll
 * become one durable group, as they do in rpkv.
 */
#ifndef TOOLS_KVBENCH_DRIVERS_GROUPING_H
#define TOOLS_KVBENCH_DRIVERS_GROUPING_H

#include "tools/kvbench/driver.h"

struct pair {
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
};

struct grouping_store {
	/* `place` is what follows the address's colon. */
	int (*open)(const char *place, const struct store_settings *settings, void **store);
	void (*close)(void *store); /* may be NULL */
	/* The value is valid until the next call. NULL: every key has an empty value. */
	int (*read)(void *store, struct pair *pair);
	int (*write)(void *store, const struct pair *pairs, size_t count);
	int (*scan)(void *store, const void *key, size_t key_len, uint64_t count); /* may be NULL */
};

int grouping_open(const struct grouping_store *calls, const struct store_settings *settings,
                  void **handle);
void grouping_close(void *handle);
int grouping_describe(void *handle, struct store_description *description);
int grouping_read(void *handle, const void *key, size_t key_len, const void **value,
                  size_t *value_len);
int grouping_write(void *handle, const void *key, size_t key_len, const void *value,
                   size_t value_len);
int grouping_scan(void *handle, const void *key, size_t key_len, uint64_t count);
int grouping_submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                         void *context);
int grouping_submit_write(void *handle, const void *key, size_t key_len, const void *value,
                          size_t value_len, rpkv_callback *callback, void *context);
int grouping_poll(void *handle);

#define GROUPING_DRIVER(opener)                                                                    \
	{                                                                                          \
		.open = (opener), .close = grouping_close, .describe = grouping_describe,          \
		.read = grouping_read, .write = grouping_write, .scan = grouping_scan,             \
		.submit_read = grouping_submit_read, .submit_write = grouping_submit_write,        \
		.poll = grouping_poll, .finish = driver_finish_nothing,                            \
		.count_paths = driver_count_no_paths                                               \
	}

#endif
