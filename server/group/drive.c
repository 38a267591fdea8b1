/* One step of a member in any role, and how long it may sleep after it. */
#include <sys/eventfd.h>

#include "kv/base/clock.h"
#include "server/group/member.h"

/* How often the roster is read: for members that have entered, and for one's own listing. */
#define PRIMARY_READS_NS (250 * NS_PER_MS)
#define BACKUP_READS_NS NS_PER_S
#define URGENT_READS_NS (50 * NS_PER_MS)
#define SWAP_RETRY_NS (20 * NS_PER_MS)
#define VIEW_UPDATE_NS NS_PER_MS
#define LONGEST_SLEEP_NS (50 * NS_PER_MS)
#define DRAINING_LOOKS_NS NS_PER_MS

static void note_arbiter(struct member *member, bool is_answered)
{
	const uint64_t revision = member->arbiter.current.revision;
	/* Its revisions only rise, unless it was emptied or restored from a snapshot. */
	const bool has_lost_group =
		is_answered && (revision < member->roster.revision ||
	                        (revision == 0 && member->arbiter_has_lost_group));
	const bool is_down = !is_answered || has_lost_group;

	if (has_lost_group && !member->arbiter_has_lost_group)
		member_log(member, "the arbiter has lost the group, so no member can join, be "
		                   "dropped or take over; see kvcli group promote --force");
	else if (is_down && !member->arbiter_is_down)
		member_log(member,
		           "%s; until that is mended, no member can join, be dropped or take over",
		           member->arbiter.failure);
	else if (!is_down && member->arbiter_is_down)
		member_log(member, "reaches the group's arbiter again");
	member->arbiter_is_down = is_down;
	if (is_answered)
		member->arbiter_has_lost_group = has_lost_group;
}

void drive_adopt_roster(struct member *member, const struct roster *roster)
{
	const size_t primary = roster_find(roster, roster->primary);
	const bool is_of_pool = memcmp(roster->pool_id, member->store->layout.super.pool_id,
	                               sizeof(roster->pool_id)) == 0;

	/* A new primary gets its time to make itself heard. */
	if (member->knows_roster && roster->epoch > member->roster.epoch &&
	    strcmp(roster->primary, member->name) != 0)
		atomic_store(&member->heard_at_ns, clock_lease_ns());
	member->roster = *roster;
	member->knows_roster = true;
	if (is_of_pool)
		member_hear_of_epoch(member, roster->epoch);
	if (primary < roster->count && roster->epoch > member->epoch)
		view_note_primary(member, roster->epoch, roster->entries[primary].address);
}

static void take_answer(struct member *member, uint64_t now_ns)
{
	const struct arbiter *arbiter = &member->arbiter;
	const enum proposal proposal = member->proposal;
	const bool is_answered = arbiter->status == RPKV_OK || arbiter->status == RPKV_CONFLICT;

	member->proposal = PROPOSAL_NONE;
	member->read_at_ns = now_ns;
	if (is_answered)
		member->reached_arbiter_at_ns = now_ns;
	note_arbiter(member, is_answered);
	if (!is_answered || arbiter->current.revision == member->roster.revision)
		member->swap_at_ns =
			proposal != PROPOSAL_NONE ? now_ns + SWAP_RETRY_NS : member->swap_at_ns;
	/* A read may be stale, so it counts only if it is newer. A swap's answer is always true. */
	if (is_answered &&
	    (proposal != PROPOSAL_NONE || !member->knows_roster || member->wants_refounding ||
	     arbiter->current.revision > member->roster.revision))
		drive_adopt_roster(member, &arbiter->current);
	if (arbiter->status != RPKV_OK)
		return;
	if (proposal == PROPOSAL_TAKE_OVER)
		election_won(member);
	else if (proposal == PROPOSAL_LISTING && member->role != ROLE_BACKUP &&
	         arbiter->current.epoch == member->epoch)
		primary_take_listing(member, &arbiter->current);
}

static void take_order(struct member *member)
{
	lock_acquire(&member->view_lock);

	const struct group_request order = member->order;

	member->order.order = 0;
	lock_release(&member->view_lock);
	if (order.order == GROUP_REFOUND && member->role != ROLE_BACKUP)
		primary_step_down(member, "it is to refound the group");
	if (order.order == GROUP_REFOUND)
		member->wants_refounding = true;
	else if (order.order != 0)
		primary_take_order(member, &order);
}

static uint64_t read_due_ns(const struct member *member, uint64_t now_ns)
{
	for (const struct peer *peer = member->peers; peer < member->peers + MOST_PEERS; peer++)
		if (primary_may_be_deaf(member, peer, now_ns))
			return member->read_at_ns + SWAP_RETRY_NS;
	if (member->role != ROLE_BACKUP)
		return member->read_at_ns + PRIMARY_READS_NS;
	return member->read_at_ns +
	       (election_is_due(member, now_ns) ||
	                        member->roster.epoch < atomic_load(&member->highest_epoch) ||
	                        member->roster.revision == 0
	                ? URGENT_READS_NS
	                : BACKUP_READS_NS);
}

