/* The engine's own writers, which take the records that come in messages. */
#ifndef KV_WRITE_WRITER_H
#define KV_WRITE_WRITER_H

#include "kv/write/commit.h"

/* Gives each write its status, through one of those writers; by preference `*favourite`. */
void writer_commit(struct store *store, uint32_t *favourite, struct write *writes, size_t count);

#endif
