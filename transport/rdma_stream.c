/* The byte stream: SENDs into the peer's slots, paced by credits. */
#include <arpa/inet.h>

#include "transport/rdma_link.h"

/* Where the next message goes. One that would cross the outbox's end starts over instead. */
static uint64_t outbox_place(const struct rdma_link *rdma, size_t length)
{
	const uint64_t to_end = OUTBOX_BYTES - rdma->outbox.taken % OUTBOX_BYTES;

	return rdma->outbox.taken + (length > to_end ? to_end : 0);
}

static bool can_queue(const struct rdma_link *rdma, size_t length)
{
	return rdma->credits > 0 &&
	       outbox_place(rdma, length) + length - rdma->outbox.freed <= OUTBOX_BYTES;
}

bool stream_can_send(const struct rdma_link *rdma)
{
	return can_queue(rdma, SLOT_BYTES);
}

/* Every SEND carries the credits that are owed. One of no bytes carries nothing else. */
static void post_send(struct rdma_link *rdma, uint64_t end, size_t length)
{
	const struct rpma_mr_local *source = length > 0 ? rdma->messages.registration : NULL;
	const size_t offset = length > 0 ? RECEIVE_BYTES + (end - length) % OUTBOX_BYTES : 0;
	const void *context = NULL;
	const int flags = queue_enter(rdma, &(struct operation){.outbox_end = end}, &context);

	queue_check(rdma, rpma_send_with_imm(rdma->connection, source, offset, length, flags,
	                                     rdma->credits_owed, context));
	rdma->credits_owed = 0;
}

void stream_post(struct rdma_link *rdma)
{
	while (rdma->outgoing_head < rdma->outgoing_tail && !has_failed(rdma) &&
	       queue_has_room(rdma, 1)) {
		const struct outgoing *message =
			&rdma->outgoing[rdma->outgoing_head % DATA_CREDITS];

		/* A flush is a READ, which a SEND may overtake, and librpma cannot fence a SEND. */
		if (message->after_ticket > rdma->completed_ticket)
			break;
		post_send(rdma, message->end, message->length);
		rdma->outgoing_head++;
	}
	if (rdma->credits_owed >= CREDIT_BATCH && !has_failed(rdma) && queue_has_room(rdma, 1))
		post_send(rdma, 0, 0);
}

static void queue_message(struct rdma_link *rdma, const uint8_t *bytes, size_t length)
{
	const uint64_t start = outbox_place(rdma, length);

	memcpy(rdma->messages.bytes + RECEIVE_BYTES + start % OUTBOX_BYTES, bytes, length);
	rdma->outbox.taken = start + length;
	rdma->outgoing[rdma->outgoing_tail++ % DATA_CREDITS] = (struct outgoing){
		.end = start + length, .length = length, .after_ticket = rdma->last_flush_ticket};
	rdma->credits--;
}

int stream_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	*sent = 0;
	rdma->stalls &= ~(unsigned)STALL_SEND;
	access_post_run(rdma);
	while (*sent < length && !has_failed(rdma)) {
		const size_t piece = min_u64(length - *sent, SLOT_BYTES);

		if (!can_queue(rdma, piece) || !queue_has_room(rdma, 1))
			queue_progress(rdma);
		if (!can_queue(rdma, piece)) {
			rdma->stalls |= STALL_SEND;
			break;
		}
		queue_message(rdma, (const uint8_t *)bytes + *sent, piece);
		*sent += piece;
		stream_post(rdma);
	}
	return failure_report(&rdma->failure);
}

static void post_receive(struct rdma_link *rdma, const uint8_t *slot)
{
	if (!has_failed(rdma))
		queue_check(rdma,
		            rpma_recv(rdma->connection, rdma->messages.registration,
		                      (size_t)(slot - rdma->messages.bytes), SLOT_BYTES, slot));
}

static bool follows_rules(const struct rdma_link *rdma, const struct ibv_wc *completion)
{
	const uint64_t returned = ntohl(completion->imm_data);
	const uint64_t unposted = rdma->outgoing_tail - rdma->outgoing_head;
	const uint64_t unread = rdma->incoming_tail - rdma->incoming_head;

	if (completion->opcode != IBV_WC_RECV || !(completion->wc_flags & IBV_WC_WITH_IMM) ||
	    completion->byte_len > SLOT_BYTES || rdma->credits + unposted + returned > DATA_CREDITS)
		return false;
	if (completion->byte_len == 0)
		return returned >= CREDIT_BATCH;
	return unread + rdma->credits_owed < DATA_CREDITS;
}

bool stream_arrived(struct rdma_link *rdma, uint8_t *slot, const struct ibv_wc *completion)
{
	if (!follows_rules(rdma, completion)) {
		failure_keep(&rdma->failure,
		             fail(RPKV_IO, "the peer broke the credit rules of rdma://; "
		                           "check that it is rpkv"));
		return false;
	}
	if (completion->byte_len == 0)
		post_receive(rdma, slot);
	else
		rdma->incoming[rdma->incoming_tail++ % DATA_CREDITS] =
			(struct incoming){.slot = slot, .length = completion->byte_len};
	rdma->credits += ntohl(completion->imm_data);
	return true;
}

int stream_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	*received = 0;
	queue_progress(rdma);
	while (*received < capacity && rdma->incoming_head < rdma->incoming_tail) {
		struct incoming *message = &rdma->incoming[rdma->incoming_head % DATA_CREDITS];
		const size_t piece =
			min_u64(capacity - *received, message->length - message->consumed);

		memcpy((uint8_t *)bytes + *received, message->slot + message->consumed, piece);
		*received += piece;
		message->consumed += piece;
		if (message->consumed < message->length)
			break;
		post_receive(rdma, message->slot);
		rdma->incoming_head++;
		rdma->credits_owed++;
	}
	if (*received == 0)
		return failure_report(&rdma->failure);
	stream_post(rdma);
	return RPKV_OK;
}
