#include "transport/ofi/ofi.h"

#include "transport/ofi/link.h"

static const struct transport ofi_transport;

static int open_listener(const struct address *address, struct gate *gate,
                         struct listener **listener)
{
	const int status = ofi_listen(address, gate, listener);

	if (status == RPKV_OK)
		(*listener)->transport = &ofi_transport;
	return status;
}

static int connect_link(const struct address *address, const struct secret *secret,
                        uint32_t attempt, struct link **link)
{
	return ofi_link_connect(&ofi_transport, address, secret, attempt, link);
}

static const struct transport ofi_transport = {
	.one_sided = &ofi_one_sided,
	.listen = open_listener,
	.accept = ofi_accept,
	.stop = ofi_stop,
	.connect = connect_link,
	.establish = ofi_link_establish,
	.send = stream_send,
	.receive = stream_receive,
	.arm = ofi_link_arm,
	.woken = ofi_link_woken,
	.keepalive = channel_keepalive,
	.close = ofi_link_close,
};

int ofi_find(const struct transport **transport)
{
	*transport = &ofi_transport;
	return libfabric_load();
}
