/* XXH3 of long inputs, by the widest vectors that the CPU has. */
#ifndef KV_FORMAT_CHECKSUM_H
#define KV_FORMAT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Up to this length XXH3 uses no vectors, so there is nothing to choose. */
#define SHORT_CHECKSUM_BYTES 240

#define FUSED_FROM_BYTES 2048

struct checksummer {
	uint64_t (*of_one)(const void *bytes, size_t length);
	/* Of a key and a value that lie apart, as if they were joined. */
	uint64_t (*of_pair)(const void *key, size_t key_length, const void *value,
	                    size_t value_length);
	/*
	 * Copies a value of at least FUSED_FROM_BYTES, and sums the key and that copy. One pass
	 * does both, so that the arithmetic runs while the copy waits for memory.
	 */
	uint64_t (*of_copy)(const uint8_t *key, size_t key_length, uint8_t *copy,
	                    const uint8_t *value, size_t value_length);
};

/* The same code, which the Makefile compiles for each width. All give the same results. */
extern const struct checksummer checksummer_baseline, checksummer_avx2, checksummer_avx512;

const struct checksummer *checksummer_for_cpu(void);

#endif
