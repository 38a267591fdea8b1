/* Exposing regions through librpma, and the keys that name them. */
#include <stdlib.h>

#include "transport/allowance.h"
#include "transport/rdma_link.h"

struct rdma_exposure {
	struct exposure base;
	struct rpma_mr_local *registration;
	size_t length;
};

static void region_revoke(struct exposure *exposure)
{
	struct rdma_exposure *exposed = (struct rdma_exposure *)exposure;

	memory_deregister(&exposed->registration);
	allowance_return(exposed->length);
	free(exposed);
}

static int region_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	const int write_usage = RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY |
	                        RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT;
	struct rdma_exposure *exposed = calloc(1, sizeof(*exposed));

	if (exposed == NULL)
		return fail_memory();

	int status = allowance_take(region->length);

	if (status == RPKV_OK) {
		exposed->length = region->length;
		status = memory_register(
			((struct rdma_listener *)listener)->peer, region->base, region->length,
			RPMA_MR_USAGE_READ_SRC | (region->writable ? write_usage : 0),
			&exposed->registration);
	}
	if (status != RPKV_OK) {
		region_revoke(&exposed->base);
		return status;
	}
	exposed->base.transport = &rdma_transport;
	*exposure = &exposed->base;
	return RPKV_OK;
}

/* A key is one byte of length and then librpma's descriptor. */
static int region_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct rpma_mr_local *registration = ((struct rdma_exposure *)exposure)->registration;
	size_t length = 0;

	(void)link;
	*key = (struct region_key){0};
	if (rpma_mr_get_descriptor_size(registration, &length) != 0 ||
	    length >= sizeof(key->bytes) ||
	    rpma_mr_get_descriptor(registration, key->bytes + 1) != 0)
		return fail(RPKV_UNSUPPORTED,
		            "this librpma's memory descriptors do not fit a region key; "
		            "use librpma 1.2 or 1.3");
	key->bytes[0] = (uint8_t)length;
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
	size_t length = 0;
	int flush_types = 0;

	if (opened == NULL)
		return fail_memory();
	if (key->bytes[0] >= sizeof(key->bytes) ||
	    rpma_mr_remote_from_descriptor(key->bytes + 1, key->bytes[0], &opened->remote) != 0 ||
	    rpma_mr_remote_get_size(opened->remote, &length) != 0 || length < sizeof(uint64_t) ||
	    rpma_mr_remote_get_flush_type(opened->remote, &flush_types) != 0) {
		rdma_window_close(&opened->base);
		return fail_malformed_key();
	}
	opened->base.base.length = length;
	opened->base.writable = (flush_types & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT) != 0;
	opened->flush_type = RPMA_FLUSH_TYPE_PERSISTENT;
	*window = &opened->base;
	return RPKV_OK;
}

const struct one_sided rdma_one_sided = {
	.flush_needs_operator = true,
	.expose = region_expose,
	.grant = region_grant,
	.revoke = region_revoke,
	.register_memory = memory_add,
	.unregister_memory = memory_remove,
	.attach = access_attach,
	.detach = access_detach,
	.write = access_write,
	.flush = access_flush,
	.post = access_post,
	.read = access_read,
	.completed = access_completed,
};
