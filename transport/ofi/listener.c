/* Listening, and admission before a connection exists: any connection can use any memory key. */
#include <stdlib.h>

#include "transport/auth/verdict.h"
#include "transport/ofi/link.h"
#include "transport/resolve.h"

static int start_listening(struct ofi_listener *ofi)
{
	struct ip_address bound = {0};
	size_t length = sizeof(bound.v6);
	int result = provider_open_events(&ofi->provider, &ofi->events, &ofi->base.fd);

	if (result == 0)
		result = fi_passive_ep(ofi->provider.fabric, ofi->provider.info, &ofi->endpoint,
		                       NULL);
	if (result == 0)
		result = fi_pep_bind(ofi->endpoint, &ofi->events->fid, 0);
	if (result == 0)
		result = fi_listen(ofi->endpoint);
	if (result == 0)
		result = fi_getname(&ofi->endpoint->fid, &bound.v6, &length);
	if (result == 0)
		ofi->base.address.port = ip_port(&bound);
	return result;
}

static const char *flush_refusal(const struct provider *provider, bool is_iwarp)
{
	if (!provider->software)
		return NULL;
	if (is_iwarp)
		return "the RDMA device is iWARP, and " IWARP_LACK ", so libfabric's tcp provider "
		       "serves; use method gpspm, or switch the NIC to RoCE if it can";
	return "libfabric's tcp provider is software, so its reads flush nothing; use "
	       "method gpspm, or the address of an RDMA device";
}

int ofi_listen(const struct address *address, struct gate *gate, struct listener **listener)
{
	struct ip_address ip;
	struct found_device device = {0};
	int status = resolve_ip(address, 0, &ip);

	if (status == RPKV_OK && may_use_verbs(&ip))
		status = devices_check_owner();
	if (status != RPKV_OK)
		return status;

	struct ofi_listener *ofi = calloc(1, sizeof(*ofi));

	if (ofi == NULL)
		return fail_memory();

	const bool found = may_use_verbs(&ip) && device_find_local(&ip, &device) == RPKV_OK;

	status = provider_open(&ip, found ? &device : NULL, true, &ofi->provider);
	if (status != RPKV_OK) {
		free(ofi);
		return status;
	}
	ofi->gate = gate;
	ofi->base =
		(struct listener){.address = *address,
	                          .loopback = ip_is_loopback(&ip),
	                          .flush_refusal = flush_refusal(&ofi->provider, device.is_iwarp)};

	const int result = start_listening(ofi);

	if (result != 0) {
		ofi_stop(&ofi->base);
		return channel_fail_to_listen(address, -result, libfabric_reason(result));
	}
	*listener = &ofi->base;
	return RPKV_OK;
}

void ofi_stop(struct listener *listener)
{
	struct ofi_listener *ofi = (struct ofi_listener *)listener;

	CLOSE_FID(ofi->endpoint);
	CLOSE_FID(ofi->events);
	provider_close(&ofi->provider);
	free(ofi);
}

static int judge(struct gate *gate, const struct connection_event *event, struct verdict *verdict,
                 struct admission *admission)
{
	uint8_t greeting[GREETING_BYTES];

	/* Any greeting supplies the byte that was omitted. */
	greeting_make(&(struct secret){0}, greeting);
	memcpy(greeting + GREETING_OMITTED, event->data, sizeof(greeting) - GREETING_OMITTED);
	return gate_admit(gate, greeting, verdict, admission);
}

static int admit(struct ofi_listener *ofi, const struct connection_event *event, struct link **link)
{
	struct ofi_link *opened = NULL;
	struct verdict verdict;
	struct admission admission = {0};
	char peer[RPKV_MAX_PEER] = "";
	int status = judge(ofi->gate, event, &verdict, &admission);

	if (event->request->dest_addr != NULL)
		ip_format(event->request->dest_addr, peer);
	if (status == RPKV_OK)
		status = ofi_link_accept(ofi->base.transport, &ofi->provider, event->request,
		                         &opened);
	if (status == RPKV_OK) {
		const int result = fi_accept(opened->endpoint, &verdict, sizeof(verdict));

		if (result == 0) {
			*link = &opened->channel.base;
			(*link)->admission = admission;
			memcpy((*link)->peer, peer, sizeof(peer));
			return RPKV_OK;
		}
		status = ofi_fail_to_connect(result);
	}
	/* An endpoint has taken the request over, and closing it turns the client away. */
	if (opened == NULL || opened->endpoint == NULL)
		fi_reject(ofi->endpoint, event->request->handle, &verdict, sizeof(verdict));
	if (opened != NULL)
		link_close(&opened->channel.base);
	return fail(status, "%s (from %s)", rpkv_errmsg(), peer);
}

int ofi_accept(struct listener *listener, struct link **link)
{
	struct ofi_listener *ofi = (struct ofi_listener *)listener;
	struct fid *queue = &ofi->events->fid;
	struct connection_event event;

	while (!ofi_next_event(ofi->events, &event)) {
		if (fi_trywait(ofi->provider.fabric, &queue, 1) == -FI_EAGAIN)
			continue;
		error_set_static("no connection is waiting");
		return RPKV_AGAIN;
	}
	if (event.request == NULL)
		return fail(RPKV_IO,
		            "a caller did not finish connecting (%s); check that it uses ofi://",
		            libfabric_reason(event.error));

	const int status = admit(ofi, &event, link);

	libfabric.freeinfo(event.request);
	return status;
}
