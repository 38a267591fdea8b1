/* Built in place of the other ofi files where libfabric's headers are missing. */
#include "kv/base/error.h"
#include "transport/ofi/ofi.h"

int ofi_find(const struct transport **transport)
{
	*transport = NULL;
	return fail(RPKV_UNSUPPORTED, "this build has no ofi://; install libfabric-dev and build "
	                              "again, or use rdma:// or tcp://");
}
