/* The measured loop: it keeps `depth` operations in flight on one connection. */
#include <stdlib.h>
#include <xxhash.h>

#include "tools/common/program.h"
#include "tools/kvbench/wire/client.h"
#include "tools/kvbench/ycsb/generators.h"

#define NOWHERE UINT64_MAX

/* A read, an echo, or a run of writes with what ends it. */
struct flight {
	uint64_t began_ns;
	uint64_t ticket;    /* it has landed once this is complete, */
	uint64_t reply_end; /* and this many bytes of replies have come */
	bool reading;
};

struct load {
	struct wire_client *client;
	const struct wire_point *point;
	struct link *link;
	const struct one_sided *one_sided;
	struct rng rng;
	uint8_t *source; /* what every write and echo carries */
	uint8_t *sink;   /* where every read and echo arrives */
	uint64_t run_bytes;
	uint64_t runs_in_span;

	struct flight flights[WIRE_MAX_DEPTH];
	uint64_t issued;
	uint64_t landed;
	/* The newest flight, while the transport has taken only a part of it. */
	bool issuing;
	uint64_t offset;
	uint64_t done;

	uint64_t next_run;
	uint64_t replies_due;
	uint64_t replies_received;
	uint64_t last_write;
	uint64_t last_read; /* NOWHERE if a write may have followed it */
};

static void begin(struct load *load, struct flight *flight, uint64_t now_ns)
{
	const struct wire_point *point = load->point;
	const uint64_t run =
		point->random ? rng_below(&load->rng, load->runs_in_span) : load->next_run;

	*flight = (struct flight){.began_ns = now_ns, .reading = point->op == WIRE_READ};
	if (point->read_percent > 0)
		flight->reading = rng_below(&load->rng, 100) < point->read_percent;
	load->next_run = run + 1 < load->runs_in_span ? run + 1 : 0;
	load->offset = run * load->run_bytes;
	load->done = 0;
	load->issuing = true;
	load->last_read = flight->reading ? load->offset : NOWHERE;
	if (!flight->reading && point->op != WIRE_SEND)
		load->last_write = load->offset + load->run_bytes - point->size;
}

static int queue_request(struct load *load, enum wire_request_kind kind, uint64_t offset,
                         uint64_t length)
{
	const struct wire_request request = {kind, (uint32_t)length, offset};
	struct buffer *out = &load->client->stream.out;
	const int status = buffer_append(out, &request, sizeof(request));

	return status != RPKV_OK || kind == WIRE_REQUEST_FLUSH
	               ? status
	               : buffer_append(out, load->source, length);
}

/* Each issue_ function returns RPKV_AGAIN where it must be called again to finish. */
static int issue_read(struct load *load, struct flight *flight)
{
	int status = RPKV_OK;

	while (status == RPKV_OK && load->done < load->point->size) {
		size_t taken = 0;

		status = load->one_sided->read(load->link, load->client->window,
		                               load->offset + load->done, load->sink + load->done,
		                               load->point->size - load->done, &taken,
		                               &flight->ticket);
		load->done += taken;
	}
	return status;
}

static int issue_writes(struct load *load)
{
	const uint64_t size = load->point->size;
	int status = RPKV_OK;

	while (status == RPKV_OK && load->done < load->run_bytes) {
		const uint64_t offset = load->offset + load->done;
		const uint64_t within = load->done < size ? load->done : load->done % size;
		size_t taken = size;

		if (load->client->window == NULL)
			status = queue_request(load, WIRE_REQUEST_STORE, offset, size);
		else
			status = load->one_sided->write(load->link, load->client->window, offset,
			                                load->source + within, size - within,
			                                &taken);
		load->done += taken;
		if (status == RPKV_OK && taken == 0)
			return RPKV_AGAIN;
	}
	return status;
}

