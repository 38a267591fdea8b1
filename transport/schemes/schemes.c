/* From an address's scheme to its transport. A new transport is listed here. */
#include "kv/base/error.h"
#include "transport/ofi/ofi.h"
#include "transport/rdma/rdma.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

int transport_find(enum scheme scheme, const struct transport **transport)
{
	switch (scheme) {
	case SCHEME_TCP:
	case SCHEME_TLS:
	case SCHEME_REDIS:
	case SCHEME_REDISS:
		*transport = &tcp_transport;
		return RPKV_OK;
	case SCHEME_RDMA:
		*transport = &rdma_transport;
		return RPKV_OK;
	case SCHEME_SHM:
		*transport = &shm_transport;
		return RPKV_OK;
	case SCHEME_OFI:
		return ofi_find(transport);
	case SCHEME_PATH:
		break;
	}
	return fail(RPKV_UNSUPPORTED,
	            "a pool's path is no network address; use tcp://HOST:PORT or rdma://HOST:PORT");
}
