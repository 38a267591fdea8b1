/* The state that the files of rdma:// share. */
#ifndef TRANSPORT_RDMA_LINK_H
#define TRANSPORT_RDMA_LINK_H

#include <stdatomic.h>

#include "transport/channel/channel.h"
#include "transport/rdma/library.h"

struct rdma_link {
	struct channel channel;
	struct rpma_peer *peer;
	bool is_client; /* then the peer is its own; a server's links share the listener's */
	struct rpma_conn *connection;
	struct rpma_cq *completions;
	struct pinned messages;
	struct pinned staging;

	/* A client's, until its peer is found. */
	struct device_search search;
	uint16_t port;
	struct secret secret;

	struct operation operations[];
};

struct rdma_window {
	struct channel_window base;
	struct rpma_mr_remote *remote;
	enum rpma_flush_type flush_type;
};

struct rdma_memory {
	struct channel_memory base;
	struct rpma_mr_local *registration;
};

struct rdma_listener {
	struct listener base; /* its fd is an epoll set of the two below */
	int request_fd;
	int timer_fd;
	struct gate *gate;
	struct rpma_peer *peer;
	struct rpma_ep *endpoint;
	struct rpma_conn_cfg *config;
	uint64_t rejections_paid_ns; /* when the rejections so far will be within the rate */
	bool paused;
	atomic_bool flushes_natively; /* learnt from the first exposure that shows it */
};

/* link.c */

/* These are the transport's own calls; see transport.h. */
int rdma_link_connect(const struct transport *transport, const struct address *address,
                      const struct secret *secret, uint32_t attempt, struct link **link);
int rdma_link_establish(struct link *link);
void rdma_link_woken(struct link *link);
void rdma_link_close(struct link *link);

/* A server's link. Consumes the request, also when it fails. */
int rdma_link_accept(const struct transport *transport, struct rpma_peer *peer,
                     struct rpma_conn_req **request, const struct rpma_conn_private_data *hello,
                     struct link **link);

/* device.c */

int rdma_resolve(const struct address *address, uint32_t turn, struct ip_address *ip);

/* A protection domain. RPKV_UNSUPPORTED for an iWARP device. */
int rdma_peer_open(const struct found_device *device, struct rpma_peer **peer);

/* A client's queue pair, not yet connected. RPKV_UNSUPPORTED if the device can never have one. */
int rdma_request_open(struct rpma_peer *peer, const struct found_device *device, const char *host,
                      uint16_t port, struct rpma_conn_req **request);
void rdma_request_close(struct rpma_conn_req **request);

int rdma_fail_to_connect(int result);

/* listener.c */

int rdma_listener_open(const struct address *address, struct gate *gate,
                       struct listener **listener);
int rdma_listener_accept(struct listener *listener, struct link **link);
void rdma_listener_stop(struct listener *listener);

/* driver.c */

extern const struct channel_driver rdma_driver;

/* Fails the link unless librpma's `result` is 0. */
void rdma_check(struct rdma_link *rdma, int result);

/* memory.c */

int rdma_memory_open(struct channel *channel, void *base, size_t length,
                     struct channel_memory **memory);
void rdma_memory_close(struct channel_memory *memory);

/* region.c */

extern const struct one_sided rdma_one_sided;

int rdma_window_open(const struct region_key *key, struct channel_window **window);
void rdma_window_close(struct channel_window *window);

#endif
