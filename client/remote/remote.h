/*
 * The remote backend. An operation passes three marks in order: `written`, once its records are in
 * the lease or it is known to go by message; `announced`, once the server has been told all that it
 * needs; and the handle's `finished`.
 */
#ifndef CLIENT_REMOTE_REMOTE_H
#define CLIENT_REMOTE_REMOTE_H

#include "client/remote/lookup.h"
#include "client/remote/members.h"
#include "client/remote/own_witness.h"
#include "client/remote/uplink.h"
#include "client/reply.h"
#include "kv/base/wait.h"

/* How far the records of the operation at `written` have gone into their lease. */
struct write_progress {
	uint32_t bytes;
	uint32_t request_offset; /* where the last whole record ends; 0 at the first */
	uint32_t record_bytes;   /* of the next */
};

/* Where a record ends, in a lease or a witness. */
struct lease_place {
	uint64_t nonce;
	uint32_t end;
};

struct remote {
	struct uplink server;
	struct members members;
	struct own_witness witness;
	struct credentials credentials;
	uint64_t handle_id;
	struct spinner spinner;
	uint64_t stepped_at_ns;
	bool progressed;
	struct buffer results;

	uint64_t timed;
	uint64_t written;
	struct write_progress writing;
	uint64_t ticketed;
	uint64_t announced;
	uint64_t messages_end;          /* 1 + the last operation that went by message */
	uint64_t lease_begun;           /* the first operation of the lease that is being filled */
	bool awaits_lease;              /* the operation at `written` has been counted as a wait */
	uint64_t doubted_lease;         /* the nonce that the last greeting asked about */
	struct lease_place last_append; /* acknowledged; it matters while appends are unpublished */

	uint64_t looked_ahead; /* the gets before it have had their chance to begin early */
	struct lookups lookups;
};

int remote_open(rpkv *db, const struct address_list *addresses);

/* Moves operations past `written` and `announced`. A failure is the link's. */
int route_operations(rpkv *db, uint64_t now_ns);

/* Takes the answer to an ask for a lease. */
int route_take_lease(rpkv *db, const uint8_t *frame, uint64_t now_ns);

/* Answers FRAME_RECALL. */
int route_release_leases(rpkv *db);

/* For the get or OP_CONNECT at `written`. Unless `*taken` (done, or waiting), it is sent. */
int reads_route(rpkv *db, struct op *op, bool *taken);

/* Moves on the one-sided gets that cross a NIC, and begins those that need not wait. */
int reads_advance(rpkv *db);

int reads_take_view(rpkv *db, const uint8_t *frame);

/* Queues the count of one-sided gets that the server has not heard of. */
int reads_report(struct remote *remote);

/* Gives an operation its outcome without a reply. For a failure, the error is set. */
void outcome_decide(rpkv *db, uint64_t number, int status);

/* Moves `finished` over operations that are decided. */
void outcome_collect(rpkv *db);

/* The link is gone. Writes that the server may have got in a message are decided: unknown. */
void outcome_after_loss(rpkv *db);

/* The oldest lease with a write whose outcome is open; else that of an unpublished append; or 0. */
uint64_t outcome_doubted_lease(const rpkv *db);

/* The server has met a record that fails its checksum. Unpublished appends count as lost. */
void outcome_after_bad_record(rpkv *db);

/*
 * The chain has ended. What lies beyond its end, and all that is unanswered, is sent again. Unless
 * `whole_chain`, the notice tells of one lease, and nothing of those behind it.
 */
void outcome_after_lease(rpkv *db, struct lease_notice notice, bool whole_chain);

/* The server has sent the handle on, and has executed none of the messages that are unanswered. */
void outcome_after_move(rpkv *db);

/* Without a link: fails what is due with `status`, or as unknown if it may have happened. */
void outcome_give_up(rpkv *db, int status, uint64_t due_ns);

#endif
