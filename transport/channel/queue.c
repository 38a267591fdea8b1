/* The send queue's slots, selective signalling, and completions. */
#include "transport/channel/channel.h"

static struct operation *operation_at(struct channel *channel, uint64_t sequence)
{
	return &channel->operations[sequence % channel->send_depth];
}

bool queue_has_room(const struct channel *channel, uint32_t count)
{
	const uint64_t owed = channel->staged.length > 0 ? 1 : 0;

	return channel->base.work_requests - channel->retired + owed + count <= channel->send_depth;
}

/*
 * Unsignalled requests hold so little of the queue and of each ring that whoever runs out of one
 * can count on a completion, and so on a wake-up.
 */
static bool needs_signal(const struct channel *channel, const struct operation *operation)
{
	return !channel->driver->completes_in_order || operation->signalled ||
	       operation->ticket != 0 ||
	       channel->base.work_requests - channel->signalled >= channel->send_depth / 2 ||
	       operation->outbox_end >= channel->outbox.signalled + OUTBOX_BYTES / 2 ||
	       operation->staging_end >= channel->staging.signalled + STAGING_BYTES / 4;
}

struct operation *queue_enter(struct channel *channel, const struct operation *operation)
{
	struct operation *entry = operation_at(channel, channel->base.work_requests++);

	*entry = *operation;
	entry->signalled = needs_signal(channel, entry);
	while (entry->signalled && channel->signalled < channel->base.work_requests) {
		const struct operation *covered = operation_at(channel, channel->signalled++);

		channel->outbox.signalled = max_u64(channel->outbox.signalled, covered->outbox_end);
		channel->staging.signalled =
			max_u64(channel->staging.signalled, covered->staging_end);
	}
	return entry;
}

uint64_t queue_share_ticket(struct channel *channel)
{
	const uint64_t posted = channel->base.work_requests;

	if (channel->signalled != posted)
		return 0;
	channel->last_ticket++;
	if (channel->retired == posted)
		channel->completed_ticket = channel->last_ticket;
	else
		operation_at(channel, posted - 1)->ticket = channel->last_ticket;
	return channel->last_ticket;
}

static void retire(struct channel *channel, const struct operation *done)
{
	if (done->read_length > 0) {
		const uint64_t start = (done->staging_end - done->read_length) % STAGING_BYTES;

		memcpy(done->read_target, channel->staging_memory + start, done->read_length);
	}
	channel->outbox.freed = max_u64(channel->outbox.freed, done->outbox_end);
	channel->staging.freed = max_u64(channel->staging.freed, done->staging_end);
	channel->completed_ticket = max_u64(channel->completed_ticket, done->ticket);
}

/* Where requests complete in order, one completion stands for all before it. */
void queue_complete(struct channel *channel, struct operation *operation)
{
	bool covered = channel->driver->completes_in_order;

	operation->complete = true;
	while (channel->retired < channel->base.work_requests) {
		const struct operation *oldest = operation_at(channel, channel->retired);

		if (!covered && !oldest->complete)
			return;
		retire(channel, oldest);
		channel->retired++;
		covered = covered && oldest != operation;
	}
}
