/* A channel's requests and completions, on libfabric. */
#include "transport/ofi/link.h"

#define COMPLETION_BATCH 16

int ofi_fail_connection(int error)
{
	return fail(RPKV_IO,
	            "the peer closed the connection, stopped answering or has revoked access to a "
	            "region (%s); connect again",
	            libfabric_reason(error != 0 ? error : FI_ENOTCONN));
}

/* The channel counts the queues' slots, so a refusal is never for lack of one. */
static void check(struct channel *channel, ssize_t result)
{
	if (result != 0)
		failure_keep(&channel->failure, ofi_fail_connection((int)result));
}

static void post_send(struct channel *channel, size_t offset, size_t length, uint32_t credits,
                      struct operation *operation)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	const struct fi_msg message = {
		.msg_iov = &(struct iovec){channel->messages + offset, length},
		.desc = &ofi->messages.descriptor,
		.iov_count = length > 0 ? 1 : 0,
		.context = operation,
		.data = credits,
	};

	check(channel, fi_sendmsg(ofi->endpoint, &message, FI_COMPLETION | FI_REMOTE_CQ_DATA));
}

static void post_receive(struct channel *channel, size_t offset)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	uint8_t *slot = channel->messages + offset;

	check(channel, fi_recv(ofi->endpoint, slot, SLOT_BYTES, ofi->messages.descriptor,
	                       FI_ADDR_UNSPEC, slot));
}

static struct fi_rma_iov remote_range(const struct transfer *transfer)
{
	const struct ofi_window *window = (const struct ofi_window *)transfer->window;

	if (window == NULL)
		return (struct fi_rma_iov){0};
	return (struct fi_rma_iov){.addr = window->address + transfer->offset,
	                           .len = transfer->length,
	                           .key = window->key};
}

static uint8_t *local_bytes(const struct channel *channel, const struct transfer *transfer)
{
	return (transfer->memory != NULL ? transfer->memory->base : channel->staging_memory) +
	       transfer->local_offset;
}

static void *local_descriptor(const struct ofi_link *ofi, const struct transfer *transfer)
{
	if (transfer->memory != NULL)
		return ((const struct ofi_memory *)transfer->memory)->descriptor;
	/* verbs looks into the descriptor even when there are no bytes. */
	return transfer->window != NULL ? ofi->staging.descriptor : ofi->messages.descriptor;
}

static void post_write(struct channel *channel, const struct transfer *transfer,
                       struct operation *operation)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	const struct fi_rma_iov range = remote_range(transfer);
	const bool empty = transfer->window == NULL;
	void *descriptor = local_descriptor(ofi, transfer);
	const struct fi_msg_rma message = {
		.msg_iov = &(struct iovec){empty ? NULL : local_bytes(channel, transfer),
	                                   transfer->length},
		.desc = &descriptor,
		.iov_count = empty ? 0 : 1,
		.rma_iov = &range,
		/* A NIC ignores the key of an empty range, but the tcp provider would check it. */
		.rma_iov_count = empty && ofi->provider.software ? 0 : 1,
		.context = operation,
	};

	check(channel, fi_writemsg(ofi->endpoint, &message, FI_COMPLETION));
}

static void post_read(struct channel *channel, const struct transfer *transfer,
                      struct operation *operation)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	const struct fi_rma_iov range = remote_range(transfer);

	check(channel, fi_read(ofi->endpoint, local_bytes(channel, transfer), transfer->length,
	                       local_descriptor(ofi, transfer), FI_ADDR_UNSPEC, range.addr,
	                       range.key, operation));
}

/* A read pushes earlier writes out of the NIC. Whether that is durable, the server's offer says. */
static void post_flush(struct channel *channel, const struct transfer *range,
                       struct operation *operation)
{
	const struct transfer last_word = {.window = range->window,
	                                   .offset =
	                                           range->offset + range->length - sizeof(uint64_t),
	                                   .local_offset = STAGING_BYTES,
	                                   .length = sizeof(uint64_t)};

	post_read(channel, &last_word, operation);
}

/* False if nothing more from this peer is to be trusted. */
static bool take_completion(struct ofi_link *ofi, const struct fi_cq_data_entry *completion)
{
	const uintptr_t context = (uintptr_t)completion->op_context;

	if (context - (uintptr_t)ofi->operations <
	    ofi->channel.send_depth * sizeof(struct operation)) {
		queue_complete(&ofi->channel, completion->op_context);
		return true;
	}

	/* A write with data completes here too, and is against the rules. */
	const bool is_message = context != 0 && !(completion->flags & FI_REMOTE_WRITE);
	const struct arrival arrival = {
		.slot = completion->op_context,
		.length = completion->len,
		.has_credits = is_message && (completion->flags & FI_REMOTE_CQ_DATA),
		.credits = (uint32_t)completion->data,
	};

	return stream_arrived(&ofi->channel, &arrival);
}

/* False if the queue itself is broken. */
static bool take_error(struct ofi_link *ofi, ssize_t result)
{
	struct fi_cq_err_entry error = {0};
	const bool taken = result == -FI_EAVAIL && fi_cq_readerr(ofi->completions, &error, 0) > 0;

	failure_keep(&ofi->channel.failure, ofi_fail_connection(taken ? error.err : (int)result));
	return taken;
}

/* It goes on past an error, since bytes that arrived in time may be listed after it. */
static void take_completions(struct channel *channel)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	struct fi_cq_data_entry batch[COMPLETION_BATCH];

	for (;;) {
		const ssize_t count = fi_cq_read(ofi->completions, batch, COMPLETION_BATCH);

		if (count == -FI_EAGAIN || count == 0 || (count < 0 && !take_error(ofi, count)))
			return;
		for (ssize_t i = 0; i < count; i++)
			if (!take_completion(ofi, &batch[i]))
				return;
	}
}

static int open_staging(struct channel *channel)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;

	if (local_memory_open(&ofi->provider, STAGING_BYTES + sizeof(uint64_t), FI_WRITE | FI_READ,
	                      &ofi->staging) != RPKV_OK)
		return RPKV_BUSY;
	channel->staging_memory = ofi->staging.bytes;
	return RPKV_OK;
}

const struct channel_driver ofi_driver = {
	/* On the tcp provider, a write completes before an earlier read. */
	.completes_in_order = false,
	.send = post_send,
	.receive = post_receive,
	.write = post_write,
	.read = post_read,
	.flush = post_flush,
	.poll = take_completions,
	.open_staging = open_staging,
	.open_window = ofi_window_open,
	.close_window = ofi_window_close,
	.open_memory = ofi_memory_open,
	.close_memory = ofi_memory_close,
};
