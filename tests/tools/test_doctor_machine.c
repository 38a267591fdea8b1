/* The doctor's report on machines that are made up, as trees of files under a scratch root. */
#include "tests/tools/machine.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/bytes.h"

#define MLX5 "sys/class/infiniband/mlx5_0/"
#define NVDIMM_DAX "sys/devices/ndbus0/region0/dax0.0"

static void bare_machine_lacks_everything(void **state)
{
	struct machine *machine = *state;

	doctor_rdma(&machine->doctor);
	doctor_libfabric(&machine->doctor);
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "no RDMA device");
	expect(machine, 1, "install ibverbs-providers");
	expect(machine, 1, "install libfabric1");
	expect(machine, 1, "no DAX device");
	expect_lacks(machine, 4);
	expect(machine, 0, "\n  ok ");
}

static void roce_port_gives_its_own_addresses_once(void **state)
{
	struct machine *machine = *state;

	add_file(machine, MLX5 "ports/1/state", "4: ACTIVE\n");
	add_file(machine, MLX5 "ports/1/link_layer", "Ethernet\n");
	add_file(machine, MLX5 "ports/1/gid_attrs/ndevs/0", "eth1\n");
	add_file(machine, MLX5 "ports/1/gid_attrs/ndevs/1", "eth1\n");
	add_file(machine, MLX5 "ports/1/gid_attrs/ndevs/2", "");
	add_file(machine, MLX5 "ports/1/gid_attrs/ndevs/3", "eth1.7\n");
	add_file(machine, MLX5 "device/net/eth1/dev_port", "0\n");
	add_link(machine, MLX5 "device/driver", "sys/bus/pci/drivers/mlx5_core");
	add_file(machine, "sys/class/infiniband_verbs/abi_version", "6\n");
	add_file(machine, "sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_1\n");
	add_file(machine, "sys/class/infiniband_verbs/uverbs1/ibdev", "mlx5_0\n");
	add_file(machine, "dev/infiniband/uverbs1", "");
	add_file(machine, "dev/infiniband/rdma_cm", "");
	add_file(machine, "etc/libibverbs.d/mlx5.driver", "driver mlx5\n");
	add_address(machine, "eth1", "192.0.2.1");
	add_address(machine, "eth1:a", "192.0.2.2");
	add_address(machine, "eth1", "2001:db8::1");
	add_address(machine, "eth1", "fe80::1");
	add_address(machine, "eth1.7", "198.51.100.1");
	add_address(machine, "eth10", "203.0.113.1");
	doctor_rdma(&machine->doctor);
	expect(machine, 1, "mlx5_0 port 1 is ACTIVE: Ethernet, driver mlx5_core\n");
	expect(machine, 1, "rdma://192.0.2.1 on eth1\n");
	expect(machine, 1, "rdma://192.0.2.2 on eth1\n");
	expect(machine, 1, "rdma://[2001:db8::1] on eth1\n");
	expect(machine, 1, "rdma://198.51.100.1 on eth1.7\n");
	expect(machine, 4, "rdma://");
	expect(machine, 1, "uverbs1 is accessible");
	expect(machine, 1, "verbs providers: mlx5\n");
	expect_lacks(machine, 0);
}

static void each_infiniband_port_has_its_own_lacks(void **state)
{
	struct machine *machine = *state;

	add_file(machine, MLX5 "ports/1/state", "2: INIT\n");
	add_file(machine, MLX5 "ports/1/link_layer", "InfiniBand\n");
	add_file(machine, MLX5 "ports/2/state", "4: ACTIVE\n");
	add_file(machine, MLX5 "ports/2/link_layer", "InfiniBand\n");
	add_file(machine, MLX5 "device/net/ib1/dev_port", "1\n");
	doctor_rdma(&machine->doctor);
	expect(machine, 1, "lack    mlx5_0 port 1 is INIT");
	expect(machine, 1, "opensm");
	expect(machine, 1, "port 1 has no network interface");
	expect(machine, 1, "modprobe ib_ipoib");
	expect(machine, 1, "ip address add ADDRESS/PREFIX dev ib1\n");
	expect(machine, 1, "modprobe ib_uverbs");
	expect(machine, 1, "modprobe rdma_ucm");
	expect_lacks(machine, 6);
}

