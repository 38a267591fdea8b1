/* One client of the listener: what it is offered, and the answers to its requests. */
#include <stdio.h>
#include <xxhash.h>

#include "tools/common/program.h"
#include "tools/kvbench/wire/server.h"
#include "tools/kvbench/wire/stream.h"

#define GREETING_PATIENCE_NS (30 * NS_PER_S)
#define PROBE_EVERY_NS (5 * NS_PER_S)

struct session {
	struct wire_server *server;
	struct wire_stream stream;
	bool greeted;
	bool admitted;
	struct wire_slice slice;
	struct exposure *exposure;
	/* The flushes of one turn share a fence or a sync, as the store's do. */
	struct span spans[WIRE_MAX_DEPTH];
	size_t span_count;
};

static int check_apm(const struct wire_server *server)
{
	const struct listener *listener = server->listener;

	/* Nothing there is durable by any method, and the report calls it a visibility flush. */
	if (!server->scratch.pool.medium.survives_power_loss)
		return RPKV_OK;
	if (listener->flush_refusal != NULL)
		return fail(RPKV_UNSUPPORTED, "%s", listener->flush_refusal);
	if (listener->transport->one_sided->flush_needs_operator &&
	    !server->options.direct_write_to_pmem)
		return fail(RPKV_UNSUPPORTED,
		            "a NIC's writes may stop in the server's caches; turn DDIO off and "
		            "listen with --direct-write-to-pmem, or use --op gpspm");
	return RPKV_OK;
}

static int expose(struct session *session, const struct wire_hello *hello, struct region_key *key)
{
	struct wire_server *server = session->server;
	const struct one_sided *one_sided = server->listener->transport->one_sided;

	if (one_sided == NULL)
		return fail(RPKV_UNSUPPORTED,
		            "this transport carries only messages; use --op send, or gpspm without "
		            "reads, or shm:// or rdma://");
	/* A NIC does not dirty pages, so a sync would skip what it wrote. */
	if (server->scratch.pool.medium.kind == RPKV_MEDIUM_FILE)
		return fail(RPKV_UNSUPPORTED,
		            "the scratch pool is an ordinary file, which only a sync makes durable "
		            "and clients never reach directly; use --op gpspm without reads, or "
		            "scratch on DAX, tmpfs or dram");

	int status = hello->op == WIRE_APM ? check_apm(server) : RPKV_OK;

	session->slice.region.writable = hello->op != WIRE_READ;
	if (status == RPKV_OK)
		status = one_sided->expose(server->listener, &session->slice.region,
		                           &session->exposure);
	return status != RPKV_OK ? status
	                         : one_sided->grant(session->stream.link, session->exposure, key);
}

static int prepare(struct session *session, const struct wire_hello *hello,
                   struct wire_offer *offer)
{
	if (hello->magic != WIRE_MAGIC || hello->op >= WIRE_OPS || hello->span == 0 ||
	    hello->span % WIRE_WORD != 0)
		return fail(RPKV_UNSUPPORTED, "it serves only kvbench wire of the same release");
	if (hello->op == WIRE_SEND)
		return RPKV_OK;

	int status = wire_scratch_take(&session->server->scratch, hello->span, &session->slice);

	if (status != RPKV_OK)
		return status;
	status = expose(session, hello, &offer->key);
	offer->one_sided = status == RPKV_OK;
	/* Like a store, GPSPM then takes the bytes in messages. */
	if (status == RPKV_UNSUPPORTED && hello->op == WIRE_GPSPM && !hello->reads)
		return RPKV_OK;
	return status;
}

static int greet(struct session *session)
{
	const struct wire_server *server = session->server;
	struct wire_offer offer = {.magic = WIRE_MAGIC,
	                           .durable = server->scratch.pool.medium.survives_power_loss};
	struct wire_hello hello;

	if (buffer_length(&session->stream.in) < sizeof(hello))
		return RPKV_OK;
	memcpy(&hello, buffer_data(&session->stream.in), sizeof(hello));
	buffer_consume(&session->stream.in, sizeof(hello));
	offer.status = prepare(session, &hello, &offer);
	session->greeted = true;
	session->admitted = offer.status == RPKV_OK;
	if (!session->admitted)
		snprintf(offer.refusal, sizeof(offer.refusal), "%s", rpkv_errmsg());
	/* The other operations send no request, so there is nothing to spin for. */
	if (session->admitted && (hello.op == WIRE_SEND || hello.op == WIRE_GPSPM))
		session->stream.spinner.mode = server->options.wait;
	offer.wait = (uint8_t)session->stream.spinner.mode;
	snprintf(offer.medium, sizeof(offer.medium), "%s", server->scratch.medium_name);
	return buffer_append(&session->stream.out, &offer, sizeof(offer));
}

static int reply(struct session *session, uint64_t word)
{
	return buffer_append(&session->stream.out, &word, sizeof(word));
}

static int check_medium(int error)
{
	if (error == 0)
		return RPKV_OK;
	errno = error;
	error_set_errno("cannot write the scratch pool");
	program_say("%s", rpkv_errmsg());
	return RPKV_IO;
}

