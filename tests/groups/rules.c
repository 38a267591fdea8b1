#include "tests/groups/rules.h"

#include <inttypes.h>

#include "kv/write/witness.h"
#include "server/group/member.h"
#include "tests/groups/arbiter.h"
#include "tests/groups/cluster.h"
#include "tests/sim/verdict.h"
#include "tests/support/wrap.h"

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

static void check_primary(uint32_t number)
{
	const struct member *member = cluster_member(number);

	expect(cluster_lease_clock_ns(number) >= member->granted_until_ns,
	       "member %s has begun a term within a lease that it granted", member->name);
	for (uint32_t other = 0; other < cluster_size(); other++)
		if (other != number)
			check_pair(number, other);
}

static void check_longest_stream_is_kept(const struct member *member)
{
	for (const struct peer *peer = member->peers; peer < member->peers + MOST_PEERS; peer++)
		expect(peer->state != PEER_WAITING || peer->listed != peer->found.incarnation ||
		               peer->found.contents != CONTENTS_STREAM ||
		               peer->found.position <= member->shipped_position ||
		               member->successor[0] != '\0',
		       "member %s does not yield to the longer stream of %s", member->name,
		       peer->name);
}

/* One that a member opened later would take appends which no replay would ever read. */
WRAP(int, witness_add, struct store *store, const struct witness *wanted, struct witness **witness)
{
	expect(wanted->ring_bytes != 0, "a member opens a ring for a witness that has ended");
	return REAL(witness_add)(store, wanted, witness);
}

void rules_check(void)
{
	for (uint32_t i = 0; i < cluster_size(); i++)
		if (cluster_member(i) != NULL)
			check_promise_is_kept(cluster_member(i), &promises[i]);
	for (uint32_t i = 0; i < cluster_size(); i++) {
		const struct member *member = cluster_member(i);

		if (member != NULL && member->replicas.term != 0)
			check_primary(i);
		if (member != NULL && member->role == ROLE_GATHERING &&
		    member->drive_lock.state == LOCK_FREE)
			check_longest_stream_is_kept(member);
	}
}
