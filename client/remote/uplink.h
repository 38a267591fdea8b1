/* A handle's dealings with one server: the link, its buffers, and what the server has lent it. */
#ifndef CLIENT_REMOTE_UPLINK_H
#define CLIENT_REMOTE_UPLINK_H

#include "client/remote/direct.h"
#include "client/remote/own_leases.h"
#include "kv/base/error.h"
#include "transport/auth/credentials.h"

enum link_state {
	LINK_DOWN,
	LINK_CONNECTING,
	LINK_GREETING,
	LINK_READY,
};

struct uplink {
	struct address address;
	char name[ADDRESS_TEXT_BYTES];
	const struct transport *transport;

	struct link *link;
	enum link_state state;
	uint32_t attempts;
	uint32_t connections; /* made so far */
	uint64_t connected_at_ns;
	uint64_t retry_at_ns;
	uint64_t looked_at_ns;           /* when the link was last checked for a departed server */
	uint64_t work_requests_before;   /* on links that are closed */
	char obstacle[ERROR_TEXT_BYTES]; /* why nothing moves, for a timeout's message */
	bool blocked;                    /* a call on the link came up short */

	struct buffer outgoing;
	uint64_t bytes_sent;
	struct buffer incoming;
	uint64_t completed_ticket;
	uint8_t asking; /* the type of a reply that all else awaits; or 0 */

	struct own_leases leases;
	uint64_t ask_again_at_ns;
	int lease_refusal; /* of the last ask, for an operation that cannot do without */
	bool appends_unpublished;

	struct direct direct;
	bool view_refused; /* on this link */
	uint64_t unreported_gets;
};

/* Makes a socket's path absolute, so that it still works after the program changes its folder. */
void uplink_anchor(struct address *address);

/* Sets where a link that is down will connect to. */
int uplink_open(struct uplink *uplink, const struct address *address);

/* Begins or goes on connecting. On RPKV_OK the state says whether it is time to greet. */
int uplink_connect(struct uplink *uplink, struct credentials *credentials, uint64_t now_ns);

/* Closes the link, with its leases and its view. */
void uplink_disconnect(struct uplink *uplink);

/* Sets the time of the next try, which is later the more have failed. */
void uplink_back_off(struct uplink *uplink, uint64_t now_ns, bool in_group);

/* Each moves what it can, and sets `*progressed` if that is anything. */
int uplink_send(struct uplink *uplink, bool *progressed);
int uplink_receive(struct uplink *uplink, bool *progressed);
int uplink_take_completions(struct uplink *uplink, bool *progressed);

/* The first frame that has come whole, or NULL. The caller consumes it from `incoming`. */
int uplink_next_frame(const struct uplink *uplink, const uint8_t **frame);

static inline uint64_t uplink_work_requests(const struct uplink *uplink)
{
	return uplink->work_requests_before +
	       (uplink->link != NULL ? uplink->link->work_requests : 0);
}

void uplink_close(struct uplink *uplink);

#endif
