/*
 * A handle's witness in a group: one ring on the primary and on each backup in sync. An append is
 * written into them all, and is durable once all are flushed. No server's program takes part.
 *
 * Whatever goes wrong with a backup, the remedy is the same: the handle ends the witness, learns
 * from the primary which appends took effect, and sends the others as messages.
 */
#ifndef CLIENT_REMOTE_OWN_WITNESS_H
#define CLIENT_REMOTE_OWN_WITNESS_H

#include "client/remote/uplink.h"
#include "kv/wire/group_message.h"

enum own_witness_state {
	OWN_WITNESS_NONE,
	OWN_WITNESS_ASKED,
	OWN_WITNESS_JOINING,
	OWN_WITNESS_OPEN,
	OWN_WITNESS_ENDING,
};

struct ring_copy {
	struct uplink *uplink;
	struct window *window; /* NULL until it is joined */
	uint64_t incarnation;
	uint64_t ticket; /* of the flush under way; 0 until that is posted */
};

/* The ring offsets, each at or behind the one before it. */
struct ring_marks {
	uint32_t placed;
	uint32_t written;
	uint32_t flushing;
	uint32_t durable;
	uint32_t announced; /* may come before the handle's next message */
	uint32_t told;      /* to the primary */
};

struct own_witness {
	enum own_witness_state state;
	uint64_t id;
	uint32_t ring_bytes;
	struct ring_copy copies[RPKV_MAX_MEMBERS]; /* the primary's first */
	uint32_t copy_count;
	uint32_t copies_written; /* of the append that is being written */
	struct ring_marks marks;
	uint32_t covered; /* what lies in front of this may be overwritten */
	uint32_t unanswered_covers;
	uint64_t patience_ns;
	uint64_t gives_up_at_ns; /* on a silent backup; NEVER while none owes anything */
	uint64_t looked_at_ns;
	/* These outlast each witness. */
	uint64_t ask_again_at_ns;
	uint32_t failed_joins;
	struct uplink backups[RPKV_MAX_MEMBERS - 1];
};

/* `primary` stays where it is, for as long as the handle is open. */
void own_witness_open(struct own_witness *witness, struct uplink *primary);

/* Each of the calls that return a status fails only with the primary's link. */

/* Only with nothing under way. The primary's link is `asking` until the witness is open or gone. */
int own_witness_ask(struct own_witness *witness);
int own_witness_take_offer(struct own_witness *witness, const uint8_t *frame,
                           uint64_t longest_patience_ns, uint64_t now_ns);

/* Goes on joining, and looks for backups that have left. */
int own_witness_tend(struct own_witness *witness, struct credentials *credentials, uint64_t now_ns,
                     bool *progressed);

/* Gives an append's record its place, at `marks.placed` less its size. False if there is none yet.
 */
bool own_witness_place(struct own_witness *witness, struct record *header, uint64_t hash);

/* Takes the failure of a one-sided call on a copy. RPKV_AGAIN is none. */
int own_witness_note(struct own_witness *witness, const struct ring_copy *copy, int status,
                     uint64_t now_ns);

/* Flushes what is written, one round at a time, and moves `marks.durable`. */
int own_witness_flush(struct own_witness *witness, uint64_t now_ns, bool *progressed);

/* Tells the primary of the announced appends, if at least this many bytes of them are news. */
int own_witness_tell(struct own_witness *witness, uint32_t least_bytes);

/* Writes no more, and asks where the witness ended. The link is `asking` until that is known. */
int own_witness_end(struct own_witness *witness, uint64_t ask_again_at_ns);
int own_witness_take_recall(struct own_witness *witness, uint64_t now_ns);

/* Takes a FRAME_COVER. If that tells the end, `notice->nonce` is set, and the witness is gone. */
int own_witness_take_coverage(struct own_witness *witness, const uint8_t *frame, uint64_t now_ns,
                              struct lease_notice *notice);

/* Before the primary's link closes. */
void own_witness_drop(struct own_witness *witness);

void own_witness_close(struct own_witness *witness, bool is_inherited);

#endif
