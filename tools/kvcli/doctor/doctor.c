/* Reporting what this machine offers and lacks. */
#include "tools/kvcli/doctor/doctor.h"

#include "kv/base/error.h"
#include "kv/machine/locked.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"

static struct lockable lockable_here(void)
{
	const uint64_t limit = locked_limit();

	return (struct lockable){limit, limit != UINT64_MAX && locked_may_exceed(limit)};
}

int command_doctor(const struct invocation *call)
{
	struct ifaddrs *interfaces = NULL;
	uint64_t pool_bytes = RPKV_DEFAULT_POOL_SIZE;
	char store_failure[ERROR_TEXT_BYTES];

	if (getifaddrs(&interfaces) != 0) {
		error_set_errno("cannot list this machine's IP addresses, so none is reported");
		program_say("%s", rpkv_errmsg());
	}

	const struct doctor doctor = {.root = "", .interfaces = interfaces, .out = stdout};

	program_print_version();

	const int status = doctor_store(&doctor, call->address, &call->store, &pool_bytes);

	snprintf(store_failure, sizeof(store_failure), "%s", rpkv_errmsg());
	doctor_rdma(&doctor);
	doctor_libfabric(&doctor);
	doctor_locked_memory(&doctor, lockable_here(), pool_bytes);
	doctor_persistent_memory(&doctor);
	doctor_cpu(&doctor);
	doctor_pages(&doctor, page_sizes_here());
	doctor_direct_write(&doctor);
	freeifaddrs(interfaces);
	return status == RPKV_OK ? RPKV_OK : fail(status, "%s", store_failure);
}