static void add_dax(const struct machine *machine, const char *folder, const char *size)
{
	add_file(machine, joined(folder, "size"), size);
	add_link(machine, joined("sys/bus/dax/devices", strrchr(folder, '/') + 1), folder);
}

static void dax_devices_are_told_apart(void **state)
{
	struct machine *machine = *state;

	add_dax(machine, NVDIMM_DAX, "135289372672\n");
	add_file(machine, "dev/dax0.0", "");
	add_dax(machine, "sys/devices/ndbus0/region0/dax0.1", "0\n");
	add_dax(machine, "sys/devices/cxl/dax1.0", "1610612736\n");
	add_dax(machine, "sys/devices/cxl/dax2.0", "1073741824\n");
	add_link(machine, "sys/devices/cxl/dax2.0/driver", "sys/bus/dax/drivers/kmem");
	add_dax(machine, "sys/devices/cxl/dax3.0", "many\n");
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "ok      /dev/dax0.0: device DAX of 126 GiB, in an NVDIMM region");
	expect(machine, 0, "dax0.1");
	expect(machine, 1, "lack    /dev/dax1.0: device DAX of 1.5 GiB, but volatile");
	expect(machine, 1, "there is no /dev/dax1.0");
	expect(machine, 1, "--mode=devdax dax2.0");
	expect(machine, 1, "/dev/dax3.0 does not tell its size");
	expect_lacks(machine, 4);
}

static void regions_name_their_persistence_domains(void **state)
{
	struct machine *machine = *state;

	add_dax(machine, NVDIMM_DAX, "135289372672\n");
	add_file(machine, "dev/dax0.0", "");
	add_file(machine, "sys/bus/nd/devices/region0/persistence_domain", "memory_controller\n");
	add_file(machine, "sys/bus/nd/devices/region1/persistence_domain", "cpu_cache\n");
	add_file(machine, "sys/bus/nd/devices/region2/persistence_domain", "\n");
	add_file(machine, "sys/bus/nd/devices/nmem0/state", "active\n");
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "region0: the persistence domain is memory_controller");
	expect(machine, 1, "region1: the persistence domain is cpu_cache");
	expect(machine, 1, "region2 names no known persistence domain");
	expect_lacks(machine, 1);
}

#define NVDIMM_BUS "sys/devices/ndbus0/"

/* Adds a region of two NVDIMMs, or of none. */
static void add_region(const struct machine *machine, const char *name, const char *first,
                       const char *second)
{
	const char *folder = joined(NVDIMM_BUS, name);

	add_file(machine, joined(folder, "mappings"), first != NULL ? "2\n" : "0\n");
	if (first != NULL) {
		add_file(machine, joined(folder, "mapping0"), first);
		add_file(machine, joined(folder, "mapping1"), second);
	}
	add_link(machine, joined("sys/bus/nd/devices", name), folder);
}

static enum shutdown_counter counter_of(const struct machine *machine, const char *device)
{
	add_file(machine, joined(device, "dev"), "259:0\n");
	return shutdown_counter_of_device(joined(machine->root, device));
}

