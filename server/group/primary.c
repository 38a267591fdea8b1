/* A primary's step: whom it lists, how long it may answer, and when its term ends. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/clock.h"
#include "kv/session/term.h"
#include "kv/write/witness.h"
#include "server/group/member.h"

#define LONGEST_DRAINING_NS (200 * NS_PER_MS)
#define LONGEST_HANDING_OVER_NS (200 * NS_PER_MS)
/* The last primary has been silent for long enough, and gets only the time to answer a fence. */
#define PREDECESSOR_GRACE_NS (30 * NS_PER_MS)

static struct peer *find_peer(struct member *member, const char *name)
{
	for (size_t i = 0; i < MOST_PEERS; i++)
		if (strcmp(member->peers[i].name, name) == 0)
			return &member->peers[i];
	return NULL;
}

static void end_term(struct member *member)
{
	atomic_store(&member->replicas.is_open, false);
	atomic_store(&member->replicas.is_stuck, false);
	atomic_store(&member->replicas.term, 0);
	atomic_store(&member->replicas.lease_until_ns, 0);
	view_offer_witnesses(member, false);
	member->host.wake_loops(member->host.context);
}

void primary_step_down(struct member *member, const char *reason)
{
	end_term(member);
	if (reason != NULL)
		member_log(member, "is no longer the primary: %s", reason);
	FOR_EACH_PEER (peer, member) {
		peer_link_close(&peer->link);
		*peer = (struct peer){0};
	}
	member->role = ROLE_BACKUP;
	member->successor[0] = '\0';
	atomic_store(&member->heard_at_ns, clock_lease_ns());
	member_ring(member);
}

static void add_peer(struct member *member, const struct roster_entry *entry, uint64_t now_ns)
{
	struct peer *peer = find_peer(member, "");

	if (peer == NULL)
		return;
	*peer = (struct peer){.listed = entry->listed,
	                      .may_be_listed = entry->listed != 0,
	                      .silent_since_ns = now_ns,
	                      .in_sync_at_ns = now_ns};
	memcpy(peer->name, entry->name, sizeof(peer->name));
	memcpy(peer->address, entry->address, sizeof(peer->address));
	if (strcmp(peer->name, member->predecessor) == 0)
		peer->silent_since_ns -= min_u64(
			member->failover_ns - min_u64(PREDECESSOR_GRACE_NS, member->failover_ns),
			now_ns - 1);
}

/* Members enter their own names and addresses. Only the primary lists or removes them. */
static void follow_roster(struct member *member, uint64_t now_ns)
{
	const struct roster *roster = &member->roster;

	FOR_EACH_PEER (peer, member) {
		if (!peer->may_be_listed && roster_find(roster, peer->name) == roster->count) {
			peer_link_close(&peer->link);
			*peer = (struct peer){0};
		}
	}
	for (const struct roster_entry *entry = roster->entries;
	     entry < roster->entries + roster->count; entry++) {
		struct peer *peer = find_peer(member, entry->name);

		if (peer == NULL && strcmp(entry->name, member->name) != 0) {
			add_peer(member, entry, now_ns);
		} else if (peer != NULL && strcmp(peer->address, entry->address) != 0) {
			memcpy(peer->address, entry->address, sizeof(peer->address));
			peer_disconnect(peer, now_ns);
		}
	}
	member->predecessor[0] = '\0';
}

static uint64_t wanted_listing(const struct member *member, const struct peer *peer,
                               uint64_t now_ns)
{
	if (peer->is_removed || peer->is_unfit || peer_is_overdue(member, peer, now_ns))
		return 0;
	return peer->has_caught_up ? peer->found.incarnation : peer->listed;
}

/* A member that is listed must have every ring that matters, and a new one has none. */
static uint64_t allowed_listing(const struct member *member, const struct peer *peer,
                                uint64_t now_ns)
{
	const uint64_t wanted = wanted_listing(member, peer, now_ns);
	const bool may_add = member->role == ROLE_PRIMARY && !witnesses_are_open(member->store);

	if (peer_is_overdue(member, peer, now_ns) && primary_may_be_deaf(member, peer, now_ns))
		return peer->listed;
	return wanted == 0 || may_add ? wanted : peer->listed;
}

static bool may_offer_witnesses(const struct member *member, uint64_t now_ns)
{
	for (const struct peer *peer = member->peers; peer < member->peers + MOST_PEERS; peer++)
		if (wanted_listing(member, peer, now_ns) != peer->listed ||
		    (peer->listed != 0 &&
		     (peer->state != PEER_LIVE || peer->link.link->transport->one_sided == NULL)))
			return false;
	return member->role == ROLE_PRIMARY && member->successor[0] == '\0' &&
	       !member->listing_is_unsure && atomic_load(&member->replicas.has_min_copies);
}

void primary_offer_witnesses(struct member *member, uint64_t now_ns)
{
	view_offer_witnesses(member, may_offer_witnesses(member, now_ns));
}

