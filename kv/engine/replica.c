#include "kv/engine/replica.h"

#include "kv/base/error.h"
#include "kv/engine/configure.h"
#include "kv/log/stamps.h"
#include "kv/reclaim/clean.h"
#include "kv/write/commit.h"
#include "kv/write/lease.h"
#include "kv/write/writer.h"

/* Among the engine's own keys, where no writer's name is empty. */
static struct key lineage_key(const struct store *store)
{
	return key_of("", 0, ~store->seed);
}

void lineage_read(struct store *store, struct lineage *lineage)
{
	const struct key key = lineage_key(store);

	lineage->count =
		read_own_value(store, &key, lineage->entries, sizeof(lineage->entries)).length /
		sizeof(*lineage->entries);
}

struct lineage lineage_extended(const struct store *store, const struct lineage *lineage)
{
	const size_t kept = min_u64(lineage->count, LINEAGE_LENGTH - 1);
	struct lineage longer = {.count = kept + 1};

	memcpy(longer.entries, lineage->entries + lineage->count - kept,
	       kept * sizeof(*longer.entries));
	longer.entries[kept] = (struct lineage_entry){store_random(store) | 1,
	                                              atomic_load(&store->history.position)};
	return longer;
}

int lineage_write(struct store *store, const struct lineage *lineage, uint64_t term)
{
	struct record header = {.value_length =
	                                (uint32_t)(lineage->count * sizeof(*lineage->entries)),
	                        .kind = RECORD_VALUE,
	                        .flags = RECORD_INTERNAL};
	uint8_t record[sizeof(header) + sizeof(lineage->entries)];
	struct sender sender = {
		.term = term, .cannot_be_refused = true, .needs_no_min_copies = true};
	struct write write = {.sender = &sender};
	uint32_t favourite = 0;

	record_build(record, &header, 0, "", lineage->entries);
	if (!write_load(store, record, sizeof(record), &write))
		return fail(RPKV_INVALID, "the lineage is malformed");
	writer_commit(store, &favourite, &write, 1);
	return write.status == RPKV_OK ? RPKV_OK
	                               : fail(write.status, "%s", rpkv_strerror(write.status));
}

bool lineage_contains(const struct lineage *lineage, uint64_t own_position, uint64_t stream_id,
                      uint64_t position)
{
	for (size_t i = 0; i < lineage->count; i++)
		if (lineage->entries[i].stream_id == stream_id)
			return position <= (i + 1 < lineage->count
			                            ? lineage->entries[i + 1].previous
			                            : own_position);
	return false;
}

/*
 * Recovery keeps a lease's records only while their stamps rise, and a writer's own may have run
 * ahead of the stream. So what is shipped from here on goes into new leases.
 */
static int restart_stamps(struct store *store, uint64_t position)
{
	int status = RPKV_OK;

	leases_seize_all(store);
	store_stop_writers(store);
	for (uint32_t i = 0; i < store->writer_count; i++) {
		if (status == RPKV_OK)
			status = lease_close(&store->writers[i]);
		store->writers[i].last_stamp =
			position != 0 ? position : load_relaxed(&store->history.position);
	}
	store_resume_writers(store);
	return status;
}

int replica_become_backup(struct store *store)
{
	return restart_stamps(store, 0);
}

void replica_become_primary(struct store *store)
{
	store_stop_writers(store);
	stamps_begin(store);
	store_resume_writers(store);
}

static int load_writes(const struct store *store, const uint8_t *records, size_t length,
                       uint64_t *position, struct buffer *writes)
{
	bool in_batch = false;

	for (size_t offset = 0; offset < length;) {
		struct write *write = (struct write *)buffer_extend(writes, sizeof(*write));

		if (write == NULL)
			return RPKV_IO;
		if (!write_load(store, records + offset, length - offset, write))
			return fail(RPKV_INVALID, "it shipped a malformed record");

		const uint64_t stamp = write->header.stamp & STAMP_SEQUENCE;

		if (stamp > STAMP_SEQUENCE / 4 ||
		    (position != NULL && (in_batch ? stamp != *position : stamp <= *position)))
			return fail(RPKV_INVALID, "it shipped records out of order");
		if (position != NULL)
			*position = stamp;
		write->sender = NULL;
		write->is_stamped = true;
		in_batch = write->header.flags & RECORD_CONTINUES;
		offset += write->size;
	}
	return in_batch ? fail(RPKV_INVALID, "it shipped a part of a batch") : RPKV_OK;
}

int replica_apply(struct store *store, const struct shipped_records *records, uint64_t *position,
                  struct buffer *scratch)
{
	buffer_clear(scratch);

	const int status = load_writes(store, records->bytes, records->length, position, scratch);
	struct write *writes = (struct write *)buffer_data(scratch);
	const size_t count = buffer_length(scratch) / sizeof(*writes);
	uint32_t favourite = 0;

	if (status != RPKV_OK || count == 0)
		return status;
	for (size_t i = 0; i < count; i += batch_length(&writes[i]))
		if (batch_length(&writes[i]) > RPKV_MAX_BATCH)
			return fail(RPKV_INVALID, "it shipped an oversized batch");

	/* A stream must have no hole, so the first batch that fails bars all behind it. */
	struct sender sender = {.cannot_be_refused = true, .stops_at_failure = true};

	for (size_t i = 0; i < count; i++)
		writes[i].sender = &sender;
	if (records->in_lease_of == NULL)
		writer_commit(store, &favourite, writes, count);
	else if (commit(records->in_lease_of, writes, count, IN_LEASE, true).done < count)
		return fail(RPKV_INVALID, "it shipped more than its range holds");
	if (writes[count - 1].status != RPKV_OK)
		return fail(writes[count - 1].status, "cannot store the primary's records: %s",
		            rpkv_strerror(writes[count - 1].status));
	return RPKV_OK;
}

int replica_end_copy(struct store *store, uint64_t position, uint64_t history_bytes)
{
	struct membership membership = store_membership(store);
	/* The copies' stamps are in no order, so only closing their leases makes them safe. */
	int status = restart_stamps(store, position);

	if (status == RPKV_OK)
		status = configure_history(store, history_bytes);
	membership.is_filling = false;
	return status == RPKV_OK ? configure_membership(store, &membership) : status;
}

int replica_empty(struct layout *layout, const struct pool_identity *identity)
{
	struct superblock *super = &layout->super;

	*super = superblock_upgraded(super);
	memcpy(super->pool_id, identity->pool_id, sizeof(super->pool_id));
	super->hash_seed = identity->hash_seed;
	super->history_bytes = 0;
	super->membership.incarnation = layout->platform.random(layout->platform.context) | 1;
	super->membership.is_filling = true;

	/* The superblock first: whatever a crash leaves of the rest is then emptied again. */
	const int error = layout_write_superblock(layout, super);

	return error != 0 ? error : layout_clear(layout);
}
