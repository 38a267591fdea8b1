/* One-sided access: writing, flushing and reading through a staging ring. */
#include <inttypes.h>

#include "transport/channel.h"

#define WORD_BYTES sizeof(uint64_t)
#define LONGEST_RUN (STAGING_BYTES / 2)
#define LONGEST_READ (STAGING_BYTES / 4)

/* A run starts only where this much is free in one piece, so the ring's end seldom splits one. */
#define RUN_HEADROOM (STAGING_BYTES / 4)

int access_attach(struct link *link, const struct region_key *key, struct window **window)
{
	struct channel *channel = (struct channel *)link;
	struct channel_window *attached = NULL;
	int status = failure_report(&channel->failure);

	if (status == RPKV_OK && channel->staging_memory == NULL)
		status = channel->driver->open_staging(channel);
	if (status == RPKV_OK)
		status = channel->driver->open_window(key, &attached);
	if (status != RPKV_OK)
		return status;
	attached->next = channel->windows;
	channel->windows = attached;
	*window = &attached->base;
	return RPKV_OK;
}

/* Posted requests have their own copy of the key, and the staging ring belongs to the link. */
void access_detach(struct link *link, struct window *window)
{
	struct channel *channel = (struct channel *)link;

	access_post_run(channel);
	for (struct channel_window **entry = &channel->windows; *entry != NULL;
	     entry = &(*entry)->next) {
		struct channel_window *found = *entry;

		if (&found->base == window) {
			*entry = found->next;
			channel->driver->close_window(found);
			return;
		}
	}
}

void access_close(struct channel *channel)
{
	while (channel->windows != NULL) {
		struct channel_window *window = channel->windows;

		channel->windows = window->next;
		channel->driver->close_window(window);
	}
}

static uint64_t staging_place(const struct channel *channel)
{
	const uint64_t to_end = STAGING_BYTES - channel->staging.taken % STAGING_BYTES;

	return channel->staging.taken + (to_end < RUN_HEADROOM ? to_end : 0);
}

bool access_can_stage(const struct channel *channel)
{
	return queue_has_room(channel, 1) &&
	       staging_place(channel) + RUN_HEADROOM - channel->staging.freed <= STAGING_BYTES;
}

/* Makes way for a new run or a read: a slot in the queue, and RUN_HEADROOM in one piece. */
static bool begin_staging(struct channel *channel)
{
	access_post_run(channel);
	if (!access_can_stage(channel))
		queue_progress(channel);
	if (has_failed(channel) || !access_can_stage(channel)) {
		channel->stalls |= STALL_STAGING;
		return false;
	}
	channel->staging.taken = staging_place(channel);
	return true;
}

static void post_run(struct channel *channel, uint64_t ticket)
{
	const struct run run = channel->run;
	const struct operation operation = {.staging_end = channel->staging.taken,
	                                    .ticket = ticket};

	channel->run.length = 0;
	if (has_failed(channel))
		return;

	const struct transfer transfer = {.window = run.window,
	                                  .offset = run.offset,
	                                  .staged_at = (channel->staging.taken - run.length) %
	                                               STAGING_BYTES,
	                                  .length = run.length};

	channel->driver->write(channel, &transfer, queue_enter(channel, &operation));
}

void access_post_run(struct channel *channel)
{
	if (channel->run.length > 0)
		post_run(channel, 0);
}

static uint64_t run_room(const struct channel *channel)
{
	const uint64_t start = (channel->staging.taken - channel->run.length) % STAGING_BYTES;
	const uint64_t longest = min_u64(LONGEST_RUN, STAGING_BYTES - start);

	return min_u64(longest - channel->run.length,
	               STAGING_BYTES - (channel->staging.taken - channel->staging.freed));
}

static bool continues_run(const struct channel *channel, const struct channel_window *window,
                          uint64_t offset)
{
	const struct run *run = &channel->run;

	return run->length > 0 && run->window == window && run->offset + run->length == offset &&
	       run_room(channel) > 0;
}

