/* A link's life: connecting, sleeping and waking, and closing. */
#include <errno.h>
#include <stdlib.h>

#include "transport/auth/verdict.h"
#include "transport/ofi/link.h"

enum watched {
	WATCH_COMPLETIONS,
	WATCH_EVENTS,
};

void ofi_link_close(struct link *link)
{
	struct ofi_link *ofi = (struct ofi_link *)link;

	device_search_stop(&ofi->search, link);
	/* The endpoint goes first, which ends the peer's writes and our own use of the memory. */
	if (ofi->channel.connected)
		fi_shutdown(ofi->endpoint, 0);
	CLOSE_FID(ofi->endpoint);
	CLOSE_FID(ofi->completions);
	CLOSE_FID(ofi->events);
	access_close(&ofi->channel);
	local_memory_close(&ofi->staging);
	local_memory_close(&ofi->messages);
	if (ofi->is_client)
		provider_close(&ofi->provider);
	free(ofi);
}

int ofi_fail_to_connect(int result)
{
	return fail(RPKV_IO,
	            "cannot set up a libfabric connection: %s; check that a server listens there, "
	            "and the limits on descriptors and locked memory (ulimit -n, -l)",
	            libfabric_reason(result));
}

/* Queues of its own let any thread take the link, and go with all that they still refer to. */
static int open_endpoint(struct ofi_link *ofi, struct fi_info *info)
{
	struct pollfd *watch = ofi->channel.base.watch;
	int result = provider_open_events(&ofi->provider, &ofi->events, &watch[WATCH_EVENTS].fd);

	watch[WATCH_EVENTS].events = watch[WATCH_COMPLETIONS].events = POLLIN;
	info->tx_attr->size = ofi->channel.send_depth;
	info->rx_attr->size = RECEIVE_SLOTS;
	if (result == 0)
		result = provider_open_completions(&ofi->provider,
		                                   ofi->channel.send_depth + RECEIVE_SLOTS,
		                                   &ofi->completions, &watch[WATCH_COMPLETIONS].fd);
	if (result == 0)
		result = fi_endpoint(ofi->provider.domain, info, &ofi->endpoint, NULL);
	if (result == 0)
		result = fi_ep_bind(ofi->endpoint, &ofi->events->fid, 0);
	if (result == 0)
		result = fi_ep_bind(ofi->endpoint, &ofi->completions->fid, FI_TRANSMIT | FI_RECV);
	if (result == 0)
		result = fi_enable(ofi->endpoint);
	return result == 0 ? RPKV_OK : ofi_fail_to_connect(result);
}

static struct ofi_link *new_link(const struct transport *transport, bool is_client)
{
	const uint32_t depth = is_client ? CLIENT_SEND_DEPTH : SERVER_SEND_DEPTH;
	struct ofi_link *ofi = calloc(1, sizeof(*ofi) + depth * sizeof(ofi->operations[0]));

	if (ofi == NULL)
		return NULL;
	channel_init(&ofi->channel, transport, &ofi_driver, ofi->operations, depth);
	ofi->is_client = is_client;
	return ofi;
}

/* The receives are posted first, so the peer may send as soon as it is connected. */
static int prepare_endpoint(struct ofi_link *ofi, struct fi_info *info)
{
	if (local_memory_open(&ofi->provider, MESSAGE_BYTES, FI_SEND | FI_RECV, &ofi->messages) !=
	            RPKV_OK ||
	    open_endpoint(ofi, info) != RPKV_OK)
		return RPKV_IO;
	ofi->channel.messages = ofi->messages.bytes;
	for (size_t offset = 0; offset < RECEIVE_BYTES; offset += SLOT_BYTES)
		ofi_driver.receive(&ofi->channel, offset);
	return failure_report(&ofi->channel.failure);
}

int ofi_link_accept(const struct transport *transport, const struct provider *provider,
                    struct fi_info *request, struct ofi_link **link)
{
	*link = new_link(transport, false);
	if (*link == NULL)
		return fail_memory();
	(*link)->provider = *provider;
	return prepare_endpoint(*link, request);
}

static int greet(struct ofi_link *ofi)
{
	uint8_t greeting[GREETING_BYTES];

	greeting_make(&ofi->secret, greeting);

	const int result =
		fi_connect(ofi->endpoint, ofi->provider.info->dest_addr,
	                   greeting + GREETING_OMITTED, sizeof(greeting) - GREETING_OMITTED);

	return result == 0 ? RPKV_OK : ofi_fail_to_connect(result);
}

/* Where no RDMA device reaches the peer, the tcp provider still may. */
static int dial(struct channel *channel, int found, const struct found_device *device)
{
	struct ofi_link *ofi = (struct ofi_link *)channel;
	int status =
		provider_open(&ofi->peer, found == RPKV_OK ? device : NULL, false, &ofi->provider);

	/* FI_PROVIDER may rule that one out, but a silent peer is still worth another try. */
	if (status == RPKV_UNSUPPORTED && found == RPKV_IO)
		return fail(RPKV_IO,
		            "%s does not answer over RDMA; check the address and the network",
		            ofi->search.host);
	if (status == RPKV_OK)
		status = prepare_endpoint(ofi, ofi->provider.info);
	return status == RPKV_OK ? greet(ofi) : status;
}

