/* The byte stream: SENDs into the peer's slots, paced by credits. */
#include "transport/channel/channel.h"

/* Where the next message goes. One that would cross the outbox's end starts over instead. */
static uint64_t outbox_place(const struct channel *channel, size_t length)
{
	const uint64_t to_end = OUTBOX_BYTES - channel->outbox.taken % OUTBOX_BYTES;

	return channel->outbox.taken + (length > to_end ? to_end : 0);
}

static bool can_queue(const struct channel *channel, size_t length)
{
	return channel->credits > 0 &&
	       outbox_place(channel, length) + length - channel->outbox.freed <= OUTBOX_BYTES;
}

bool stream_can_send(const struct channel *channel)
{
	return can_queue(channel, SLOT_BYTES);
}

static void queue_message(struct channel *channel, const uint8_t *bytes, size_t length)
{
	const uint64_t start = outbox_place(channel, length);

	memcpy(channel->messages + RECEIVE_BYTES + start % OUTBOX_BYTES, bytes, length);
	channel->outbox.taken = start + length;
	channel->outgoing[channel->outgoing_tail++ % DATA_CREDITS] =
		(struct outgoing){.end = start + length,
	                          .length = length,
	                          .after_ticket = channel->last_flush_ticket};
	channel->credits--;
}

int stream_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct channel *channel = (struct channel *)link;

	*sent = 0;
	channel->stalls &= ~(unsigned)STALL_SEND;
	post_staged(channel);
	while (*sent < length && !has_failed(channel)) {
		const size_t piece = min_u64(length - *sent, SLOT_BYTES);

		if (!can_queue(channel, piece) || !queue_has_room(channel, 1))
			channel_progress(channel);
		if (!can_queue(channel, piece)) {
			channel->stalls |= STALL_SEND;
			break;
		}
		queue_message(channel, (const uint8_t *)bytes + *sent, piece);
		*sent += piece;
		post_messages(channel);
	}
	return failure_report(&channel->failure);
}

static void post_receive(struct channel *channel, const uint8_t *slot)
{
	if (!has_failed(channel))
		channel->driver->receive(channel, (size_t)(slot - channel->messages));
}

static bool follows_rules(const struct channel *channel, const struct arrival *arrival)
{
	const uint64_t returned = arrival->credits;
	const uint64_t unposted = channel->outgoing_tail - channel->outgoing_head;
	const uint64_t unread = channel->incoming_tail - channel->incoming_head;

	if (!arrival->has_credits || arrival->length > SLOT_BYTES ||
	    channel->credits + unposted + returned > DATA_CREDITS)
		return false;
	if (arrival->length == 0)
		return returned >= CREDIT_BATCH;
	return unread + channel->credits_owed < DATA_CREDITS;
}

bool stream_arrived(struct channel *channel, const struct arrival *arrival)
{
	if (!follows_rules(channel, arrival)) {
		failure_keep(&channel->failure, fail(RPKV_IO, "the peer broke the credit rules; "
		                                              "check that it is rpkv"));
		return false;
	}
	if (arrival->length == 0)
		post_receive(channel, arrival->slot);
	else
		channel->incoming[channel->incoming_tail++ % DATA_CREDITS] =
			(struct incoming){.slot = arrival->slot, .length = arrival->length};
	channel->credits += arrival->credits;
	return true;
}

int stream_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct channel *channel = (struct channel *)link;

	*received = 0;
	channel_progress(channel);
	while (*received < capacity && channel->incoming_head < channel->incoming_tail) {
		struct incoming *message =
			&channel->incoming[channel->incoming_head % DATA_CREDITS];
		const size_t piece =
			min_u64(capacity - *received, message->length - message->consumed);

		memcpy((uint8_t *)bytes + *received, message->slot + message->consumed, piece);
		*received += piece;
		message->consumed += piece;
		if (message->consumed < message->length)
			break;
		post_receive(channel, message->slot);
		channel->incoming_head++;
		channel->credits_owed++;
	}
	if (*received == 0)
		return failure_report(&channel->failure);
	post_messages(channel);
	return RPKV_OK;
}
