/* libfabric's rough edges: loading it, choosing a provider and registering memory. */
#ifndef TRANSPORT_OFI_LIBRARY_H
#define TRANSPORT_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "transport/channel/device_search.h"

#define API_VERSION FI_VERSION(1, 9)

/* The functions that we call by name. The rest of libfabric is inline, over tables of pointers. */
struct libfabric {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};

extern struct libfabric libfabric;

int libfabric_load(void);

/* For a call's result or an entry's error, of either sign. */
const char *libfabric_reason(ssize_t result);

/* Takes NULL. */
#define CLOSE_FID(object) ((object) != NULL ? (void)fi_close(&(object)->fid) : (void)0)

/* The provider that serves an address, and a protection domain on it. */
struct provider {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool software; /* the peer's CPU carries out one-sided requests, as it polls */
};

/* Loopback and wildcard addresses always take the tcp provider. */
static inline bool may_use_verbs(const struct ip_address *ip)
{
	return !ip_is_loopback(ip) && !ip_is_wildcard(ip);
}

/* `device` is the one that serves the IP address, or NULL if none does. */
int provider_open(const struct ip_address *ip, const struct found_device *device, bool listening,
                  struct provider *provider);
void provider_close(struct provider *provider);

/* Both kinds of queue can be slept on, by a descriptor. These return libfabric's result. */
int provider_open_events(const struct provider *provider, struct fid_eq **events, int *fd);
int provider_open_completions(const struct provider *provider, size_t depth,
                              struct fid_cq **completions, int *fd);

/* RPKV_BUSY: no locked memory is left. RPKV_UNSUPPORTED: never for this memory. */
int provider_register(const struct provider *provider, void *base, size_t length, uint64_t access,
                      struct fid_mr **registration);

/* Pages of our own, registered if the provider wants that. Zeroed, it holds none. */
struct local_memory {
	uint8_t *bytes;
	size_t length;
	struct fid_mr *registration;
	void *descriptor;
};

int local_memory_open(const struct provider *provider, size_t length, uint64_t access,
                      struct local_memory *memory);
void local_memory_close(struct local_memory *memory);

#endif
