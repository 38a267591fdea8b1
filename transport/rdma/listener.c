/* Listening, and admission before a connection exists: any connection can use any memory key. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/wait.h"
#include "transport/auth/verdict.h"
#include "transport/rdma/link.h"

#define FIRST_DYNAMIC_PORT 49152U
#define DYNAMIC_PORTS 16384U
#define PORT_TRIES 64

/* librpma leaks an identifier with each rejection, so beyond this rate the listener pauses. */
#define REJECTION_INTERVAL_NS (100 * NS_PER_MS)
#define REJECTION_BURST 64

static int listen_on(struct rdma_listener *rdma, const char *host)
{
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", rdma->base.address.port);
	library_lock();

	const int result = rpma_ep_listen(rdma->peer, host, port, &rdma->endpoint);

	library_unlock();
	if (result == 0)
		return RPKV_OK;
	return channel_fail_to_listen(&rdma->base.address, library_errno(), library_reason(result));
}

/* librpma cannot say which port the kernel chose, so the choice is made here. */
static int listen_on_free_port(struct rdma_listener *rdma, const char *host)
{
	int status = RPKV_BUSY;

	for (int tries = 0; tries < PORT_TRIES && status == RPKV_BUSY; tries++) {
		uint16_t random = 0;

		random_fill(&random, sizeof(random));
		rdma->base.address.port = (uint16_t)(FIRST_DYNAMIC_PORT + random % DYNAMIC_PORTS);
		status = listen_on(rdma, host);
	}
	return status;
}

static int watch(const struct rdma_listener *rdma, int operation, int fd, uint32_t events)
{
	return epoll_ctl(rdma->base.fd, operation, fd, &(struct epoll_event){.events = events});
}

