/* Exposing regions through libfabric, and the keys that name them. */
#include <stdlib.h>

#include "transport/allowance.h"
#include "transport/ofi/link.h"

/* As sent, at the start of a region_key. */
struct ofi_key {
	uint64_t address;
	uint64_t length;
	uint64_t key;
	uint64_t writable;
};

_Static_assert(sizeof(struct ofi_key) <= sizeof(struct region_key), "a key fits its field");

struct ofi_exposure {
	struct exposure base;
	struct fid_mr *registration;
	struct ofi_key key;
	size_t pinned_bytes;
};

static void region_revoke(struct exposure *exposure)
{
	struct ofi_exposure *exposed = (struct ofi_exposure *)exposure;

	CLOSE_FID(exposed->registration);
	allowance_return(exposed->pinned_bytes);
	free(exposed);
}

static int register_region(const struct provider *provider, const struct region *region,
                           struct ofi_exposure *exposed)
{
	/* A flush is a read. */
	const uint64_t access = FI_REMOTE_READ | (region->writable ? FI_REMOTE_WRITE : 0);
	const size_t pinned_bytes =
		provider->software || region_is_paged_on_demand(region) ? 0 : region->length;
	int status = allowance_take(pinned_bytes);

	if (status != RPKV_OK)
		return status;
	exposed->pinned_bytes = pinned_bytes;
	status = provider_register(provider, region->base, region->length, access,
	                           &exposed->registration);
	if (status != RPKV_OK)
		return status;
	exposed->key.key = fi_mr_key(exposed->registration);
	if (provider->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		exposed->key.address = (uintptr_t)region->base;
	return RPKV_OK;
}

static int region_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	struct ofi_exposure *exposed = malloc(sizeof(*exposed));

	if (exposed == NULL)
		return fail_memory();
	*exposed = (struct ofi_exposure){
		.base.transport = listener->transport,
		.key = {.length = region->length, .writable = region->writable},
	};

	const int status =
		register_region(&((struct ofi_listener *)listener)->provider, region, exposed);

	if (status == RPKV_OK)
		*exposure = &exposed->base;
	else
		region_revoke(&exposed->base);
	return status;
}

static int region_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct ofi_exposure *exposed = (struct ofi_exposure *)exposure;

	(void)link;
	*key = (struct region_key){0};
	memcpy(key->bytes, &exposed->key, sizeof(exposed->key));
	return RPKV_OK;
}

int ofi_window_open(const struct region_key *key, struct channel_window **window)
{
	struct ofi_key decoded;

	memcpy(&decoded, key->bytes, sizeof(decoded));
	if (decoded.length < sizeof(uint64_t) || decoded.writable > 1)
		return fail_malformed_key();

	struct ofi_window *opened = malloc(sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	*opened = (struct ofi_window){
		.base = {.base.length = decoded.length, .writable = decoded.writable != 0},
		.address = decoded.address,
		.key = decoded.key,
	};
	*window = &opened->base;
	return RPKV_OK;
}

void ofi_window_close(struct channel_window *window)
{
	free(window);
}

const struct one_sided ofi_one_sided = {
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
