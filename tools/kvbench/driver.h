/* The store under test. Statuses, messages and callbacks follow rpkv.h's conventions. */
#ifndef TOOLS_KVBENCH_DRIVER_H
#define TOOLS_KVBENCH_DRIVER_H

#include "rpkv.h"

struct store_settings {
	const char *address;
	rpkv_options options;
	uint32_t depth;       /* operations in flight on each thread; 1: blocking calls */
	uint32_t connections; /* that share them, for driver_fan */
	uint32_t warmup_ms;   /* of a run's operations, before the clock starts */
	bool append;
	bool warm;
	bool own_buffers;    /* values move from and into kvbench's registered memory */
	size_t record_bytes; /* the most that a value of the workload has */
};

struct store_description {
	const char *medium;
	const char *survives;
	uint64_t max_value;
	uint64_t cpu_ns; /* of the serving process; 0 if embedded */
};

/* Each thread has its own handle. */
struct driver {
	/* With `create`, it makes a missing store. */
	int (*open)(const struct store_settings *settings, bool create, void **handle);
	void (*close)(void *handle);
	int (*describe)(void *handle, struct store_description *description);

	/*
	 * Under own_buffers, the memory that all values are written from; each stays unchanged
	 * until its callback. NULL in a store that always copies.
	 */
	int (*register_values)(void *handle, void *memory, size_t length);

	int (*read)(void *handle, const void *key, size_t key_len, const void **value,
	            size_t *value_len);
	int (*write)(void *handle, const void *key, size_t key_len, const void *value,
	             size_t value_len);

	/* Copies up to `count` records, from this key on, and waits for them. NULL without an
	 * order. */
	int (*scan)(void *handle, const void *key, size_t key_len, uint64_t count);

	int (*submit_read)(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
	                   void *context);
	int (*submit_write)(void *handle, const void *key, size_t key_len, const void *value,
	                    size_t value_len, rpkv_callback *callback, void *context);
	/* Waits until at least one submission has had its callback. */
	int (*poll)(void *handle);
	/* The same without waiting. NULL in a store without connections. */
	int (*look)(void *handle);
	/* What driver_fan sleeps on, for a store with connections. */
	int (*descriptor)(void *handle);

	/* Makes the handle's writes visible to all. It is part of the measured time. */
	int (*finish)(void *handle);
	void (*count_paths)(void *handle, rpkv_handle_counters *counts);
};

#define fail_no_order()                                                                            \
	fail(RPKV_UNSUPPORTED, "this store's driver has no scans; choose another workload")

extern const struct driver driver_rpkv;
extern const struct driver driver_null;
extern const struct driver driver_fan;

const struct driver *driver_for(const char *address);

/* NULL if the address is no peer's. */
const struct driver *peer_driver_for(const char *address);

/* For a store that syncs each write to files under this path. */
void driver_describe_place(const char *path, struct store_description *description);
int driver_finish_nothing(void *handle);
void driver_count_no_paths(void *handle, rpkv_handle_counters *counts);

#endif
