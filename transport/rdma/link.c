/* A link's life: connecting, sleeping and waking, and closing. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/descriptor.h"
#include "kv/base/wait.h"
#include "transport/allowance.h"
#include "transport/auth/verdict.h"
#include "transport/rdma/link.h"

enum watched {
	WATCH_COMPLETIONS,
	WATCH_EVENTS,
};

void rdma_link_close(struct link *link)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	device_search_stop(&rdma->search, link);
	/* The queue pair goes first, which ends the peer's writes and our own use of the memory. */
	if (rdma->connection != NULL) {
		library_lock();
		for (size_t i = 0; i < LINK_DESCRIPTORS; i++)
			descriptor_unlist(link->watch[i].fd);
		rpma_conn_disconnect(rdma->connection);
		rpma_conn_delete(&rdma->connection);
		library_unlock();
	}
	access_close(&rdma->channel);
	allowance_return(rdma->staging.length);
	pinned_close(&rdma->staging);
	pinned_close(&rdma->messages);
	if (rdma->is_client)
		peer_close(&rdma->peer);
	free(rdma);
}

/* The receives are posted first, so the peer may send as soon as it is connected. */
static int start_connection(struct rdma_link *rdma, struct rpma_conn_req **request,
                            const struct rpma_conn_private_data *hello)
{
	struct pollfd *watch = rdma->channel.base.watch;
	int result = 0;

	if (pinned_open(rdma->peer, MESSAGE_BYTES, RPMA_MR_USAGE_RECV | RPMA_MR_USAGE_SEND,
	                &rdma->messages) != RPKV_OK)
		return RPKV_IO;
	rdma->channel.messages = rdma->messages.bytes;
	library_lock();
	for (size_t offset = 0; offset < RECEIVE_BYTES && result == 0; offset += SLOT_BYTES)
		result = rpma_conn_req_recv(*request, rdma->messages.registration, offset,
		                            SLOT_BYTES, rdma->messages.bytes + offset);
	if (result == 0)
		result = rpma_conn_req_connect(request, hello, &rdma->connection);
	library_unlock();
	if (result != 0)
		return rdma_fail_to_connect(result);

	rpma_conn_get_cq(rdma->connection, &rdma->completions);
	rpma_cq_get_fd(rdma->completions, &watch[WATCH_COMPLETIONS].fd);
	rpma_conn_get_event_fd(rdma->connection, &watch[WATCH_EVENTS].fd);
	for (size_t i = 0; i < LINK_DESCRIPTORS; i++) {
		descriptor_list(watch[i].fd);
		watch[i].events = POLLIN;
		if (fcntl(watch[i].fd, F_SETFL, O_NONBLOCK) != 0)
			return fail_errno("cannot make an RDMA connection non-blocking");
	}
	return RPKV_OK;
}

static struct rdma_link *new_link(const struct transport *transport, bool is_client)
{
	const uint32_t depth = is_client ? CLIENT_SEND_DEPTH : SERVER_SEND_DEPTH;
	struct rdma_link *rdma = calloc(1, sizeof(*rdma) + depth * sizeof(rdma->operations[0]));

	if (rdma == NULL)
		return NULL;
	channel_init(&rdma->channel, transport, &rdma_driver, rdma->operations, depth);
	rdma->is_client = is_client;
	return rdma;
}

int rdma_link_accept(const struct transport *transport, struct rpma_peer *peer,
                     struct rpma_conn_req **request, const struct rpma_conn_private_data *hello,
                     struct link **link)
{
	struct rdma_link *rdma = new_link(transport, false);

	if (rdma == NULL) {
		rdma_request_close(request);
		return fail_memory();
	}
	rdma->peer = peer;

	const int status = start_connection(rdma, request, hello);

	if (status != RPKV_OK) {
		rdma_request_close(request);
		rdma_link_close(&rdma->channel.base);
		return status;
	}

	uint32_t queue_pair = 0;

	/* librpma hides the address, but `rdma resource show cm_id lqpn N` gives it. */
	rpma_conn_get_qp_num(rdma->connection, &queue_pair);
	snprintf(rdma->channel.base.peer, RPKV_MAX_PEER, "lqpn:%u", (unsigned)queue_pair);
	*link = &rdma->channel.base;
	return RPKV_OK;
}

