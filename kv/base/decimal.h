/* Signed 64-bit numbers in their one plain spelling: no plus, blank or leading zero. */
#ifndef KV_BASE_DECIMAL_H
#define KV_BASE_DECIMAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DECIMAL_BYTES 20

bool decimal_read(const uint8_t *bytes, size_t length, int64_t *number);

/* Writes up to DECIMAL_BYTES, with no final NUL, and returns how many. */
size_t decimal_write(uint8_t *bytes, int64_t number);

#endif
