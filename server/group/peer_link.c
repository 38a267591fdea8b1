#include "server/group/peer_link.h"

#include "kv/base/descriptor.h"
#include "kv/base/error.h"

#define LARGEST_MEMBER_REPLY (4 * KIB)

int peer_link_connect(struct peer_link *link, const char *address, struct credentials *credentials)
{
	const struct transport *transport = NULL;
	struct address parsed;
	int status = parse_address(address, &parsed);

	if (status == RPKV_OK)
		status = transport_find(parsed.scheme, &transport);
	if (status != RPKV_OK)
		return status;
	standard_descriptors_guard();
	status = transport->connect(&parsed, credentials_refresh(credentials), link->attempts++,
	                            &link->link);
	standard_descriptors_unguard();
	return status;
}

static void drop_range(struct peer_link *link)
{
	if (link->range.window != NULL)
		link->link->transport->one_sided->detach(link->link, link->range.window);
	link->range = (struct leased_range){0};
}

int peer_link_take_range(struct peer_link *link, const struct lease_offer *offer)
{
	const struct one_sided *one_sided = link->link->transport->one_sided;
	struct leased_range *range = &link->range;
	struct region_key key;

	if (one_sided == NULL || range->unwritten_bytes > 0)
		return fail(RPKV_IO, "it offered a range out of turn");
	drop_range(link);
	memcpy(key.bytes, offer->key, sizeof(key.bytes));

	const int status = one_sided->attach(link->link, &key, &range->window);

	/* After any other failure the member keeps the range, and so offers no more on this link.
	 */
	if (status != RPKV_OK)
		return status == RPKV_IO ? status : RPKV_OK;
	range->nonce = offer->nonce;
	range->room = (uint32_t)min_u64(offer->room, range->window->length);
	return RPKV_OK;
}

static int write_to_range(struct peer_link *link)
{
	struct leased_range *range = &link->range;

	for (size_t taken = 1; range->unwritten_bytes > 0 && taken > 0;) {
		const int status = link->link->transport->one_sided->write(
			link->link, range->window, range->written, range->unwritten,
			range->unwritten_bytes, &taken);

		if (status != RPKV_OK)
			return status;
		range->written += (uint32_t)taken;
		range->unwritten += taken;
		range->unwritten_bytes -= taken;
	}
	if (range->unwritten_bytes == 0 && range->is_returned)
		drop_range(link);
	return RPKV_OK;
}

int peer_link_send(struct peer_link *link)
{
	const struct transport *transport = link->link->transport;
	size_t sent = 0;

	if (!link->is_established) {
		transport->woken(link->link);

		const int status = transport->establish(link->link);

		if (status != RPKV_OK)
			return status == RPKV_AGAIN ? RPKV_OK : status;
		link->is_established = true;
	}
	if (buffer_length(&link->outgoing) == 0)
		return RPKV_OK;

	int status = write_to_range(link);

	if (status == RPKV_OK && link->range.unwritten_bytes == 0)
		status = transport->send(link->link, buffer_data(&link->outgoing),
		                         buffer_length(&link->outgoing), &sent);

	buffer_consume(&link->outgoing, sent);
	return status;
}

static bool has_frame(const struct buffer *incoming)
{
	return buffer_length(incoming) >= sizeof(struct frame) &&
	       frame_at(buffer_data(incoming)).length <= buffer_length(incoming);
}

int peer_link_receive(struct peer_link *link, const uint8_t **frame)
{
	struct buffer *incoming = &link->incoming;

	*frame = NULL;
	if (link->is_established && !has_frame(incoming)) {
		uint8_t *room = buffer_reserve(incoming, LARGEST_MEMBER_REPLY);
		size_t received = 0;

		if (room == NULL)
			return RPKV_IO;

		const int status = link->link->transport->receive(link->link, room,
		                                                  LARGEST_MEMBER_REPLY, &received);

		buffer_commit(incoming, received);
		if (status != RPKV_OK)
			return status;
	}
	if (buffer_length(incoming) < sizeof(struct frame))
		return RPKV_OK;

	const uint32_t length = frame_at(buffer_data(incoming)).length;

	if (length < sizeof(struct frame) || length % 8 != 0 || length > LARGEST_MEMBER_REPLY)
		return fail(RPKV_IO, "it sent a malformed frame");
	if (has_frame(incoming))
		*frame = buffer_data(incoming);
	return RPKV_OK;
}

void peer_link_close(struct peer_link *link)
{
	drop_range(link);
	link_close(link->link);
	buffer_free(&link->outgoing);
	buffer_free(&link->incoming);
	*link = (struct peer_link){.attempts = link->attempts};
}
