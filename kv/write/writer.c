#include "kv/write/writer.h"

#include "kv/log/segment.h"
#include "kv/reclaim/clean.h"
#include "kv/write/claim.h"
#include "kv/write/lease.h"
#include "kv/write/loan.h"

/*
 * Gets the writer a lease with room for the batch. Returns how many writes now have their status.
 */
static size_t make_room(struct writer *writer, struct write *batch, uint32_t needed)
{
	const size_t length = batch_length(batch);
	int status = lease_renew(writer, needed);

	if (status == RPKV_OK)
		return 0;
	if (status == RPKV_FULL)
		status = loan_take(writer, batch);
	if (status == RPKV_OK) {
		commit(writer, batch, length, IN_MESSAGES, true);
		loan_repay(writer, batch);
	} else {
		commit_refuse(writer, batch, length, status);
	}
	return length;
}

static void commit_all(struct writer *writer, struct write *writes, size_t count)
{
	bool reclaim_tried = false;

	for (size_t done = 0; done < count;) {
		const struct commit_progress progress =
			commit(writer, writes + done, count - done, IN_MESSAGES, reclaim_tried);

		done += progress.done;
		if (progress.needs_room != 0)
			done += make_room(writer, writes + done, progress.needs_room);
		if (progress.needs_budget)
			reclaim_tried = leases_reclaim_budget(writer);
	}
}

FLATTENED void writer_commit(struct store *store, uint32_t *favourite, struct write *writes,
                             size_t count)
{
	uint32_t tries = 0;

	/* Before it takes a writer, which the claim's holder may need. */
	claim_give_way(store, writes->sender);
	/* Threads spread over the writers only when they collide, so few segments are open. */
	while (!lock_try(&store->writers[*favourite].lock)) {
		*favourite = (*favourite + 1) % store->engine_writers;
		if (++tries == store->engine_writers) {
			lock_acquire(&store->writers[*favourite].lock);
			break;
		}
	}

	struct writer *writer = &store->writers[*favourite];

	commit_all(writer, writes, count);
	lock_release(&writer->lock);
	if (clean_is_due(store)) {
		uint64_t bytes = 0;

		for (size_t i = 0; i < count; i++)
			bytes += writes[i].status == RPKV_OK ? footprint(writes[i].size) : 0;
		clean_after_writing(store, bytes);
	}
}
