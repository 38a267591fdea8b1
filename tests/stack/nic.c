#include "tests/stack/nic.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "tests/sim/verdict.h"
#include "tests/stack/host.h"

#define LARGEST_PIECE_WORDS 48
/* Long enough for the segment under a read to be cleaned and filled again. */
#define LONGEST_PAUSE_NS (60 * NS_PER_MS)

struct registration {
	struct exposure base;
	struct region region;
	uint64_t number;
	struct registration *next;
};

struct nic_window {
	struct window base;
	uint64_t region;
};

static struct registration *registrations;

static int nic_expose(struct listener *listener, const struct region *region,
                      struct exposure **exposure)
{
	if (!network.calm && one_in(200))
		return fail(RPKV_BUSY, "no more memory can be locked");

	struct registration *made = malloc(sizeof(*made));

	if (made == NULL)
		return fail_memory();
	*made = (struct registration){{listener->transport}, *region, dice_word(), registrations};
	registrations = made;
	*exposure = &made->base;
	return RPKV_OK;
}

static int nic_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	const struct registration *registration = (struct registration *)exposure;
	const struct nic_window window = {{registration->region.length, NULL},
	                                  registration->number};

	(void)link;
	*key = (struct region_key){0};
	memcpy(key->bytes, &window, sizeof(window));
	return RPKV_OK;
}

static void nic_revoke(struct exposure *exposure)
{
	struct registration **place = &registrations;

	actor_may_yield();
	while (&(*place)->base != exposure)
		place = &(*place)->next;
	*place = (*place)->next;
	free(exposure);
}

static int nic_attach(struct link *link, const struct region_key *key, struct window **window)
{
	struct nic_window *made = malloc(sizeof(*made));

	(void)link;
	if (made == NULL)
		return fail_memory();
	memcpy(made, key->bytes, sizeof(*made));
	*window = &made->base;
	return RPKV_OK;
}

static void nic_detach(struct link *link, struct window *window)
{
	(void)link;
	free(window);
}

static size_t piece_of(size_t length)
{
	return min_u64(length, (size_t)WORD_BYTES * (1 + roll(LARGEST_PIECE_WORDS)));
}

static int begin(struct link *link, const struct window *window, uint64_t offset, size_t length)
{
	actor_may_yield();
	if (!expect(offset + length <= window->length, "a client reached outside its window"))
		return fail(RPKV_INVALID, "the range lies outside the region");
	return end_status((struct end *)link);
}

static struct packet packet_for(enum packet_kind kind, const struct window *window, uint64_t offset,
                                size_t length)
{
	return (struct packet){.kind = kind,
	                       .region = ((const struct nic_window *)window)->region,
	                       .offset = offset,
	                       .length = length};
}

static int nic_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                     size_t length, size_t *taken)
{
	const int status = begin(link, window, offset, length);

	for (*taken = 0; status == RPKV_OK && *taken < length && !one_in(16);) {
		const size_t piece = piece_of(length - *taken);

		packet_send((struct end *)link,
		            packet_for(PACKET_WRITE, window, offset + *taken, piece),
		            (const uint8_t *)bytes + *taken);
		*taken += piece;
	}
	return status;
}

static int nic_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	struct end *end = (struct end *)link;
	struct packet packet = packet_for(PACKET_FLUSH, window, 0, 0);
	const int status = begin(link, window, 0, 0);

	if (status != RPKV_OK || one_in(16))
		return status != RPKV_OK ? status : RPKV_AGAIN;
	*ticket = packet.ticket = ++end->last_ticket;
	packet_send(end, packet, NULL);
	return RPKV_OK;
}

static int nic_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                    size_t length, size_t *taken, uint64_t *ticket)
{
	struct end *end = (struct end *)link;
	const int status = begin(link, window, offset, length);

	*taken = 0;
	if (status != RPKV_OK || one_in(16))
		return status != RPKV_OK ? status : RPKV_AGAIN;

	struct packet packet = packet_for(PACKET_READ, window, offset, piece_of(length));

	packet.target = bytes;
	*ticket = packet.ticket = ++end->last_ticket;
	*taken = packet.length;
	packet_send(end, packet, NULL);
	return RPKV_OK;
}

static int nic_completed(struct link *link, uint64_t *ticket)
{
	struct end *end = (struct end *)link;

	end->has_completions = false;
	*ticket = end->completed_ticket;
	return end_status(end);
}

const struct one_sided nic_one_sided = {
	.flush_needs_operator = true,
	.expose = nic_expose,
	.grant = nic_grant,
	.revoke = nic_revoke,
	.attach = nic_attach,
	.detach = nic_detach,
	.write = nic_write,
	.flush = nic_flush,
	.read = nic_read,
	.completed = nic_completed,
};

static void land(struct wire *wire, uint8_t *target, const struct packet *packet)
{
	memcpy(target, packet->bytes, packet->length);
	if (wire->landed_from == NULL || target < wire->landed_from)
		wire->landed_from = target;
	if (wire->landed_to == NULL || target + packet->length > wire->landed_to)
		wire->landed_to = target + packet->length;
}

static void flush_landed(struct wire *wire, const struct region *region)
{
	const uint8_t *start = region->base;
	const uint8_t *end = start + region->length;

	if (wire->landed_from != NULL) {
		start = wire->landed_from > start ? wire->landed_from : start;
		end = wire->landed_to < end ? wire->landed_to : end;
		if (start < end)
			device_flush(&host.device, start, (size_t)(end - start));
	}
	wire->landed_from = wire->landed_to = NULL;
}

bool nic_execute(struct end *end, const struct packet *packet)
{
	const struct registration *registration = registrations;
	struct packet completion = *packet;

	if (packet->kind == PACKET_COMPLETION) {
		copy_bytes(packet->target, packet->bytes, packet->length);
		end->completed_ticket = packet->ticket;
		end->has_completions = true;
		return true;
	}
	while (registration != NULL && registration->number != packet->region)
		registration = registration->next;
	if (registration == NULL)
		return false;

	uint8_t *bytes = (uint8_t *)registration->region.base + packet->offset;

	if (packet->kind == PACKET_WRITE) {
		land(end->wire, bytes, packet);
		return true;
	}
	if (packet->kind == PACKET_FLUSH)
		flush_landed(end->wire, &registration->region);
	else if (!network.calm && end->arriving != NULL && one_in(12))
		end->delayed_until_ns = simulated_ns + roll(LONGEST_PAUSE_NS);
	completion.kind = PACKET_COMPLETION;
	completion.next = NULL;
	packet_send(end, completion, bytes);
	return true;
}
