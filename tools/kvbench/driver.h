/* The store under test. Statuses, messages and callbacks follow rpkv.h's conventions. */
#ifndef TOOLS_KVBENCH_DRIVER_H
#define TOOLS_KVBENCH_DRIVER_H

#include "rpkv.h"

struct store_settings {
	const char *address;
	rpkv_options options;
	uint32_t depth; /* operations in flight on each handle; 1: blocking calls */
	bool append;
};

struct store_description {
	const char *medium;
	const char *survives;
	uint64_t max_value;
};

/* Each thread has its own handle. */
struct driver {
	/* With `create`, it makes a missing store. */
	int (*open)(const struct store_settings *settings, bool create, void **handle);
	void (*close)(void *handle);
	int (*describe)(void *handle, struct store_description *description);

	int (*read)(void *handle, const void *key, size_t key_len, const void **value,
	            size_t *value_len);
	int (*write)(void *handle, const void *key, size_t key_len, const void *value,
	             size_t value_len);

	int (*submit_read)(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
	                   void *context);
	int (*submit_write)(void *handle, const void *key, size_t key_len, const void *value,
	                    size_t value_len, rpkv_callback *callback, void *context);
	/* Waits until at least one submission has had its callback. */
	int (*poll)(void *handle);

	/* Makes the handle's writes visible to all. It is part of the measured time. */
	int (*finish)(void *handle);
	void (*count_paths)(void *handle, rpkv_path_counts *counts);
};

extern const struct driver driver_rpkv;

#endif
