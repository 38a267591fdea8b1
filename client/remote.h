/*
 * The remote backend. An operation passes three marks in order: `written`, once its records are in
 * the lease or it is known to go by message; `announced`, once the server has been told all that it
 * needs; and the handle's `finished`.
 */
#ifndef CLIENT_REMOTE_H
#define CLIENT_REMOTE_H

#include "client/direct.h"
#include "client/reply.h"
#include "kv/base/wait.h"
#include "transport/transport.h"

enum link_state {
	LINK_DOWN,
	LINK_CONNECTING,
	LINK_GREETING,
	LINK_READY,
};

/* Offsets are within the lease's segment. */
struct lease {
	uint64_t nonce; /* 0: none; it outlasts the link, so the next can ask for its end */
	struct window *window;
	bool appends;
	bool scarce;
	bool revoked; /* the server will say where it ended */
	uint32_t start;
	uint32_t tail;
	uint32_t room;
	uint32_t ready_end;     /* of records that may be announced */
	uint32_t announced_end; /* of records that were */
	bool ready_flushed;
	bool ready_awaits_reply;
};

struct remote {
	struct address address;
	char name[ADDRESS_TEXT_BYTES];
	const struct transport *transport;
	struct secret secret;
	uint64_t handle_id;
	struct spinner spinner;

	struct link *link;
	enum link_state state;
	uint32_t attempts;
	uint32_t connections; /* made so far */
	uint64_t connected_at_ns;
	uint64_t retry_at_ns;
	uint64_t stepped_at_ns;
	uint64_t looked_at_ns; /* when the link was last checked for a departed server */
	uint64_t work_requests_before;
	char obstacle[ERROR_TEXT_BYTES]; /* why nothing moves, for a timeout's message */
	bool blocked;                    /* a call on the link came up short */
	bool progressed;

	struct buffer outgoing;
	uint64_t bytes_sent;
	struct buffer incoming;
	struct buffer results;

	uint64_t timed;
	uint64_t written;
	uint32_t written_bytes; /* of the operation at `written` */
	uint64_t ticketed;
	uint64_t announced;
	uint64_t messages_end; /* 1 + the last operation that went by message */
	uint64_t completed_ticket;

	struct direct direct;
	bool view_refused; /* on this link */
	bool appends_unpublished;
	uint64_t unreported_gets;

	struct lease lease;
	uint8_t asking; /* FRAME_LEASE or FRAME_VIEW while that awaits its reply; else 0 */
	uint64_t ask_again_at_ns;
	int lease_refusal; /* of the last ask, for an operation that cannot do without */
};

/* Moves operations past `written` and `announced`. A failure is the link's. */
int route_operations(rpkv *db, uint64_t now_ns);

/* Takes the answer to an ask for a lease. */
int route_take_lease(rpkv *db, const uint8_t *frame, uint64_t now_ns);

void route_drop_window(struct remote *remote);

/* For the get or OP_CONNECT at `written`. Unless `*taken` (done, or waiting), it is sent. */
int reads_route(rpkv *db, struct op *op, bool *taken);

int reads_take_view(rpkv *db, const uint8_t *frame);

/* Queues the count of one-sided gets that the server has not heard of. */
int reads_report(struct remote *remote);

/* Gives an operation its outcome without a reply. For a failure, the error is set. */
void fate_decide(rpkv *db, uint64_t number, int status);

/* Moves `finished` over operations that are decided. */
void fate_collect(rpkv *db);

/* The link is gone. Writes that the server may have got in a message are decided: unknown. */
void fate_after_loss(rpkv *db);

/* The lease has ended. What lies beyond its end, and all that is unanswered, is sent again. */
void fate_after_lease(rpkv *db, struct lease_notice notice);

/* Without a link: fails what is due with `status`, or as unknown if it may have happened. */
void fate_give_up(rpkv *db, int status, uint64_t due_ns);

#endif
