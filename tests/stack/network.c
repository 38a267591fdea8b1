#include "tests/stack/network.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/base/wait.h"
#include "tests/stack/actor.h"
#include "tests/stack/mappings.h"
#include "tests/stack/nic.h"
#include "tests/stack/nic_target.h"
#include "tests/support/wrap.h"

struct network network;

static const struct transport *chosen_transport(void);

static void push(struct end *to, struct packet header, const void *bytes)
{
	struct packet *packet = malloc(sizeof(*packet) + header.length);
	struct packet **last = &to->arriving;

	if (packet == NULL)
		abort();
	*packet = header;
	packet->bytes = (uint8_t *)(packet + 1);
	if (bytes != NULL)
		memcpy(packet->bytes, bytes, header.length);
	while (*last != NULL)
		last = &(*last)->next;
	*last = packet;
}

void packet_send(struct end *from, struct packet header, const void *bytes)
{
	if (!from->wire->cut && !from->peer->closed)
		push(from->peer, header, bytes);
}

static void drop_packets(struct packet **from)
{
	while (*from != NULL) {
		struct packet *packet = *from;

		*from = packet->next;
		free(packet);
	}
}

static void drop_latest_packets(struct end *end)
{
	struct packet **kept = &end->arriving;

	while (*kept != NULL && !one_in(6))
		kept = &(*kept)->next;
	drop_packets(kept);
}

static void cut_towards(struct end *end, bool silently)
{
	drop_latest_packets(end);
	if (!end->closed && (!silently || one_in(2)))
		push(end, (struct packet){.kind = PACKET_GOODBYE}, NULL);
}

void wire_cut(struct wire *wire, bool silently)
{
	if (wire->cut)
		return;
	wire->cut = true;
	cut_towards(&wire->client, silently);
	cut_towards(&wire->server, silently);
}

int end_status(const struct end *end)
{
	return end->failed || is_doomed() ? fail(RPKV_IO, "the simulated link broke") : RPKV_OK;
}

bool end_has_news(void *subject)
{
	const struct end *end = subject;

	return end->failed || end->has_completions || buffer_length(&end->received) > 0;
}

uint64_t end_due_ns(const struct end *end)
{
	if (end->arriving == NULL)
		return NEVER;
	return max_u64(end->delayed_until_ns, end->queue_pair != NULL ? nic_due_ns(end) : 0);
}

void end_fail(struct end *end)
{
	end->failed = true;
	drop_packets(&end->arriving);
}

void end_deliver(struct end *end)
{
	struct packet *packet = end->arriving;

	if (end->queue_pair != NULL) {
		nic_deliver(end);
	} else if (packet->kind == PACKET_GOODBYE) {
		end_fail(end);
	} else {
		if (buffer_append(&end->received, packet->bytes, packet->length) != RPKV_OK)
			abort();
		end->arriving = packet->next;
		free(packet);
	}
}

static void close_end(struct end *end)
{
	drop_packets(&end->arriving);
	if (end->queue_pair != NULL) {
		/* Unlike a socket, a queue pair takes with it what it has not yet sent. */
		if (!end->wire->cut && !network.calm && one_in(3))
			drop_latest_packets(end->peer);
		nic_close(end);
	}
	packet_send(end, (struct packet){.kind = PACKET_GOODBYE}, NULL);
	end->closed = true;
	buffer_free(&end->received);
}

void network_sweep(void)
{
	for (struct wire **place = &network.wires; *place != NULL;) {
		struct wire *wire = *place;

		if (!wire->accepted && !network.listening && !wire->server.closed)
			close_end(&wire->server);
		if (wire->client.closed && wire->server.closed) {
			*place = wire->next;
			drop_packets(&wire->client.arriving);
			drop_packets(&wire->server.arriving);
			free(wire);
		} else {
			place = &wire->next;
		}
	}
}

bool network_is_busy(void)
{
	for (const struct wire *wire = network.wires; wire != NULL; wire = wire->next)
		if (wire->server.arriving != NULL)
			return true;
	return false;
}

static int simulated_listen(const struct address *address, struct gate *gate,
                            struct listener **listener)
{
	static struct listener only;

	(void)gate;
	/* The descriptor only gives the server something for its epoll set. */
	only = (struct listener){chosen_transport(), *address, eventfd(0, EFD_CLOEXEC), true, NULL};
	*listener = &only;
	network.listening = true;
	return RPKV_OK;
}

