/* Before a member serves: finding its group, and making sure that its pool can be of it. */
#include "kv/base/clock.h"
#include "kv/engine/configure.h"
#include "server/group/member.h"

#define ARBITER_PATIENCE_NS (3 * NS_PER_S)
#define ARBITER_RETRY_NS (100 * NS_PER_MS)
#define MEMBER_PATIENCE_NS NS_PER_S
#define HISTORY_SHARE 8 /* of the pool, unless the founder's has a history already */

int member_find_group(struct member *member, bool is_patient)
{
	const uint64_t deadline_ns = clock_now_ns() + (is_patient ? ARBITER_PATIENCE_NS : 0);
	int status;

	while ((status = arbiter_call(&member->arbiter, NULL, &member->roster)) == RPKV_IO &&
	       clock_now_ns() < deadline_ns)
		wait_until(clock_now_ns() + ARBITER_RETRY_NS);
	member->knows_roster = status == RPKV_OK;
	return status;
}

static int ask_member(struct member *member, const struct roster_entry *other,
                      struct peer_link *link, struct member_state *state)
{
	const uint64_t deadline_ns = clock_now_ns() + MEMBER_PATIENCE_NS;
	const uint8_t *frame = NULL;
	int status = peer_link_connect(link, other->address, &member->credentials);

	if (status == RPKV_OK)
		status = member_append_fence(member, other->name, 0, &link->outgoing);
	while (status == RPKV_OK && (status = peer_link_send(link)) == RPKV_OK &&
	       (status = peer_link_receive(link, &frame)) == RPKV_OK && frame == NULL) {
		if (clock_now_ns() >= deadline_ns)
			return RPKV_IO;
		link_sleep(link->link, link->is_established && buffer_length(&link->outgoing) > 0,
		           deadline_ns);
	}
	if (status != RPKV_OK)
		return status;
	return frame_at(frame).status == RPKV_OK && frame_payload(frame, state, sizeof(*state))
	               ? RPKV_OK
	               : RPKV_IO;
}

static int check_with(struct member *member, const struct roster_entry *other)
{
	const struct member_state own = member_describe_pool(member);
	struct peer_link link = {0};
	struct member_state state;
	int status = ask_member(member, other, &link, &state);

	peer_link_close(&link);
	if (status == RPKV_DENIED)
		return fail(status,
		            "member %s, at %s, does not admit this one (%s); all members need the "
		            "same --auth-file",
		            other->name, other->address, rpkv_errmsg());
	if (status == RPKV_OK && strcmp(other->name, member->name) == 0)
		return fail(
			RPKV_INVALID,
			"member %s is running already, at %s; stop it, or give another --member",
			other->name, other->address);
	if (status != RPKV_OK || strcmp(other->name, member->roster.primary) != 0 ||
	    roster_listed(&member->roster, member->name) == member->replicas.incarnation)
		return RPKV_OK;
	status = member_check_fit(&own, &state);
	return status == RPKV_OK ? RPKV_OK
	                         : fail(status, "this member cannot join group %s: %s",
	                                member->group, rpkv_errmsg());
}

/*
 * With those that are listed, and with whoever has had this name at another address. A primary that
 * is away checks the pool and the secret when it comes, and logs what it finds.
 */
static int check_with_members(struct member *member)
{
	const struct roster *roster = &member->roster;
	int status = RPKV_OK;

	for (const struct roster_entry *entry = roster->entries;
	     entry < roster->entries + roster->count && status == RPKV_OK; entry++)
		if (strcmp(entry->name, member->name) == 0
		            ? strcmp(entry->address, member->address) != 0
		            : entry->listed != 0)
			status = check_with(member, entry);
	return status;
}

