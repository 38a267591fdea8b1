/* A backup's step: entering its address, and taking over when the primary is silent. */
#include <inttypes.h>
#include <stdio.h>

#include "server/group/member.h"

static bool is_of_this_pool(const struct member *member)
{
	return memcmp(member->roster.pool_id, member->store->layout.super.pool_id,
	              sizeof(member->roster.pool_id)) == 0;
}

bool election_is_due(const struct member *member, uint64_t now_ns)
{
	const uint64_t invited_epoch = atomic_load(&member->invited_epoch);

	return (invited_epoch != 0 && invited_epoch == atomic_load(&member->highest_epoch)) ||
	       (!atomic_load(&member->is_applying) &&
	        now_ns >= atomic_load(&member->heard_at_ns) + member->failover_ns);
}

/* A roster older than an epoch that it knows of is stale, or the arbiter has lost data. */
static bool may_take_over(const struct member *member)
{
	return roster_listed(&member->roster, member->name) == member->replicas.incarnation &&
	       member->roster.epoch >= atomic_load(&member->highest_epoch) &&
	       !atomic_load(&member->wants_emptying) && load_relaxed(&member->store->failure) == 0;
}

static void propose(struct member *member, enum proposal proposal, struct roster *roster)
{
	struct roster_entry *own = roster_enter(roster, member->name);

	if (own == NULL) {
		member_give_up(member, member_fail_full_group(member));
		return;
	}
	memcpy(own->address, member->address, sizeof(own->address));
	if (proposal == PROPOSAL_TAKE_OVER) {
		own->listed = member->replicas.incarnation;
		roster->epoch = max_u64(roster->epoch, atomic_load(&member->highest_epoch)) + 1;
		memcpy(roster->primary, member->name, sizeof(roster->primary));
		memcpy(roster->pool_id, member->store->layout.super.pool_id,
		       sizeof(roster->pool_id));
	}
	member->proposal = proposal;
	arbiter_post(&member->arbiter, roster);
}

static bool has_entered(const struct member *member)
{
	const size_t index = roster_find(&member->roster, member->name);

	return index < member->roster.count &&
	       strcmp(member->roster.entries[index].address, member->address) == 0;
}

void election_step(struct member *member, uint64_t now_ns)
{
	if (!arbiter_is_idle(&member->arbiter) || now_ns < member->swap_at_ns ||
	    !member->knows_roster)
		return;

	struct roster roster = member->roster;
	const bool exists = roster.revision != 0;

	/* Only once, so that a member that was removed stays out until it is started again. */
	member->is_registered |= has_entered(member);
	if (exists && !is_of_this_pool(member) && member_has_data(member)) {
		member_give_up(member, member_fail_other_data(member));
	} else if (member->wants_refounding || (!exists && member->may_found)) {
		for (size_t i = 0; i < roster.count; i++)
			roster.entries[i].listed = 0;
		propose(member, PROPOSAL_TAKE_OVER, &roster);
	} else if (exists && election_is_due(member, now_ns) && may_take_over(member)) {
		const bool is_invited = atomic_load(&member->invited_epoch) == roster.epoch;

		snprintf(member->predecessor, sizeof(member->predecessor), "%s",
		         is_invited ? "" : roster.primary);
		propose(member, PROPOSAL_TAKE_OVER, &roster);
	} else if (exists && !member->is_registered) {
		propose(member, PROPOSAL_ADDRESS, &roster);
	}
}

void election_won(struct member *member)
{
	if (member->wants_refounding)
		member_log(member, "refounds the group; what only other members had is lost");
	member->wants_refounding = member->may_found = member->listing_is_unsure = false;
	member->epoch = member->roster.epoch;
	member->followed_revision = 0;
	member->role = ROLE_ELECTED;
}
