/* One-sided access: exposing regions, and writing, flushing and reading through a staging ring. */
#include <inttypes.h>
#include <stdlib.h>

#include "transport/rdma_link.h"

#define WORD_BYTES sizeof(uint64_t)
#define LONGEST_RUN (STAGING_BYTES / 2)
#define LONGEST_READ (STAGING_BYTES / 4)

/* A run starts only where this much is free in one piece, so the ring's end seldom splits one. */
#define RUN_HEADROOM (STAGING_BYTES / 4)

struct rdma_exposure {
	struct exposure base;
	struct rpma_mr_local *registration;
};

static int access_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	const int write_usage = RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY |
	                        RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT;
	struct rdma_exposure *exposed = calloc(1, sizeof(*exposed));

	if (exposed == NULL)
		return fail_memory();

	const int status = memory_register(
		((struct rdma_listener *)listener)->peer, region->base, region->length,
		RPMA_MR_USAGE_READ_SRC | (region->writable ? write_usage : 0),
		&exposed->registration);

	if (status != RPKV_OK) {
		free(exposed);
		return status;
	}
	exposed->base.transport = &rdma_transport;
	*exposure = &exposed->base;
	return RPKV_OK;
}

/* A key is one byte of length and then librpma's descriptor. */
static int access_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct rpma_mr_local *registration = ((struct rdma_exposure *)exposure)->registration;
	size_t length = 0;

	(void)link;
	*key = (struct region_key){0};
	if (rpma_mr_get_descriptor_size(registration, &length) != 0 ||
	    length >= sizeof(key->bytes) ||
	    rpma_mr_get_descriptor(registration, key->bytes + 1) != 0)
		return fail(RPKV_UNSUPPORTED,
		            "this librpma's memory descriptors do not fit a region "
		            "key; use librpma 1.2 or 1.3");
	key->bytes[0] = (uint8_t)length;
	return RPKV_OK;
}

static void access_revoke(struct exposure *exposure)
{
	memory_deregister(&((struct rdma_exposure *)exposure)->registration);
	free(exposure);
}

/* librpma wants the client's word that a flush persists. Here the server decides, by its offer. */
static int allow_persistent_flush(struct rdma_link *rdma)
{
	struct rpma_peer_cfg *config = NULL;

	if (rpma_peer_cfg_new(&config) != 0)
		return fail_memory();
	rpma_peer_cfg_set_direct_write_to_pmem(config, true);
	rpma_conn_apply_remote_peer_cfg(rdma->connection, config);
	rpma_peer_cfg_delete(&config);
	return RPKV_OK;
}

static int open_staging(struct rdma_link *rdma)
{
	if (rdma->staging_memory.bytes != NULL)
		return RPKV_OK;

	const int status = allow_persistent_flush(rdma);

	if (status != RPKV_OK)
		return status;
	if (pinned_open(rdma->peer, STAGING_BYTES, RPMA_MR_USAGE_WRITE_SRC | RPMA_MR_USAGE_READ_DST,
	                &rdma->staging_memory) != RPKV_OK)
		return RPKV_BUSY;
	return RPKV_OK;
}

static int decode_key(const struct region_key *key, struct rdma_window *window)
{
	size_t length = 0;
	int flush_types = 0;

	if (key->bytes[0] >= sizeof(key->bytes) ||
	    rpma_mr_remote_from_descriptor(key->bytes + 1, key->bytes[0], &window->remote) != 0 ||
	    rpma_mr_remote_get_size(window->remote, &length) != 0 || length < WORD_BYTES ||
	    rpma_mr_remote_get_flush_type(window->remote, &flush_types) != 0)
		return fail(RPKV_INVALID,
		            "the server's region key is malformed; check that both sides "
		            "run the same release");
	window->base.length = length;
	window->writable = (flush_types & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT) != 0;
	return RPKV_OK;
}

static void free_window(struct rdma_window *window)
{
	rpma_mr_remote_delete(&window->remote);
	free(window);
}

static int access_attach(struct link *link, const struct region_key *key, struct window **window)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	int status = has_failed(rdma) ? failure_report(&rdma->failure) : open_staging(rdma);

	if (status != RPKV_OK)
		return status;

	struct rdma_window *attached = calloc(1, sizeof(*attached));

	if (attached == NULL)
		return fail_memory();
	status = decode_key(key, attached);
	if (status != RPKV_OK) {
		free_window(attached);
		return status;
	}
	attached->next = rdma->windows;
	rdma->windows = attached;
	*window = &attached->base;
	return RPKV_OK;
}

