/*
 * Exposing regions through libfabric, and the keys that name them.
 *
 * The tcp provider checks a key once, as a write begins, and then keeps the pointer. So it is given
 * an alias: a second mapping of the region, which revoking replaces with scrap pages. Those stay
 * until no write can still be under way. They are mapped in advance, since revoking cannot fail.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/wait.h"
#include "transport/allowance.h"
#include "transport/ofi_link.h"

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
	uint8_t *alias; /* NULL: there is none */
	uint8_t *scrap; /* until it takes the alias's place */
	size_t alias_length;
	size_t pinned_bytes;
	/* The exposer until it revokes, and the link that may write the alias. */
	atomic_int holders;
	struct fid_ep *writer; /* that link's, until it closes; under writers_lock */

	/* These belong to that link. */
	uint64_t quiet_at_arrival; /* 0 until it sees the revocation */
	struct ofi_exposure *next;
};

static struct lock writers_lock;

static void release(struct ofi_exposure *exposed)
{
	if (atomic_fetch_sub(&exposed->holders, 1) > 1)
		return;
	if (exposed->alias != NULL)
		munmap(exposed->alias, exposed->alias_length);
	if (exposed->scrap != NULL)
		munmap(exposed->scrap, exposed->alias_length);
	allowance_return(exposed->pinned_bytes);
	free(exposed);
}

static int map_alias(struct ofi_exposure *exposed, uint8_t **base)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const size_t lead = (uintptr_t)*base % page;
	const size_t length = align_up(lead + exposed->key.length, page);
	void *alias = mremap(*base - lead, 0, length, MREMAP_MAYMOVE);

	if (alias == MAP_FAILED)
		return fail(errno == ENOMEM ? RPKV_BUSY : RPKV_UNSUPPORTED,
		            "cannot map a part of the pool again (%s), which libfabric's tcp "
		            "provider needs for one-sided writes; use method gpspm, or the address "
		            "of an RDMA device",
		            strerror(errno));
	exposed->alias = alias;
	exposed->alias_length = length;
	*base = exposed->alias + lead;

	void *scrap = mmap(NULL, length, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (scrap == MAP_FAILED)
		return fail(RPKV_BUSY, "no memory is left for one-sided writes; free some");
	exposed->scrap = scrap;
	return RPKV_OK;
}

static int register_region(const struct provider *provider, const struct region *region,
                           struct ofi_exposure *exposed)
{
	/* A flush is a read. */
	const uint64_t access = FI_REMOTE_READ | (region->writable ? FI_REMOTE_WRITE : 0);
	uint8_t *base = region->base;
	int status = RPKV_OK;

	if (region->writable && provider->software)
		status = map_alias(exposed, &base);
	else if (region->writable && libfabric.may_cache_registrations)
		status = fail(RPKV_UNSUPPORTED,
		              "this program loaded libfabric itself, whose cache would keep "
		              "revoked leases writable; start it with FI_MR_CACHE_MAX_COUNT=0");
	if (status == RPKV_OK && !provider->software &&
	    (status = allowance_take(region->length)) == RPKV_OK)
		exposed->pinned_bytes = region->length;
	if (status == RPKV_OK)
		status = provider_register(provider, base, region->length, access,
		                           &exposed->registration);
	if (status != RPKV_OK)
		return status;
	exposed->key.key = fi_mr_key(exposed->registration);
	if (provider->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		exposed->key.address = (uintptr_t)base;
	return RPKV_OK;
}

static int region_expose(struct listener *listener, const struct region *region,
                         struct exposure **exposure)
{
	struct ofi_exposure *exposed = malloc(sizeof(*exposed));

	if (exposed == NULL)
		return fail_memory();
	*exposed = (struct ofi_exposure){
		.base.transport = &ofi_transport,
		.key = {.length = region->length, .writable = region->writable},
		.holders = 1,
	};

	const int status =
		register_region(&((struct ofi_listener *)listener)->provider, region, exposed);

	if (status == RPKV_OK)
		*exposure = &exposed->base;
	else
		release(exposed);
	return status;
}

/*
 * A message ends the writes before it. No more than RECEIVE_SLOTS can be waiting when we see the
 * revocation, so the next after those came later than it.
 */
static bool is_quiet(const struct ofi_link *ofi, struct ofi_exposure *exposed)
{
	if (exposed->quiet_at_arrival == 0 && atomic_load(&exposed->holders) == 1)
		exposed->quiet_at_arrival = ofi->arrivals + RECEIVE_SLOTS + 1;
	return exposed->quiet_at_arrival != 0 && ofi->arrivals >= exposed->quiet_at_arrival;
}

static void release_aliases(struct ofi_link *ofi, bool all)
{
	for (struct ofi_exposure **entry = &ofi->aliased; *entry != NULL;) {
		struct ofi_exposure *exposed = *entry;

		if (all || is_quiet(ofi, exposed)) {
			*entry = exposed->next;
			release(exposed);
		} else {
			entry = &exposed->next;
		}
	}
}

void ofi_close_endpoint(struct ofi_link *ofi)
{
	lock_acquire(&writers_lock);
	if (ofi->channel.connected)
		fi_shutdown(ofi->endpoint, 0);
	CLOSE_FID(ofi->endpoint);
	for (struct ofi_exposure *exposed = ofi->aliased; exposed != NULL; exposed = exposed->next)
		exposed->writer = NULL;
	lock_release(&writers_lock);
	release_aliases(ofi, true);
}

static int region_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	struct ofi_link *ofi = (struct ofi_link *)link;
	struct ofi_exposure *exposed = (struct ofi_exposure *)exposure;

	if (exposed->alias != NULL && atomic_load(&exposed->holders) == 1) {
		release_aliases(ofi, false);
		atomic_fetch_add(&exposed->holders, 1);
		exposed->writer = ofi->endpoint;
		exposed->next = ofi->aliased;
		ofi->aliased = exposed;
	}
	*key = (struct region_key){0};
	memcpy(key->bytes, &exposed->key, sizeof(exposed->key));
	return RPKV_OK;
}

/* Otherwise a late write would damage the segment's next records. */
static void stop_late_writes(struct ofi_exposure *exposed)
{
	if (mremap(exposed->scrap, exposed->alias_length, exposed->alias_length,
	           MREMAP_MAYMOVE | MREMAP_FIXED, exposed->alias) != MAP_FAILED) {
		exposed->scrap = NULL;
		return;
	}
	/* The process is at its limit of mappings, so it costs the writer its connection. */
	lock_acquire(&writers_lock);
	if (exposed->writer != NULL)
		fi_shutdown(exposed->writer, 0);
	lock_release(&writers_lock);
}

static void region_revoke(struct exposure *exposure)
{
	struct ofi_exposure *exposed = (struct ofi_exposure *)exposure;

	CLOSE_FID(exposed->registration);
	if (exposed->alias != NULL)
		stop_late_writes(exposed);
	release(exposed);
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
	.attach = access_attach,
	.detach = access_detach,
	.write = access_write,
	.flush = access_flush,
	.post = access_post,
	.read = access_read,
	.completed = access_completed,
};
