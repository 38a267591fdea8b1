/* Deciding what each write of a group does, under the locks of its keys. */
#ifndef KV_WRITE_PLAN_H
#define KV_WRITE_PLAN_H

#include "kv/write/write.h"

/* Fills in `earlier`. `scratch` has room for plan_scratch_bytes(count). */
void plan_link_keys(struct write *writes, size_t count, void *scratch);
size_t plan_scratch_bytes(size_t count);

/*
 * Judges the batch that begins at `first`, against the table and the group's earlier writes. For
 * RPKV_OK it has taken the batch's charge from the writer's credit.
 */
int plan_batch(struct writer *writer, struct write *writes, size_t first, size_t length);

/*
 * For a lone put that nothing in the table could refuse: accepts it without looking its key up, so
 * that the lookup's cache misses overlap the persist. plan_look_up must follow before publishing.
 */
bool plan_blindly(struct writer *writer, struct write *write);
void plan_look_up(struct writer *writer, struct write *write);

/* What the record adds to the live bytes and to the keys; either may be negative. */
int64_t plan_added_charge(const struct store *store, const struct write *write);
int64_t plan_added_bytes(const struct write *write);
int64_t plan_added_keys(const struct write *write);

#endif
