#include "tests/stack/nic.h"

#include <stdlib.h>

#include "tests/sim/verdict.h"
#include "tests/stack/actor.h"
#include "tests/stack/nic_target.h"
#include "transport/channel/channel.h"

struct completion {
	struct operation *operation; /* NULL: an arrival */
	struct arrival arrival;
};

struct queue_pair {
	struct channel channel;
	struct end *end;
	bool came_up_short; /* by the dice, so no completion will say when to go on */
	uint8_t *receives[RECEIVE_SLOTS];
	uint64_t receives_posted;
	uint64_t receives_taken;
	struct completion completions[CLIENT_SEND_DEPTH + RECEIVE_SLOTS];
	size_t completion_count;
	struct operation operations[CLIENT_SEND_DEPTH];
	uint8_t messages[MESSAGE_BYTES];
};

struct nic_window {
	struct channel_window base;
	struct nic_key key;
};

struct nic_memory {
	struct channel_memory base;
	const struct end *end;
};

static void *allocate(size_t size)
{
	void *block = malloc(size);

	if (block == NULL)
		abort();
	return block;
}

static void post(struct channel *channel, struct packet packet, struct operation *operation)
{
	struct end *end = ((struct queue_pair *)channel)->end;

	end->shm.base.work_requests = channel->base.work_requests;
	packet.operation = operation->signalled ? operation : NULL;
	if (packet.kind == PACKET_READ || packet.kind == PACKET_FLUSH)
		nic_may_pause(&packet);
	packet_send(end, packet, NULL);
}

static void post_send(struct channel *channel, size_t offset, size_t length, uint32_t credits,
                      struct operation *operation)
{
	const struct packet packet = {.kind = PACKET_BYTES,
	                              .source = channel->messages + offset,
	                              .length = length,
	                              .credits = credits};

	post(channel, packet, operation);
}

static void post_receive(struct channel *channel, size_t offset)
{
	struct queue_pair *pair = (struct queue_pair *)channel;

	pair->receives[pair->receives_posted++ % RECEIVE_SLOTS] = channel->messages + offset;
}

static struct packet packet_for(enum packet_kind kind, const struct transfer *transfer)
{
	const struct nic_window *window = (const struct nic_window *)transfer->window;

	if (window == NULL)
		return (struct packet){.kind = kind};
	return (struct packet){.kind = kind,
	                       .key = window->key.number,
	                       .address = window->key.address + transfer->offset,
	                       .memory = transfer->memory,
	                       .length = transfer->length};
}

static uint8_t *local_bytes(const struct channel *channel, const struct transfer *transfer)
{
	return (transfer->memory != NULL ? transfer->memory->base : channel->staging_memory) +
	       transfer->local_offset;
}

static void post_write(struct channel *channel, const struct transfer *transfer,
                       struct operation *operation)
{
	struct packet packet = packet_for(PACKET_WRITE, transfer);

	if (transfer->window != NULL)
		packet.source = local_bytes(channel, transfer);
	post(channel, packet, operation);
}

static void post_read(struct channel *channel, const struct transfer *transfer,
                      struct operation *operation)
{
	struct packet packet = packet_for(PACKET_READ, transfer);

	packet.target = local_bytes(channel, transfer);
	/* The target is the NIC's from now on, so nobody may count on what it held. */
	memset(packet.target, 0xa5, packet.length);
	post(channel, packet, operation);
}

static void post_flush(struct channel *channel, const struct transfer *range,
                       struct operation *operation)
{
	post(channel, packet_for(PACKET_FLUSH, range), operation);
}

void nic_take(struct end *end, const struct packet *packet)
{
	struct queue_pair *pair = end->queue_pair;
	struct completion completion = {0};

	if (!expect(pair->completion_count < COUNT_OF(pair->completions),
	            "a completion queue overflowed"))
		return;
	if (packet->kind == PACKET_COMPLETION) {
		completion.operation = packet->operation;
		copy_bytes(packet->target, packet->bytes, packet->length);
	} else if (expect(pair->receives_taken < pair->receives_posted,
	                  "a message found no receive posted")) {
		uint8_t *slot = pair->receives[pair->receives_taken++ % RECEIVE_SLOTS];

		memcpy(slot, packet->source, packet->length);
		completion.arrival = (struct arrival){slot, packet->length, true, packet->credits};
	}
	pair->completions[pair->completion_count++] = completion;
	end->has_completions = true;
}