static void simulated_stop(struct listener *listener)
{
	close(listener->fd);
	network.listening = false;
}

static int simulated_accept(struct listener *listener, struct link **link)
{
	(void)listener;
	for (struct wire *wire = network.wires; wire != NULL && !is_doomed(); wire = wire->next) {
		if (wire->accepted || wire->server.closed)
			continue;
		wire->accepted = true;
		if (network.flavour == FLAVOUR_MAPPINGS)
			mappings_hand_over(wire);
		*link = &wire->server.shm.base;
		return RPKV_OK;
	}
	return RPKV_AGAIN;
}

static int simulated_connect(const struct address *address, const struct secret *secret,
                             uint32_t attempt, struct link **link)
{
	const struct link base = {chosen_transport(), {{.fd = -1}, {.fd = -1}}, .epoll_fd = -1};

	(void)address, (void)secret, (void)attempt;
	if (is_doomed())
		return fail(RPKV_DENIED, "the process has been killed");
	if (!network.listening)
		return fail(RPKV_IO, "nobody listens");

	struct wire *wire = malloc(sizeof(*wire));

	if (wire == NULL)
		return fail_memory();
	*wire = (struct wire){.client = {.shm.base = base, .wire = wire, .peer = &wire->server},
	                      .server = {.shm.base = base, .wire = wire, .peer = &wire->client},
	                      .next = network.wires,
	                      .number = network.wires_made++};
	network.wires = wire;
	if (network.flavour == FLAVOUR_NIC) {
		nic_open(&wire->client, true);
		nic_open(&wire->server, false);
	}
	*link = &wire->client.shm.base;
	return RPKV_OK;
}

static int simulated_establish(struct link *link)
{
	(void)link;
	return RPKV_OK;
}

static size_t some_of(size_t length)
{
	return length > 0 && one_in(5) ? 1 + roll(length) : length;
}

static int simulated_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct end *end = (struct end *)link;

	actor_may_yield();
	if (end->shm.unfenced)
		flush_fence();
	end->shm.unfenced = false;

	const int status = end_status(end);

	*sent = status != RPKV_OK || one_in(16) ? 0 : some_of(length);
	if (*sent > 0)
		packet_send(end, (struct packet){.kind = PACKET_BYTES, .length = *sent}, bytes);
	return status;
}

static int simulated_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct end *end = (struct end *)link;

	actor_may_yield();
	*received = is_doomed() ? 0 : some_of(min_u64(buffer_length(&end->received), capacity));
	if (*received == 0)
		return end_status(end);
	memcpy(bytes, buffer_data(&end->received), *received);
	buffer_consume(&end->received, *received);
	return RPKV_OK;
}

/* A call that came up short can always go on at once. */
static bool simulated_arm(struct link *link, bool blocked)
{
	return blocked || end_has_news(link);
}

static void simulated_woken(struct link *link)
{
	(void)link;
}

static void simulated_close(struct link *link)
{
	close_end((struct end *)link);
}

static const struct transport *chosen_transport(void)
{
	static struct transport transport;

	transport = (struct transport){
		.polls_memory = network.flavour != FLAVOUR_MESSAGES,
		.one_sided = network.flavour == FLAVOUR_MAPPINGS ? &shm_one_sided : NULL,
		.listen = simulated_listen,
		.accept = simulated_accept,
		.stop = simulated_stop,
		.connect = simulated_connect,
		.establish = simulated_establish,
		.send = simulated_send,
		.receive = simulated_receive,
		.arm = simulated_arm,
		.woken = simulated_woken,
		.close = simulated_close,
	};
	if (network.flavour == FLAVOUR_NIC)
		nic_equip(&transport);
	return &transport;
}

WRAP(int, transport_find, enum scheme scheme, const struct transport **transport)
{
	(void)scheme;
	*transport = chosen_transport();
	return RPKV_OK;
}

/* A simulated link has no descriptors. A client sleeps on the one that it has just armed. */
static struct link *last_armed;

WRAP(bool, link_arm, struct link *link, bool blocked)
{
	last_armed = link;
	return real_link_arm(link, blocked);
}

WRAP(bool, wait_for_descriptors, struct pollfd *descriptors, size_t count, uint64_t deadline_ns)
{
	(void)descriptors, (void)count;
	actor_sleep(deadline_ns, end_has_news, last_armed);
	return true;
}
