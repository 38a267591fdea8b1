#include "tests/groups/rules.h"

#include <inttypes.h>

#include "server/group/member.h"
#include "tests/groups/arbiter.h"
#include "tests/groups/cluster.h"
#include "tests/sim/verdict.h"

/* The highest epoch whose fence each machine's pool has answered. */
static struct promise {
	uint64_t incarnation;
	uint64_t epoch;
} promises[MEMBER_MACHINES];

void rules_reset(void)
{
	memset(promises, 0, sizeof(promises));
}

static void check_promise_is_kept(const struct member *member, struct promise *promise)
{
	if (promise->incarnation != member->replicas.incarnation)
		*promise = (struct promise){member->replicas.incarnation, 0};
	if (member->source != NULL)
		promise->epoch = max_u64(promise->epoch, member->source_epoch);
	expect(member->highest_epoch >= promise->epoch,
	       "member %s has forgotten the fence of epoch %" PRIu64, member->name, promise->epoch);
}

static void check_pair(uint32_t primary_number, uint32_t other_number)
{
	const struct replicas *primary = &cluster_member(primary_number)->replicas;
	const struct member *other = cluster_member(other_number);
	const char *name = member_names[other_number];
	const struct roster roster = simulated_roster();
	const bool may_read = cluster_lease_clock_ns(primary_number) < primary->lease_until_ns;

	expect(!may_read || other == NULL || other->replicas.term <= primary->term,
	       "member %s has begun a term while an older primary may still read", name);
	if (roster.epoch != primary->term || promises[other_number].incarnation == 0 ||
	    roster_listed(&roster, name) != promises[other_number].incarnation)
		return;
	expect(promises[other_number].epoch >= primary->term,
	       "a term has begun although member %s is listed and not fenced", name);
	expect(!may_read || other == NULL ||
	               cluster_lease_clock_ns(other_number) < other->granted_until_ns,
	       "the primary's lease outlasts the grant of member %s", name);
}

void rules_check(void)
{
	for (uint32_t i = 0; i < cluster.members; i++)
		if (cluster_member(i) != NULL)
			check_promise_is_kept(cluster_member(i), &promises[i]);
	for (uint32_t i = 0; i < cluster.members; i++) {
		if (cluster_member(i) == NULL || cluster_member(i)->replicas.term == 0)
			continue;
		for (uint32_t other = 0; other < cluster.members; other++)
			if (other != i)
				check_pair(i, other);
	}
}
