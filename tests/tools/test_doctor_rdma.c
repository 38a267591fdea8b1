/* The doctor on RDMA devices that rdma:// cannot use. */
#include "tests/tools/machine.h"

#define DEVICE "sys/class/infiniband/nic0/"
#define LIBRARY "usr/lib/librpma.so.0"

static const char native_librpma[] = "\0ibv_qp_to_qp_ex\0Native flush is not supported";
static const char librpma_without_native_operations[] =
	"\0ibv_reg_mr\0Native flush is not supported";
static const char older_librpma[] = "\0ibv_qp_to_qp_ex\0Native atomic write is not supported";

/* All else is in order. */
static void add_nic(struct machine *machine, const char *node_type, const char *driver)
{
	add_file(machine, DEVICE "node_type", node_type);
	add_file(machine, DEVICE "ports/1/state", "4: ACTIVE\n");
	add_file(machine, DEVICE "ports/1/link_layer", "Ethernet\n");
	add_file(machine, DEVICE "ports/1/gid_attrs/ndevs/0", "eth1\n");
	add_link(machine, DEVICE "device/driver", joined("sys/bus/pci/drivers", driver));
	add_file(machine, "sys/class/infiniband_verbs/uverbs0/ibdev", "nic0\n");
	add_file(machine, "dev/infiniband/uverbs0", "");
	add_file(machine, "dev/infiniband/rdma_cm", "");
	add_file(machine, "etc/libibverbs.d/any.driver", "driver any\n");
	add_file(machine, "proc/self/maps",
	         "1000-2000 rw-p 00000000 00:00 0 \n"
	         "2000-3000 r--p 00000000 08:01 7    /" LIBRARY "\n");
	add_address(machine, "eth1", "192.0.2.1");
}

static void iwarp_device_is_named_and_gives_no_address(void **state)
{
	struct machine *machine = *state;

	add_nic(machine, "4: RNIC\n", "cxgb4");
	doctor_rdma(&machine->doctor);
	expect(machine, 1, "nic0 is an iWARP device");
	expect(machine, 1, "RoCE if it can, or use tcp://");
	expect(machine, 0, "192.0.2.1");
	expect_lacks(machine, 1);
}

static void native_librpma_leaves_an_older_driver_to_ofi(void **state)
{
	struct machine *machine = *state;

	add_nic(machine, "1: CA\n", "mlx4_core");
	add_bytes(machine, LIBRARY, native_librpma, sizeof(native_librpma));
	doctor_rdma(&machine->doctor);
	expect(machine, 1, "cannot make a queue pair on nic0 (driver mlx4_core)");
	expect(machine, 1, "ofi://192.0.2.1 on eth1\n");
	expect(machine, 0, "rdma://192.0.2.1");
	expect_lacks(machine, 1);
}

static void any_other_librpma_serves_that_driver(void **state)
{
	struct machine *machine = *state;

	add_nic(machine, "1: CA\n", "mlx4_core");
	add_bytes(machine, LIBRARY, older_librpma, sizeof(older_librpma));
	doctor_rdma(&machine->doctor);
	add_bytes(machine, LIBRARY, librpma_without_native_operations,
	          sizeof(librpma_without_native_operations));
	doctor_rdma(&machine->doctor);
	expect(machine, 2, "rdma://192.0.2.1 on eth1\n");
	expect_lacks(machine, 0);
}

static void native_librpma_serves_a_newer_driver(void **state)
{
	struct machine *machine = *state;

	add_nic(machine, "1: CA\n", "mlx5_core");
	add_bytes(machine, LIBRARY, native_librpma, sizeof(native_librpma));
	doctor_rdma(&machine->doctor);
	expect(machine, 1, "rdma://192.0.2.1 on eth1\n");
	expect_lacks(machine, 0);
}

#define ON_MACHINE(test) cmocka_unit_test_setup_teardown(test, make_machine, remove_machine)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_MACHINE(iwarp_device_is_named_and_gives_no_address),
		ON_MACHINE(native_librpma_leaves_an_older_driver_to_ofi),
		ON_MACHINE(any_other_librpma_serves_that_driver),
		ON_MACHINE(native_librpma_serves_a_newer_driver),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
