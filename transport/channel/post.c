/* Posting what has been held back: messages, credits, and the staged bytes of a write. */
#include "transport/channel/channel.h"

/* Every SEND carries the credits that are owed. One of no bytes carries nothing else. */
static void post_send(struct channel *channel, uint64_t end, size_t length)
{
	const size_t offset = length > 0 ? RECEIVE_BYTES + (end - length) % OUTBOX_BYTES : 0;

	channel->driver->send(channel, offset, length, channel->credits_owed,
	                      queue_enter(channel, &(struct operation){.outbox_end = end}));
	channel->credits_owed = 0;
}

void post_messages(struct channel *channel)
{
	while (channel->outgoing_head < channel->outgoing_tail && !has_failed(channel) &&
	       queue_has_room(channel, 1)) {
		const struct outgoing *message =
			&channel->outgoing[channel->outgoing_head % DATA_CREDITS];

		/* A flush is a READ, which a SEND may overtake, and not every library can fence. */
		if (message->after_ticket > channel->completed_ticket)
			break;
		post_send(channel, message->end, message->length);
		channel->outgoing_head++;
	}
	if (channel->credits_owed >= CREDIT_BATCH && !has_failed(channel) &&
	    queue_has_room(channel, 1))
		post_send(channel, 0, 0);
}

void post_staged_with_ticket(struct channel *channel, uint64_t ticket)
{
	const struct staged_write staged = channel->staged;
	const struct operation operation = {.staging_end = channel->staging.taken,
	                                    .ticket = ticket};

	channel->staged.length = 0;
	if (has_failed(channel))
		return;

	const struct transfer transfer = {.window = staged.window,
	                                  .offset = staged.offset,
	                                  .local_offset = (channel->staging.taken - staged.length) %
	                                                  STAGING_BYTES,
	                                  .length = staged.length};

	channel->driver->write(channel, &transfer, queue_enter(channel, &operation));
}

void post_staged(struct channel *channel)
{
	if (channel->staged.length > 0)
		post_staged_with_ticket(channel, 0);
}

void channel_progress(struct channel *channel)
{
	if (has_failed(channel))
		return;
	channel->driver->poll(channel);
	post_messages(channel);
	if (!LIST_EMPTY(&channel->removed_memories))
		memory_sweep(channel);
}
