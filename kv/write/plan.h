/* Deciding what each write of a group does, under the locks of its keys. */
#ifndef KV_WRITE_PLAN_H
#define KV_WRITE_PLAN_H

#include "kv/log/charge.h"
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
 * If all are puts that nothing in the table could refuse: accepts them without looking their keys
 * up, so that the lookups can overlap the persist. plan_look_up must follow before publishing.
 */
bool plan_blindly(struct writer *writer, struct write *writes, size_t count);
void plan_look_up(struct writer *writer, struct write *writes, size_t count);

static inline bool write_replaces_live(const struct write *write)
{
	return write->before.slot != 0 && !(write->before.slot & SLOT_GONE);
}

/* What the record adds to the live bytes, their charge and the keys; each may be negative. */
static inline int64_t plan_added_charge(const struct store *store, const struct write *write)
{
	/* A tombstone is free: it is needed only while a dead record at least as large exists. */
	return (write->header.kind == RECORD_VALUE ? charge_of(store, write->size) : 0) -
	       (write_replaces_live(write) ? charge_of(store, write->before.size) : 0);
}

static inline int64_t plan_added_bytes(const struct write *write)
{
	return (write->header.kind == RECORD_VALUE ? (int64_t)footprint(write->size) : 0) -
	       (write_replaces_live(write) ? footprint(write->before.size) : 0);
}

static inline int64_t plan_added_keys(const struct write *write)
{
	if (write->header.flags & RECORD_INTERNAL)
		return 0;
	return (int64_t)(write->header.kind == RECORD_VALUE) - (int64_t)write_replaces_live(write);
}

static inline int64_t plan_added_expiring_keys(const struct write *write)
{
	return (int64_t)(write->header.kind == RECORD_VALUE &&
	                 write->header.flags & RECORD_EXPIRES) -
	       (int64_t)(write_replaces_live(write) && write->before.stamp & ENTRY_EXPIRES);
}

#endif