static int open_descriptors(struct rdma_listener *rdma)
{
	rpma_ep_get_fd(rdma->endpoint, &rdma->request_fd);
	descriptor_list(rdma->request_fd);
	rdma->base.fd = DESCRIPTOR_FROM(epoll_create1(EPOLL_CLOEXEC));
	if (rdma->base.fd >= 0)
		rdma->timer_fd = DESCRIPTOR_FROM(
			timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
	if (rdma->timer_fd < 0 || fcntl(rdma->request_fd, F_SETFL, O_NONBLOCK) != 0 ||
	    watch(rdma, EPOLL_CTL_ADD, rdma->request_fd, EPOLLIN) != 0 ||
	    watch(rdma, EPOLL_CTL_ADD, rdma->timer_fd, EPOLLIN) != 0)
		return fail_errno("cannot watch for RDMA connections");
	return RPKV_OK;
}

/* Otherwise the server would listen, and then fail at every client. No connection is made. */
static int check_queue_pairs(const struct rdma_listener *rdma, const struct found_device *device,
                             const char *host)
{
	struct rpma_conn_req *request = NULL;
	const int status =
		rdma_request_open(rdma->peer, device, host, FIRST_DYNAMIC_PORT, &request);

	rdma_request_close(&request);
	/* Any other failure may pass, as when the port comes up. */
	return status == RPKV_UNSUPPORTED ? status : RPKV_OK;
}

static int open_device(struct rdma_listener *rdma, char host[NI_MAXHOST])
{
	struct ip_address ip;
	struct found_device device;
	int status = rdma_resolve(&rdma->base.address, 0, &ip);

	if (status == RPKV_OK)
		status = ip_spell(&ip, host);
	if (status == RPKV_OK)
		status = device_find_local(&ip, &device);
	if (status == RPKV_OK)
		status = rdma_peer_open(&device, &rdma->peer);
	return status == RPKV_OK ? check_queue_pairs(rdma, &device, host) : status;
}

int rdma_listener_open(const struct address *address, struct gate *gate, struct listener **listener)
{
	struct rdma_listener *rdma = calloc(1, sizeof(*rdma));
	char host[NI_MAXHOST];

	if (rdma == NULL)
		return fail_memory();
	rdma->base = (struct listener){.address = *address, .fd = -1};
	rdma->timer_fd = rdma->request_fd = -1;
	rdma->gate = gate;

	int status = open_device(rdma, host);

	if (status == RPKV_OK)
		status = connection_config(SERVER_SEND_DEPTH, RECEIVE_SLOTS, &rdma->config);
	if (status == RPKV_OK)
		status = address->port == 0 ? listen_on_free_port(rdma, host)
		                            : listen_on(rdma, host);
	if (status == RPKV_OK)
		status = open_descriptors(rdma);
	if (status != RPKV_OK) {
		rdma_listener_stop(&rdma->base);
		return status;
	}
	*listener = &rdma->base;
	return RPKV_OK;
}

void rdma_listener_stop(struct listener *listener)
{
	struct rdma_listener *rdma = (struct rdma_listener *)listener;

	descriptor_close(rdma->timer_fd);
	descriptor_close(listener->fd);
	library_lock();
	descriptor_unlist(rdma->request_fd);
	rpma_ep_shutdown(&rdma->endpoint);
	library_unlock();
	rpma_conn_cfg_delete(&rdma->config);
	peer_close(&rdma->peer);
	free(rdma);
}

static void count_rejection(struct rdma_listener *rdma)
{
	const struct itimerspec pause = {.it_value.tv_nsec = REJECTION_INTERVAL_NS};
	const uint64_t now = clock_now_ns();

	rdma->rejections_paid_ns = max_u64(rdma->rejections_paid_ns, now) + REJECTION_INTERVAL_NS;
	if (rdma->rejections_paid_ns - now <= REJECTION_BURST * REJECTION_INTERVAL_NS ||
	    timerfd_settime(rdma->timer_fd, 0, &pause, NULL) != 0)
		return;
	watch(rdma, EPOLL_CTL_MOD, rdma->request_fd, 0);
	rdma->paused = true;
}

static bool request_waits(struct rdma_listener *rdma)
{
	struct pollfd requests = {.fd = rdma->request_fd, .events = POLLIN};
	uint64_t expirations = 0;

	if (rdma->paused) {
		if (read(rdma->timer_fd, &expirations, sizeof(expirations)) < 0)
			return false;
		watch(rdma, EPOLL_CTL_MOD, rdma->request_fd, EPOLLIN);
		rdma->paused = false;
	}
	return wait_for_descriptors(&requests, 1, 0);
}

static int admit(struct rdma_listener *rdma, struct rpma_conn_req **request, struct link **link)
{
	struct rpma_conn_private_data data = {0};
	uint8_t greeting[GREETING_BYTES] = {0};
	struct verdict verdict;

	rpma_conn_req_get_private_data(*request, &data);
	copy_bytes(greeting, data.ptr, min_u64(data.len, sizeof(greeting)));

	struct admission admission = {0};
	int status = gate_admit(rdma->gate, greeting, &verdict, &admission);

	if (status != RPKV_OK) {
		rdma_request_close(request);
		return status;
	}
	data = (struct rpma_conn_private_data){.ptr = &verdict, .len = sizeof(verdict)};
	status = rdma_link_accept(rdma->base.transport, rdma->peer, request, &data, link);
	if (status == RPKV_OK)
		(*link)->admission = admission;
	return status;
}

int rdma_listener_accept(struct listener *listener, struct link **link)
{
	struct rdma_listener *rdma = (struct rdma_listener *)listener;
	struct rpma_conn_req *request = NULL;

	if (!request_waits(rdma)) {
		error_set_static("no connection is waiting");
		return RPKV_AGAIN;
	}
	library_lock();

	const int result = rpma_ep_next_conn_req(rdma->endpoint, rdma->config, &request);

	library_unlock();

	const int status = result == 0
	                           ? admit(rdma, &request, link)
	                           : fail(RPKV_IO,
	                                  "cannot take an RDMA connection: %s; check the "
	                                  "limits on descriptors and locked memory (ulimit -n, -l)",
	                                  library_reason(result));

	if (status != RPKV_OK)
		count_rejection(rdma);
	return status;
}
