/* Choosing a provider for an address, and opening queues and registrations on it. */
#include <stdio.h>
#include <sys/mman.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "transport/allowance.h"
#include "transport/ofi/library.h"
#include "transport/resolve.h"

static int query(const char *name, const char *host, const char *port, uint64_t flags,
                 struct fi_info **info)
{
	struct fi_info *hints = libfabric.dupinfo(NULL);

	if (hints == NULL)
		return -FI_ENOMEM;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->tx_attr->msg_order = FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW | FI_ORDER_SAS;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->cq_data_size = sizeof(uint32_t);
	/* A server's threads share the listener's domain. */
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->fabric_attr->prov_name = strdup(name);

	const int result = hints->fabric_attr->prov_name == NULL
	                           ? -FI_ENOMEM
	                           : libfabric.getinfo(API_VERSION, host, port, flags, hints, info);

	libfabric.freeinfo(hints);
	return result;
}

/* verbs where a device that it can use serves the address, and otherwise tcp. */
static int choose(const struct ip_address *ip, const char *host, const struct found_device *device,
                  bool listening, struct provider *provider)
{
	const uint64_t flags = FI_NUMERICHOST | (listening ? FI_SOURCE : 0);
	char port[NI_MAXSERV];

	/* verbs binds as it looks, so a port in use would pass for a missing device. */
	snprintf(port, sizeof(port), "%u", listening ? 0U : ip_port(ip));
	provider->software = device == NULL || device->is_iwarp ||
	                     query("verbs", host, port, flags, &provider->info) != 0;

	const int result =
		provider->software ? query("tcp", host, port, flags, &provider->info) : 0;

	if (result == -FI_ENODATA && device != NULL && device->is_iwarp)
		return fail(RPKV_UNSUPPORTED,
		            "%s is an iWARP device, and " IWARP_LACK
		            "; let FI_PROVIDER allow tcp, or switch the NIC to RoCE if it can",
		            device->name);
	if (result != 0)
		return fail(result == -FI_ENODATA ? RPKV_UNSUPPORTED : RPKV_IO,
		            "neither libfabric's verbs nor its tcp provider serves %s (%s); check "
		            "the address and FI_PROVIDER",
		            host, libfabric_reason(result));
	if (listening)
		ip_set_port(provider->info->src_addr, ip_port(ip));
	return RPKV_OK;
}

int provider_open(const struct ip_address *ip, const struct found_device *device, bool listening,
                  struct provider *provider)
{
	char host[NI_MAXHOST];
	int status = ip_spell(ip, host);

	*provider = (struct provider){0};
	if (status == RPKV_OK)
		status = choose(ip, host, device, listening, provider);
	if (status != RPKV_OK)
		return status;

	int result = libfabric.fabric(provider->info->fabric_attr, &provider->fabric, NULL);

	if (result == 0)
		result = fi_domain(provider->fabric, provider->info, &provider->domain, NULL);
	if (result == 0)
		return RPKV_OK;
	provider_close(provider);
	return fail(RPKV_IO,
	            "cannot open libfabric's provider for %s: %s; FI_LOG_LEVEL=warn says more",
	            host, libfabric_reason(result));
}

void provider_close(struct provider *provider)
{
	CLOSE_FID(provider->domain);
	CLOSE_FID(provider->fabric);
	libfabric.freeinfo(provider->info);
	*provider = (struct provider){0};
}

int provider_open_events(const struct provider *provider, struct fid_eq **events, int *fd)
{
	struct fi_eq_attr attributes = {.wait_obj = FI_WAIT_FD};
	const int result = fi_eq_open(provider->fabric, &attributes, events, NULL);

	return result != 0 ? result : fi_control(&(*events)->fid, FI_GETWAIT, fd);
}

int provider_open_completions(const struct provider *provider, size_t depth,
                              struct fid_cq **completions, int *fd)
{
	struct fi_cq_attr attributes = {
		.size = depth, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
	const int result = fi_cq_open(provider->domain, &attributes, completions, NULL);

	return result != 0 ? result : fi_control(&(*completions)->fid, FI_GETWAIT, fd);
}

int provider_register(const struct provider *provider, void *base, size_t length, uint64_t access,
                      struct fid_mr **registration)
{
	const struct fi_domain_attr *domain = provider->info->domain_attr;
	uint64_t key = 0;

	/* Where the key is ours to choose, a random one is neither guessed nor used again. */
	if (!(domain->mr_mode & FI_MR_PROV_KEY))
		random_fill(&key, min_u64(domain->mr_key_size, sizeof(key)));

	const int result =
		fi_mr_reg(provider->domain, base, length, access, 0, key, 0, registration, NULL);

	if (result == 0)
		return RPKV_OK;
	*registration = NULL;
	/* EPERM is what a limit of 0 gives. */
	if (result == -FI_ENOMEM || result == -FI_EPERM || result == -FI_EAGAIN)
		return fail(RPKV_BUSY, "no locked memory is left to register %zu bytes; %s", length,
		            LOCKED_MEMORY_REMEDY);
	if (result == -FI_EOPNOTSUPP || result == -FI_EFAULT)
		return fail(RPKV_UNSUPPORTED,
		            "libfabric cannot reach this memory (%s); one-sided access needs "
		            "device DAX, tmpfs, or fsdax with FI_VERBS_USE_ODP=1",
		            libfabric_reason(result));
	return fail(RPKV_IO,
	            "cannot register %zu bytes with libfabric: %s; FI_LOG_LEVEL=warn says more",
	            length, libfabric_reason(result));
}

int local_memory_open(const struct provider *provider, size_t length, uint64_t access,
                      struct local_memory *memory)
{
	void *bytes =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return fail_memory();
	*memory = (struct local_memory){.bytes = bytes, .length = length};
	if (!(provider->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return RPKV_OK;
	/* On older kernels, copy-on-write after a fork would leave the NIC the child's pages. */
	madvise(bytes, length, MADV_DONTFORK);

	const int status =
		provider_register(provider, bytes, length, access, &memory->registration);

	if (status == RPKV_OK)
		memory->descriptor = fi_mr_desc(memory->registration);
	else
		local_memory_close(memory);
	return status;
}

void local_memory_close(struct local_memory *memory)
{
	CLOSE_FID(memory->registration);
	if (memory->bytes != NULL)
		munmap(memory->bytes, memory->length);
	*memory = (struct local_memory){0};
}
