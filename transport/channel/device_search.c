#include "transport/channel/device_search.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/on_demand.h"

#define CONNECTION_MANAGER "/dev/infiniband/rdma_cm"
#define STEP_TIMEOUT_MS 2000

/* librdmacm's first call lists the devices, and a second thread could see half of that list. */
static pthread_mutex_t first_use = PTHREAD_MUTEX_INITIALIZER;

/* librpma has loaded this library already. Asking for it by name keeps it off users' link lines. */
static struct {
	__typeof__(rdma_destroy_id) *destroy_id;
	__typeof__(rdma_destroy_event_channel) *destroy_event_channel;
	__typeof__(rdma_create_event_channel) *create_event_channel;
	__typeof__(rdma_create_id) *create_id;
	__typeof__(rdma_bind_addr) *bind_addr;
	__typeof__(rdma_resolve_addr) *resolve_addr;
	__typeof__(rdma_get_cm_event) *get_cm_event;
	__typeof__(rdma_ack_cm_event) *ack_cm_event;
	__typeof__(rdma_resolve_route) *resolve_route;
	bool found;
} rdmacm;

#define FIND(library, name) find_function(library, "rdma_" #name, &rdmacm.name)

/* Under `first_use`. */
static int find_rdmacm(void)
{
	if (rdmacm.found)
		return RPKV_OK;

	void *library = dlopen("librdmacm.so.1", RTLD_NOW | RTLD_LOCAL);

	rdmacm.found = library != NULL && FIND(library, destroy_id) &&
	               FIND(library, destroy_event_channel) &&
	               FIND(library, create_event_channel) && FIND(library, create_id) &&
	               FIND(library, bind_addr) && FIND(library, resolve_addr) &&
	               FIND(library, get_cm_event) && FIND(library, ack_cm_event) &&
	               FIND(library, resolve_route);
	return rdmacm.found ? RPKV_OK
	                    : fail(RPKV_UNSUPPORTED,
	                           "cannot load librdmacm (%s); install librdmacm1, or use tcp://",
	                           dlerror());
}

/* 1 + the fork generation in which librdmacm opened the devices; 0 until then. */
static _Atomic uint32_t opened_in;

void devices_note_opened(void)
{
	atomic_compare_exchange_strong(&opened_in, &(uint32_t){0}, 1 + fork_generation);
}

int devices_check_owner(void)
{
	const uint32_t opener = atomic_load(&opened_in);

	if (opener == 0 || !is_inherited(opener - 1) || access(CONNECTION_MANAGER, F_OK) != 0)
		return RPKV_OK;
	return fail(RPKV_UNSUPPORTED,
	            "the RDMA devices were opened before a fork, and librdmacm cannot open them "
	            "again for the child; fork before the first use of rdma:// or ofi://, or exec, "
	            "or use tcp:// here");
}

static int check_machine(void)
{
	if (access(CONNECTION_MANAGER, R_OK | W_OK) == 0)
		return RPKV_OK;
	if (errno == EACCES || errno == EPERM)
		return fail(RPKV_DENIED,
		            "no permission to use RDMA; give this user access to %s, or use tcp://",
		            CONNECTION_MANAGER);
	return fail(RPKV_UNSUPPORTED,
	            "this machine has no RDMA device (%s is missing); use tcp://, "
	            "or load rdma_ucm and add one (`rdma link add rxe0 type rxe netdev NIC`)",
	            CONNECTION_MANAGER);
}

/* `cause` is an errno value. */
static int explain(const struct device_search *search, int cause)
{
	if (cause == ENODEV || cause == EADDRNOTAVAIL)
		return fail(RPKV_UNSUPPORTED,
		            "no RDMA device on this machine serves %s; use an address on an "
		            "interface that `rdma link` shows, or use tcp://",
		            search->host);
	errno = cause;
	error_set_errno("cannot reach %s over RDMA; check the address and `rdma link`",
	                search->host);
	return RPKV_IO;
}

static void release(struct device_search *search)
{
	if (search->id != NULL)
		rdmacm.destroy_id(search->id);
	if (search->events != NULL)
		rdmacm.destroy_event_channel(search->events);
	search->id = NULL;
	search->events = NULL;
}

static int prepare(struct device_search *search, const struct ip_address *ip)
{
	int status = check_machine();

	if (status == RPKV_OK)
		status = devices_check_owner();
	if (status == RPKV_OK)
		status = ip_spell(ip, search->host);
	if (status != RPKV_OK)
		return status;
	devices_note_opened();
	forks_hold();
	pthread_mutex_lock(&first_use);
	status = find_rdmacm();
	if (status == RPKV_OK)
		search->events = rdmacm.create_event_channel();
	pthread_mutex_unlock(&first_use);
	forks_resume();
	if (status != RPKV_OK)
		return status;
	if (search->events == NULL || fcntl(search->events->fd, F_SETFL, O_NONBLOCK) != 0 ||
	    rdmacm.create_id(search->events, &search->id, NULL, RDMA_PS_TCP) != 0)
		return explain(search, errno);
	return RPKV_OK;
}

static int describe(const struct device_search *search, struct found_device *device)
{
	struct ibv_context *context = search->id->verbs;

	if (context == NULL)
		return explain(search, ENODEV);
	*device = (struct found_device){context, context->device->name,
	                                context->device->transport_type == IBV_TRANSPORT_IWARP};
	return RPKV_OK;
}

int device_find_local(const struct ip_address *ip, struct found_device *device)
{
	struct device_search search = {0};
	struct ip_address any_port = *ip;
	int status = prepare(&search, ip);

	/* A port in use would pass for a missing device. */
	ip_set_port(&any_port.any, 0);
	if (status == RPKV_OK)
		status = rdmacm.bind_addr(search.id, &any_port.any) == 0 ? describe(&search, device)
		                                                         : explain(&search, errno);
	release(&search);
	return status;
}

int device_search_start(struct device_search *search, const struct ip_address *ip,
                        struct link *link)
{
	struct ip_address peer = *ip;
	int status = prepare(search, ip);

	if (status == RPKV_OK &&
	    rdmacm.resolve_addr(search->id, NULL, &peer.any, STEP_TIMEOUT_MS) != 0)
		status = explain(search, errno);
	if (status != RPKV_OK) {
		release(search);
		return status;
	}
	link->watch[0] = (struct pollfd){.fd = search->events->fd, .events = POLLIN};
	return RPKV_OK;
}

/* librdmacm opens a device when it reads the first event that names it. */
static bool next_event(const struct device_search *search, struct rdma_cm_event **event)
{
	standard_descriptors_guard();

	const int result = rdmacm.get_cm_event(search->events, event);

	standard_descriptors_unguard();
	return result == 0;
}

int device_search_poll(struct device_search *search, struct found_device *device)
{
	struct rdma_cm_event *event = NULL;

	while (next_event(search, &event)) {
		const enum rdma_cm_event_type kind = event->event;
		const int cause = event->status < 0 ? -event->status : EHOSTUNREACH;

		rdmacm.ack_cm_event(event);
		if (kind == RDMA_CM_EVENT_ROUTE_RESOLVED)
			return describe(search, device);
		if (kind != RDMA_CM_EVENT_ADDR_RESOLVED)
			return explain(search, cause);
		if (rdmacm.resolve_route(search->id, STEP_TIMEOUT_MS) != 0)
			return explain(search, errno);
	}
	return errno == EAGAIN ? RPKV_AGAIN : explain(search, errno);
}

void device_search_stop(struct device_search *search, struct link *link)
{
	if (!device_search_runs(search))
		return;
	link_unwatch(link);
	link->watch[0].fd = -1;
	release(search);
}
