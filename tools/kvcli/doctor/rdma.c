/* The doctor on RDMA: devices, their addresses, and what a program needs to use them. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/parse.h"
#include "kv/machine/sysfs.h"
#include "tools/kvcli/doctor/doctor.h"

#define MOST_NETDEVS 32

struct port {
	const char *device_name;
	const char *device_folder;
	const char *number;
	const char *folder;
	const char *scheme; /* that can use the device, or NULL */
};

struct netdevs {
	char names[MOST_NETDEVS][SYSFS_TEXT_BYTES];
	size_t count;
};

static void add_netdev(struct netdevs *netdevs, const char *name)
{
	if (name[0] == '\0' || strlen(name) >= SYSFS_TEXT_BYTES || netdevs->count == MOST_NETDEVS)
		return;
	for (size_t i = 0; i < netdevs->count; i++)
		if (strcmp(netdevs->names[i], name) == 0)
			return;
	memcpy(netdevs->names[netdevs->count++], name, strlen(name) + 1);
}

/* RoCE names the interface of each GID, VLANs and bonds included. */
static void add_netdevs_of_gids(struct netdevs *netdevs, const struct port *port)
{
	const char *folder = joined(port->folder, "gid_attrs/ndevs");
	const struct folder_list gids = folder_list(folder);

	for (size_t i = 0; i < gids.count; i++)
		add_netdev(netdevs, sysfs_text(folder, gids.entries[i]->d_name));
	folder_list_free(gids);
}

/* IPoIB's interfaces are the adapter's own, and count its ports from 0. */
static void add_netdevs_of_adapter(struct netdevs *netdevs, const struct port *port)
{
	const char *folder = joined(port->device_folder, "device/net");
	const struct folder_list interfaces = folder_list(folder);

	for (size_t i = 0; i < interfaces.count; i++) {
		const char *name = interfaces.entries[i]->d_name;
		uint64_t index;
		uint64_t number;

		if (parse_count(sysfs_text(joined(folder, name), "dev_port"), &index) == RPKV_OK &&
		    parse_count(port->number, &number) == RPKV_OK && index + 1 == number)
			add_netdev(netdevs, name);
	}
	folder_list_free(interfaces);
}

/* Leaves out IPv6's link-local addresses, which mean nothing to a peer without a zone. */
static bool report_address(const struct doctor *doctor, const char *scheme, const char *netdev,
                           const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
	char host[INET6_ADDRSTRLEN];

	if (address->sa_family == AF_INET)
		doctor_ok(doctor, "%s://%s on %s", scheme,
		          inet_ntop(AF_INET, &v4->sin_addr, host, sizeof(host)), netdev);
	else if (address->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
		doctor_ok(doctor, "%s://[%s] on %s", scheme,
		          inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof(host)), netdev);
	else
		return false;
	return true;
}

static size_t report_addresses(const struct doctor *doctor, const char *scheme, const char *netdev)
{
	size_t count = 0;

	for (const struct ifaddrs *at = doctor->interfaces; at != NULL; at = at->ifa_next) {
		const size_t length = strcspn(at->ifa_name, ":"); /* eth0:1 is a label on eth0 */

		if (at->ifa_addr != NULL && length == strlen(netdev) &&
		    strncmp(at->ifa_name, netdev, length) == 0)
			count += report_address(doctor, scheme, netdev, at->ifa_addr);
	}
	return count;
}

static void report_netdevs(const struct doctor *doctor, const struct port *port, bool infiniband)
{
	struct netdevs netdevs = {0};
	size_t addresses = 0;

	add_netdevs_of_gids(&netdevs, port);
	add_netdevs_of_adapter(&netdevs, port);
	for (size_t i = 0; i < netdevs.count; i++)
		addresses += report_addresses(doctor, port->scheme, netdevs.names[i]);
	if (netdevs.count == 0) {
		doctor_lack(doctor, "%s port %s has no network interface, so no rdma:// address",
		            port->device_name, port->number);
		doctor_remedy(doctor, "%s, and give the interface an IP address",
		              infiniband ? "modprobe ib_ipoib"
		                         : "bring its link up in this network namespace");
	} else if (addresses == 0) {
		doctor_lack(doctor, "%s has no IP address, so no rdma:// address",
		            netdevs.names[0]);
		doctor_remedy(doctor, "ip address add ADDRESS/PREFIX dev %s", netdevs.names[0]);
	}
}

