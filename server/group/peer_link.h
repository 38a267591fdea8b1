/* A link to another member, with its frames each way. No call waits. */
#ifndef SERVER_GROUP_PEER_LINK_H
#define SERVER_GROUP_PEER_LINK_H

#include "kv/wire/message.h"
#include "transport/auth/credentials.h"
#include "transport/transport.h"

/* What the other member has leased to this one. */
struct leased_range {
	struct window *window; /* NULL: there is none */
	uint64_t nonce;
	uint32_t written;
	uint32_t room; /* for records and their index entries */
	bool is_wanted_back;
	/* No frame leaves until these bytes have, and then a range that is returned is let go of.
	 */
	const uint8_t *unwritten;
	size_t unwritten_bytes;
	bool is_returned;
};

/* Zeroed, it is closed. */
struct peer_link {
	struct link *link;
	bool is_established;
	uint32_t attempts;
	struct buffer outgoing; /* may be filled from the start */
	struct buffer incoming;
	struct leased_range range;
};

int peer_link_connect(struct peer_link *link, const char *address, struct credentials *credentials);

/* Goes on connecting, and sends what it can. */
int peer_link_send(struct peer_link *link);

/* The first frame that has come whole, or NULL. The caller consumes it from `incoming`. */
int peer_link_receive(struct peer_link *link, const uint8_t **frame);

int peer_link_take_range(struct peer_link *link, const struct lease_offer *offer);

/* As link_arm. */
static inline bool peer_link_arm(const struct peer_link *link)
{
	return link_arm(link->link, link->is_established && buffer_length(&link->outgoing) > 0);
}

void peer_link_close(struct peer_link *link);

#endif
