/* The memory that a listener serves: its own, new, and gone when it stops. */
#ifndef TOOLS_KVBENCH_WIRE_SCRATCH_H
#define TOOLS_KVBENCH_WIRE_SCRATCH_H

#include <sys/queue.h>

#include "kv/base/wait.h"
#include "kv/pool/pool.h"
#include "transport/transport.h"

/* One client's part. */
struct wire_slice {
	struct region region;
	LIST_ENTRY(wire_slice) entry;
};

/* Stays in place while it is open. */
struct wire_scratch {
	const char *medium_name;
	const char *path; /* NULL for dram and huge */
	struct pool pool; /* for those, only the medium and the platform are set */
	uint64_t start;   /* of the bytes that clients may have, in the file */
	uint64_t end;
	struct lock lock;
	LIST_HEAD(, wire_slice) slices; /* by offset */
};

/* `target` is dram, huge, a DAX device that is not in use, or a path where nothing is. */
int wire_scratch_open(struct wire_scratch *scratch, const char *target, uint64_t bytes);
void wire_scratch_close(struct wire_scratch *scratch);

/* Any thread. The slice is filled with random bytes, and stays in place until it is returned. */
int wire_scratch_take(struct wire_scratch *scratch, uint64_t length, struct wire_slice *slice);

/* Harmless for a slice that was not taken. */
void wire_scratch_return(struct wire_scratch *scratch, struct wire_slice *slice);

#endif
