/* The caller's registered memory, which writes and reads use in place of the staging ring. */
#include "transport/channel/channel.h"

int memory_add(struct link *link, void *base, size_t length)
{
	struct channel *channel = (struct channel *)link;
	struct channel_memory *memory = NULL;

	if (has_failed(channel))
		return failure_report(&channel->failure);
	if (base == NULL || length == 0)
		return fail(RPKV_INVALID, "there is no memory to register; give an address, and a "
		                          "length above 0");

	const int status = channel->driver->open_memory(channel, base, length, &memory);

	if (status != RPKV_OK)
		return status;
	LIST_INSERT_HEAD(&channel->memories, memory, entry);
	return RPKV_OK;
}

/*
 * A reply can arrive before the NIC has seen its own write acknowledged, and the NIC may then read
 * the source again. So the registration stays until its last request has completed.
 */
void memory_remove(struct link *link, void *base)
{
	struct channel *channel = (struct channel *)link;
	struct channel_memory *memory = LIST_FIRST(&channel->memories);

	while (memory != NULL && memory->base != base)
		memory = LIST_NEXT(memory, entry);
	if (memory == NULL)
		return;
	LIST_REMOVE(memory, entry);
	LIST_INSERT_HEAD(&channel->removed_memories, memory, entry);
}

struct channel_memory *memory_find(const struct channel *channel, const void *bytes, size_t length,
                                   bool to_fill)
{
	if (length < channel->direct_from_bytes)
		return NULL;
	struct channel_memory *memory;

	LIST_FOREACH (memory, &channel->memories, entry) {
		const uintptr_t offset = (uintptr_t)bytes - (uintptr_t)memory->base;

		if (offset < memory->length && length <= memory->length - offset &&
		    (memory->writable || !to_fill))
			return memory;
	}
	return NULL;
}

static void close_memories(const struct channel *channel, struct memory_list *list,
                           uint64_t retired)
{
	for (struct channel_memory *memory = LIST_FIRST(list), *next; memory != NULL;
	     memory = next) {
		next = LIST_NEXT(memory, entry);
		if (memory->needed_until > retired)
			continue;
		LIST_REMOVE(memory, entry);
		channel->driver->close_memory(memory);
	}
}

void memory_sweep(struct channel *channel)
{
	close_memories(channel, &channel->removed_memories, channel->retired);
}

void memory_close(struct channel *channel)
{
	close_memories(channel, &channel->memories, UINT64_MAX);
	close_memories(channel, &channel->removed_memories, UINT64_MAX);
}
