/* All that the engine asks of the world. A simulator stands in here. */
#ifndef KV_FORMAT_PLATFORM_H
#define KV_FORMAT_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
	void *address;
	size_t length;
	bool cached; /* changed by plain stores or by a client, not through `write` */
};

/* Calls that return int give 0 or an errno value. Any thread may call any of them. */
struct platform {
	void *context;
	/* Copies whole 8-byte words into the pool. This thread must then persist the span. */
	int (*write)(void *context, void *target, const void *source, size_t length);
	/* One fence or one sync for all the spans. */
	int (*persist)(void *context, const struct span *spans, size_t count);
	/* Readies a range for fast writes. If `unused`, it holds nothing and may be overwritten. */
	int (*prepare)(void *context, void *address, size_t length, bool unused);
	/* Whether a client that shares the mapping may still write there. */
	bool (*is_client_locked)(void *context, const void *address, size_t length);
	uint64_t (*wall_ms)(void *context);
	/* For measuring intervals; nobody can set it. */
	uint64_t (*steady_ms)(void *context);
	uint64_t (*random)(void *context);
	/* Starts fetching a range that will soon be read. NULL where reading is never slow. */
	void (*read_ahead)(void *context, const void *address, size_t length);
	/*
	 * Growth; NULL where there can be none. The first maps the larger pool, and returns a
	 * status with its error set. The last makes the pool's length durable, also to give up a
	 * growth.
	 */
	int (*begin_growth)(void *context, uint64_t first_bytes, uint64_t bytes, uint8_t **base);
	int (*allocate)(void *context, uint64_t offset, uint64_t length);
	int (*end_growth)(void *context, uint64_t bytes);
	bool writes_memory; /* `write` is no system call, so gathering long pieces gains nothing */
	bool persists_slowly; /* so no reader may wait for a thread that is in `persist` */
};

#endif
