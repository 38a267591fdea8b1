#include "tests/groups/network.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "tests/support/wrap.h"
#include "transport/transport.h"

#define LONGEST_FLIGHT_NS (400 * NS_PER_US)

/* What travels towards one end. */
struct stream {
	struct buffer bytes;
	size_t arrived;
	uint64_t due_ns;
	bool is_ended; /* by the other end, behind its bytes */
	bool end_has_arrived;
};

struct end {
	struct link base;
	struct wire *wire;
	const struct process *process; /* NULL until it is accepted */
	uint32_t machine;
	bool is_closed;
	struct stream in;
};

struct wire {
	struct end client;
	struct end server;
	size_t capacity;
	struct queue_pair pair;
	bool has_knocked;
	const struct port *port; /* in whose queue it waits; else NULL */
	LIST_ENTRY(wire) entry;
};

struct port {
	struct listener base;
	const struct process *process;
};

uint64_t cut_until_ns[MACHINES][MACHINES];
static LIST_HEAD(, wire) wires;
static struct port *ports[MEMBER_MACHINES];
static const struct transport simulated;

void network_reset(void)
{
	LIST_INIT(&wires);
	memset(ports, 0, sizeof(ports));
	memset(cut_until_ns, 0, sizeof(cut_until_ns));
}

static struct end *other_of(const struct end *end)
{
	return end == &end->wire->client ? &end->wire->server : &end->wire->client;
}

static void set_off(struct stream *stream, uint64_t delay_ns)
{
	if (stream->due_ns == NEVER)
		stream->due_ns = simulated_ns + roll(LONGEST_FLIGHT_NS);
	stream->due_ns = max_u64(stream->due_ns, simulated_ns + delay_ns);
}

static void end_stream_to(struct end *end, uint64_t delay_ns)
{
	end->in.is_ended = true;
	set_off(&end->in, delay_ns);
}

static void turn_away(struct wire *wire, uint64_t delay_ns)
{
	wire->port = NULL;
	wire->server.is_closed = true;
	end_stream_to(&wire->client, delay_ns);
}

/* Returns whether none is left, which no later message may overtake. */
static bool land_requests(struct wire *wire)
{
	struct queue_pair *pair = &wire->pair;

	if (buffer_length(&pair->requests) == 0)
		return true;
	if (wire->server.is_closed || wire->server.process->doomed) {
		buffer_clear(&pair->requests);
		return true;
	}
	nic_execute(pair, wire->server.process->device);
	if (pair->executed_ticket > pair->completed_ticket)
		set_off(&wire->client.in, 0);
	if (buffer_length(&pair->requests) > 0)
		set_off(&wire->server.in, 0);
	return buffer_length(&pair->requests) == 0;
}

static void deliver(struct end *end, uint64_t *due_ns)
{
	struct stream *in = &end->in;
	struct wire *wire = end->wire;
	const uint64_t arrives_ns =
		max_u64(in->due_ns, cut_until_ns[other_of(end)->machine][end->machine]);

	if (arrives_ns > simulated_ns) {
		*due_ns = min_u64(*due_ns, arrives_ns);
		return;
	}
	in->due_ns = NEVER;
	*due_ns = simulated_ns;
	if (!wire->has_knocked && end == &wire->server) {
		wire->has_knocked = true;
		wire->port = ports[end->machine];
		if (wire->port == NULL)
			turn_away(wire, 0);
	}
	if (end == &wire->client)
		wire->pair.completed_ticket = wire->pair.executed_ticket;
	else if (!land_requests(wire))
		return;
	if (buffer_length(&in->bytes) > in->arrived && one_in(8)) {
		in->arrived += roll(buffer_length(&in->bytes) - in->arrived);
		set_off(in, 0);
		return;
	}
	in->arrived = buffer_length(&in->bytes);
	in->end_has_arrived = in->is_ended;
}

