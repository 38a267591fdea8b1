/* XXH3. Long inputs go by the widest vectors that the CPU has, chosen at run time. */
#ifndef KV_CHECKSUM_H
#define KV_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Up to this length XXH3 uses no vectors, so a copy that is compiled in is faster. */
#define SHORT_CHECKSUM_BYTES 240

uint64_t checksum_of_long(const void *bytes, size_t length);

/* The checksum of a key and a value that lie apart, as if they were joined. Needs memory. */
int checksum_of_pair(const void *key, size_t key_length, const void *value, size_t value_length,
                     uint64_t *checksum);

#endif
