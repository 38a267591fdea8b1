/* Opening a device through librpma, and refusing by name those on which rdma:// cannot work. */
#include <errno.h>
#include <string.h>

#include "transport/rdma/link.h"

int rdma_resolve(const struct address *address, uint32_t turn, struct ip_address *ip)
{
	const int status = resolve_ip(address, turn, ip);

	if (status == RPKV_OK && ip_is_wildcard(ip))
		return fail(RPKV_INVALID,
		            "rdma:// cannot use the wildcard address %s, since memory is "
		            "registered with one device; name that device's IP address",
		            address->host);
	return status;
}

int rdma_peer_open(const struct found_device *device, struct rpma_peer **peer)
{
	if (device->is_iwarp)
		return fail(RPKV_UNSUPPORTED,
		            "%s is an iWARP device, and " IWARP_LACK
		            "; switch the NIC to RoCE if it can, or use tcp://",
		            device->name);
	library_begin();

	const int result = rpma_peer_new(device->context, peer);

	if (result != 0)
		return fail(RPKV_IO,
		            "cannot open the RDMA device %s: %s; check `rdma link` and the "
		            "kernel's log",
		            device->name, library_reason(result));
	return RPKV_OK;
}

int rdma_fail_to_connect(int result)
{
	return fail(RPKV_IO,
	            "cannot set up an RDMA connection: %s; check the address, "
	            "and the limits on descriptors and locked memory (ulimit -n, -l)",
	            library_reason(result));
}

int rdma_request_open(struct rpma_peer *peer, const struct found_device *device, const char *host,
                      uint16_t port, struct rpma_conn_req **request)
{
	struct rpma_conn_cfg *config = NULL;
	const int status = connection_config(CLIENT_SEND_DEPTH, RECEIVE_SLOTS, &config);
	char port_text[sizeof("65535")];

	if (status != RPKV_OK)
		return status;
	snprintf(port_text, sizeof(port_text), "%u", port);
	library_begin();

	const int result = rpma_conn_req_new(peer, host, port_text, config, request);

	rpma_conn_cfg_delete(&config);
	if (result == 0)
		return RPKV_OK;
	/* With native operations built in, librpma 1.3 asks every device for an extended one. */
	if (library_errno() == EOPNOTSUPP && library_blames("rdma_create_qp"))
		return fail(RPKV_UNSUPPORTED,
		            "this librpma cannot make a queue pair on %s, whose driver lacks the "
		            "extended send operations that librpma 1.3 asks for; use ofi://, or a "
		            "librpma that is built without native flush and atomic write",
		            device->name);
	return rdma_fail_to_connect(result);
}

void rdma_request_close(struct rpma_conn_req **request)
{
	library_lock();
	rpma_conn_req_delete(request);
	library_unlock();
}
