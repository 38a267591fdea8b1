#include "tests/groups/nic.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "kv/base/error.h"
#include "tests/groups/cluster.h"
#include "tests/sim/verdict.h"

/* A write's bytes follow it. */
struct request {
	uint8_t *address;
	size_t length;
	uint64_t ticket; /* 0: it is a write */
};

struct exposed {
	struct exposure base;
	struct region region;
	LIST_ENTRY(exposed) entry;
};

struct attached {
	struct window base;
	uint8_t *address;
	uint64_t unflushed_from;
	uint64_t unflushed_to;
};

static LIST_HEAD(, exposed) exposures;

static bool is_exposed(const uint8_t *address)
{
	const struct exposed *exposed;

	LIST_FOREACH (exposed, &exposures, entry)
		if ((uintptr_t)address - (uintptr_t)exposed->region.base < exposed->region.length)
			return true;
	return false;
}

void nic_execute(struct queue_pair *pair, struct device *device)
{
	while (buffer_length(&pair->requests) > 0) {
		const struct request *request =
			(const struct request *)buffer_data(&pair->requests);
		const uint8_t *bytes = (const uint8_t *)(request + 1);
		const bool stalls = one_in(8);

		/* A NIC reuses keys, so only closing the link keeps a late write from landing. */
		expect(request->ticket != 0 || is_exposed(request->address),
		       "a write has reached memory that was taken back");
		for (size_t at = 0; request->ticket == 0 && at < request->length; at += WORD_BYTES)
			if (!stalls || !one_in(4))
				memcpy(request->address + at, bytes + at, WORD_BYTES);
		if (stalls)
			return;
		if (request->ticket != 0) {
			device_flush(device, request->address, request->length);
			pair->executed_ticket = request->ticket;
		}
		buffer_consume(&pair->requests,
		               sizeof(*request) + (request->ticket == 0 ? request->length : 0));
	}
}

static int expose(struct listener *listener, const struct region *region,
                  struct exposure **exposure)
{
	struct exposed *made = malloc(sizeof(*made));

	if (made == NULL)
		return fail_memory();
	*made = (struct exposed){.base = {listener->transport}, .region = *region};
	LIST_INSERT_HEAD(&exposures, made, entry);
	*exposure = &made->base;
	return RPKV_OK;
}

static int grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct region *region = &((struct exposed *)exposure)->region;
	const struct attached window = {.base.length = region->length, .address = region->base};

	(void)link;
	*key = (struct region_key){0};
	memcpy(key->bytes, &window, sizeof(window));
	return RPKV_OK;
}

static void revoke_exposure(struct exposure *exposure)
{
	struct exposed *exposed = (struct exposed *)exposure;

	LIST_REMOVE(exposed, entry);
	free(exposed);
}

static int attach(struct link *link, const struct region_key *key, struct window **window)
{
	struct attached *made = malloc(sizeof(*made));

	(void)link;
	if (made == NULL)
		return fail_memory();
	memcpy(made, key->bytes, sizeof(*made));
	*window = &made->base;
	return RPKV_OK;
}

static void detach(struct link *link, struct window *window)
{
	(void)link;
	free(window);
}

static int post(struct link *link, struct request request, const void *bytes)
{
	struct queue_pair *pair = network_queue_pair(link);

	if (pair == NULL)
		return fail(RPKV_IO, "the link is broken");
	if (!nic_has_room(pair))
		return RPKV_AGAIN;
	pair->last_ticket = max_u64(pair->last_ticket, request.ticket);
	if (!network_depart(link))
		return RPKV_OK;
	if (buffer_append(&pair->requests, &request, sizeof(request)) != RPKV_OK ||
	    (bytes != NULL && buffer_append(&pair->requests, bytes, request.length) != RPKV_OK))
		abort();
	return RPKV_OK;
}

static int write_bytes(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                       size_t length, size_t *taken)
{
	struct attached *own = (struct attached *)window;

	*taken = 0;
	if (!expect(offset + length <= window->length, "a write lies outside its window"))
		return RPKV_IO;
	if (one_in(8))
		length = WORD_BYTES * (1 + roll(length / WORD_BYTES));
	thread_may_yield();

	const int status = post(link, (struct request){own->address + offset, length, 0}, bytes);

	if (status != RPKV_OK)
		return status == RPKV_AGAIN ? RPKV_OK : status;
	*taken = length;
	coverage.shipped_bytes += current_process()->machine < MEMBER_MACHINES ? length : 0;
	own->unflushed_from =
		own->unflushed_to == 0 ? offset : min_u64(own->unflushed_from, offset);
	own->unflushed_to = max_u64(own->unflushed_to, offset + length);
	return RPKV_OK;
}

static int flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct attached *own = (struct attached *)window;
	const struct queue_pair *pair = network_queue_pair(link);
	const struct request request = {own->address + own->unflushed_from,
	                                own->unflushed_to - own->unflushed_from,
	                                pair != NULL ? pair->last_ticket + 1 : 0};
	const int status = post(link, request, NULL);

	if (status == RPKV_OK) {
		*ticket = request.ticket;
		own->unflushed_from = own->unflushed_to = 0;
	}
	return status;
}

static int completed(struct link *link, uint64_t *ticket)
{
	struct queue_pair *pair = network_queue_pair(link);

	if (pair == NULL)
		return fail(RPKV_IO, "the link is broken");
	*ticket = pair->reported_ticket = pair->completed_ticket;
	return RPKV_OK;
}

const struct one_sided simulated_access = {.expose = expose,
                                           .grant = grant,
                                           .revoke = revoke_exposure,
                                           .attach = attach,
                                           .detach = detach,
                                           .write = write_bytes,
                                           .flush = flush,
                                           .completed = completed};
