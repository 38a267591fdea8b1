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
	server->files[1] = (struct shm_file){POOL_FD, true, host.device.visible, SMALL_POOL_BYTES};
	server->files[2] = (struct shm_file){POOL_FD, false, host.device.visible, SMALL_POOL_BYTES};
	server->files[3] =
		(struct shm_file){store->table.fd, false, tables->mapping, tables->bytes};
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

bool mappings_are_held(void *context, const void *address, size_t length)
{
	const uint64_t start = (uint64_t)((const uint8_t *)address - host.device.visible);

	(void)context;
	actor_may_yield();
	for (const struct wire *wire = network.wires; wire != NULL; wire = wire->next)
		if (wire->locked_from < start + length && start < wire->locked_to)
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
		wire->locked_from = (uint64_t)range->l_start;
		wire->locked_to =
			range->l_type == F_UNLCK ? 0 : (uint64_t)(range->l_start + range->l_len);
	}
	actor_may_yield();
	return 0;
}

WRAP(void, flush_copy, void *target, const void *source, size_t length)
{
	uint8_t *start = target;

	if (running->streamed_from == NULL)
		running->streamed_from = start;
	running->streamed_to = start + length;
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
	if (running->streamed_from != NULL && !is_doomed())
		device_flush(&host.device, running->streamed_from,
		             (size_t)(running->streamed_to - running->streamed_from));
	running->streamed_from = NULL;
	actor_may_yield();
}

WRAP(void, flush_full_fence, void)
{
	if (running != NULL)
		flush_fence();
}
