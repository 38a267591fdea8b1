/* One-sided access: writing, flushing and reading, through a staging ring or registered memory. */
#include <inttypes.h>

#include "transport/channel/channel.h"

#define WORD_BYTES sizeof(uint64_t)
#define LONGEST_STAGED_WRITE (STAGING_BYTES / 2)
#define LONGEST_READ (STAGING_BYTES / 4)
/* The largest message that every device takes; Soft-RoCE's limit is the lowest. */
#define LONGEST_DIRECT (8 * MIB)
/* A flush names its length in 32 bits, and the libraries cut a larger one without a word. */
#define LONGEST_FLUSH (1024 * MIB)

/*
 * A staged write starts only where this much is free in one piece, so the ring's end seldom splits
 * one.
 */
#define STAGING_HEADROOM (STAGING_BYTES / 4)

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
	LIST_INSERT_HEAD(&channel->windows, attached, entry);
	*window = &attached->base;
	return RPKV_OK;
}

/* Posted requests have their own copy of the key, and the staging ring belongs to the link. */
void access_detach(struct link *link, struct window *window)
{
	struct channel *channel = (struct channel *)link;

	if (!link->inherited)
		post_staged(channel);
	LIST_REMOVE((struct channel_window *)window, entry);
	channel->driver->close_window((struct channel_window *)window);
}

void access_unregister(struct link *link, void *base)
{
	memory_remove(link, base);
	channel_progress((struct channel *)link);
}

void access_close(struct channel *channel)
{
	for (struct channel_window *window = LIST_FIRST(&channel->windows), *next; window != NULL;
	     window = next) {
		next = LIST_NEXT(window, entry);
		LIST_REMOVE(window, entry);
		channel->driver->close_window(window);
	}
	memory_close(channel);
}

static uint64_t staging_place(const struct channel *channel)
{
	const uint64_t to_end = STAGING_BYTES - channel->staging.taken % STAGING_BYTES;

	return channel->staging.taken + (to_end < STAGING_HEADROOM ? to_end : 0);
}

bool access_can_stage(const struct channel *channel)
{
	return queue_has_room(channel, 1) &&
	       staging_place(channel) + STAGING_HEADROOM - channel->staging.freed <= STAGING_BYTES;
}

/*
 * Makes way for a new staged write or a read: a slot in the queue, and STAGING_HEADROOM in one
 * piece.
 */
static bool begin_staging(struct channel *channel)
{
	post_staged(channel);
	if (!access_can_stage(channel))
		channel_progress(channel);
	if (has_failed(channel) || !access_can_stage(channel)) {
		channel->stalls |= STALL_STAGING;
		return false;
	}
	channel->staging.taken = staging_place(channel);
	return true;
}

static uint64_t staged_room(const struct channel *channel)
{
	const uint64_t start = (channel->staging.taken - channel->staged.length) % STAGING_BYTES;
	const uint64_t longest = min_u64(LONGEST_STAGED_WRITE, STAGING_BYTES - start);

	return min_u64(longest - channel->staged.length,
	               STAGING_BYTES - (channel->staging.taken - channel->staging.freed));
}

static bool continues_staged(const struct channel *channel, const struct channel_window *window,
                             uint64_t offset)
{
	const struct staged_write *staged = &channel->staged;

	return staged->length > 0 && staged->window == window &&
	       staged->offset + staged->length == offset && staged_room(channel) > 0;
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

static int refuse(const struct channel *channel)
{
	if (has_failed(channel))
		return failure_report(&channel->failure);
	error_set_static("the send queue is full; wait for a completion");
	return RPKV_AGAIN;
}

static bool find_slot(struct channel *channel)
{
	post_staged(channel);
	if (!queue_has_room(channel, 1))
		channel_progress(channel);
	if (!has_failed(channel) && queue_has_room(channel, 1))
		return true;
	channel->stalls |= STALL_QUEUE;
	return false;
}

/* Returns how many bytes it took. */
static size_t write_staged(struct channel *channel, struct channel_window *window, uint64_t offset,
                           const uint8_t *bytes, size_t length)
{
	if (!continues_staged(channel, window, offset)) {
		if (!begin_staging(channel))
			return 0;
		channel->staged = (struct staged_write){.window = window, .offset = offset};
	}

	const size_t piece = min_u64(length, staged_room(channel));

	memcpy(channel->staging_memory + channel->staging.taken % STAGING_BYTES, bytes, piece);
	channel->staging.taken += piece;
	channel->staged.length += piece;
	return piece;
}

/* For the request that is about to be entered. */
static struct transfer direct_transfer(const struct channel *channel, struct channel_memory *memory,
                                       const struct channel_window *window, uint64_t offset,
                                       const uint8_t *bytes, size_t length)
{
	memory->needed_until = channel->base.work_requests + 1;
	return (struct transfer){.window = window,
	                         .offset = offset,
	                         .memory = memory,
	                         .local_offset = (size_t)(bytes - memory->base),
	                         .length = min_u64(length, LONGEST_DIRECT)};
}

/* It is signalled, since its completion is what lets the memory be deregistered. */
static size_t write_direct(struct channel *channel, struct channel_memory *memory,
                           const struct channel_window *window, uint64_t offset,
                           const uint8_t *bytes, size_t length)
{
	if (!find_slot(channel))
		return 0;

	const struct transfer transfer =
		direct_transfer(channel, memory, window, offset, bytes, length);

	channel->driver->write(channel, &transfer,
	                       queue_enter(channel, &(struct operation){.signalled = true}));
	return transfer.length;
}

static void note_unflushed(struct channel_window *window, uint64_t from, uint64_t to)
{
	if (window->unflushed_from == window->unflushed_to)
		window->unflushed_from = window->unflushed_to = from;
	window->unflushed_from = min_u64(window->unflushed_from, from);
	window->unflushed_to = max_u64(window->unflushed_to, to);
}

int access_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                 size_t length, size_t *taken)
{
	struct channel *channel = (struct channel *)link;
	struct channel_window *target = (struct channel_window *)window;
	struct channel_memory *memory = memory_find(channel, bytes, length, false);
	const int status = check_access(channel, window, offset, length, true);

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	for (size_t piece = 1; *taken < length && piece > 0; *taken += piece) {
		const uint8_t *rest = (const uint8_t *)bytes + *taken;
		const size_t left = length - *taken;

		piece = memory != NULL
		                ? write_direct(channel, memory, target, offset + *taken, rest, left)
		                : write_staged(channel, target, offset + *taken, rest, left);
	}
	if (*taken > 0)
		note_unflushed(target, offset, offset + *taken);
	return failure_report(&channel->failure);
}

