/* Verifying records, one segment at a time. */
#ifndef KV_ENGINE_CHECK_H
#define KV_ENGINE_CHECK_H

#include "kv/log/store.h"

/* Appends an item frame for each damaged record: its key if known, and a text as its value. */
int check_segment(struct store *store, uint32_t number, struct buffer *out, uint32_t *records);

#endif