static void report_port(const struct doctor *doctor, const struct port *port)
{
	const char *driver = link_name(joined(port->device_folder, "device/driver"));
	const char *layer = sysfs_text(port->folder, "link_layer");
	const char *numbered_state = sysfs_text(port->folder, "state"); /* as in "4: ACTIVE" */
	const char *state = numbered_state + strspn(numbered_state, "0123456789: ");
	const bool active = strcmp(state, "ACTIVE") == 0;
	const bool infiniband = strcmp(layer, "InfiniBand") == 0;

	(active ? doctor_ok : doctor_lack)(doctor, "%s port %s is %s: %s, %s%s", port->device_name,
	                                   port->number, state[0] != '\0' ? state : "unreadable",
	                                   layer, driver[0] != '\0' ? "driver " : "in software",
	                                   driver);
	if (!active)
		doctor_remedy(doctor, "check the cable, and %s",
		              infiniband ? "that a subnet manager such as opensm runs"
		                         : "bring the interface up with ip link set");
	if (port->scheme != NULL)
		report_netdevs(doctor, port, infiniband);
}

static void report_node(const struct doctor *doctor, const char *name, const char *module)
{
	const char *path = joined(joined(doctor->root, "dev/infiniband"), name);

	if (access(path, R_OK | W_OK) == 0) {
		doctor_ok(doctor, "/dev/infiniband/%s is accessible", name);
	} else if (errno == ENOENT) {
		doctor_lack(doctor, "there is no /dev/infiniband/%s", name);
		doctor_remedy(doctor, "modprobe %s; in a container, pass /dev/infiniband in",
		              module);
	} else {
		doctor_lack(doctor, "this user may not use /dev/infiniband/%s", name);
		doctor_remedy(doctor, "give it mode 0666, as the udev rules of rdma-core do");
	}
}

static void report_verbs_node(const struct doctor *doctor, const char *device_name)
{
	const char *folder = joined(doctor->root, "sys/class/infiniband_verbs");
	const struct folder_list nodes = folder_list(folder);
	size_t i = 0;

	while (i < nodes.count &&
	       strcmp(sysfs_text(joined(folder, nodes.entries[i]->d_name), "ibdev"), device_name) !=
	               0)
		i++;
	if (i < nodes.count) {
		report_node(doctor, nodes.entries[i]->d_name, "ib_uverbs");
	} else {
		doctor_lack(doctor, "%s is not offered to programs", device_name);
		doctor_remedy(doctor, "modprobe ib_uverbs");
	}
	folder_list_free(nodes);
}

/* Whether the librpma that this program has loaded is 1.3 or later, with native operations. */
static bool librpma_is_native(const struct doctor *doctor)
{
	FILE *maps = fopen(joined(doctor->root, "proc/self/maps"), "re");
	FILE *library = NULL;
	char *text = NULL;
	size_t capacity = 0;
	bool knows_flush = false;
	bool imports_extension = false;

	while (maps != NULL && library == NULL && getline(&text, &capacity, maps) > 0) {
		text[strcspn(text, "\n")] = '\0';
		if (strstr(text, "/librpma.so") != NULL)
			library = fopen(joined(doctor->root, strchr(text, '/') + 1), "re");
	}
	/* It has no call that tells its version, but its messages and imports are C strings. */
	while (library != NULL && getdelim(&text, &capacity, '\0', library) > 0) {
		knows_flush |= strstr(text, "Native flush") != NULL;
		imports_extension |= strcmp(text, "ibv_qp_to_qp_ex") == 0;
	}
	free(text);
	if (library != NULL)
		fclose(library);
	if (maps != NULL)
		fclose(maps);
	return knows_flush && imports_extension;
}

