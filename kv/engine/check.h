/* Verifying records, in the order of the log. */
#ifndef KV_ENGINE_CHECK_H
#define KV_ENGINE_CHECK_H

#include "kv/log/store.h"
#include "kv/wire/message.h"

/* Positions run from 0 to this. */
uint64_t check_span(const struct store *store);

/*
 * Verifies a step's records from the listing's position on, and brings the listing up to date.
 * Appends an item frame for each damaged one: its key if known, and a text as its value.
 */
int check_step(struct store *store, struct listing *listing, struct buffer *out);

#endif