/*
 * From the moment that a swap is sent, it may have happened. So a member that it adds is waited for
 * from then on, and one that it drops until some swap has succeeded.
 */
static bool draft_listing(struct member *member, struct roster *listing, uint64_t now_ns)
{
	bool differs = member->listing_is_unsure;

	FOR_EACH_PEER (peer, member)
		differs |=
			peer->is_removed || allowed_listing(member, peer, now_ns) != peer->listed;
	if (!differs)
		return false;
	*listing = member->roster;
	FOR_EACH_PEER (peer, member) {
		const size_t index = roster_find(listing, peer->name);

		if (peer->is_removed) {
			roster_remove(listing, peer->name);
		} else if (index < listing->count) {
			listing->entries[index].listed = allowed_listing(member, peer, now_ns);
			peer->may_be_listed |= listing->entries[index].listed != 0;
		}
	}
	return member->listing_is_unsure = true;
}

void primary_take_listing(struct member *member, const struct roster *listing)
{
	member->listing_is_unsure = false;
	FOR_EACH_PEER (peer, member) {
		const uint64_t listed = roster_listed(listing, peer->name);

		if (listed != peer->listed)
			member_log(member,
			           listed != 0 ? "member %s is in sync"
			                       : "member %s is no longer in sync",
			           peer->name);
		peer->listed = listed;
		peer->may_be_listed = listed != 0;
	}
}

static uint32_t count_copies(const struct member *member)
{
	uint32_t copies = 1;

	for (size_t i = 0; i < MOST_PEERS; i++)
		copies += member->peers[i].listed != 0;
	return copies;
}

bool primary_has_all_copies(const struct member *member, bool needs_min_copies)
{
	/* A member cannot be listed until the witnesses have ended, which may wait for this commit.
	 */
	const bool counts_unlisted = witnesses_are_open(member->store);
	uint32_t copies = 1;

	for (const struct peer *peer = member->peers; peer < member->peers + MOST_PEERS; peer++) {
		copies += peer->listed != 0 || (counts_unlisted && peer->has_caught_up);
		if (((peer->may_be_listed || peer->state == PEER_LIVE) &&
		     !peer_lacks_nothing(peer)) ||
		    peer->owed_bytes > 0)
			return false;
	}
	return !needs_min_copies || copies >= member->min_copies;
}

/* Only a listed member can take over, so with a lease from each of them nobody has. */
static void publish_limits(struct member *member)
{
	struct replicas *replicas = &member->replicas;
	const bool has_min_copies = count_copies(member) >= member->min_copies;
	uint64_t lease_until_ns = NEVER;
	int64_t budget = INT64_MAX;
	uint32_t segment_bytes = UINT32_MAX;

	FOR_EACH_PEER (peer, member) {
		if (peer->may_be_listed)
			lease_until_ns = min_u64(lease_until_ns, peer->lease_until_ns);
		if ((peer->may_be_listed || peer->state == PEER_LIVE) &&
		    peer->found.segment_bytes != 0) {
			budget = peer->found.budget < budget ? peer->found.budget : budget;
			segment_bytes = (uint32_t)min_u64(segment_bytes, peer->found.segment_bytes);
		}
	}
	atomic_store(&replicas->least_budget, budget);
	atomic_store(&replicas->least_segment_bytes, segment_bytes);
	if (member->role != ROLE_HANDING_OVER)
		atomic_store(&replicas->lease_until_ns, lease_until_ns);
	if (atomic_exchange(&replicas->has_min_copies, has_min_copies) != has_min_copies &&
	    member->role == ROLE_PRIMARY)
		member_log(
			member,
			has_min_copies
				? "has enough copies for writes"
				: "refuses writes, with fewer members in sync than --min-copies");
	if (atomic_load(&replicas->lease_is_awaited) && lease_until_ns > clock_lease_ns() &&
	    atomic_exchange(&replicas->lease_is_awaited, false))
		member->host.wake_loops(member->host.context);
}

static void note_if_stuck(struct member *member, uint64_t now_ns)
{
	bool is_stuck = false;

	FOR_EACH_PEER (peer, member)
		is_stuck |= member->role == ROLE_PRIMARY && member->arbiter_is_down &&
		            peer->may_be_listed && peer_is_overdue(member, peer, now_ns);
	if (is_stuck != atomic_load(&member->replicas.is_stuck)) {
		atomic_store(&member->replicas.is_stuck, is_stuck);
		if (is_stuck)
			member_log(member,
			           "cannot serve until a silent member or the arbiter is back");
	}
}

static void hand_over(struct member *member, struct peer *successor, uint64_t now_ns)
{
	const bool has_served = member->role == ROLE_DRAINING;

	/* First, since the successor is told that it need not outwait this member's lease. */
	end_term(member);
	member->role = ROLE_HANDING_OVER;
	member->role_ends_ns = now_ns + LONGEST_HANDING_OVER_NS;
	member_log(member, "hands over to member %s%s", successor->name,
	           has_served ? "" : ", which has more of the log");
	peer_hand_over(member, successor, has_served, now_ns);
}