static void every_nvdimm_of_a_region_must_count_shutdowns(void **state)
{
	struct machine *machine = *state;

	add_file(machine, NVDIMM_BUS "nmem0/nfit/dirty_shutdown", "0\n");
	add_file(machine, NVDIMM_BUS "nmem1/nfit/dirty_shutdown", "3\n");
	add_file(machine, NVDIMM_BUS "nmem2/nfit/id", "8680-56341200\n");
	add_region(machine, "region0", "nmem0,0,1024,0\n", "nmem1,0,1024,1\n");
	add_region(machine, "region1", "nmem2,0,1024,0\n", "nmem1,0,1024,1\n");
	add_region(machine, "region2", NULL, NULL);
	add_region(machine, "region3", "nmem0,0,1024,0\n", "");
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "ok      region0 counts unsafe shutdowns");
	expect(machine, 1, "region1 has no unsafe-shutdown counter");
	expect(machine, 1, "region2 has no unsafe-shutdown counter");
	expect(machine, 1, "region3 does not tell whether it counts");

	add_file(machine, NVDIMM_BUS "region0/pfn0.0/block/pmem0/pmem0p1/partition", "1\n");
	assert_int_equal(counter_of(machine, NVDIMM_DAX), SHUTDOWN_COUNTER_PRESENT);
	assert_int_equal(counter_of(machine, NVDIMM_BUS "region0/pfn0.0/block/pmem0"),
	                 SHUTDOWN_COUNTER_PRESENT);
	assert_int_equal(counter_of(machine, NVDIMM_BUS "region0/pfn0.0/block/pmem0/pmem0p1"),
	                 SHUTDOWN_COUNTER_ABSENT);
	assert_int_equal(counter_of(machine, NVDIMM_BUS "region1/dax1.0"), SHUTDOWN_COUNTER_ABSENT);
	assert_int_equal(counter_of(machine, "sys/devices/cxl/region0/dax2.0"),
	                 SHUTDOWN_COUNTER_ABSENT);
}

static void other_page_sizes_are_named_with_their_remedies(void **state)
{
	struct machine *machine = *state;

	doctor_pages(&machine->doctor, (struct page_sizes){4 * KIB, 4 * KIB});
	expect(machine, 1, "ok      its pages are of 4 KiB");
	doctor_pages(&machine->doctor, (struct page_sizes){16 * KIB, 4 * KIB});
	expect(machine, 1, "this kernel has pages of 16 KiB");
	expect(machine, 1, "remedy  boot a kernel with 4 KiB pages");
	doctor_pages(&machine->doctor, (struct page_sizes){4 * KIB, 64 * KIB});
	expect(machine, 1, "libpmemobj lays a pool out in pages of 64 KiB");
	expect(machine, 1, "remedy  keep the pool on an x86-64 machine");
	expect_lacks(machine, 2);
}

static void only_dax_mounts_are_fsdax(void **state)
{
	struct machine *machine = *state;

	add_file(machine, "proc/self/mounts",
	         "/dev/sda1 /dax ext4 rw,relatime 0 0\n"
	         "/dev/pmem0 /old ext4 rw,dax 0 0\n"
	         "/dev/pmem1 /mnt/my\\040pmem xfs rw,dax=always,noquota 0 0\n"
	         "/dev/pmem2 /some ext4 rw,dax=inode 0 0\n"
	         "/dev/pmem3 /none ext4 rw,dax=never 0 0\n");
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "/old: fsdax, ext4 on /dev/pmem0\n");
	expect(machine, 1, "/mnt/my pmem: fsdax, xfs on /dev/pmem1\n");
	expect(machine, 1, "/dev/pmem2, for files with the DAX attribute\n");
	expect(machine, 3, "fsdax");
	expect_lacks(machine, 0);
}

static void the_machines_text_stays_data(void **state)
{
	struct machine *machine = *state;

	add_file(machine, "sys/class/infiniband/a\nb/ports/1/state", "4: \x1b[2J%s\xff\n");
	add_file(machine, "proc/self/mounts", "/dev/pmem0 /c\\012d ext4 dax 0 0\n");
	doctor_rdma(&machine->doctor);
	doctor_persistent_memory(&machine->doctor);
	expect(machine, 1, "a\\nb port 1 is \\x1b[2J%s\\xff");
	expect(machine, 1, "/c\\nd: fsdax");
	expect(machine, 0, "\x1b");
}

