/* A channel's requests and completions, on librpma. */
#include <arpa/inet.h>

#include "transport/allowance.h"
#include "transport/rdma/link.h"

#define COMPLETION_BATCH 16

void rdma_check(struct rdma_link *rdma, int result)
{
	if (result != 0)
		failure_keep(&rdma->channel.failure,
		             fail(RPKV_IO, "the RDMA device refused a request: %s",
		                  library_reason(result)));
}

static int flags_of(const struct operation *operation)
{
	return operation->signalled ? RPMA_F_COMPLETION_ALWAYS : RPMA_F_COMPLETION_ON_ERROR;
}

static struct rpma_mr_remote *remote_of(const struct channel_window *window)
{
	return window != NULL ? ((const struct rdma_window *)window)->remote : NULL;
}

static struct rpma_mr_local *local_of(const struct rdma_link *rdma, const struct transfer *transfer)
{
	if (transfer->memory != NULL)
		return ((const struct rdma_memory *)transfer->memory)->registration;
	return transfer->window != NULL ? rdma->staging.registration : NULL;
}

static void post_send(struct channel *channel, size_t offset, size_t length, uint32_t credits,
                      struct operation *operation)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;
	const struct rpma_mr_local *source = length > 0 ? rdma->messages.registration : NULL;

	rdma_check(rdma, rpma_send_with_imm(rdma->connection, source, offset, length,
	                                    flags_of(operation), credits, operation));
}

static void post_receive(struct channel *channel, size_t offset)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;

	rdma_check(rdma, rpma_recv(rdma->connection, rdma->messages.registration, offset,
	                           SLOT_BYTES, channel->messages + offset));
}

static void post_write(struct channel *channel, const struct transfer *transfer,
                       struct operation *operation)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;

	rdma_check(rdma, rpma_write(rdma->connection, remote_of(transfer->window), transfer->offset,
	                            local_of(rdma, transfer), transfer->local_offset,
	                            transfer->length, flags_of(operation), operation));
}

static void post_read(struct channel *channel, const struct transfer *transfer,
                      struct operation *operation)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;

	rdma_check(rdma,
	           rpma_read(rdma->connection, local_of(rdma, transfer), transfer->local_offset,
	                     remote_of(transfer->window), transfer->offset, transfer->length,
	                     flags_of(operation), operation));
}

static void post_flush(struct channel *channel, const struct transfer *range,
                       struct operation *operation)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;
	const struct rdma_window *window = (const struct rdma_window *)range->window;

	rdma_check(rdma, rpma_flush(rdma->connection, window->remote, range->offset, range->length,
	                            window->flush_type, flags_of(operation), operation));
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
static bool take_completion(struct channel *channel, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS) {
		failure_keep(&channel->failure,
		             fail(RPKV_IO, "%s (RDMA completion status %d)",
		                  completion_cause(completion->status), (int)completion->status));
		return true;
	}
	if (completion->opcode & IBV_WC_RECV) {
		const struct arrival arrival = {
			.slot = channel->messages +
		                (completion->wr_id - (uintptr_t)channel->messages),
			.length = completion->byte_len,
			.has_credits = completion->opcode == IBV_WC_RECV &&
		                       (completion->wc_flags & IBV_WC_WITH_IMM),
			.credits = ntohl(completion->imm_data),
		};

		return stream_arrived(channel, &arrival);
	}

	const size_t index =
		(completion->wr_id - (uintptr_t)channel->operations) / sizeof(struct operation);

	queue_complete(channel, &channel->operations[index]);
	return true;
}

/* It goes on past an error, since bytes that arrived in time may be listed after it. */
static void take_completions(struct channel *channel)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;
	struct ibv_wc batch[COMPLETION_BATCH];
	int count = COMPLETION_BATCH;

	while (count == COMPLETION_BATCH) {
		const int result =
			rpma_cq_get_wc(rdma->completions, COMPLETION_BATCH, batch, &count);

		if (result != 0) {
			rdma_check(rdma, result == RPMA_E_NO_COMPLETION ? 0 : result);
			return;
		}
		for (int i = 0; i < count; i++)
			if (!take_completion(channel, &batch[i]))
				return;
	}
}

/* librpma wants the client's word that a flush persists. Here the server decides, by its offer. */
static int allow_persistent_flush(struct rdma_link *rdma)
{
	struct rpma_peer_cfg *config = NULL;

	if (rpma_peer_cfg_new(&config) != 0)
		return fail_memory();
	rpma_peer_cfg_set_direct_write_to_pmem(config, true);
	rpma_conn_apply_remote_peer_cfg(rdma->connection, config);
	rpma_peer_cfg_delete(&config);
	return RPKV_OK;
}

static int open_staging(struct channel *channel)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;
	int status = allow_persistent_flush(rdma);

	if (status == RPKV_OK)
		status = allowance_take(STAGING_BYTES);
	if (status != RPKV_OK)
		return status;
	if (pinned_open(rdma->peer, STAGING_BYTES, RPMA_MR_USAGE_WRITE_SRC | RPMA_MR_USAGE_READ_DST,
	                &rdma->staging) != RPKV_OK) {
		allowance_return(STAGING_BYTES);
		return RPKV_BUSY;
	}
	channel->staging_memory = rdma->staging.bytes;
	return RPKV_OK;
}

const struct channel_driver rdma_driver = {
	.completes_in_order = true,
	.send = post_send,
	.receive = post_receive,
	.write = post_write,
	.read = post_read,
	.flush = post_flush,
	.poll = take_completions,
	.open_staging = open_staging,
	.open_window = rdma_window_open,
	.close_window = rdma_window_close,
	.open_memory = rdma_memory_open,
	.close_memory = rdma_memory_close,
};
