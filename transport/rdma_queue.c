/* The send queue's slots, selective signalling, and completions. */
#include "transport/rdma_link.h"

#define COMPLETION_BATCH 16

static struct operation *operation_at(struct rdma_link *rdma, uint64_t sequence)
{
	return &rdma->operations[sequence % rdma->send_depth];
}

bool queue_has_room(const struct rdma_link *rdma, uint32_t count)
{
	const uint64_t owed = rdma->run.length > 0 ? 1 : 0;

	return rdma->base.work_requests - rdma->retired + owed + count <= rdma->send_depth;
}

/*
 * Unsignalled requests hold so little of the queue and of each ring that whoever runs out of one
 * can count on a completion, and so on a wake-up.
 */
static bool needs_signal(const struct rdma_link *rdma, const struct operation *operation)
{
	return operation->ticket != 0 ||
	       rdma->base.work_requests - rdma->signalled >= rdma->send_depth / 2 ||
	       operation->outbox_end >= rdma->outbox.signalled + OUTBOX_BYTES / 2 ||
	       operation->staging_end >= rdma->staging.signalled + STAGING_BYTES / 4;
}

int queue_enter(struct rdma_link *rdma, const struct operation *operation, const void **context)
{
	struct operation *entry = operation_at(rdma, rdma->base.work_requests++);

	*entry = *operation;
	*context = entry;
	if (!needs_signal(rdma, entry))
		return RPMA_F_COMPLETION_ON_ERROR;
	while (rdma->signalled < rdma->base.work_requests) {
		const struct operation *covered = operation_at(rdma, rdma->signalled++);

		rdma->outbox.signalled = max_u64(rdma->outbox.signalled, covered->outbox_end);
		rdma->staging.signalled = max_u64(rdma->staging.signalled, covered->staging_end);
	}
	return RPMA_F_COMPLETION_ALWAYS;
}

void queue_check(struct rdma_link *rdma, int result)
{
	if (result != 0)
		failure_keep(&rdma->failure, fail(RPKV_IO, "the RDMA device refused a request: %s",
		                                  library_reason(result)));
}

uint64_t queue_share_ticket(struct rdma_link *rdma)
{
	const uint64_t posted = rdma->base.work_requests;

	if (rdma->signalled != posted)
		return 0;
	rdma->last_ticket++;
	if (rdma->retired == posted)
		rdma->completed_ticket = rdma->last_ticket;
	else
		operation_at(rdma, posted - 1)->ticket = rdma->last_ticket;
	return rdma->last_ticket;
}

/* Requests complete in order, so one completion stands for all before it. */
static void retire_through(struct rdma_link *rdma, uint64_t context)
{
	while (rdma->retired < rdma->base.work_requests) {
		const struct operation *done = operation_at(rdma, rdma->retired++);

		if (done->read_length > 0) {
			const uint64_t start =
				(done->staging_end - done->read_length) % STAGING_BYTES;

			memcpy(done->read_target, rdma->staging_memory.bytes + start,
			       done->read_length);
		}
		rdma->outbox.freed = max_u64(rdma->outbox.freed, done->outbox_end);
		rdma->staging.freed = max_u64(rdma->staging.freed, done->staging_end);
		rdma->completed_ticket = max_u64(rdma->completed_ticket, done->ticket);
		if ((uintptr_t)done == context)
			return;
	}
}

static const char *completion_cause(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_WR_FLUSH_ERR:
		return "the peer closed the connection, or it broke";
	case IBV_WC_RETRY_EXC_ERR:
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return "the peer stopped answering; check its machine and the network";
	case IBV_WC_REM_ACCESS_ERR:
		return "the server has revoked access to the region; connect again";
	case IBV_WC_LOC_LEN_ERR:
		return "the peer sent an oversized message; check that it is rpkv";
	default:
		return "a request failed; check the device with `rdma link` and the kernel's log";
	}
}

/* False if nothing more from this peer is to be trusted. */
static bool take_completion(struct rdma_link *rdma, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS) {
		failure_keep(&rdma->failure,
		             fail(RPKV_IO, "%s (RDMA completion status %d)",
		                  completion_cause(completion->status), (int)completion->status));
		return true;
	}
	if (completion->opcode & IBV_WC_RECV) {
		uint8_t *slots = rdma->messages.bytes;

		return stream_arrived(rdma, slots + (completion->wr_id - (uintptr_t)slots),
		                      completion);
	}
	retire_through(rdma, completion->wr_id);
	return true;
}

void queue_progress(struct rdma_link *rdma)
{
	struct ibv_wc batch[COMPLETION_BATCH];
	int count = COMPLETION_BATCH;

	if (has_failed(rdma))
		return;
	/* It goes on past an error, since bytes that arrived in time may be listed after it. */
	while (count == COMPLETION_BATCH) {
		const int result =
			rpma_cq_get_wc(rdma->completions, COMPLETION_BATCH, batch, &count);

		if (result != 0) {
			queue_check(rdma, result == RPMA_E_NO_COMPLETION ? 0 : result);
			break;
		}
		for (int i = 0; i < count; i++)
			if (!take_completion(rdma, &batch[i]))
				return;
	}
	stream_post(rdma);
}
