#include "tests/stack/mappings.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kv/base/flush.h"
#include "tests/stack/host.h"
#include "tests/support/wrap.h"

/* A client's descriptor of the pool is this plus its wire's number. */
#define FIRST_CLIENT_FD (POOL_FD + 1)
#define LARGEST_PIECE_WORDS 64

struct shared_table {
	uint8_t *mapping;
	uint64_t bytes;
	uint64_t epoch;
	struct shared_table *older;
};

static struct shared_table *tables;

static void share_table(const struct store *store)
{
	if (tables != NULL && tables->epoch == store->epoch)
		return;

	struct shared_table *made = malloc(sizeof(*made));
	void *mapping =
		mmap(NULL, store->table.mapped_bytes, PROT_READ, MAP_SHARED, store->table.fd, 0);

	if (made == NULL || mapping == MAP_FAILED)
		abort();
	*made = (struct shared_table){mapping, store->table.mapped_bytes, store->epoch, tables};
	tables = made;
}

void mappings_hand_over(struct wire *wire)
{
	const struct store *store = host.server->store;
	struct shm_link *server = &wire->server.shm;
	struct shm_link *client = &wire->client.shm;

	share_table(store);
	server->files[1] =
		(struct shm_file){POOL_FD, true, host.device.visible, SMALL_POOL_BYTES, NULL};
	server->files[2] =
		(struct shm_file){POOL_FD, false, host.device.visible, SMALL_POOL_BYTES, NULL};
	server->files[3] =
		(struct shm_file){store->table.fd, false, tables->mapping, tables->bytes, NULL};
	memcpy(client->files, server->files, sizeof(client->files));
	client->files[1].fd = FIRST_CLIENT_FD + wire->number;
	server->file_count = client->file_count = SHM_MOST_FILES;
}

void mappings_orphan_table(void)
{
	const struct table *table = &host.server->store->table;

	/* The doomed server still writes to it, so it gets a copy. */
	if (mmap(table->shards, table->mapped_bytes, PROT_READ | PROT_WRITE,
	         MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, table->fd, 0) == MAP_FAILED)
		abort();
}

void mappings_free(void)
{
	while (tables != NULL) {
		struct shared_table *table = tables;

		tables = table->older;
		munmap(table->mapping, table->bytes);
		free(table);
	}
}

_Static_assert(SMALL_SEGMENTS < 32, "each has a bit");

static uint32_t segments_of(uint64_t start, uint64_t length)
{
	uint32_t segments = 0;

	for (uint64_t i = 0, at = SMALL_LOG_START; i < SMALL_SEGMENTS;
	     i++, at += SMALL_SEGMENT_BYTES)
		if (at < start + length && start < at + SMALL_SEGMENT_BYTES)
			segments |= 1U << i;
	return segments;
}

bool mappings_are_held(void *context, const void *address, size_t length)
{
	const uint64_t start = (uint64_t)((const uint8_t *)address - host.device.visible);

	(void)context;
	actor_may_yield();
	for (const struct wire *wire = network.wires; wire != NULL; wire = wire->next)
		if (wire->locked_segments & segments_of(start, length))
			return true;
	return false;
}

WRAP(int, fcntl, int fd, int command, ...)
{
	va_list arguments;

	va_start(arguments, command);

	const struct flock *range = va_arg(arguments, const struct flock *);

	va_end(arguments);
	if (fd < FIRST_CLIENT_FD)
		return REAL(fcntl)(fd, command, range);
	actor_may_yield();
	for (struct wire *wire = network.wires; wire != NULL; wire = wire->next) {
		if (wire->number != fd - FIRST_CLIENT_FD)
			continue;

		const uint32_t segments =
			segments_of((uint64_t)range->l_start, (uint64_t)range->l_len);

		wire->locked_segments &= ~segments;
		wire->locked_segments |= range->l_type == F_UNLCK ? 0 : segments;
	}
	actor_may_yield();
	return 0;
}

WRAP(void, flush_copy, void *target, const void *source, size_t length)
{
	uint8_t *start = target;

	if (running->streamed_count == COUNT_OF(running->streamed))
		abort();
	if (running->streamed_count == 0 ||
	    running->streamed[running->streamed_count - 1].to != start)
		running->streamed[running->streamed_count++].from = start;
	running->streamed[running->streamed_count - 1].to = start + length;
	/* From either end, since streaming stores keep no order. */
	for (size_t from = 0, to = length; from < to;) {
		const size_t piece =
			min_u64(to - from, (size_t)WORD_BYTES * (1 + roll(LARGEST_PIECE_WORDS)));
		const size_t at = one_in(2) ? (from += piece) - piece : (to -= piece);

		actor_may_yield();
		if (!is_doomed())
			memcpy(start + at, (const uint8_t *)source + at, piece);
	}
}

WRAP(void, flush_fence, void)
{
	actor_may_yield();
	for (size_t i = 0; i < running->streamed_count && !is_doomed(); i++)
		device_flush(&host.device, running->streamed[i].from,
		             (size_t)(running->streamed[i].to - running->streamed[i].from));
	running->streamed_count = 0;
	actor_may_yield();
}

WRAP(void, flush_full_fence, void)
{
	if (running != NULL)
		flush_fence();
}
