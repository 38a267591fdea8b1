#include "kv/write/plan.h"

#include "kv/log/space.h"
#include "kv/write/addition.h"
#include "kv/write/lease.h"

/* A blind write borrows its whole charge until it is durable, which others may need if it is large.
 */
#define LARGEST_BLIND_WRITE (4 * KIB)
/* A backup may have smaller segments, in which a large record costs up to this many times its size.
 */
#define MOST_CHARGE_PER_BYTE 2

static size_t meta_slots_for(size_t count)
{
	return (size_t)4 << (63 - __builtin_clzll(count));
}

size_t plan_scratch_bytes(size_t count)
{
	return meta_slots_for(count) * sizeof(int32_t);
}

void plan_link_keys(struct write *writes, size_t count, void *scratch)
{
	int32_t *latest = scratch;
	const size_t mask = meta_slots_for(count) - 1;

	memset(latest, 0xff, plan_scratch_bytes(count));
	for (size_t i = 0; i < count; i++) {
		size_t meta_slot = writes[i].key.hash & mask;

		while (latest[meta_slot] >= 0 &&
		       !key_equals(&writes[latest[meta_slot]].key, &writes[i].key))
			meta_slot = (meta_slot + 1) & mask;
		writes[i].earlier = latest[meta_slot];
		latest[meta_slot] = (int32_t)i;
	}
}

/*
 * A write may build on an earlier one of its group before that is durable: both are in one lease,
 * recovery keeps only a prefix of a lease, and neither is answered before both are durable.
 */
static void find_before(struct store *store, struct write *writes, size_t index, size_t batch_start)
{
	struct write *write = &writes[index];
	struct probe probe;

	if (write->earlier < 0) {
		read_find(store, &write->key, &probe, &write->before);
		return;
	}

	struct write *earlier = &writes[write->earlier];

	/* Within a batch, the last change to a key is the one that counts. */
	if ((size_t)write->earlier >= batch_start)
		earlier->effective = false;
	if (!earlier->effective) {
		write->before = earlier->before;
		return;
	}
	write->before = (struct found){
		.slot = write_slot(earlier),
		.stamp = record_entry(&earlier->header, 0, 0).stamp,
		.expiry_ms = earlier->expiry_ms,
		.size = earlier->size,
	};
}

static int check_condition(const struct write *write, bool present)
{
	const uint8_t flags = write->header.flags;
	const uint64_t version = present ? write->before.stamp & STAMP_SEQUENCE : 0;
	const struct write *basis = write - write->builds_on;

	if (basis != write &&
	    (basis->status != RPKV_OK || version != (basis->header.stamp & STAMP_SEQUENCE)))
		return RPKV_CONFLICT;
	if (basis == write && flags & RECORD_IF_VERSION &&
	    version != (write->header.stamp & ~STAMP_PENDING))
		return RPKV_CONFLICT;
	if (flags & RECORD_IF_PRESENT && !present)
		return RPKV_CONFLICT;
	return flags & RECORD_MUST_EXIST && !present ? RPKV_NOT_FOUND : RPKV_OK;
}

static bool depends_on_key(const struct write *write)
{
	return write->adds || write->header.kind != RECORD_VALUE ||
	       write->header.flags & (RECORD_IF_VERSION | RECORD_IF_PRESENT | RECORD_MUST_EXIST);
}

static bool group_takes_writes(const struct replicas *replicas, const struct sender *sender)
{
	return sender->term != 0 && sender->term == atomic_load(&replicas->term) &&
	       (sender->cannot_be_refused || atomic_load(&replicas->has_min_copies));
}

static int check_origin(const struct store *store, const struct write *write)
{
	if (write->sender == NULL)
		return RPKV_OK;
	if (store->replicas != NULL && !write->is_stamped &&
	    !group_takes_writes(store->replicas, write->sender))
		return RPKV_READ_ONLY;

	const int barred = load_relaxed(&write->sender->barred);

	return barred == RPKV_OK && write->header.flags & RECORD_APPEND
	               ? write->sender->append_failure
	               : barred;
}

static uint64_t resolve_expiry(struct writer *writer, const struct write *write)
{
	if (!(write->header.flags & RECORD_EXPIRES))
		return 0;

	const uint64_t given = record_expiry(&write->header, write->record);
	/* An absolute expiry needs this too, or a time mark in the future would cover it. */
	const uint64_t now_ms = time_for_new_record(writer);

	if (!(given & EXPIRY_RELATIVE))
		return max_u64(given, 1);
	return min_u64(now_ms + (given & ~EXPIRY_RELATIVE), EXPIRY_RELATIVE - 1);
}

static int judge(struct writer *writer, struct write *writes, size_t index)
{
	struct write *write = &writes[index];
	/* Asking can take a sync, for the time mark. */
	const bool present =
		depends_on_key(write) && read_is_visible(writer->store, &write->before);

	write->effective =
		write->check == CHECK_NONE && (write->header.kind == RECORD_VALUE || present);
	if (write->check == CHECK_STORE)
		return table_sum_stamps(&writer->store->table, false) == write->header.stamp
		               ? RPKV_OK
		               : RPKV_CONFLICT;
	write->expiry_ms = write->adds ? 0 : resolve_expiry(writer, write);
	return write->adds ? addition_resolve(writer->store, writes, index, present)
	                   : check_condition(write, present);
}

