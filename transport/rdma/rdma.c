#include "transport/rdma/rdma.h"

#include "transport/rdma/link.h"

static int open_listener(const struct address *address, struct gate *gate,
                         struct listener **listener)
{
	const int status = rdma_listener_open(address, gate, listener);

	if (status == RPKV_OK)
		(*listener)->transport = &rdma_transport;
	return status;
}

static int connect_link(const struct address *address, const struct secret *secret,
                        uint32_t attempt, struct link **link)
{
	return rdma_link_connect(&rdma_transport, address, secret, attempt, link);
}

const struct transport rdma_transport = {
	.polls_memory = true,
	.one_sided = &rdma_one_sided,
	.listen = open_listener,
	.accept = rdma_listener_accept,
	.stop = rdma_listener_stop,
	.connect = connect_link,
	.establish = rdma_link_establish,
	.send = stream_send,
	.receive = stream_receive,
	.arm = channel_has_news,
	.woken = rdma_link_woken,
	.keepalive = channel_keepalive,
	.close = rdma_link_close,
};
