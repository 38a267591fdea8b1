/* Exposing regions through librpma, and the keys that name them. */
#include <errno.h>
#include <stdlib.h>

#include "transport/allowance.h"
#include "transport/rdma/link.h"

#define WRITE_USAGE                                                                                \
	(RPMA_MR_USAGE_READ_SRC | RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY)

/* librpma cuts the length of its advice to 32 bits. */
#define LONGEST_PREFETCH (1024 * MIB)

/*
 * In a key's first byte: the region takes no flush of the persistent type. Release 1.0 knows no
 * other, so it must not use the region. It finds such a key malformed, and writes by messages.
 */
#define KEY_VISIBILITY_ONLY 0x80U

struct rdma_exposure {
	struct exposure base;
	struct rpma_mr_local *registration;
	size_t pinned_bytes;
	bool visibility_only;
};

static void region_revoke(struct exposure *exposure)
{
	struct rdma_exposure *exposed = (struct rdma_exposure *)exposure;

	memory_deregister(&exposed->registration);
	allowance_return(exposed->pinned_bytes);
	free(exposed);
}

/*
 * Where a flush is a READ, its type is only a label, and the persistent one suits every release.
 * Where it is native, the kernel refuses that type on pages that are not persistent memory.
 */
static int register_writable(struct rdma_listener *rdma, const struct region *region,
                             struct rdma_exposure *exposed)
{
	int status = RPKV_OK;

	if (region->persistent || !atomic_load(&rdma->flushes_natively)) {
		status = memory_register(rdma->peer, region->base, region->length,
		                         WRITE_USAGE | RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT,
		                         &exposed->registration);
		if (status == RPKV_OK || library_errno() != EINVAL)
			return status;
		if (region->persistent)
			return fail(RPKV_UNSUPPORTED,
			            "the RDMA device refuses a persistent flush of this DAX "
			            "memory, which the kernel does not count as persistent; check "
			            "it with `ndctl list`, or use ofi://");
	}
	exposed->visibility_only = true;
	status = memory_register(rdma->peer, region->base, region->length, WRITE_USAGE,
	                         &exposed->registration);
	if (status == RPKV_OK)
		atomic_store(&rdma->flushes_natively, true);
	return status;
}

/*
 * Otherwise the first access to each page stalls its connection. A lease is waited for, but not a
 * view, which may be the whole pool. It is only advice, so a failure costs no more than speed.
 */
static void prefetch(const struct region *region, struct rpma_mr_local *registration)
{
	const int advice = region->writable ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
	                                    : IBV_ADVISE_MR_ADVICE_PREFETCH;
	const uint32_t flags = region->writable ? IBV_ADVISE_MR_FLAG_FLUSH : 0;

	for (uint64_t done = 0; done < region->length; done += LONGEST_PREFETCH)
		if (rpma_mr_advise(registration, done,
		                   min_u64(region->length - done, LONGEST_PREFETCH), advice,
		                   flags) != 0)
			break;
	library_begin();
}

static int region_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	struct rdma_listener *rdma = (struct rdma_listener *)listener;
	const bool on_demand = region_is_paged_on_demand(region);
	const size_t pinned_bytes = on_demand ? 0 : region->length;
	struct rdma_exposure *exposed = calloc(1, sizeof(*exposed));

	if (exposed == NULL)
		return fail_memory();

	int status = allowance_take(pinned_bytes);

	if (status == RPKV_OK) {
		exposed->pinned_bytes = pinned_bytes;
		status = region->writable
		                 ? register_writable(rdma, region, exposed)
		                 : memory_register(rdma->peer, region->base, region->length,
		                                   RPMA_MR_USAGE_READ_SRC, &exposed->registration);
	}
	if (status != RPKV_OK) {
		region_revoke(&exposed->base);
		return status;
	}
	if (on_demand)
		prefetch(region, exposed->registration);
	exposed->base.transport = listener->transport;
	*exposure = &exposed->base;
	return RPKV_OK;
}

/* A key is one byte of length and then librpma's descriptor. */
static int region_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct rdma_exposure *exposed = (struct rdma_exposure *)exposure;
	const struct rpma_mr_local *registration = exposed->registration;
	size_t length = 0;

	(void)link;
	*key = (struct region_key){0};
	if (rpma_mr_get_descriptor_size(registration, &length) != 0 ||
	    length >= sizeof(key->bytes) ||
	    rpma_mr_get_descriptor(registration, key->bytes + 1) != 0)
		return fail(RPKV_UNSUPPORTED,
		            "this librpma's memory descriptors do not fit a region key; "
		            "use librpma 1.2 or 1.3");
	key->bytes[0] = (uint8_t)(length | (exposed->visibility_only ? KEY_VISIBILITY_ONLY : 0));
	return RPKV_OK;
}

void rdma_window_close(struct channel_window *window)
{
	rpma_mr_remote_delete(&((struct rdma_window *)window)->remote);
	free(window);
}

int rdma_window_open(const struct region_key *key, struct channel_window **window)
{
	struct rdma_window *opened = calloc(1, sizeof(*opened));
	const size_t descriptor_bytes = key->bytes[0] & ~KEY_VISIBILITY_ONLY;
	size_t length = 0;
	int flush_types = 0;

	if (opened == NULL)
		return fail_memory();
	if (descriptor_bytes >= sizeof(key->bytes) ||
	    rpma_mr_remote_from_descriptor(key->bytes + 1, descriptor_bytes, &opened->remote) !=
	            0 ||
	    rpma_mr_remote_get_size(opened->remote, &length) != 0 || length < sizeof(uint64_t) ||
	    rpma_mr_remote_get_flush_type(opened->remote, &flush_types) != 0) {
		rdma_window_close(&opened->base);
		return fail_malformed_key();
	}
	opened->base.base.length = length;
	opened->base.writable = flush_types != 0;
	opened->flush_type = flush_types & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT
	                             ? RPMA_FLUSH_TYPE_PERSISTENT
	                             : RPMA_FLUSH_TYPE_VISIBILITY;
	*window = &opened->base;
	return RPKV_OK;
}

const struct one_sided rdma_one_sided = {
	.flush_needs_operator = true,
	.expose = region_expose,
	.grant = region_grant,
	.revoke = region_revoke,
	.register_memory = memory_add,
	.unregister_memory = access_unregister,
	.attach = access_attach,
	.detach = access_detach,
	.write = access_write,
	.flush = access_flush,
	.post = access_post,
	.read = access_read,
	.completed = access_completed,
};