static void move_towards_successor(struct member *member, uint64_t now_ns)
{
	struct peer *successor = find_peer(member, member->successor);
	const bool is_ready = successor != NULL && successor->listed != 0 &&
	                      successor->state >= PEER_WAITING && !member->listing_is_unsure;

	if (member->role == ROLE_HANDING_OVER) {
		if (successor == NULL || successor->received == successor->sent ||
		    now_ns >= member->role_ends_ns)
			primary_step_down(member, NULL);
	} else if (member->role == ROLE_GATHERING) {
		if (is_ready)
			hand_over(member, successor, now_ns);
		else if (successor == NULL || successor->state == PEER_DOWN ||
		         successor->listed == 0)
			member->successor[0] = '\0';
	} else if (member->role == ROLE_PRIMARY && is_ready && !member->arbiter_is_down) {
		/*
		 * Without the arbiter, nobody could begin the next term. With open witnesses, their
		 * last appends could be stamped too late to be shipped.
		 */
		if (member->read_at_ns == 0 || witnesses_are_open(member->store))
			return;
		member->role = ROLE_DRAINING;
		member->role_ends_ns = now_ns + LONGEST_DRAINING_NS;
		view_note_primary(member, member->epoch, successor->address);
		atomic_store(&member->replicas.is_open, false);
		member->host.wake_loops(member->host.context);
	} else if (member->role == ROLE_PRIMARY) {
		member_log(member, "stays the primary, since member %s cannot take over now",
		           member->successor);
		member->successor[0] = '\0';
	} else if (member->role == ROLE_DRAINING &&
	           (!term_has_sessions(member->store) || now_ns >= member->role_ends_ns)) {
		if (is_ready && peer_lacks_nothing(successor)) {
			hand_over(member, successor, now_ns);
		} else if (now_ns >= member->role_ends_ns) {
			member_log(member, "stays the primary, since member %s is not in sync",
			           member->successor);
			member->role = ROLE_PRIMARY;
			member->successor[0] = '\0';
			view_note_primary(member, member->epoch, member->address);
			atomic_store(&member->replicas.is_open, true);
		}
	}
}

void primary_take_order(struct member *member, const struct group_request *order)
{
	struct peer *peer = find_peer(member, order->member);

	if (peer == NULL || member->role != ROLE_PRIMARY)
		return;
	if (order->order == GROUP_PROMOTE) {
		memcpy(member->successor, peer->name, sizeof(member->successor));
		member->read_at_ns = 0;
	} else {
		peer->is_removed = true;
	}
}

static const char *reason_to_step_down(const struct member *member)
{
	if (atomic_load(&member->highest_epoch) > member->epoch)
		return "another member has taken over";
	if (load_relaxed(&member->store->failure) != 0)
		return "its pool takes no more writes";
	return NULL;
}

/* An old primary may still answer reads until this member's own grant to it has run out. */
static bool may_begin(const struct member *member, uint64_t now_ns)
{
	return member->successor[0] == '\0' && primary_has_all_copies(member, false) &&
	       now_ns >= atomic_load(&member->granted_until_ns);
}

void primary_step(struct member *member, uint64_t now_ns)
{
	const char *reason = reason_to_step_down(member);
	struct roster listing;

	if (reason != NULL) {
		primary_step_down(member, member->role == ROLE_HANDING_OVER ? NULL : reason);
		return;
	}
	if (member->role == ROLE_ELECTED)
		return;
	if (member->followed_revision != member->roster.revision &&
	    member->roster.epoch == member->epoch) {
		member->followed_revision = member->roster.revision;
		follow_roster(member, now_ns);
	}
	FOR_EACH_PEER (peer, member) {
		peer_step(member, peer, now_ns);
		peer->has_caught_up = peer->state == PEER_LIVE &&
		                      (peer->has_caught_up || peer_lacks_nothing(peer));
	}

	/* Before the witnesses are counted, so that none is opened behind the count. */
	primary_offer_witnesses(member, now_ns);

	const bool proposes = arbiter_is_idle(&member->arbiter) && now_ns >= member->swap_at_ns &&
	                      member->roster.epoch == member->epoch &&
	                      member->role != ROLE_HANDING_OVER &&
	                      draft_listing(member, &listing, now_ns);

	/* Before the swap leaves, since a member that it lists could take over at once. */
	publish_limits(member);
	note_if_stuck(member, now_ns);
	if (proposes) {
		member->proposal = PROPOSAL_LISTING;
		arbiter_post(&member->arbiter, &listing);
	}
	if (member->successor[0] != '\0')
		move_towards_successor(member, now_ns);
	if (member->role == ROLE_GATHERING && may_begin(member, now_ns))
		member->role = ROLE_BEGINNING;
}
