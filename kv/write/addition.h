/*
 * Adding to a value that is a decimal number. The sum is taken under the key's lock and becomes an
 * ordinary record, so any number of additions to one key share a group.
 */
#ifndef KV_WRITE_ADDITION_H
#define KV_WRITE_ADDITION_H

#include "kv/write/write.h"

/* The key's bytes must stay in place. Before commit, point `room` at write->size bytes. */
void addition_load(const struct store *store, const uint8_t *key, size_t key_length, int64_t amount,
                   struct write *write);

/*
 * Builds the record of `writes[index]`, whose `before` is known. An absent key counts as 0, and an
 * expiry is kept. Errors: RPKV_UNSUPPORTED if the value is no number; RPKV_INVALID if the sum
 * overflows; RPKV_CORRUPT.
 */
int addition_resolve(const struct store *store, struct write *writes, size_t index, bool present);

/* Gives it its largest size again, for it may be resolved once more. */
void addition_unresolve(struct write *write);

#endif