/* Posted requests have their own copy of the key, and the staging ring belongs to the link. */
static void access_detach(struct link *link, struct window *window)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	access_post_run(rdma);
	for (struct rdma_window **entry = &rdma->windows; *entry != NULL; entry = &(*entry)->next) {
		struct rdma_window *found = *entry;

		if (&found->base == window) {
			*entry = found->next;
			free_window(found);
			return;
		}
	}
}

void access_close(struct rdma_link *rdma)
{
	while (rdma->windows != NULL) {
		struct rdma_window *window = rdma->windows;

		rdma->windows = window->next;
		free_window(window);
	}
	pinned_close(&rdma->staging_memory);
}

static uint64_t staging_place(const struct rdma_link *rdma)
{
	const uint64_t to_end = STAGING_BYTES - rdma->staging.taken % STAGING_BYTES;

	return rdma->staging.taken + (to_end < RUN_HEADROOM ? to_end : 0);
}

bool access_can_stage(const struct rdma_link *rdma)
{
	return queue_has_room(rdma, 1) &&
	       staging_place(rdma) + RUN_HEADROOM - rdma->staging.freed <= STAGING_BYTES;
}

/* Makes way for a new run or a read: a slot in the queue, and RUN_HEADROOM in one piece. */
static bool begin_staging(struct rdma_link *rdma)
{
	access_post_run(rdma);
	if (!access_can_stage(rdma))
		queue_progress(rdma);
	if (has_failed(rdma) || !access_can_stage(rdma)) {
		rdma->stalls |= STALL_STAGING;
		return false;
	}
	rdma->staging.taken = staging_place(rdma);
	return true;
}

static void post_run(struct rdma_link *rdma, uint64_t ticket)
{
	const struct run run = rdma->run;
	const struct operation operation = {.staging_end = rdma->staging.taken, .ticket = ticket};
	const void *context = NULL;

	rdma->run.length = 0;
	if (has_failed(rdma))
		return;

	const int flags = queue_enter(rdma, &operation, &context);

	queue_check(rdma, rpma_write(rdma->connection, run.window->remote, run.offset,
	                             rdma->staging_memory.registration,
	                             (rdma->staging.taken - run.length) % STAGING_BYTES, run.length,
	                             flags, context));
}

void access_post_run(struct rdma_link *rdma)
{
	if (rdma->run.length > 0)
		post_run(rdma, 0);
}

static uint64_t run_room(const struct rdma_link *rdma)
{
	const uint64_t start = (rdma->staging.taken - rdma->run.length) % STAGING_BYTES;
	const uint64_t longest = min_u64(LONGEST_RUN, STAGING_BYTES - start);

	return min_u64(longest - rdma->run.length,
	               STAGING_BYTES - (rdma->staging.taken - rdma->staging.freed));
}

static bool continues_run(const struct rdma_link *rdma, const struct rdma_window *window,
                          uint64_t offset)
{
	const struct run *run = &rdma->run;

	return run->length > 0 && run->window == window && run->offset + run->length == offset &&
	       run_room(rdma) > 0;
}

/* librpma checks no bounds, and the NIC's check would cost the connection. */
static int check_access(const struct rdma_link *rdma, const struct window *window, uint64_t offset,
                        size_t length, bool writing)
{
	if (has_failed(rdma))
		return failure_report(&rdma->failure);
	if (offset > window->length || length > window->length - offset)
		return fail(RPKV_INVALID,
		            "%zu bytes at offset %" PRIu64 " lie outside a region of %" PRIu64,
		            length, offset, window->length);
	if (writing && !((const struct rdma_window *)window)->writable)
		return fail(RPKV_INVALID, "the region is exposed for reading only");
	if (writing && (offset | length) % WORD_BYTES != 0)
		return fail(RPKV_INVALID, "a write's offset and length must be multiples of 8");
	return RPKV_OK;
}