/* Its condition held where it was stamped. In an unfinished copy, a deleted key may be missing. */
static int accept_stamped(struct write *write)
{
	write->effective = !(write->header.stamp & STAMP_VOID) &&
	                   (write->header.kind == RECORD_VALUE || write_replaces_live(write));
	write->expiry_ms = record_expiry(&write->header, write->record);
	return RPKV_OK;
}

/* A backup cannot refuse, so the primary does it for the one with the least room. */
static bool charge_backups(struct writer *writer, const struct write *batch, size_t length,
                           bool may_overdraw)
{
	const uint32_t large_from =
		load_relaxed(&writer->store->replicas->least_segment_bytes) / 128;
	int64_t charge = 0;

	for (const struct write *write = batch; write < batch + length; write++) {
		if (!write->effective)
			continue;
		charge += plan_added_bytes(write);
		if (write->header.kind == RECORD_VALUE && footprint(write->size) > large_from)
			charge += (MOST_CHARGE_PER_BYTE - 1) * (int64_t)footprint(write->size);
	}
	if (charge > writer->backups_budget && !may_overdraw)
		return false;
	writer->backups_budget -= charge > 0 ? charge : 0;
	return true;
}

static int take_charge(struct writer *writer, const struct write *batch, size_t length)
{
	const struct store *store = writer->store;
	int64_t added_charge = 0;
	int64_t added_bytes = 0;

	for (const struct write *write = batch; write < batch + length; write++) {
		added_charge += write->effective ? plan_added_charge(store, write) : 0;
		added_bytes += write->effective ? plan_added_bytes(write) : 0;
	}

	/* A batch that merges records into larger ones adds to their charge, but no live bytes. */
	const bool may_overdraw =
		added_bytes <= 0 || (batch->sender != NULL && batch->sender->cannot_be_refused);

	if ((writer->on_loan && added_bytes > 0) ||
	    !space_borrow(writer, added_charge, may_overdraw) ||
	    (store->replicas != NULL && !batch->is_stamped &&
	     !charge_backups(writer, batch, length, may_overdraw)))
		return RPKV_FULL;
	writer->credit -= added_charge;
	return RPKV_OK;
}

int plan_batch(struct writer *writer, struct write *writes, size_t first, size_t length)
{
	struct store *store = writer->store;
	const size_t end = first + length;
	int status = check_origin(store, &writes[first]);

	for (size_t i = first; i < end; i++) {
		struct write *write = &writes[i];

		find_before(store, writes, i, first);
		if (status == RPKV_OK)
			status = write->is_stamped ? accept_stamped(write)
			                           : judge(writer, writes, i);
		else
			write->expiry_ms = 0;
		if (status == RPKV_OK && write->before.slot == 0 && write->check == CHECK_NONE &&
		    !table_has_room(&store->table, write->key.hash, end))
			status = RPKV_FULL;
	}
	return status != RPKV_OK ? status : take_charge(writer, &writes[first], length);
}

static bool needs_no_lookup(const struct store *store, const struct write *write, size_t count)
{
	return !write->adds && write->check == CHECK_NONE && write->size <= LARGEST_BLIND_WRITE &&
	       write->header.kind == RECORD_VALUE &&
	       !(write->header.flags & ~(RECORD_APPEND | RECORD_EXPIRES)) &&
	       check_origin(store, write) == RPKV_OK &&
	       table_has_room(&store->table, write->key.hash, count);
}

/*
 * A primary holds what it borrows until its backups have answered, so it must leave enough for a
 * witness's ring. A backup is charged as if every record were large for it.
 */
static bool group_can_spare(const struct writer *writer, int64_t charge)
{
	const struct store *store = writer->store;

	return MOST_CHARGE_PER_BYTE * charge <= writer->backups_budget &&
	       load_relaxed(&store->budget) - charge >= leases_budget_for_another(store);
}

FLATTENED bool plan_blindly(struct writer *writer, struct write *writes, size_t count)
{
	struct store *store = writer->store;
	int64_t charge = 0;

	for (const struct write *write = writes; write < writes + count; write++) {
		if (!needs_no_lookup(store, write, count))
			return false;
		charge += charge_of(store, write->size);
	}
	if (writer->on_loan || (store->replicas != NULL && !group_can_spare(writer, charge)) ||
	    !space_borrow(writer, charge, false))
		return false;
	for (struct write *write = writes; write < writes + count; write++) {
		write->status = RPKV_OK;
		write->effective = true;
		write->expiry_ms = resolve_expiry(writer, write);
	}
	return true;
}

FLATTENED void plan_look_up(struct writer *writer, struct write *writes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		find_before(writer->store, writes, i, i);
		writer->credit -= plan_added_charge(writer->store, &writes[i]);
	}
}