/* The PCI drivers under rdma-core's irdma, mlx4, qedr, ocrdma, mthca, pvrdma, hfi1 and ipath. */
static bool lacks_extended_sends(const char *driver)
{
	static const char *const drivers[] = {"ice",      "mlx4_core",  "qede", "be2net",
	                                      "ib_mthca", "vmw_pvrdma", "hfi1", "ib_qib"};

	for (size_t i = 0; i < COUNT_OF(drivers); i++)
		if (strcmp(driver, drivers[i]) == 0)
			return true;
	return false;
}

/* Says why rdma:// cannot use a device. Returns the scheme that can, or NULL. */
static const char *report_scheme(const struct doctor *doctor, const char *folder, const char *name)
{
	const char *driver = link_name(joined(folder, "device/driver"));

	if (strstr(sysfs_text(folder, "node_type"), "RNIC") != NULL) {
		doctor_lack(doctor,
		            "%s is an iWARP device, which has no SEND with immediate data, so no "
		            "rdma://",
		            name);
		doctor_remedy(doctor, "switch the NIC to RoCE if it can, or use tcp://");
		return NULL;
	}
	if (!lacks_extended_sends(driver) || !librpma_is_native(doctor))
		return "rdma";
	doctor_lack(doctor, "librpma 1.3 cannot make a queue pair on %s (driver %s), so no rdma://",
	            name, driver);
	doctor_remedy(
		doctor,
		"use ofi://, or a librpma that is built without native flush and atomic write");
	return "ofi";
}

static void report_device(const struct doctor *doctor, const char *folder, const char *name)
{
	const char *ports_folder = joined(folder, "ports");
	const struct folder_list ports = folder_list(ports_folder);
	const char *scheme = report_scheme(doctor, folder, name);

	for (size_t i = 0; i < ports.count; i++) {
		const char *number = ports.entries[i]->d_name;

		report_port(doctor, &(struct port){name, folder, number,
		                                   joined(ports_folder, number), scheme});
	}
	folder_list_free(ports);
	report_verbs_node(doctor, name);
}

/* libibverbs loads a provider for each NAME.driver in this folder. */
static void report_providers(const struct doctor *doctor)
{
	const struct folder_list files = folder_list(joined(doctor->root, "etc/libibverbs.d"));
	char names[512] = "";

	for (size_t i = 0; i < files.count; i++) {
		const char *name = files.entries[i]->d_name;
		const size_t used = strlen(names);

		snprintf(names + used, sizeof(names) - used, " %.*s", (int)strcspn(name, "."),
		         name);
	}
	if (files.count > 0) {
		doctor_ok(doctor, "verbs providers:%s", names);
	} else {
		doctor_lack(doctor, "no verbs provider is installed");
		doctor_remedy(doctor, "install ibverbs-providers");
	}
	folder_list_free(files);
}

void doctor_rdma(const struct doctor *doctor)
{
	const char *folder = joined(doctor->root, "sys/class/infiniband");
	const struct folder_list devices = folder_list(folder);

	doctor_heading(doctor, "RDMA");
	for (size_t i = 0; i < devices.count; i++) {
		const char *name = devices.entries[i]->d_name;

		report_device(doctor, joined(folder, name), name);
	}
	if (devices.count > 0) {
		report_node(doctor, "rdma_cm", "rdma_ucm");
	} else {
		doctor_lack(doctor, "no RDMA device, so no rdma://; tcp:// and shm:// need none");
		doctor_remedy(doctor, "load the NIC's RDMA driver, or try Soft-RoCE: "
		                      "rdma link add rxe0 type rxe netdev INTERFACE");
	}
	folder_list_free(devices);
	report_providers(doctor);
}
