#include "tests/stack/nic_target.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "tests/sim/verdict.h"
#include "tests/stack/host.h"
#include "tests/stack/nic.h"

/* Long enough for the segment under a read to be cleaned and filled again. */
#define LONGEST_TEAR_NS (20 * NS_PER_MS)

struct nic_registration {
	struct exposure base;
	struct nic_key key;
};

int nic_expose(struct listener *listener, const struct region *region, struct exposure **exposure)
{
	struct nic_model *nic = &network.nic;

	actor_may_yield();
	if (!network.calm && one_in(200))
		return fail(RPKV_BUSY, "no more memory can be locked");
	if (!expect(nic->freed_count > 0 || nic->keys_made < NIC_KEYS,
	            "the server holds more than %d exposures", NIC_KEYS))
		return fail(RPKV_BUSY, "the NIC has no key left");

	struct nic_registration *made = malloc(sizeof(*made));

	if (made == NULL)
		return fail_memory();

	const uint16_t number =
		nic->freed_count > 0 ? nic->freed_keys[--nic->freed_count] : nic->keys_made++;

	*made = (struct nic_registration){{listener->transport},
	                                  {number, region->base, region->length, region->writable}};
	nic->registrations[number] = made;
	*exposure = &made->base;
	return RPKV_OK;
}

int nic_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	(void)link;
	*key = (struct region_key){0};
	memcpy(key->bytes, &((struct nic_registration *)exposure)->key, sizeof(struct nic_key));
	return RPKV_OK;
}

void nic_revoke(struct exposure *exposure)
{
	struct nic_model *nic = &network.nic;
	const uint16_t number = (uint16_t)((struct nic_registration *)exposure)->key.number;

	actor_may_yield();
	nic->registrations[number] = NULL;
	nic->freed_keys[nic->freed_count++] = number;
	free(exposure);
}

void nic_may_pause(struct packet *packet)
{
	if (one_in(4))
		packet->paused_until_ns = simulated_ns + roll(40 * NS_PER_US);
	if (one_in(network.nic.pause_odds))
		packet->paused_until_ns = simulated_ns + roll(120 * NS_PER_US << roll(10));
}