int ofi_link_connect(const struct transport *transport, const struct address *address,
                     const struct secret *secret, uint32_t attempt, struct link **link)
{
	struct ofi_link *ofi = new_link(transport, true);

	if (ofi == NULL)
		return fail_memory();
	ofi->secret = *secret;

	int status = resolve_ip(address, attempt, &ofi->peer);

	if (status == RPKV_OK && may_use_verbs(&ofi->peer))
		status = devices_check_owner();
	if (status == RPKV_OK &&
	    (!may_use_verbs(&ofi->peer) ||
	     device_search_start(&ofi->search, &ofi->peer, &ofi->channel.base) != RPKV_OK))
		status = dial(&ofi->channel, RPKV_UNSUPPORTED, NULL);
	if (status == RPKV_OK)
		*link = &ofi->channel.base;
	else
		ofi_link_close(&ofi->channel.base);
	return status;
}

static void take_event_error(struct fid_eq *events, struct connection_event *event)
{
	struct fi_eq_err_entry error = {0};

	/* With no buffer given, the provider lends its own until the next read. */
	if (fi_eq_readerr(events, &error, 0) > 0 && error.err_data != NULL)
		copy_bytes(event->data, error.err_data,
		           min_u64(error.err_data_size, sizeof(event->data)));
	event->error = error.err != 0 ? error.err : FI_EOTHER;
}

bool ofi_next_event(struct fid_eq *events, struct connection_event *event)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t bytes[sizeof(struct fi_eq_cm_entry) + sizeof(event->data)];
	} buffer;

	*event = (struct connection_event){0};
	/* After a short read the tcp provider believes errno, and a stale EAGAIN makes it spin. */
	errno = 0;

	const ssize_t length = fi_eq_read(events, &event->kind, &buffer, sizeof(buffer), 0);

	if (length == -FI_EAGAIN)
		return false;
	if (length == -FI_EAVAIL) {
		take_event_error(events, event);
	} else if (length < (ssize_t)sizeof(buffer.entry)) {
		event->error = length < 0 ? (int)-length : FI_EOTHER;
	} else {
		event->request = event->kind == FI_CONNREQ ? buffer.entry.info : NULL;
		copy_bytes(event->data, buffer.bytes + sizeof(buffer.entry),
		           (size_t)length - sizeof(buffer.entry));
	}
	return true;
}

static int explain_event(const struct ofi_link *ofi, const struct connection_event *event)
{
	const bool accepted = event->error == 0 && event->kind == FI_CONNECTED;
	struct verdict verdict;

	if (!ofi->is_client || ofi->channel.connected)
		return accepted ? RPKV_OK : ofi_fail_connection(event->error);
	memcpy(&verdict, event->data, sizeof(verdict));
	if (accepted ||
	    (verdict_may_begin(&verdict, sizeof(verdict)) && verdict.reason != VERDICT_ADMITTED))
		return verdict_check(&verdict);
	return fail(RPKV_IO,
	            "cannot connect by libfabric's %s provider (%s); check that a server listens "
	            "there with the same provider, which FI_PROVIDER can choose",
	            ofi->provider.info->fabric_attr->prov_name,
	            libfabric_reason(event->error != 0 ? event->error : FI_ECONNRESET));
}

static void take_events(struct ofi_link *ofi)
{
	struct channel *channel = &ofi->channel;
	struct connection_event event;

	if (device_search_runs(&ofi->search))
		channel_dial(channel, &ofi->search, dial);
	while (!has_failed(channel) && ofi->events != NULL && ofi_next_event(ofi->events, &event)) {
		/* What arrived before a departure is delivered before it. */
		if (channel->connected)
			channel_progress(channel);

		const int status = explain_event(ofi, &event);

		if (status == RPKV_OK)
			channel->connected = true;
		else
			failure_keep(&channel->failure, status);
	}
}

int ofi_link_establish(struct link *link)
{
	struct ofi_link *ofi = (struct ofi_link *)link;

	if (!ofi->channel.connected)
		take_events(ofi);
	return channel_establish(&ofi->channel);
}

static bool may_sleep_on(const struct ofi_link *ofi, struct fid *queue)
{
	return fi_trywait(ofi->provider.fabric, &queue, 1) == 0;
}

/* Only fi_trywait clears a descriptor, and makes sure that the next news will set it. */
bool ofi_link_arm(struct link *link, bool blocked)
{
	struct ofi_link *ofi = (struct ofi_link *)link;

	if (channel_has_news(link, blocked))
		return true;
	if (ofi->channel.established && !may_sleep_on(ofi, &ofi->completions->fid))
		return true;
	if (device_search_runs(&ofi->search) || may_sleep_on(ofi, &ofi->events->fid))
		return false;
	take_events(ofi);
	return true;
}

void ofi_link_woken(struct link *link)
{
	take_events((struct ofi_link *)link);
}