static int check_pool(struct member *member)
{
	const struct roster *roster = &member->roster;
	const bool is_of_group = memcmp(roster->pool_id, member->store->layout.super.pool_id,
	                                sizeof(roster->pool_id)) == 0 &&
	                         member->store->layout.super.membership.incarnation != 0;

	if (roster->revision == 0)
		return member->may_found || atomic_load(&member->contents) == CONTENTS_STREAM ||
		                       !member_has_data(member)
		               ? RPKV_OK
		               : fail(RPKV_INVALID,
		                      "there is no group %s yet, and the pool holds data; found "
		                      "the group "
		                      "with it by --bootstrap, or give an empty pool",
		                      member->group);
	if (!is_of_group && member_has_data(member))
		return member_fail_other_data(member);
	if (roster_find(roster, member->name) == RPKV_MAX_MEMBERS)
		return member_fail_full_group(member);
	return check_with_members(member);
}

void member_attach(struct member *member, struct store *store)
{
	const struct membership membership = store_membership(store);
	/* A file that was copied, or is served under another name, must not pass for the listed
	 * one. */
	const uint64_t seed = membership.incarnation + member->file_id;
	struct lineage lineage;

	member->store = store;
	member->replicas.incarnation =
		seeded_checksum_of(member->name, strlen(member->name), seed) | 1;
	member->source = NULL;
	member->copied_bytes = 0;
	lineage_read(store, &lineage);
	atomic_store(&member->contents, membership.is_filling ? CONTENTS_EMPTIED
	                                : lineage.count > 0   ? CONTENTS_STREAM
	                                                      : CONTENTS_NONE);
	atomic_store(&member->wants_emptying, false);
	member_hear_of_epoch(member, membership.promised_epoch);
}

static int become_member(struct member *member, struct store *store)
{
	const uint64_t now_ns = clock_lease_ns();
	struct membership membership = store_membership(store);
	int status = RPKV_OK;

	/* What it granted before it stopped is not known, only for how long it may have. */
	atomic_store(&member->granted_until_ns, now_ns + membership.longest_lease_ms * NS_PER_MS);
	atomic_store(&member->heard_at_ns, now_ns);
	if (membership.longest_lease_ms > member->failover_ns / NS_PER_MS)
		member->older_grants_end_ns = atomic_load(&member->granted_until_ns);
	else
		membership.longest_lease_ms = (uint32_t)(member->failover_ns / NS_PER_MS);
	if (membership.incarnation == 0)
		membership.incarnation = store_random(store) | 1;
	if (!membership.is_filling && load_relaxed(&store->history.wanted_bytes) == 0)
		status = configure_history(store, store->pool_bytes / HISTORY_SHARE);
	if (status == RPKV_OK)
		status = configure_membership(store, &membership);
	member_attach(member, store);
	return status;
}

int member_join(struct member *member, struct store *store)
{
	int status = RPKV_OK;

	member_attach(member, store);
	/* A pool that has been in a group founds none by itself, since it may be far behind. */
	member->may_found &= atomic_load(&member->contents) == CONTENTS_NONE &&
	                     store_membership(store).promised_epoch == 0;
	if (!member->knows_roster)
		status = member_find_group(member, store_membership(store).incarnation == 0);
	if (status == RPKV_OK)
		status = check_pool(member);
	else if (status == RPKV_IO && store_membership(store).incarnation != 0)
		status = RPKV_OK;
	if (status == RPKV_OK)
		status = become_member(member, store);
	if (status != RPKV_OK || !member->knows_roster)
		return status;

	const struct roster roster = member->roster;

	drive_adopt_roster(member, &roster);
	/* A primary that has restarted need not wait for its own silence. */
	if (strcmp(roster.primary, member->name) == 0)
		atomic_store(&member->invited_epoch, roster.epoch);
	if (roster.revision == 0 && !member->may_found)
		member_log(member, "waits for group %s, which %s", member->group,
		           atomic_load(&member->contents) == CONTENTS_STREAM
		                   ? "the arbiter has lost, unless --group is mistyped; see kvcli "
		                     "group promote --force"
		                   : "a member with --bootstrap must found");
	return RPKV_OK;
}