static int issue(struct load *load, struct flight *flight)
{
	if (flight->reading)
		return issue_read(load, flight);
	if (load->point->op == WIRE_SEND) {
		flight->reply_end = load->replies_due += load->point->size;
		return queue_request(load, WIRE_REQUEST_ECHO, 0, load->point->size);
	}

	const int status = issue_writes(load);

	if (status != RPKV_OK)
		return status;
	if (load->point->op == WIRE_WRITE)
		return load->one_sided->post(load->link, &flight->ticket);
	if (load->point->op == WIRE_APM)
		return load->one_sided->flush(load->link, load->client->window, &flight->ticket);
	flight->reply_end = load->replies_due += WIRE_WORD;
	return queue_request(load, WIRE_REQUEST_FLUSH, load->offset, load->run_bytes);
}

/* The first new flight begins at `now_ns`, which saves a depth of 1 a second look at the clock. */
static int fill_queue(struct load *load, uint64_t now_ns, bool may_begin)
{
	struct wire_stream *stream = &load->client->stream;
	int status = RPKV_OK;

	for (bool first = true; status == RPKV_OK; first = false) {
		struct flight *flight = &load->flights[load->issued % WIRE_MAX_DEPTH];

		if (!load->issuing) {
			if (!may_begin || load->issued - load->landed == load->point->depth ||
			    buffer_length(&stream->out) >= WIRE_BACKLOG_BYTES)
				break;
			begin(load, flight, first ? now_ns : clock_now_ns());
		}
		status = issue(load, flight);
		if (status == RPKV_OK) {
			load->issuing = false;
			load->issued++;
		}
	}
	return status == RPKV_OK || status == RPKV_AGAIN ? wire_stream_send(stream) : status;
}

static int take_replies(struct load *load)
{
	struct buffer *in = &load->client->stream.in;
	const uint64_t size = load->point->size;
	const int status = wire_stream_receive(&load->client->stream);

	while (buffer_length(in) > 0) {
		size_t piece = buffer_length(in);

		if (load->point->op == WIRE_SEND) {
			const uint64_t within = load->replies_received % size;

			piece = min_u64(piece, size - within);
			memcpy(load->sink + within, buffer_data(in), piece);
		}
		load->replies_received += piece;
		buffer_consume(in, piece);
	}
	return status;
}

static int land(struct load *load, struct wire_tally *tally, uint64_t *now_ns)
{
	uint64_t ticket = 0;
	int status = load->replies_received < load->replies_due ? take_replies(load) : RPKV_OK;

	if (status == RPKV_OK && load->client->window != NULL)
		status = load->one_sided->completed(load->link, &ticket);
	*now_ns = clock_now_ns();
	for (; load->landed < load->issued; load->landed++) {
		const struct flight *flight = &load->flights[load->landed % WIRE_MAX_DEPTH];

		if (flight->ticket > ticket || flight->reply_end > load->replies_received)
			break;
		histogram_record(&tally->latency, *now_ns - flight->began_ns);
		if (flight->reading)
			tally->reads++;
		else
			tally->writes += load->point->flush_every;
	}
	return status;
}

/* Begins flights until `end_ns`, and at least one; then lets them all land. */
static int drive(struct load *load, uint64_t end_ns, struct wire_tally *tally)
{
	struct wire_stream *stream = &load->client->stream;
	const uint64_t first = load->issued;
	uint64_t now_ns = clock_now_ns();
	uint64_t heard_ns = now_ns;

	tally->began_ns = now_ns;
	do {
		const uint64_t landed = load->landed;
		const uint64_t moved = stream->moved;
		int status = fill_queue(load, now_ns, now_ns < end_ns || load->issued == first);

		if (status == RPKV_OK)
			status = land(load, tally, &now_ns);
		if (status != RPKV_OK)
			return status;
		if (load->landed != landed || stream->moved != moved) {
			spinner_progress(&stream->spinner);
			heard_ns = now_ns;
		} else if (now_ns - heard_ns > load->point->timeout_ms * NS_PER_MS) {
			return wire_client_fail_silence(load->client);
		} else {
			wire_stream_wait(stream, load->issuing, now_ns);
		}
	} while (now_ns < end_ns || load->issuing || load->landed < load->issued);
	tally->ended_ns = now_ns;
	return RPKV_OK;
}