void network_step(uint64_t *due_ns)
{
	for (struct wire *wire = LIST_FIRST(&wires), *next; wire != NULL; wire = next) {
		next = LIST_NEXT(wire, entry);
		if (wire->client.in.due_ns != NEVER)
			deliver(&wire->client, due_ns);
		if (wire->server.in.due_ns != NEVER)
			deliver(&wire->server, due_ns);
		if (!wire->client.is_closed || !wire->server.is_closed)
			continue;
		LIST_REMOVE(wire, entry);
		buffer_free(&wire->client.in.bytes);
		buffer_free(&wire->server.in.bytes);
		buffer_free(&wire->pair.requests);
		free(wire);
	}
}

static void leave_port(const struct port *port, uint64_t delay_ns)
{
	struct wire *wire;

	if (ports[port->process->machine] == port)
		ports[port->process->machine] = NULL;
	LIST_FOREACH (wire, &wires, entry)
		if (wire->port == port)
			turn_away(wire, delay_ns);
}

/* What was on its way may or may not get there. */
static void break_stream_to(struct end *end, uint64_t delay_ns)
{
	if (one_in(2)) {
		buffer_truncate(&end->in.bytes, end->in.arrived);
		if (end == &end->wire->server)
			buffer_clear(&end->wire->pair.requests);
	}
	end_stream_to(end, delay_ns);
}

void network_drop_process(const struct process *process, uint64_t delay_ns)
{
	struct wire *wire;

	if (process->machine < MEMBER_MACHINES && ports[process->machine] != NULL)
		leave_port(ports[process->machine], delay_ns);
	LIST_FOREACH (wire, &wires, entry) {
		if (wire->client.process == process)
			break_stream_to(&wire->server, delay_ns);
		if (wire->server.process == process)
			break_stream_to(&wire->client, delay_ns);
	}
}

void network_disturb_link(uint64_t delay_ns)
{
	struct wire *chosen = NULL, *wire;
	uint32_t count = 0;

	LIST_FOREACH (wire, &wires, entry)
		if (one_in(++count))
			chosen = wire;
	if (chosen == NULL)
		return;
	set_off(one_in(2) ? &chosen->client.in : &chosen->server.in, delay_ns);
	if (one_in(2)) {
		break_stream_to(&chosen->client, 0);
		break_stream_to(&chosen->server, 0);
	}
}

void network_mend(void)
{
	struct wire *wire;

	memset(cut_until_ns, 0, sizeof(cut_until_ns));
	LIST_FOREACH (wire, &wires, entry)
		wire->client.in.due_ns = wire->server.in.due_ns = simulated_ns;
}

static size_t room_behind(const struct end *end)
{
	return end->wire->capacity - buffer_length(&other_of(end)->in.bytes);
}

static short end_readiness(const void *subject)
{
	const struct end *end = subject;
	const struct queue_pair *pair = &end->wire->pair;
	const bool is_client = end == &end->wire->client;
	const bool has_news = end->in.arrived > 0 || end->in.end_has_arrived ||
	                      end->process->doomed ||
	                      (is_client && pair->completed_ticket > pair->reported_ticket);

	return (short)((has_news ? POLLIN : 0) |
	               (room_behind(end) > 0 && (!is_client || nic_has_room(pair)) ? POLLOUT : 0));
}

struct queue_pair *network_queue_pair(struct link *link)
{
	struct end *end = (struct end *)link;

	return end->process->doomed || end->in.end_has_arrived ? NULL : &end->wire->pair;
}

bool network_depart(struct link *link)
{
	struct stream *out = &other_of((struct end *)link)->in;

	set_off(out, 0);
	return !out->is_ended;
}

static struct link *open_end(struct end *end)
{
	end->process = current_process();
	end->base = (struct link){
		.transport = &simulated,
		.watch = {{descriptor_make(end_readiness, end), POLLIN, 0}, {-1, 0, 0}},
		.epoll_fd = -1};
	return &end->base;
}

static struct wire *first_in_queue(const struct port *port)
{
	struct wire *wire;

	LIST_FOREACH (wire, &wires, entry)
		if (wire->port == port)
			return wire;
	return NULL;
}

static short port_readiness(const void *port)
{
	return first_in_queue(port) != NULL ? POLLIN : 0;
}