static void take_completions(struct channel *channel)
{
	struct queue_pair *pair = (struct queue_pair *)channel;

	for (size_t i = 0; i < pair->completion_count; i++) {
		const struct completion *completion = &pair->completions[i];

		if (completion->operation != NULL)
			queue_complete(channel, completion->operation);
		else if (!expect(stream_arrived(channel, &completion->arrival),
		                 "a side broke the credit rules"))
			break;
	}
	pair->completion_count = 0;
	pair->end->has_completions = false;
	if (pair->end->failed)
		failure_keep(&channel->failure, end_status(pair->end));
}

static int open_staging(struct channel *channel)
{
	channel->staging_memory = allocate(STAGING_BYTES);
	return RPKV_OK;
}

static int open_window(const struct region_key *key, struct channel_window **window)
{
	struct nic_window *opened = allocate(sizeof(*opened));

	memcpy(&opened->key, key->bytes, sizeof(opened->key));
	opened->base = (struct channel_window){.base.length = opened->key.length,
	                                       .writable = opened->key.writable != 0};
	*window = &opened->base;
	return RPKV_OK;
}

static void close_window(struct channel_window *window)
{
	free(window);
}

static int open_memory(struct channel *channel, void *base, size_t length,
                       struct channel_memory **memory)
{
	if (!network.calm && one_in(50))
		return fail(RPKV_BUSY, "no more memory can be locked");

	struct nic_memory *opened = allocate(sizeof(*opened));

	*opened = (struct nic_memory){{.base = base, .length = length, .writable = true},
	                              ((struct queue_pair *)channel)->end};
	*memory = &opened->base;
	return RPKV_OK;
}

static bool is_used_by(const struct packet *packet, const struct channel_memory *memory)
{
	while (packet != NULL && packet->memory != memory)
		packet = packet->next;
	return packet != NULL;
}

static void close_memory(struct channel_memory *memory)
{
	const struct end *end = ((struct nic_memory *)memory)->end;

	expect(!is_used_by(end->peer->arriving, memory) && !is_used_by(end->arriving, memory),
	       "memory was deregistered while a request still used it");
	free(memory);
}

/* Each history has its own kind of NIC, so that some are mostly of one hazard. */
static const struct channel_driver *chosen_driver(void)
{
	static struct channel_driver driver = {
		.send = post_send,
		.receive = post_receive,
		.write = post_write,
		.read = post_read,
		.flush = post_flush,
		.poll = take_completions,
		.open_staging = open_staging,
		.open_window = open_window,
		.close_window = close_window,
		.open_memory = open_memory,
		.close_memory = close_memory,
	};
	struct nic_model *nic = &network.nic;

	if (nic->pause_odds == 0) {
		nic->pause_odds = 10U << roll(6);
		nic->tear_odds = 1U << roll(4);
		nic->flushes_by_reading = one_in(4);
		nic->completes_in_order = !one_in(4);
	}
	driver.completes_in_order = nic->completes_in_order;
	return &driver;
}

void nic_open(struct end *end, bool is_client)
{
	struct queue_pair *pair = allocate(sizeof(*pair));
	struct channel *channel = &pair->channel;
	/* A shallow queue is full now and then, even in a short history. */
	const uint32_t depth = is_client && !one_in(4) ? CLIENT_SEND_DEPTH : SERVER_SEND_DEPTH;

	memset(pair, 0, offsetof(struct queue_pair, messages));
	pair->end = end;
	channel_init(channel, end->shm.base.transport, chosen_driver(), pair->operations, depth);
	channel->messages = pair->messages;
	channel->connected = channel->established = true;
	/* The pool's values are too small to reach the real threshold. */
	channel->direct_from_bytes = (size_t)8 << roll(6);
	for (size_t offset = 0; offset < RECEIVE_BYTES; offset += SLOT_BYTES)
		post_receive(channel, offset);
	end->queue_pair = pair;
}

