/*
 * A server as a member of a group. docs/design.md explains the protocol.
 *
 * Whoever holds `drive_lock` drives it: usually the member's own thread, but a thread that waits
 * for the backups does so itself, which spares each commit two wake-ups. `stream_lock` is for what
 * a backup is sent. Its holder may wait for writers, so no driver may ask for it.
 */
#ifndef SERVER_GROUP_MEMBER_H
#define SERVER_GROUP_MEMBER_H

#include "kv/engine/replica.h"
#include "server/group/arbiter.h"
#include "server/group/peer_link.h"

#define MOST_PEERS (RPKV_MAX_MEMBERS - 1)

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define FOR_EACH_PEER(peer, member)                                                                \
	for (struct peer *peer = (member)->peers; peer < (member)->peers + MOST_PEERS; peer++)     \
		if (peer->name[0] != '\0')
/* NOLINTEND(bugprone-macro-parentheses) */

enum peer_state {
	PEER_DOWN,
	PEER_FENCING,     /* it has not answered the fence yet */
	PEER_WAITING,     /* it must be unlisted, or is emptying its pool, before anything else */
	PEER_COPYING,     /* it is sent current records, and between them the changes */
	PEER_CATCHING_UP, /* it is sent the history */
	PEER_LIVE,        /* it is sent each shipment, which then waits for it */
};

/* Another member, as the primary deals with it. */
struct peer {
	char name[RPKV_MAX_NAME]; /* empty: the place is unused */
	char address[RPKV_MAX_ADDRESS];
	enum peer_state state;
	struct peer_link link;
	struct member_state found; /* as it answered the fence */
	uint64_t listed;           /* the incarnation, by the last swap that succeeded; or 0 */
	bool may_be_listed;        /* by that or by any swap since */
	bool has_caught_up;        /* on this link */
	bool is_removed;
	bool is_unfit;            /* to be listed as it is */
	bool was_missed;          /* the log says so, and it has not answered since */
	uint64_t silent_since_ns; /* while it owes an answer or is down; else 0 */
	uint64_t in_sync_at_ns;   /* or when this term began */
	uint64_t retry_at_ns;
	uint64_t sent_at_ns;
	uint64_t lease_until_ns;
	uint64_t sent;     /* shipments, on this link */
	uint64_t received; /* their receipts */
	uint64_t awaited;  /* the count of receipts with which it lacks nothing */
	uint64_t sent_position;
	uint64_t durable_position;
	uint64_t copy_up_to;  /* the position at which its copy began */
	uint64_t copy_cursor; /* a scan's position */
	uint64_t owed_bytes;  /* of catching up, which writers wait for */
	uint64_t told_of;     /* a hash of the last trouble that was logged */
};

enum role {
	ROLE_BACKUP,
	ROLE_ELECTED,   /* it has won its epoch, and must store it */
	ROLE_GATHERING, /* it fences the listed members, and brings them up to its stream */
	ROLE_BEGINNING, /* they are, so it may write its lineage */
	ROLE_PRIMARY,
	ROLE_DRAINING,     /* it sends its clients on, before a switch-over */
	ROLE_HANDING_OVER, /* it has told its successor to take over */
};

enum proposal {
	PROPOSAL_NONE,
	PROPOSAL_ADDRESS, /* its own */
	PROPOSAL_TAKE_OVER,
	PROPOSAL_LISTING,
};

/* What a member needs of its server. */
struct member_host {
	void *context;
	void (*log)(void *context, const char *line);
	void (*wake_loops)(void *context);
	/* Stops the loops: for `wants_emptying`, or for good if there is a `failure`. */
	void (*halt)(void *context);
	const _Atomic bool *is_halting;
};

struct member {
	struct replicas replicas;
	struct member_host host;
	struct store *store;
	char group[RPKV_MAX_NAME];
	char name[RPKV_MAX_NAME];
	char address[RPKV_MAX_ADDRESS];
	struct credentials credentials;
	uint64_t failover_ns;
	uint32_t min_copies;
	bool may_found;
	uint64_t file_id;
	int bell_fd;
	pthread_t thread;
	bool is_started;
	_Atomic uint64_t highest_epoch; /* that it has heard of; a lower one's term is over */
	_Atomic int failure;
	char failure_text[ERROR_TEXT_BYTES];

