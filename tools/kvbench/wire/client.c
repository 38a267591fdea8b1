#include "tools/kvbench/wire/client.h"

#include "kv/base/text.h"

/* Enough for each address of a name such as localhost. */
#define CONNECT_ATTEMPTS 4

int wire_client_fail_silence(const struct wire_client *client)
{
	return fail(RPKV_TIMEOUT,
	            "no answer in %u ms; check that kvbench wire --listen runs there, "
	            "or raise --timeout",
	            client->point->timeout_ms);
}

static uint64_t deadline_of(const struct wire_client *client)
{
	return clock_now_ns() + client->point->timeout_ms * NS_PER_MS;
}

static int establish(struct wire_client *client)
{
	struct link *link = client->stream.link;
	const uint64_t deadline_ns = deadline_of(client);
	int status;

	while ((status = link->transport->establish(link)) == RPKV_AGAIN) {
		if (clock_now_ns() >= deadline_ns)
			return wire_client_fail_silence(client);
		link_sleep(link, false, deadline_ns);
	}
	return status;
}

static int reach(struct wire_client *client)
{
	const struct transport *transport = NULL;
	struct address address;
	int status = wire_find_transport(client->point->address, &address, &transport);

	if (status != RPKV_OK)
		return status;
	status = RPKV_IO;
	for (uint32_t attempt = 0; attempt < CONNECT_ATTEMPTS && status == RPKV_IO; attempt++) {
		wire_stream_close(&client->stream);
		status = transport->connect(&address, client->point->secret, attempt,
		                            &client->stream.link);
		if (status == RPKV_OK)
			status = establish(client);
	}
	return status;
}

static int exchange(struct wire_client *client, const void *request, size_t request_length,
                    void *reply, size_t reply_length)
{
	struct wire_stream *stream = &client->stream;
	const uint64_t deadline_ns = deadline_of(client);
	int status = buffer_append(&stream->out, request, request_length);

	while (status == RPKV_OK) {
		status = wire_stream_send(stream);
		if (status == RPKV_OK)
			status = wire_stream_receive(stream);
		if (buffer_length(&stream->in) >= reply_length) {
			memcpy(reply, buffer_data(&stream->in), reply_length);
			buffer_consume(&stream->in, reply_length);
			return RPKV_OK;
		}
		if (status == RPKV_OK && clock_now_ns() >= deadline_ns)
			return wire_client_fail_silence(client);
		if (status == RPKV_OK)
			link_sleep(stream->link, buffer_length(&stream->out) > 0, deadline_ns);
	}
	return status;
}

int wire_client_ask(struct wire_client *client, struct wire_request request, uint64_t *word)
{
	return exchange(client, &request, sizeof(request), word, sizeof(*word));
}

static int fail_refusal(const struct wire_offer *offer)
{
	const size_t length = strnlen(offer->refusal, sizeof(offer->refusal));
	char text[ERROR_TEXT_BYTES];

	return fail(RPKV_UNSUPPORTED, "the listener refuses: %s",
	            escape_bytes(offer->refusal, length, text, sizeof(text)));
}

int wire_client_open(struct wire_client *client, const struct wire_point *point)
{
	const struct wire_hello hello = {WIRE_MAGIC, point->span, point->op,
	                                 point->read_percent > 0};
	struct wire_offer *offer = &client->offer;

	client->point = point;
	client->stream.spinner.mode = point->wait;

	int status = reach(client);

	if (status != RPKV_OK)
		return status;
	status = exchange(client, &hello, sizeof(hello), offer, sizeof(*offer));
	if (status == RPKV_IO)
		return fail(status, "%s; check that it is kvbench wire --listen, and no kvserver",
		            rpkv_errmsg());
	if (status != RPKV_OK)
		return status;

	const struct one_sided *one_sided = client->stream.link->transport->one_sided;
	const bool needs_window =
		point->op != WIRE_SEND && (point->op != WIRE_GPSPM || hello.reads);

	offer->medium[sizeof(offer->medium) - 1] = '\0';
	if (offer->magic == WIRE_MAGIC && offer->status != RPKV_OK)
		return fail_refusal(offer);
	if (offer->magic != WIRE_MAGIC || offer->wait > RPKV_WAIT_SLEEP ||
	    (offer->one_sided ? one_sided == NULL : needs_window))
		return fail(RPKV_UNSUPPORTED,
		            "the peer speaks another protocol; run kvbench wire --listen there");
	return offer->one_sided
	               ? one_sided->attach(client->stream.link, &offer->key, &client->window)
	               : RPKV_OK;
}

void wire_client_close(struct wire_client *client)
{
	if (client->window != NULL)
		client->stream.link->transport->one_sided->detach(client->stream.link,
		                                                  client->window);
	client->window = NULL;
	wire_stream_close(&client->stream);
}
