/*
 * Finding the RDMA device that serves an address, without waiting. librpma and libfabric look for a
 * peer in calls that block for seconds if it is silent. Once it has answered here, the kernel
 * knows the way, and theirs return at once.
 */
#ifndef TRANSPORT_CHANNEL_DEVICE_SEARCH_H
#define TRANSPORT_CHANNEL_DEVICE_SEARCH_H

#include "transport/resolve.h"
#include "transport/transport.h"

#define IWARP_LACK "iWARP has no SEND with immediate data, which every message needs"

/* Zeroed, none is under way. */
struct device_search {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	char host[NI_MAXHOST]; /* numeric */
};

/* What a search found. It stays valid for the process's life. */
struct found_device {
	struct ibv_context *context;
	const char *name;
	bool is_iwarp;
};

/* From each of these, RPKV_UNSUPPORTED or RPKV_DENIED means that no device can serve. */

/* For one of this machine's own addresses. */
int device_find_local(const struct ip_address *ip, struct found_device *device);

/* For a peer's. Until the search ends, `link` sleeps on it and on nothing else. */
int device_search_start(struct device_search *search, const struct ip_address *ip,
                        struct link *link);

/* RPKV_AGAIN while the peer has not answered. */
int device_search_poll(struct device_search *search, struct found_device *device);

/* Takes the link out of its epoll set, since the descriptor goes. Takes a zeroed search. */
void device_search_stop(struct device_search *search, struct link *link);

static inline bool device_search_runs(const struct device_search *search)
{
	return search->events != NULL;
}

/*
 * librdmacm opens each device once, for good, and the kernel lets no forked child use that. So the
 * first use is noted, and the check gives a child RPKV_UNSUPPORTED before it has touched anything.
 */
void devices_note_opened(void);
int devices_check_owner(void);

#endif