/* What has been posted may be on the wire already, and so outlive its source. */
void nic_close(struct end *end)
{
	struct channel *channel = &end->queue_pair->channel;

	for (struct packet *packet = end->peer->arriving; packet != NULL; packet = packet->next) {
		if (packet->source != NULL && !packet->done)
			packet->source = memcpy(packet->bytes, packet->source, packet->length);
		packet->memory = NULL;
	}
	access_close(channel);
	free(channel->staging_memory);
	free(end->queue_pair);
	end->queue_pair = NULL;
}

/* The channel behind a link. A process that has been killed finds it broken. */
static struct link *channel_of(struct link *link)
{
	struct end *end = (struct end *)link;
	struct channel *channel = &end->queue_pair->channel;

	if (is_doomed()) {
		failure_keep(&channel->failure, end_status(end));
		channel->incoming_head = channel->incoming_tail;
	}
	return &channel->base;
}

static struct link *enter(struct link *link)
{
	actor_may_yield();
	return channel_of(link);
}

static bool comes_up_short(struct link *link)
{
	struct queue_pair *pair = ((struct end *)link)->queue_pair;

	if (has_failed(&pair->channel) || !one_in(16))
		return false;
	pair->came_up_short = true;
	return true;
}

static int valid(int status)
{
	expect(status != RPKV_INVALID, "a client misused its window: %s", rpkv_errmsg());
	return status;
}

static int nic_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct link *channel = enter(link);

	if (length > 0 && comes_up_short(link))
		length = roll(length);
	return stream_send(channel, bytes, length, sent);
}

static int nic_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct link *channel = enter(link);

	if (capacity > 0 && one_in(5))
		capacity = 1 + roll(min_u64(capacity, 256));
	return stream_receive(channel, bytes, capacity, received);
}

static bool nic_arm(struct link *link, bool blocked)
{
	struct queue_pair *pair = ((struct end *)link)->queue_pair;

	if (blocked && pair->came_up_short) {
		pair->came_up_short = false;
		return true;
	}
	return channel_has_news(channel_of(link), blocked);
}

static int nic_register_memory(struct link *link, void *base, size_t length)
{
	return memory_add(enter(link), base, length);
}

static void nic_unregister_memory(struct link *link, void *base)
{
	access_unregister(enter(link), base);
}

static int nic_attach(struct link *link, const struct region_key *key, struct window **window)
{
	return access_attach(channel_of(link), key, window);
}

static void nic_detach(struct link *link, struct window *window)
{
	access_detach(channel_of(link), window);
}

static int nic_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                     size_t length, size_t *taken)
{
	struct link *channel = enter(link);

	if (length > 0 && comes_up_short(link))
		length = roll(length) / sizeof(uint64_t) * sizeof(uint64_t);
	return valid(access_write(channel, window, offset, bytes, length, taken));
}

static int nic_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct link *channel = enter(link);

	return comes_up_short(link) ? RPKV_AGAIN : valid(access_flush(channel, window, ticket));
}

static int nic_post(struct link *link, uint64_t *ticket)
{
	struct link *channel = enter(link);

	return comes_up_short(link) ? RPKV_AGAIN : access_post(channel, ticket);
}

static int nic_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                    size_t length, size_t *taken, uint64_t *ticket)
{
	struct link *channel = enter(link);

	*taken = 0;
	if (comes_up_short(link))
		return RPKV_AGAIN;
	/* Like the channel, it takes a part only in whole words. */
	if (length > 0 && one_in(8))
		length = min_u64(length, align_up(1 + roll(length), sizeof(uint64_t)));
	return valid(access_read(channel, window, offset, bytes, length, taken, ticket));
}

static int nic_completed(struct link *link, uint64_t *ticket)
{
	return access_completed(channel_of(link), ticket);
}

void nic_equip(struct transport *transport)
{
	static const struct one_sided one_sided = {
		.flush_needs_operator = true,
		.expose = nic_expose,
		.grant = nic_grant,
		.revoke = nic_revoke,
		.register_memory = nic_register_memory,
		.unregister_memory = nic_unregister_memory,
		.attach = nic_attach,
		.detach = nic_detach,
		.write = nic_write,
		.flush = nic_flush,
		.post = nic_post,
		.read = nic_read,
		.completed = nic_completed,
	};

	transport->one_sided = &one_sided;
	transport->send = nic_send;
	transport->receive = nic_receive;
	transport->arm = nic_arm;
}
