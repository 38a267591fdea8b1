/* The self-describing values of --verify: a stamp, then bytes that follow from it. */
#ifndef TOOLS_KVBENCH_YCSB_STAMPS_H
#define TOOLS_KVBENCH_YCSB_STAMPS_H

#include <stddef.h>
#include <stdint.h>

/* The stamp, and enough after it to vouch for it. */
#define MIN_STAMPED_BYTES 32

struct stamp {
	uint32_t magic;
	uint32_t run; /* tells this process's writes from earlier ones */
	uint64_t key_number;
	uint64_t version;
};

enum stamp_state {
	STAMP_WHOLE,
	STAMP_TORN,
	STAMP_ABSENT,
};

/* `length` is at least MIN_STAMPED_BYTES. It sets the magic itself. */
void stamp_write(struct stamp stamp, char *value, size_t length);

enum stamp_state stamp_read(const char *value, size_t length, struct stamp *stamp);

#endif