	struct lock drive_lock;
	enum role role;
	uint64_t epoch; /* its own, unless it is a backup */
	uint64_t role_ends_ns;
	uint64_t stepped_at_ns;
	struct arbiter arbiter;
	enum proposal proposal;
	struct roster roster;
	bool knows_roster;
	uint64_t followed_revision;     /* that its peers were taken from */
	uint64_t read_at_ns;            /* of the arbiter's last answer; 0: a new one is needed */
	uint64_t reached_arbiter_at_ns; /* the same, but not counting failures */
	uint64_t swap_at_ns;            /* no sooner, after one that failed */
	uint64_t viewed_at_ns;
	_Atomic bool arbiter_is_down; /* or has lost the group */
	bool arbiter_has_lost_group;
	bool is_registered;
	bool listing_is_unsure;
	bool wants_refounding;
	char successor[RPKV_MAX_NAME];
	char predecessor[RPKV_MAX_NAME]; /* if that has been silent for long already */
	struct peer peers[MOST_PEERS];
	uint32_t connections;
	uint64_t witness_rounds;
	struct lineage lineage;
	struct stored_marks marks;
	struct buffer last_shipment; /* which may not be in the history yet */
	uint64_t shipped_position;
	struct buffer records;
	struct spinner spinner;

	struct lock stream_lock;
	struct session *source; /* the only one whose shipments count */
	uint32_t source_connection;
	uint64_t source_epoch;
	uint64_t stream_position;
	_Atomic enum contents contents;
	uint64_t copied_bytes;
	uint64_t older_grants_end_ns; /* those from before this start */
	uint64_t grants_range_at_ns;  /* no sooner, after a failure */
	struct buffer writes;
	struct pool_identity identity; /* the group's, as its primary gave it */
	_Atomic bool wants_emptying;
	_Atomic bool is_applying;
	_Atomic bool is_said_to_be_listed;
	_Atomic bool source_is_known; /* some primary has fenced it */
	_Atomic uint64_t heard_at_ns; /* from a primary */
	_Atomic uint64_t granted_until_ns;
	_Atomic uint64_t invited_epoch; /* whose primary has asked it to take over */

	struct lock view_lock; /* for what the loops read and leave, without waiting */
	rpkv_group_info view;
	struct primary_place primary;
	struct group_request order;
	struct witness_places witness_places;
};

/* member.c */

/* Checks the options. The member must be closed even after a failure. */
int member_open(struct member *member, const rpkv_server_options *options, const char *listener,
                const struct member_host *host);

/* Its thread runs between these. The arbiter's runs from the first until closing. */
int member_start(struct member *member);
void member_stop(struct member *member);

void member_close(struct member *member);

/* join.c */

/* If `is_patient`, it tries for a few seconds. */
int member_find_group(struct member *member, bool is_patient);

/* Refuses a pool that cannot be a member's, and only then makes it one. */
int member_join(struct member *member, struct store *store);

/* Takes a store that was just opened. */
void member_attach(struct member *member, struct store *store);

/* drive.c: with the drive lock. */

void drive_step(struct member *member);
void drive_adopt_roster(struct member *member, const struct roster *roster);

/* Releases the lock meanwhile if `unlocked`. */
void drive_sleep(struct member *member, bool unlocked);

/* election.c: a backup's step. */
void election_step(struct member *member, uint64_t now_ns);
void election_won(struct member *member);
bool election_is_due(const struct member *member, uint64_t now_ns);

/* primary.c: any other role's. */
void primary_step(struct member *member, uint64_t now_ns);
void primary_offer_witnesses(struct member *member, uint64_t now_ns);
void primary_take_listing(struct member *member, const struct roster *listing);
void primary_take_order(struct member *member, const struct group_request *order);
/* `reason` is for the log, and may be NULL. */
void primary_step_down(struct member *member, const char *reason);
bool primary_has_all_copies(const struct member *member, bool needs_min_copies);