static int execute(struct session *session, const struct wire_request *request,
                   const uint8_t *bytes)
{
	const struct platform *platform = &session->server->scratch.pool.layout.platform;
	const struct region *region = &session->slice.region;

	if (request->kind == WIRE_REQUEST_ECHO)
		return buffer_append(&session->stream.out, bytes, request->length);
	if (request->kind == WIRE_REQUEST_CPU)
		return reply(session, wire_thread_cpu_ns());
	if (request->offset >= region->length || request->length > region->length - request->offset)
		return fail(RPKV_INVALID, "its request lies outside its span");

	uint8_t *target = (uint8_t *)region->base + request->offset;

	if (request->kind == WIRE_REQUEST_DIGEST)
		return reply(session, XXH3_64bits(target, request->length));
	if ((request->offset | request->length) % WIRE_WORD != 0)
		return fail(RPKV_INVALID, "its request is not in whole words");
	if (request->kind == WIRE_REQUEST_STORE)
		return check_medium(
			platform->write(platform->context, target, bytes, request->length));
	if (request->kind != WIRE_REQUEST_FLUSH)
		return fail(RPKV_INVALID, "its request is of no known kind");
	session->spans[session->span_count++] =
		(struct span){target, request->length, session->exposure != NULL};
	return reply(session, request->offset);
}

/* Replies are only queued here, so none leaves before its flush is done. */
static int answer(struct session *session, bool *worked)
{
	const struct platform *platform = &session->server->scratch.pool.layout.platform;
	struct buffer *in = &session->stream.in;
	struct wire_request request;
	int status = RPKV_OK;

	session->span_count = 0;
	while (status == RPKV_OK && buffer_length(in) >= sizeof(request) &&
	       session->span_count < COUNT_OF(session->spans)) {
		memcpy(&request, buffer_data(in), sizeof(request));

		const bool carries =
			request.kind == WIRE_REQUEST_ECHO || request.kind == WIRE_REQUEST_STORE;
		const size_t length = sizeof(request) + (carries ? request.length : 0);

		if (request.length > WIRE_MAX_SIZE)
			return fail(RPKV_INVALID, "its request is too long");
		if (buffer_length(in) < length)
			break;
		status = execute(session, &request, buffer_data(in) + sizeof(request));
		buffer_consume(in, length);
		*worked = true;
	}
	if (status != RPKV_OK || session->span_count == 0)
		return status;
	return check_medium(
		platform->persist(platform->context, session->spans, session->span_count));
}

static int take_turn(struct session *session, bool *worked)
{
	struct wire_stream *stream = &session->stream;
	const uint64_t moved = stream->moved;
	int status = RPKV_OK;

	if (buffer_length(&stream->out) < WIRE_BACKLOG_BYTES)
		status = wire_stream_receive(stream);
	if (status == RPKV_OK && !session->greeted)
		status = greet(session);
	if (status == RPKV_OK && session->admitted)
		status = answer(session, worked);
	else if (session->greeted)
		buffer_clear(&stream->in);
	if (status == RPKV_OK)
		status = wire_stream_send(stream);
	*worked |= stream->moved != moved;
	return status;
}

static int converse(struct session *session)
{
	struct link *link = session->stream.link;
	const uint64_t greet_by_ns = clock_now_ns() + GREETING_PATIENCE_NS;
	uint64_t probe_ns = clock_now_ns() + PROBE_EVERY_NS;
	bool established = false;

	while (!atomic_load_explicit(&session->server->stopping, memory_order_relaxed)) {
		bool worked = false;
		const int status = established ? take_turn(session, &worked)
		                               : link->transport->establish(link);

		if (status != RPKV_OK && status != RPKV_AGAIN)
			return status;
		if (!established && status == RPKV_OK)
			established = worked = true;
		if (worked) {
			spinner_progress(&session->stream.spinner);
			continue;
		}

		const uint64_t now_ns = clock_now_ns();

		if (!session->admitted && now_ns > greet_by_ns)
			return fail(RPKV_TIMEOUT, "it did not begin a run in time");
		if (established && now_ns > probe_ns && link->transport->keepalive != NULL) {
			link->transport->keepalive(link);
			probe_ns = now_ns + PROBE_EVERY_NS;
		}
		wire_stream_wait(&session->stream, false, now_ns);
	}
	return RPKV_OK;
}

void wire_session_run(struct wire_server *server, struct link *link)
{
	struct session session = {.server = server,
	                          .stream = {.link = link, .spinner.mode = RPKV_WAIT_SLEEP}};
	const int status = converse(&session);

	/* RPKV_IO is how every client leaves. */
	if (status != RPKV_OK && status != RPKV_IO)
		program_say("dropped a client: %s", rpkv_errmsg());
	wire_stream_close(&session.stream);
	if (session.exposure != NULL)
		session.exposure->transport->one_sided->revoke(session.exposure);
	wire_scratch_return(&server->scratch, &session.slice);
}
