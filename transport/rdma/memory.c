/* Registering a client's own memory through librpma. */
#include <stdlib.h>

#include "transport/allowance.h"
#include "transport/rdma/link.h"

void rdma_memory_close(struct channel_memory *memory)
{
	memory_deregister(&((struct rdma_memory *)memory)->registration);
	allowance_return(memory->length);
	free(memory);
}

static int register_either_way(struct rpma_peer *peer, struct rdma_memory *memory)
{
	struct channel_memory *range = &memory->base;
	int status = memory_register(peer, range->base, range->length,
	                             RPMA_MR_USAGE_WRITE_SRC | RPMA_MR_USAGE_READ_DST,
	                             &memory->registration);

	range->writable = status == RPKV_OK;
	/* WRITE_SRC asks for writable pages. SEND does not, and serves a write just as well. */
	if (status == RPKV_UNSUPPORTED)
		status = memory_register(peer, range->base, range->length, RPMA_MR_USAGE_SEND,
		                         &memory->registration);
	return status == RPKV_UNSUPPORTED ? fail_unreachable_buffer() : status;
}

int rdma_memory_open(struct channel *channel, void *base, size_t length,
                     struct channel_memory **memory)
{
	struct rdma_memory *opened = calloc(1, sizeof(*opened));

	if (opened == NULL)
		return fail_memory();

	int status = allowance_take(length);

	if (status == RPKV_OK) {
		opened->base = (struct channel_memory){.base = base, .length = length};
		status = register_either_way(((struct rdma_link *)channel)->peer, opened);
	}
	if (status == RPKV_OK)
		*memory = &opened->base;
	else
		rdma_memory_close(&opened->base);
	return status;
}