/* The key of the registration that permits the request, as things stand now, or NULL. */
static const struct nic_key *permit(const struct packet *packet)
{
	const struct nic_registration *registration =
		packet->key < NIC_KEYS ? network.nic.registrations[packet->key] : NULL;

	if (registration == NULL)
		return NULL;

	const struct nic_key *key = &registration->key;
	const bool reads = packet->kind == PACKET_READ ||
	                   (packet->kind == PACKET_FLUSH && network.nic.flushes_by_reading);
	const uint64_t length = reads && packet->kind == PACKET_FLUSH ? WORD_BYTES : packet->length;
	const uint64_t offset = (uintptr_t)packet->address - (uintptr_t)key->address;

	if (offset > key->length || length > key->length - offset)
		return NULL;
	return reads || key->writable ? key : NULL;
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
	while (b != 0) {
		const uint32_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/* Forwards, backwards, or scattered by a stride that still visits every word. */
static void choose_order(struct packet *packet, uint32_t words)
{
	const uint32_t kind = roll(3);

	packet->next_word = kind == 0 ? 0 : kind == 1 ? words - 1 : roll(words);
	packet->stride = kind == 0 ? 1 : kind == 1 ? 2 * words - 1 : 1 + roll(words);
	while (common_divisor(packet->stride, words) != 1)
		packet->stride++;
}

/* These fetch records, where a tear does most harm. */
static bool is_large_read(const struct packet *packet)
{
	return packet->kind == PACKET_READ && packet->length > CACHE_LINE;
}

/* Moves some of the words that are aligned in the remote memory, and says if that was all. */
static bool move_words(struct packet *packet, uint8_t *to, const uint8_t *from)
{
	const size_t lead = (uintptr_t)packet->address % WORD_BYTES;
	const uint32_t words = (uint32_t)((lead + packet->length + WORD_BYTES - 1) / WORD_BYTES);
	const uint32_t left = words - packet->words_moved;

	if (words == 0 || left == 0)
		return true;
	if (packet->words_moved == 0)
		choose_order(packet, words);
	for (uint32_t count = one_in(is_large_read(packet) ? 8 : 2) ? left : 1 + roll(left);
	     count > 0; count--) {
		const size_t word_start = (size_t)packet->next_word * WORD_BYTES;
		const size_t start = max_u64(word_start, lead) - lead;
		const size_t end = min_u64(word_start + WORD_BYTES - lead, packet->length);

		memcpy(to + start, from + start, end - start);
		packet->next_word = (packet->next_word + packet->stride) % words;
		packet->words_moved++;
	}
	return packet->words_moved == words;
}

static void land(struct wire *wire, struct packet *packet)
{
	const uint8_t *end = packet->address + packet->length;

	packet->done = move_words(packet, packet->address, packet->source);
	if (wire->landed_from == NULL || packet->address < wire->landed_from)
		wire->landed_from = packet->address;
	if (wire->landed_to == NULL || end > wire->landed_to)
		wire->landed_to = end;
}

/* A READ pushes out whatever the link has landed; only the named region's part is counted on. */
static void flush(const struct wire *wire, const struct packet *packet, const struct nic_key *key)
{
	const uint8_t *start = packet->address;
	const uint8_t *end = start + packet->length;

	if (network.nic.flushes_by_reading) {
		if (wire->landed_from == NULL)
			return;
		start = wire->landed_from > key->address ? wire->landed_from : key->address;
		end = key->address + key->length;
		end = wire->landed_to < end ? wire->landed_to : end;
	}
	if (start < end)
		device_flush(&host.device, start, (size_t)(end - start));
}

/* False if the request is refused. */
static bool access_memory(struct wire *wire, struct packet *packet)
{
	/* A NIC ignores the key of an empty write. */
	if (packet->length == 0) {
		packet->done = true;
		return true;
	}

	const struct nic_key *key = permit(packet);

	if (key == NULL)
		return false;
	if (packet->kind == PACKET_WRITE) {
		land(wire, packet);
	} else if (packet->kind == PACKET_READ) {
		packet->done = move_words(packet, packet->bytes, packet->address);
		nic_may_pause(packet);
		if (is_large_read(packet) && one_in(network.nic.tear_odds))
			packet->paused_until_ns = simulated_ns + roll(LONGEST_TEAR_NS);
	} else {
		flush(wire, packet, key);
		packet->done = true;
	}
	return true;
}

/* What the unfinished packets so far forbid to those behind them. */
struct obstacles {
	bool write;
	bool message;
};

/* NEVER if the packet is done, or must wait for an earlier one. */
static uint64_t packet_due_ns(const struct packet *packet, struct obstacles *earlier)
{
	const bool waits = earlier->message || (earlier->write && packet->kind != PACKET_WRITE);

	if (packet->done)
		return NEVER;
	if (packet->kind == PACKET_WRITE)
		earlier->write = true;
	else if (packet->kind != PACKET_READ && packet->kind != PACKET_FLUSH)
		earlier->message = true;
	return waits ? NEVER : network.calm ? 0 : packet->paused_until_ns;
}

uint64_t nic_due_ns(const struct end *end)
{
	struct obstacles earlier = {0};
	uint64_t due_ns = NEVER;

	for (const struct packet *packet = end->arriving;
	     packet != NULL && !earlier.message && due_ns > simulated_ns; packet = packet->next)
		due_ns = min_u64(due_ns, packet_due_ns(packet, &earlier));
	return due_ns;
}

static struct packet *choose_packet(const struct end *end)
{
	struct obstacles earlier = {0};
	struct packet *chosen = NULL;
	uint32_t candidates = 0;

	for (struct packet *packet = end->arriving; packet != NULL && !earlier.message;
	     packet = packet->next)
		if (packet_due_ns(packet, &earlier) <= simulated_ns && one_in(++candidates))
			chosen = packet;
	return chosen;
}

static void acknowledge(struct end *end, const struct packet *packet)
{
	const struct packet completion = {
		.kind = PACKET_COMPLETION,
		.operation = packet->operation,
		.target = packet->target,
		.memory = packet->memory,
		.length = packet->kind == PACKET_READ ? packet->length : 0,
	};

	if (packet->kind != PACKET_COMPLETION && packet->operation != NULL)
		packet_send(end, completion, packet->bytes);
}

static void retire_done_packets(struct end *end)
{
	for (struct packet **place = &end->arriving; *place != NULL;) {
		struct packet *packet = *place;

		if (packet->done) {
			*place = packet->next;
			acknowledge(end, packet);
			free(packet);
		} else if (network.nic.completes_in_order) {
			return;
		} else {
			place = &packet->next;
		}
	}
}

void nic_deliver(struct end *end)
{
	struct packet *packet = choose_packet(end);

	if (packet == NULL)
		return;
	if (packet->kind == PACKET_GOODBYE) {
		end_fail(end);
	} else if (packet->kind == PACKET_BYTES || packet->kind == PACKET_COMPLETION) {
		nic_take(end, packet);
		packet->done = true;
	} else if (!access_memory(end->wire, packet)) {
		end_fail(end);
		wire_cut(end->wire, false);
	}
	retire_done_packets(end);
}