static int dial(struct channel *channel, int found, const struct found_device *device)
{
	struct rdma_link *rdma = (struct rdma_link *)channel;
	uint8_t greeting[GREETING_BYTES];
	const struct rpma_conn_private_data hello = {.ptr = greeting, .len = sizeof(greeting)};
	struct rpma_conn_req *request = NULL;
	int status = found == RPKV_OK ? rdma_peer_open(device, &rdma->peer) : found;

	if (status == RPKV_OK)
		status = rdma_request_open(rdma->peer, device, rdma->search.host, rdma->port,
		                           &request);
	greeting_make(&rdma->secret, greeting);
	if (status == RPKV_OK)
		status = start_connection(rdma, &request, &hello);
	rdma_request_close(&request);
	return status;
}

int rdma_link_connect(const struct transport *transport, const struct address *address,
                      const struct secret *secret, uint32_t attempt, struct link **link)
{
	struct ip_address ip;
	int status = rdma_resolve(address, attempt, &ip);

	if (status != RPKV_OK)
		return status;

	struct rdma_link *rdma = new_link(transport, true);

	if (rdma == NULL)
		return fail_memory();
	rdma->port = address->port;
	rdma->secret = *secret;
	status = device_search_start(&rdma->search, &ip, &rdma->channel.base);
	if (status == RPKV_OK)
		*link = &rdma->channel.base;
	else
		rdma_link_close(&rdma->channel.base);
	return status;
}

static int check_server(const struct rdma_link *rdma)
{
	struct rpma_conn_private_data data = {0};
	struct verdict verdict = {0};

	rpma_conn_get_private_data(rdma->connection, &data);
	copy_bytes(&verdict, data.ptr, min_u64(data.len, sizeof(verdict)));
	return verdict_check(&verdict);
}

static int explain_event(const struct rdma_link *rdma, enum rpma_conn_event event)
{
	switch (event) {
	case RPMA_CONN_ESTABLISHED:
		return rdma->is_client ? check_server(rdma) : RPKV_OK;
	case RPMA_CONN_REJECTED:
		if (!rdma->is_client)
			return fail(RPKV_IO, "the client left before it was connected");
		return fail(RPKV_IO,
		            "the connection was rejected: "
		            "either no server listens there, or it did not admit this client; "
		            "check the address, the auth file (--auth-file) and the server's log");
	case RPMA_CONN_UNREACHABLE:
		return fail(RPKV_IO, "the peer does not answer over RDMA; "
		                     "check the address and the network");
	case RPMA_CONN_CLOSED:
		return fail(RPKV_IO, "the peer closed the connection");
	default:
		return fail(RPKV_IO,
		            "the RDMA connection was lost; check the peer and `rdma link`");
	}
}

static void take_events(struct rdma_link *rdma)
{
	if (device_search_runs(&rdma->search))
		channel_dial(&rdma->channel, &rdma->search, dial);
	if (rdma->connection == NULL)
		return;

	struct pollfd events = rdma->channel.base.watch[WATCH_EVENTS];

	while (wait_for_descriptors(&events, 1, 0)) {
		enum rpma_conn_event event = RPMA_CONN_UNDEFINED;
		const int result = rpma_conn_next_event(rdma->connection, &event);

		if (result == RPMA_E_NO_EVENT)
			return;

		/* What arrived before a departure is delivered before it. */
		if (rdma->channel.connected)
			channel_progress(&rdma->channel);

		const int status = result == 0 ? explain_event(rdma, event)
		                               : fail(RPKV_IO, "the RDMA connection broke: %s",
		                                      library_reason(result));

		if (status != RPKV_OK) {
			failure_keep(&rdma->channel.failure, status);
			return;
		}
		rdma->channel.connected = true;
	}
}

int rdma_link_establish(struct link *link)
{
	struct rdma_link *rdma = (struct rdma_link *)link;

	if (!rdma->channel.connected)
		take_events(rdma);
	return channel_establish(&rdma->channel);
}

/*
 * The completion queue is always either armed or has a notice waiting in its descriptor, because
 * rpma_cq_wait arms it as it takes one. So whatever channel_has_news misses makes the descriptor
 * ready.
 */
void rdma_link_woken(struct link *link)
{
	struct rdma_link *rdma = (struct rdma_link *)link;
	const int result = rdma->connection != NULL ? rpma_cq_wait(rdma->completions) : 0;

	rdma_check(rdma, result == RPMA_E_NO_COMPLETION ? 0 : result);
	take_events(rdma);
}
