/* Registering a client's own memory through libfabric. */
#include <stdlib.h>

#include "transport/allowance.h"
#include "transport/ofi/link.h"

void ofi_memory_close(struct channel_memory *memory)
{
	struct ofi_memory *ofi = (struct ofi_memory *)memory;

	CLOSE_FID(ofi->registration);
	allowance_return(ofi->pinned_bytes);
	free(ofi);
}

static int register_either_way(const struct provider *provider, struct ofi_memory *memory)
{
	struct channel_memory *range = &memory->base;
	int status = allowance_take(range->length);

	if (status != RPKV_OK)
		return status;
	memory->pinned_bytes = range->length;
	status = provider_register(provider, range->base, range->length, FI_WRITE | FI_READ,
	                           &memory->registration);
	range->writable = status == RPKV_OK;
	/* The source of a write needs no writable pages. */
	if (status == RPKV_UNSUPPORTED)
		status = provider_register(provider, range->base, range->length, FI_WRITE,
		                           &memory->registration);
	if (status == RPKV_OK)
		memory->descriptor = fi_mr_desc(memory->registration);
	return status == RPKV_UNSUPPORTED ? fail_unreachable_buffer() : status;
}

int ofi_memory_open(struct channel *channel, void *base, size_t length,
                    struct channel_memory **memory)
{
	const struct provider *provider = &((struct ofi_link *)channel)->provider;
	struct ofi_memory *opened = malloc(sizeof(*opened));
	int status = RPKV_OK;

	if (opened == NULL)
		return fail_memory();
	*opened = (struct ofi_memory){.base = {.base = base, .length = length, .writable = true}};
	if (provider->info->domain_attr->mr_mode & FI_MR_LOCAL)
		status = register_either_way(provider, opened);
	if (status == RPKV_OK)
		*memory = &opened->base;
	else
		ofi_memory_close(&opened->base);
	return status;
}
