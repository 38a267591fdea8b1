/* A link to another member, with its frames each way. No call waits. */
#ifndef SERVER_GROUP_PEER_LINK_H
#define SERVER_GROUP_PEER_LINK_H

#include "kv/wire/message.h"
#include "transport/transport.h"

/* Zeroed, it is closed. */
struct peer_link {
	struct link *link;
	bool is_established;
	uint32_t attempts;
	struct buffer outgoing; /* may be filled from the start */
	struct buffer incoming;
};

int peer_link_connect(struct peer_link *link, const char *address, const struct secret *secret);

/* Goes on connecting, and sends what it can. */
int peer_link_send(struct peer_link *link);

/* The first frame that has come whole, or NULL. The caller consumes it from `incoming`. */
int peer_link_receive(struct peer_link *link, const uint8_t **frame);

/* As link_arm. */
static inline bool peer_link_arm(const struct peer_link *link)
{
	return link_arm(link->link, link->is_established && buffer_length(&link->outgoing) > 0);
}

void peer_link_close(struct peer_link *link);

#endif