/* A member that was itself held up blames nobody before it has had time to listen. */
static void forgive_own_pause(struct member *member, uint64_t now_ns)
{
	const uint64_t since_ns = now_ns - min_u64(member->failover_ns / 2, now_ns - 1);

	if (member->stepped_at_ns != 0 && member->stepped_at_ns < since_ns) {
		if (atomic_load(&member->heard_at_ns) < since_ns)
			atomic_store(&member->heard_at_ns, since_ns);
		FOR_EACH_PEER (peer, member)
			if (peer->silent_since_ns != 0 && peer->silent_since_ns < since_ns)
				peer->silent_since_ns = since_ns;
	}
	member->stepped_at_ns = now_ns;
}

void drive_step(struct member *member)
{
	const uint64_t now_ns = clock_lease_ns();
	const enum role role = member->role;
	const bool is_answered = arbiter_take_answer(&member->arbiter);
	const bool looks_around = is_answered || now_ns >= member->viewed_at_ns + VIEW_UPDATE_NS;

	forgive_own_pause(member, now_ns);
	if (is_answered)
		take_answer(member, now_ns);
	if (looks_around)
		take_order(member);
	if (member->role != ROLE_BACKUP && atomic_load(member->host.is_halting))
		primary_step_down(member, NULL);
	if (member->role != ROLE_BACKUP)
		primary_step(member, now_ns);
	else if (!atomic_load(member->host.is_halting))
		election_step(member, now_ns);
	if (arbiter_is_idle(&member->arbiter) && now_ns >= read_due_ns(member, now_ns))
		arbiter_post(&member->arbiter, NULL);
	if (looks_around || member->role != role)
		view_update(member, now_ns);
}

static void consider(uint64_t *due_ns, uint64_t time_ns, uint64_t now_ns)
{
	if (time_ns > now_ns)
		*due_ns = min_u64(*due_ns, time_ns);
}

static uint64_t step_due_ns(struct member *member, uint64_t now_ns)
{
	uint64_t due_ns = now_ns + min_u64(LONGEST_SLEEP_NS, member->failover_ns / 4);

	consider(&due_ns, member->swap_at_ns, now_ns);
	consider(&due_ns, read_due_ns(member, now_ns), now_ns);
	if (member->role == ROLE_BACKUP)
		consider(&due_ns, atomic_load(&member->heard_at_ns) + member->failover_ns, now_ns);
	if (member->role == ROLE_GATHERING)
		consider(&due_ns, atomic_load(&member->granted_until_ns), now_ns);
	if (member->role == ROLE_DRAINING)
		consider(&due_ns, now_ns + DRAINING_LOOKS_NS, now_ns);
	FOR_EACH_PEER (peer, member) {
		if (peer_has_room_to_catch_up(peer))
			return now_ns;
		consider(&due_ns,
		         peer->state == PEER_DOWN ? peer->retry_at_ns
		                                  : peer_heartbeat_due_ns(member, peer),
		         now_ns);
		if (peer->silent_since_ns != 0)
			consider(&due_ns, peer->silent_since_ns + member->failover_ns, now_ns);
	}
	return due_ns;
}

void drive_sleep(struct member *member, bool unlocked)
{
	struct pollfd watched[1 + MOST_PEERS * LINK_DESCRIPTORS] = {{member->bell_fd, POLLIN, 0}};
	const uint64_t now_ns = clock_lease_ns();
	uint64_t delay_ns = step_due_ns(member, now_ns) - now_ns;
	size_t count = 1;

	/* Not an idle link, on which a thread that commits would wake this one with each receipt.
	 */
	FOR_EACH_PEER (peer, member) {
		if (peer->state == PEER_DOWN ||
		    (peer->state != PEER_FENCING && peer->received == peer->sent))
			continue;
		if (peer_link_arm(&peer->link))
			delay_ns = 0;
		memcpy(watched + count, peer->link.link->watch, sizeof(peer->link.link->watch));
		count += LINK_DESCRIPTORS;
	}
	if (unlocked)
		lock_release(&member->drive_lock);
	wait_for_descriptors(watched, count, clock_now_ns() + delay_ns);
	if (unlocked)
		lock_acquire(&member->drive_lock);
	/* Only with the lock, or it could be taken from a driver that is about to sleep. */
	if (watched[0].revents != 0) {
		eventfd_read(member->bell_fd, &(eventfd_t){0});
		member->viewed_at_ns = 0;
	}
	FOR_EACH_PEER (peer, member)
		if (count > 1 && peer->state != PEER_DOWN)
			peer->link.link->transport->woken(peer->link.link);
}