/* peer.c */
void peer_step(struct member *member, struct peer *peer, uint64_t now_ns);
void peer_ship(struct member *member, struct peer *peer, uint64_t now_ns);
void peer_hand_over(struct member *member, struct peer *peer, bool returns_lease, uint64_t now_ns);
void peer_disconnect(struct peer *peer, uint64_t now_ns);
bool peer_has_room_to_catch_up(const struct peer *peer);
uint64_t peer_heartbeat_due_ns(const struct member *member, const struct peer *peer);

static inline bool peer_is_overdue(const struct member *member, const struct peer *peer,
                                   uint64_t now_ns)
{
	return peer->silent_since_ns != 0 && now_ns >= peer->silent_since_ns + member->failover_ns;
}

/*
 * A primary that hears nobody may still be heard. If it then dropped the others, it would never
 * learn of that, and none of them could take over. So it must first hear the arbiter, late in a
 * peer's silence.
 */
static inline bool primary_may_be_deaf(const struct member *member, const struct peer *peer,
                                       uint64_t now_ns)
{
	const uint64_t late_ns = peer->silent_since_ns + member->failover_ns / 2;

	return peer->listed != 0 && peer->silent_since_ns != 0 && now_ns >= late_ns &&
	       member->reached_arbiter_at_ns <= late_ns;
}

static inline bool peer_lacks_nothing(const struct peer *peer)
{
	return peer->state == PEER_LIVE && peer->received >= peer->awaited;
}

/* backup.c: on a loop's thread. */
int backup_serve_fence(struct member *member, struct session *session, bool may_wait,
                       const uint8_t *frame);
int backup_serve_shipment(struct member *member, struct session *session, bool may_wait,
                          const uint8_t *frame);

/* With the stream lock: stores the epoch, and takes nothing more from an earlier link. */
int backup_promise(struct member *member, uint64_t epoch);

/* With the stream lock: once older grants have ended, a restart need outwait only this run's. */
int backup_forget_older_grants(struct member *member);

#define fail_damaged_shipment() fail(RPKV_INVALID, "a shipment was damaged on its way")

/* backup_range.c: on a loop's thread, with the stream lock. */

/* Commits the shipment's records, which the primary has written into its range. */
int backup_range_apply(struct member *member, struct session *session,
                       const struct shipment *shipment);

/* After any shipment: takes the range back, or grants one. Returns whether there is an offer. */
bool backup_range_settle(struct member *member, struct session *session,
                         const struct shipment *shipment, struct shipment_receipt *receipt,
                         struct lease_offer *offer);

/* view.c */
void view_update(struct member *member, uint64_t now_ns);
void view_describe(void *context, rpkv_group_info *group);
void view_locate_primary(void *context, struct primary_place *place);
uint64_t view_locate_witnesses(void *context, struct witness_places *places);
/* With the drive lock: begins a round of witnesses on the listed members, or ends it. */
void view_offer_witnesses(struct member *member, bool are_on_offer);
void view_note_primary(struct member *member, uint64_t epoch, const char *address);
int view_serve(struct member *member, struct session *session, const uint8_t *frame);

/* common.c: any thread. */
__attribute__((format(printf, 2, 3))) void member_log(const struct member *member,
                                                      const char *format, ...);
void member_ring(const struct member *member);

/* Ends this member's term, if it has one with a lower epoch. */
void member_hear_of_epoch(struct member *member, uint64_t epoch);

/* Stops the server, with this thread's error. */
void member_give_up(struct member *member, int status);

int member_fail_other_data(const struct member *member);
int member_fail_full_group(const struct member *member);

/* Whether the pool has anything that emptying it would lose. */
bool member_has_data(const struct member *member);

/* The request with which this member fences another, or with an epoch of 0 asks about it. */
int member_append_fence(struct member *member, const char *name, uint64_t epoch,
                        struct buffer *out);

/* RPKV_INVALID unless a pool like `joiner` can hold what one like `primary` does. */
int member_check_fit(const struct member_state *joiner, const struct member_state *primary);

/* All that does not depend on its stream. */
struct member_state member_describe_pool(const struct member *member);

#endif