static int listen_at(const struct address *address, struct gate *gate, struct listener **listener)
{
	struct port *port = malloc(sizeof(*port));

	(void)gate;
	if (port == NULL)
		return fail_memory();
	*port = (struct port){{.transport = &simulated, .address = *address, .loopback = true},
	                      current_process()};
	port->base.fd = descriptor_make(port_readiness, port);
	if (!port->process->doomed)
		ports[port->process->machine] = port;
	*listener = &port->base;
	return RPKV_OK;
}

static int accept_link(struct listener *listener, struct link **link)
{
	struct wire *wire = first_in_queue((struct port *)listener);

	if (wire == NULL)
		return RPKV_AGAIN;
	wire->port = NULL;
	*link = open_end(&wire->server);
	return RPKV_OK;
}

static void stop_listening(struct listener *listener)
{
	leave_port((struct port *)listener, 0);
	descriptor_close(listener->fd);
	free(listener);
}

static int connect_to(const struct address *address, const struct secret *secret, uint32_t attempt,
                      struct link **link)
{
	(void)secret, (void)attempt;
	if (current_process()->doomed)
		return fail(RPKV_IO, "the machine is down");

	struct wire *wire = malloc(sizeof(*wire));

	if (wire == NULL)
		return fail_memory();
	*wire = (struct wire){
		.client = {.wire = wire, .machine = current_process()->machine, .in.due_ns = NEVER},
		.server = {.wire = wire, .machine = address->port - 1U, .in.due_ns = NEVER},
		.capacity = (size_t)1024 << roll(7)};
	wire->pair.capacity = (size_t)128 << roll(7);
	LIST_INSERT_HEAD(&wires, wire, entry);
	set_off(&wire->server.in, 0);
	*link = open_end(&wire->client);
	return RPKV_OK;
}

/* As with a real admission, a client sends no request until the server's program has answered. */
static int establish(struct link *link)
{
	struct end *end = (struct end *)link;
	uint8_t verdict = 0;
	size_t moved = 0;

	if (end == &end->wire->server)
		return simulated.send(link, &verdict, 1, &moved);

	const int status = simulated.receive(link, &verdict, 1, &moved);

	return status == RPKV_OK && moved == 0 ? RPKV_AGAIN : status;
}

static int send_bytes(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct end *end = (struct end *)link;
	struct stream *out = &other_of(end)->in;

	thread_may_yield();
	*sent = 0;
	if (end->process->doomed || end->in.end_has_arrived)
		return fail(RPKV_IO, "the link is broken");
	*sent = min_u64(length, room_behind(end));
	if (out->is_ended)
		return RPKV_OK;
	set_off(out, 0);
	return buffer_append(&out->bytes, bytes, *sent);
}

static int receive_bytes(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct end *end = (struct end *)link;

	*received = 0;
	if (end->process->doomed || (end->in.arrived == 0 && end->in.end_has_arrived))
		return fail(RPKV_IO, "the link is closed");
	*received = min_u64(capacity, end->in.arrived);
	copy_bytes(bytes, buffer_data(&end->in.bytes), *received);
	buffer_consume(&end->in.bytes, *received);
	end->in.arrived -= *received;
	return RPKV_OK;
}

static bool arm(struct link *link, bool blocked)
{
	link->watch[0].events = blocked ? POLLIN | POLLOUT : POLLIN;
	return false;
}

static void woken(struct link *link)
{
	(void)link;
}

static void close_end(struct link *link)
{
	struct end *end = (struct end *)link;

	descriptor_close(link->watch[0].fd);
	end->is_closed = true;
	end->process = NULL;
	end_stream_to(other_of(end), 0);
}

static const struct transport simulated = {.one_sided = &simulated_access,
                                           .listen = listen_at,
                                           .accept = accept_link,
                                           .stop = stop_listening,
                                           .connect = connect_to,
                                           .establish = establish,
                                           .send = send_bytes,
                                           .receive = receive_bytes,
                                           .arm = arm,
                                           .woken = woken,
                                           .close = close_end};

WRAP(int, transport_find, enum scheme scheme, const struct transport **transport)
{
	(void)scheme;
	*transport = &simulated;
	return RPKV_OK;
}