static void libfabric_is_found_through_the_loaders_cache(void **state)
{
	static const char cache[] = "libfabric.so.1\0/gone/libfabric.so.1\0/opt/libfabric.so.10\0"
				    "/opt/libfabric.so.1";
	struct machine *machine = *state;

	add_bytes(machine, "etc/ld.so.cache", cache, sizeof(cache));
	add_file(machine, "opt/libfabric.so.10", "");
	add_file(machine, "opt/libfabric.so.1", "");
	doctor_libfabric(&machine->doctor);
	expect(machine, 1, "ok      /opt/libfabric.so.1, for ofi://");
	expect_lacks(machine, 0);
}

static void the_best_flush_instruction_is_named(void **state)
{
	struct machine *machine = *state;

	unsetenv("PMEM_NO_FLUSH");
	add_file(machine, "proc/cpuinfo", "vendor_id\t: GenuineIntel\nflags\t: clflush clwb sse\n");
	doctor_cpu(&machine->doctor);
	doctor_direct_write(&machine->doctor);
	expect(machine, 1, "instruction is clwb\n");
	expect(machine, 1, "this CPU is Intel's: DDIO must be off");
	expect_lacks(machine, 0);

	add_file(machine, "proc/cpuinfo", "vendor_id\t: AuthenticAMD\nflags\t: clflush sse\n");
	setenv("PMEM_NO_FLUSH", "1", 1);
	doctor_cpu(&machine->doctor);
	unsetenv("PMEM_NO_FLUSH");
	doctor_direct_write(&machine->doctor);
	expect(machine, 1, "instruction is clflush,");
	expect(machine, 1, "for this CPU, ask the vendor");
	expect(machine, 1, "unset PMEM_NO_FLUSH");
}

static void locked_memory_is_weighed_against_the_pool(void **state)
{
	struct machine *machine = *state;
	const uint64_t pool_bytes = 1024 * MIB;

	doctor_locked_memory(&machine->doctor, (struct lockable){UINT64_MAX, false}, pool_bytes);
	doctor_locked_memory(&machine->doctor, (struct lockable){8 * MIB, true}, pool_bytes);
	doctor_locked_memory(&machine->doctor, (struct lockable){3072 * MIB, false}, pool_bytes);
	expect_lacks(machine, 0);
	doctor_locked_memory(&machine->doctor, (struct lockable){512 * MIB, false}, pool_bytes);
	expect(machine, 1, "so gets go by messages");
	doctor_locked_memory(&machine->doctor, (struct lockable){511 * MIB, false}, pool_bytes);
	expect(machine, 1, "so gets and some writes go by messages");
	expect(machine, 3, "1 GiB takes up to 512 MiB for one-sided writes, and over 2.5 GiB");
	expect_lacks(machine, 2);
}

#define MACHINE_TEST(name) cmocka_unit_test_setup_teardown(name, make_machine, remove_machine)

int main(void)
{
	const struct CMUnitTest tests[] = {
		MACHINE_TEST(bare_machine_lacks_everything),
		MACHINE_TEST(roce_port_gives_its_own_addresses_once),
		MACHINE_TEST(each_infiniband_port_has_its_own_lacks),
		MACHINE_TEST(dax_devices_are_told_apart),
		MACHINE_TEST(regions_name_their_persistence_domains),
		MACHINE_TEST(every_nvdimm_of_a_region_must_count_shutdowns),
		MACHINE_TEST(other_page_sizes_are_named_with_their_remedies),
		MACHINE_TEST(only_dax_mounts_are_fsdax),
		MACHINE_TEST(the_machines_text_stays_data),
		MACHINE_TEST(libfabric_is_found_through_the_loaders_cache),
		MACHINE_TEST(the_best_flush_instruction_is_named),
		MACHINE_TEST(locked_memory_is_weighed_against_the_pool),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