/* The libraries check no bounds, and the NIC's check would cost the connection. */
static int check_access(const struct channel *channel, const struct window *window, uint64_t offset,
                        size_t length, bool writing)
{
	if (has_failed(channel))
		return failure_report(&channel->failure);
	if (offset > window->length || length > window->length - offset)
		return fail(RPKV_INVALID,
		            "%zu bytes at offset %" PRIu64 " lie outside a region of %" PRIu64,
		            length, offset, window->length);
	if (writing && !((const struct channel_window *)window)->writable)
		return fail(RPKV_INVALID, "the region is exposed for reading only");
	if (writing && (offset | length) % WORD_BYTES != 0)
		return fail(RPKV_INVALID, "a write's offset and length must be multiples of 8");
	return RPKV_OK;
}

int access_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                 size_t length, size_t *taken)
{
	struct channel *channel = (struct channel *)link;
	struct channel_window *target = (struct channel_window *)window;
	const int status = check_access(channel, window, offset, length, true);

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	while (*taken < length) {
		if (!continues_run(channel, target, offset + *taken)) {
			if (!begin_staging(channel))
				break;
			channel->run = (struct run){.window = target, .offset = offset + *taken};
		}

		const size_t piece = min_u64(length - *taken, run_room(channel));

		memcpy(channel->staging_memory + channel->staging.taken % STAGING_BYTES,
		       (const uint8_t *)bytes + *taken, piece);
		channel->staging.taken += piece;
		channel->run.length += piece;
		*taken += piece;
		target->flush_offset = offset + *taken - WORD_BYTES;
	}
	return failure_report(&channel->failure);
}

static int refuse(const struct channel *channel)
{
	if (has_failed(channel))
		return failure_report(&channel->failure);
	error_set_static("the send queue is full; wait for a completion");
	return RPKV_AGAIN;
}

static bool find_slot(struct channel *channel)
{
	access_post_run(channel);
	if (!queue_has_room(channel, 1))
		queue_progress(channel);
	if (!has_failed(channel) && queue_has_room(channel, 1))
		return true;
	channel->stalls |= STALL_QUEUE;
	return false;
}

int access_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;
	const struct channel_window *target = (struct channel_window *)window;
	const int status = check_access(channel, window, target->flush_offset, WORD_BYTES, true);

	if (status != RPKV_OK)
		return status;
	if (!find_slot(channel))
		return refuse(channel);
	*ticket = channel->last_flush_ticket = ++channel->last_ticket;
	channel->driver->flush(channel, target,
	                       queue_enter(channel, &(struct operation){.ticket = *ticket}));
	return failure_report(&channel->failure);
}

int access_post(struct link *link, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;

	if (has_failed(channel))
		return failure_report(&channel->failure);
	if (channel->run.length > 0) {
		*ticket = ++channel->last_ticket;
		post_run(channel, *ticket);
		return failure_report(&channel->failure);
	}

	const uint64_t shared = queue_share_ticket(channel);

	if (shared != 0) {
		*ticket = shared;
		return RPKV_OK;
	}
	if (!find_slot(channel))
		return refuse(channel);

	/* What went before was not signalled, so an empty write completes on its behalf. */
	*ticket = ++channel->last_ticket;
	channel->driver->write(channel, &(struct transfer){0},
	                       queue_enter(channel, &(struct operation){.ticket = *ticket}));
	return failure_report(&channel->failure);
}

int access_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                size_t length, size_t *taken, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;
	const int status = check_access(channel, window, offset, length, false);

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	if (length == 0)
		return access_post(link, ticket);
	if (!begin_staging(channel))
		return refuse(channel);
	*taken = min_u64(length, LONGEST_READ);
	*ticket = ++channel->last_ticket;

	/* The bytes end where their piece of the ring ends, which keeps the ring in whole words. */
	channel->staging.taken += align_up(*taken, WORD_BYTES);

	const struct operation operation = {.staging_end = channel->staging.taken,
	                                    .ticket = *ticket,
	                                    .read_target = bytes,
	                                    .read_length = *taken};
	const struct transfer transfer = {.window = (struct channel_window *)window,
	                                  .offset = offset,
	                                  .staged_at =
	                                          (channel->staging.taken - *taken) % STAGING_BYTES,
	                                  .length = *taken};

	channel->driver->read(channel, &transfer, queue_enter(channel, &operation));
	return failure_report(&channel->failure);
}

int access_completed(struct link *link, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;

	queue_progress(channel);
	*ticket = channel->reported_ticket = channel->completed_ticket;
	return failure_report(&channel->failure);
}