static int fail_mismatch(void)
{
	return fail(RPKV_CORRUPT, "the bytes that arrived are not those that left, so the run is "
	                          "void; check the device and its driver");
}

static int check_range(struct load *load, uint64_t offset, const uint8_t *expected)
{
	const struct wire_request request = {WIRE_REQUEST_DIGEST, (uint32_t)load->point->size,
	                                     offset};
	uint64_t digest = 0;

	if (offset == NOWHERE)
		return RPKV_OK;

	const int status = wire_client_ask(load->client, request, &digest);

	return status == RPKV_OK && digest != XXH3_64bits(expected, request.length)
	               ? fail_mismatch()
	               : status;
}

static int check_arrival(struct load *load)
{
	if (load->point->op == WIRE_SEND)
		return memcmp(load->source, load->sink, load->point->size) == 0 ? RPKV_OK
		                                                                : fail_mismatch();

	const int status = check_range(load, load->last_write, load->source);

	return status != RPKV_OK ? status : check_range(load, load->last_read, load->sink);
}

/* A NIC then moves the bytes without a copy, as it does a store's from a registered buffer. */
static int register_buffers(const struct load *load, size_t length)
{
	if (load->client->window == NULL || load->one_sided->register_memory == NULL)
		return RPKV_OK;

	const int status = load->one_sided->register_memory(load->link, load->source, length);

	if (status != RPKV_BUSY && status != RPKV_UNSUPPORTED)
		return status;
	program_say("warning: each operation copies its bytes: %s", rpkv_errmsg());
	return RPKV_OK;
}

static int measure(struct load *load, uint64_t start_ns, struct wire_tally *tally)
{
	const struct wire_request cpu = {.kind = WIRE_REQUEST_CPU};
	const struct wire_point *point = load->point;
	uint64_t server_before_ns = 0;
	int status = RPKV_OK;

	if (point->warmup_ms > 0)
		status = drive(load, start_ns + point->warmup_ms * NS_PER_MS, tally);
	memset(tally, 0, sizeof(*tally));
	if (status == RPKV_OK)
		status = wire_client_ask(load->client, cpu, &server_before_ns);

	const uint64_t client_before_ns = wire_thread_cpu_ns();

	if (status == RPKV_OK)
		status = drive(load, clock_now_ns() + point->time_ms * NS_PER_MS, tally);
	tally->client_cpu_ns = wire_thread_cpu_ns() - client_before_ns;
	if (status == RPKV_OK)
		status = wire_client_ask(load->client, cpu, &tally->server_cpu_ns);
	tally->server_cpu_ns -= server_before_ns;
	return status == RPKV_OK ? check_arrival(load) : status;
}

int wire_load_run(struct wire_client *client, uint64_t seed, uint64_t start_ns,
                  struct wire_tally *tally)
{
	const struct wire_point *point = client->point;
	const size_t padded = align_up(point->size, CACHE_LINE);
	uint8_t *buffers = aligned_alloc(CACHE_LINE, 2 * padded);

	if (buffers == NULL)
		return fail_memory();
	random_fill(buffers, 2 * padded);

	struct load load = {.client = client,
	                    .point = point,
	                    .link = client->stream.link,
	                    .one_sided = client->stream.link->transport->one_sided,
	                    .rng = {seed},
	                    .source = buffers,
	                    .sink = buffers + padded,
	                    .run_bytes = point->size * point->flush_every,
	                    .runs_in_span = point->span / (point->size * point->flush_every),
	                    .last_write = NOWHERE,
	                    .last_read = NOWHERE};
	int status = register_buffers(&load, 2 * padded);

	if (status == RPKV_OK)
		status = measure(&load, start_ns, tally);
	/* After a failure, reads may still be on their way to the sink. */
	wire_client_close(client);
	free(buffers);
	return status;
}
