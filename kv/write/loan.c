#include "kv/write/loan.h"

#include "kv/log/space.h"
#include "kv/reclaim/clean.h"

/* Only saves taking a loan in vain. The plan decides, with all the shards locked. */
static bool seems_to_add_bytes(struct store *store, const struct write *batch, size_t length)
{
	int64_t added = 0;

	for (const struct write *write = batch; write < batch + length; write++) {
		if (write->check != CHECK_NONE)
			continue;

		struct shard *shard = table_shard(&store->table, write->key.hash);
		struct probe probe;
		struct found found;

		lock_acquire(&shard->lock);
		read_find(store, &write->key, &probe, &found);
		lock_release(&shard->lock);
		if (write->header.kind == RECORD_VALUE)
			added += footprint(write->size);
		if (found.slot != 0 && !(found.slot & SLOT_GONE))
			added -= footprint(found.size);
	}
	return added > 0;
}

int loan_take(struct writer *writer, const struct write *batch)
{
	struct store *store = writer->store;
	const size_t length = batch_length(batch);

	if (seems_to_add_bytes(store, batch, length))
		return RPKV_FULL;

	/* A batch's old records lie in several segments, and may not fit in one. */
	struct segment *segment = space_take_free(store, length > 1 ? CLEANER_RESERVE - 1 : 0);

	if (segment == NULL)
		return RPKV_FULL;

	const int status = segment_lease(store, segment, SEGMENT_ENGINE_LEASE);

	if (status == RPKV_OK) {
		writer->segment = segment;
		writer->on_loan = true;
	}
	return status;
}

void loan_repay(struct writer *writer, const struct write *batch)
{
	struct store *store = writer->store;
	struct segment *segment = writer->segment;
	const size_t length = batch_length(batch);

	writer->segment = NULL;
	writer->on_loan = false;
	space_settle(writer);
	if (segment->tail == 0) {
		if (segment_release(store, segment) == RPKV_OK)
			space_return(store, segment);
		return;
	}
	if (segment_checkpoint(store, segment, SEGMENT_CLOSED, writer->last_stamp) != RPKV_OK)
		return;
	lock_acquire(&store->cleaner.lock);
	clean_aim_at(store, segment);
	for (const struct write *write = batch; write < batch + length; write++)
		if (write->effective && write->before.slot != 0)
			clean_segment(store, &store->segments[slot_segment(write->before.slot)]);
	lock_release(&store->cleaner.lock);
	clean_rest(store);
}
