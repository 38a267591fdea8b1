/* Drives both ends of the transport that argv[1], a listen address, names. */
#include "tests/transport/fixture.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/channel/device_search.h"

static bool uses_rdma_device(void)
{
	struct found_device device;
	struct ip_address ip;

	if (listen_address.scheme != SCHEME_OFI)
		return listen_address.scheme == SCHEME_RDMA;
	return resolve_ip(&listen_address, 0, &ip) == RPKV_OK && !ip_is_loopback(&ip) &&
	       device_find_local(&ip, &device) == RPKV_OK;
}

static int run_suites(void)
{
	int failed = run_admission_cases();

	failed += run_stream_cases();
	if (listen_address.scheme == SCHEME_TCP)
		failed += run_tcp_cases();
	if (listen_address.scheme == SCHEME_SHM)
		failed += run_shm_cases();
	if (one_sided != NULL)
		failed += run_one_sided_cases();
	if (one_sided != NULL && !one_sided->shares_mappings)
		failed += run_memory_cases();
	if (uses_rdma_device())
		failed += run_device_cases();
	if (listen_address.scheme == SCHEME_RDMA)
		failed += run_rdma_cases() + run_librpma_cases();
	if (listen_address.scheme == SCHEME_OFI)
		failed += run_ofi_cases();
	return failed;
}

/*
 * Holds the suite to Debian's default limit on locked memory, which root heeds only without this
 * capability. It comes first, as an RDMA device refuses a process whose credentials have changed.
 */
static bool limit_locked_memory(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) != 0)
		return false;
	sets[0].effective &= ~(1U << CAP_IPC_LOCK);
	return syscall(SYS_capset, &header, sets) == 0 &&
	       setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0;
}

int main(int argc, char **argv)
{
	uint64_t random = SEED;
	const int parsed = parse_address(argc > 1 ? argv[1] : "tcp://127.0.0.1:0", &listen_address);
	const bool may_pin =
		listen_address.scheme == SCHEME_RDMA || listen_address.scheme == SCHEME_OFI;
	const bool limited = may_pin && limit_locked_memory();

	if (parsed != RPKV_OK || transport_find(listen_address.scheme, &transport) != RPKV_OK) {
		print_error("%s\n", rpkv_errmsg());
		return EXIT_FAILURE;
	}
	if (!limited && uses_rdma_device()) {
		print_error("cannot set the limit on locked memory to 8 MiB; see ulimit -l\n");
		return EXIT_FAILURE;
	}
	one_sided = transport->one_sided;
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(next_random(&random) >> 32);
	return run_suites() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