/* A native flush covers only the range that it names. With nothing to cover, it names a word. */
static struct transfer take_unflushed(struct channel_window *window)
{
	const uint64_t from = window->unflushed_from;
	const size_t length = min_u64(window->unflushed_to - from, LONGEST_FLUSH);

	if (length == 0)
		return (struct transfer){.window = window, .length = WORD_BYTES};
	window->unflushed_from += length;
	return (struct transfer){.window = window, .offset = from, .length = length};
}

int access_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;
	struct channel_window *target = (struct channel_window *)window;
	const int status = check_access(channel, window, 0, WORD_BYTES, true);

	if (status != RPKV_OK)
		return status;
	for (bool last = false; !last;) {
		if (!find_slot(channel))
			return refuse(channel);

		const struct transfer range = take_unflushed(target);
		struct operation operation = {0};

		last = target->unflushed_from == target->unflushed_to;
		if (last)
			*ticket = operation.ticket = channel->last_flush_ticket =
				++channel->last_ticket;
		channel->driver->flush(channel, &range, queue_enter(channel, &operation));
	}
	return failure_report(&channel->failure);
}

int access_post(struct link *link, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;

	if (has_failed(channel))
		return failure_report(&channel->failure);
	if (channel->staged.length > 0) {
		*ticket = ++channel->last_ticket;
		post_staged_with_ticket(channel, *ticket);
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

/* Makes the transfer, and tells `operation` where its bytes are to go. */
static struct transfer stage_read(struct channel *channel, const struct channel_window *window,
                                  uint64_t offset, void *bytes, size_t length,
                                  struct operation *operation)
{
	const size_t piece = min_u64(length, LONGEST_READ);

	/* The bytes end where their piece of the ring ends, which keeps the ring in whole words. */
	channel->staging.taken += align_up(piece, WORD_BYTES);
	operation->staging_end = channel->staging.taken;
	operation->read_target = bytes;
	operation->read_length = piece;
	return (struct transfer){.window = window,
	                         .offset = offset,
	                         .local_offset = (channel->staging.taken - piece) % STAGING_BYTES,
	                         .length = piece};
}

int access_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                size_t length, size_t *taken, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;
	const struct channel_window *source = (struct channel_window *)window;
	struct channel_memory *memory = memory_find(channel, bytes, length, true);
	const int status = check_access(channel, window, offset, length, false);

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	if (length == 0)
		return access_post(link, ticket);
	if (memory != NULL ? !find_slot(channel) : !begin_staging(channel))
		return refuse(channel);

	struct operation operation = {.ticket = ++channel->last_ticket};
	const struct transfer transfer =
		memory != NULL ? direct_transfer(channel, memory, source, offset, bytes, length)
			       : stage_read(channel, source, offset, bytes, length, &operation);

	*taken = transfer.length;
	*ticket = operation.ticket;
	channel->driver->read(channel, &transfer, queue_enter(channel, &operation));
	return failure_report(&channel->failure);
}

int access_completed(struct link *link, uint64_t *ticket)
{
	struct channel *channel = (struct channel *)link;

	channel_progress(channel);
	*ticket = channel->reported_ticket = channel->completed_ticket;
	return failure_report(&channel->failure);
}