static int access_write(struct link *link, struct window *window, uint64_t offset,
                        const void *bytes, size_t length, size_t *taken)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	struct rdma_window *target = (struct rdma_window *)window;
	const int status = check_access(rdma, window, offset, length, true);

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	while (*taken < length) {
		if (!continues_run(rdma, target, offset + *taken)) {
			if (!begin_staging(rdma))
				break;
			rdma->run = (struct run){.window = target, .offset = offset + *taken};
		}

		const size_t piece = min_u64(length - *taken, run_room(rdma));

		memcpy(rdma->staging_memory.bytes + rdma->staging.taken % STAGING_BYTES,
		       (const uint8_t *)bytes + *taken, piece);
		rdma->staging.taken += piece;
		rdma->run.length += piece;
		*taken += piece;
		target->flush_offset = offset + *taken - WORD_BYTES;
	}
	return failure_report(&rdma->failure);
}

static int refuse(const struct rdma_link *rdma)
{
	if (has_failed(rdma))
		return failure_report(&rdma->failure);
	error_set_static("the send queue is full; wait for a completion");
	return RPKV_AGAIN;
}

static bool find_slot(struct rdma_link *rdma)
{
	access_post_run(rdma);
	if (!queue_has_room(rdma, 1))
		queue_progress(rdma);
	if (!has_failed(rdma) && queue_has_room(rdma, 1))
		return true;
	rdma->stalls |= STALL_QUEUE;
	return false;
}

static int access_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	const struct rdma_window *target = (struct rdma_window *)window;
	const int status = check_access(rdma, window, target->flush_offset, WORD_BYTES, true);
	const void *context = NULL;

	if (status != RPKV_OK)
		return status;
	if (!find_slot(rdma))
		return refuse(rdma);
	*ticket = rdma->last_flush_ticket = ++rdma->last_ticket;

	const int flags = queue_enter(rdma, &(struct operation){.ticket = *ticket}, &context);

	queue_check(rdma, rpma_flush(rdma->connection, target->remote, target->flush_offset,
	                             WORD_BYTES, RPMA_FLUSH_TYPE_PERSISTENT, flags, context));
	return failure_report(&rdma->failure);
}

static int access_post(struct link *link, uint64_t *ticket)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	const void *context = NULL;

	if (has_failed(rdma))
		return failure_report(&rdma->failure);
	if (rdma->run.length > 0) {
		*ticket = ++rdma->last_ticket;
		post_run(rdma, *ticket);
		return failure_report(&rdma->failure);
	}

	const uint64_t shared = queue_share_ticket(rdma);

	if (shared != 0) {
		*ticket = shared;
		return RPKV_OK;
	}
	if (!find_slot(rdma))
		return refuse(rdma);

	/* What went before was not signalled, so an empty write completes on its behalf. */
	*ticket = ++rdma->last_ticket;

	const int flags = queue_enter(rdma, &(struct operation){.ticket = *ticket}, &context);

	queue_check(rdma, rpma_write(rdma->connection, NULL, 0, NULL, 0, 0, flags, context));
	return failure_report(&rdma->failure);
}

static int access_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                       size_t length, size_t *taken, uint64_t *ticket)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	const int status = check_access(rdma, window, offset, length, false);
	const void *context = NULL;

	*taken = 0;
	if (status != RPKV_OK)
		return status;
	if (length == 0)
		return access_post(link, ticket);
	if (!begin_staging(rdma))
		return refuse(rdma);
	*taken = min_u64(length, LONGEST_READ);
	*ticket = ++rdma->last_ticket;

	/* The bytes end where their piece of the ring ends, which keeps the ring in whole words. */
	rdma->staging.taken += align_up(*taken, WORD_BYTES);

	const struct operation operation = {.staging_end = rdma->staging.taken,
	                                    .ticket = *ticket,
	                                    .read_target = bytes,
	                                    .read_length = *taken};
	const int flags = queue_enter(rdma, &operation, &context);

	queue_check(rdma, rpma_read(rdma->connection, rdma->staging_memory.registration,
	                            (rdma->staging.taken - *taken) % STAGING_BYTES,
	                            ((struct rdma_window *)window)->remote, offset, *taken, flags,
	                            context));
	return failure_report(&rdma->failure);
}

static int access_completed(struct link *link, uint64_t *ticket)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	queue_progress(rdma);
	*ticket = rdma->reported_ticket = rdma->completed_ticket;
	return failure_report(&rdma->failure);
}

const struct one_sided rdma_one_sided = {
	.flush_needs_operator = true,
	.expose = access_expose,
	.grant = access_grant,
	.revoke = access_revoke,
	.attach = access_attach,
	.detach = access_detach,
	.write = access_write,
	.flush = access_flush,
	.post = access_post,
	.read = access_read,
	.completed = access_completed,
};
