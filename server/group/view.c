/* What a member tells clients of its group, and the orders that it takes from them. */
#include <stdio.h>

#include "kv/base/clock.h"
#include "kv/session/term.h"
#include "server/group/member.h"

static rpkv_member *add_row(rpkv_group_info *view, const char name[RPKV_MAX_NAME],
                            const char address[RPKV_MAX_ADDRESS], enum rpkv_role role)
{
	rpkv_member *row = &view->members[view->member_count++];

	memcpy(row->name, name, sizeof(row->name));
	memcpy(row->address, address, sizeof(row->address));
	row->role = role;
	return row;
}

static bool hears_primary(const struct member *member, uint64_t now_ns)
{
	return atomic_load(&member->source_is_known) &&
	       now_ns < atomic_load(&member->heard_at_ns) + member->failover_ns;
}

static enum rpkv_role role_of_peer(const struct peer *peer)
{
	if (peer->state <= PEER_FENCING)
		return RPKV_ROLE_DOWN;
	return peer->listed != 0 && peer->state == PEER_LIVE ? RPKV_ROLE_IN_SYNC
	                                                     : RPKV_ROLE_CATCHING_UP;
}

/* A member that is not the primary knows only the roster, and whether it hears one. */
static enum rpkv_role role_by_roster(const struct member *member, const char *name, uint64_t now_ns)
{
	const uint64_t listed = roster_listed(&member->roster, name);
	const bool is_own = strcmp(name, member->name) == 0;

	if (member->role != ROLE_BACKUP || !hears_primary(member, now_ns))
		return is_own && listed == member->replicas.incarnation ? RPKV_ROLE_IN_SYNC
		                                                        : RPKV_ROLE_DOWN;
	if (is_own)
		return load_relaxed(&member->is_said_to_be_listed) ? RPKV_ROLE_IN_SYNC
		                                                   : RPKV_ROLE_CATCHING_UP;
	if (strcmp(name, member->roster.primary) == 0)
		return RPKV_ROLE_PRIMARY;
	return listed != 0 ? RPKV_ROLE_IN_SYNC : RPKV_ROLE_DOWN;
}

void view_update(struct member *member, uint64_t now_ns)
{
	const bool leads = member->role == ROLE_PRIMARY || member->role == ROLE_DRAINING;
	const struct roster *roster = &member->roster;
	rpkv_group_info view = {.epoch = leads ? member->epoch : roster->epoch};

	add_row(&view, member->name, member->address,
	        leads ? RPKV_ROLE_PRIMARY : role_by_roster(member, member->name, now_ns));
	FOR_EACH_PEER (peer, member) {
		if (role_of_peer(peer) == RPKV_ROLE_IN_SYNC)
			peer->in_sync_at_ns = now_ns;
		if (!leads)
			continue;

		rpkv_member *row = add_row(&view, peer->name, peer->address, role_of_peer(peer));

		row->position = peer->state == PEER_COPYING ? 0 : peer->durable_position;
		row->behind_s = (uint32_t)((now_ns - peer->in_sync_at_ns) / NS_PER_S);
	}
	for (const struct roster_entry *entry = roster->entries;
	     !leads && entry < roster->entries + roster->count; entry++)
		if (strcmp(entry->name, member->name) != 0 && view.member_count < RPKV_MAX_MEMBERS)
			add_row(&view, entry->name, entry->address,
			        role_by_roster(member, entry->name, now_ns));
	member->viewed_at_ns = now_ns;
	lock_acquire(&member->view_lock);
	member->view = view;
	lock_release(&member->view_lock);
}

void view_describe(void *context, rpkv_group_info *group)
{
	struct member *member = context;
	const uint64_t position = atomic_load(&member->store->history.position);

	lock_acquire(&member->view_lock);
	*group = member->view;
	lock_release(&member->view_lock);
	group->members[0].position = position;
	/* The view is a moment old, and whatever is published is on every member that is in sync.
	 */
	for (size_t i = 1; i < group->member_count && group->members[0].role == RPKV_ROLE_PRIMARY;
	     i++)
		if (group->members[i].role == RPKV_ROLE_IN_SYNC)
			group->members[i].position = position;
}

void view_locate_primary(void *context, struct primary_place *place)
{
	struct member *member = context;

	lock_acquire(&member->view_lock);
	*place = member->primary;
	lock_release(&member->view_lock);
}

uint64_t view_locate_witnesses(void *context, struct witness_places *places)
{
	struct member *member = context;

	lock_acquire(&member->view_lock);

	const uint64_t round = atomic_load(&member->replicas.witness_round);

	*places = member->witness_places;
	lock_release(&member->view_lock);
	return round;
}

void view_offer_witnesses(struct member *member, bool are_on_offer)
{
	struct witness_places *places = &member->witness_places;

	if (are_on_offer == (atomic_load(&member->replicas.witness_round) != 0))
		return;
	lock_acquire(&member->view_lock);
	*places =
		(struct witness_places){.patience_ms = (uint32_t)(member->failover_ns / NS_PER_MS)};
	FOR_EACH_PEER (peer, member) {
		if (peer->listed == 0)
			continue;

		struct witness_place *place = &places->backups[places->count++];

		place->incarnation = peer->listed;
		memcpy(place->address, peer->address, sizeof(place->address));
	}
	atomic_store(&member->replicas.witness_round, are_on_offer ? ++member->witness_rounds : 0);
	lock_release(&member->view_lock);
}

void view_note_primary(struct member *member, uint64_t epoch, const char *address)
{
	lock_acquire(&member->view_lock);
	if (epoch >= member->primary.epoch) {
		member->primary.epoch = epoch;
		snprintf(member->primary.address, sizeof(member->primary.address), "%s", address);
	}
	lock_release(&member->view_lock);
}

static int check_order(const struct member *member, const rpkv_group_info *group,
                       const struct group_request *order)
{
	const rpkv_member *row = group->members;

	while (row < group->members + group->member_count && strcmp(row->name, order->member) != 0)
		row++;
	if (row == group->members + group->member_count)
		return fail(RPKV_NOT_FOUND, "the group has no member %s; see kvcli group",
		            order->member);
	if (order->order != GROUP_REFOUND && atomic_load(&member->arbiter_is_down))
		return fail(RPKV_BUSY, "the group cannot change while etcd is down or has lost it; "
		                       "see the primary's log");
	switch (order->order) {
	case GROUP_PROMOTE:
		if (row->role == RPKV_ROLE_PRIMARY || row->role == RPKV_ROLE_IN_SYNC)
			return RPKV_OK;
		return fail(RPKV_BUSY, "member %s is not in sync; wait until kvcli group says so",
		            row->name);
	case GROUP_REMOVE:
		return row != group->members
		               ? RPKV_OK
		               : fail(RPKV_INVALID,
		                      "%s is the primary; first promote another member", row->name);
	case GROUP_REFOUND:
		if (row != group->members)
			return fail(RPKV_INVALID,
			            "only %s itself can refound the group; ask it, at %s",
			            row->name, row->address);
		if (atomic_load(&member->contents) != CONTENTS_STREAM)
			return fail(RPKV_INVALID,
			            "member %s has no whole copy of the store; choose another",
			            row->name);
		return RPKV_OK;
	default:
		return fail(RPKV_UNSUPPORTED, "the server does not know that order; upgrade it");
	}
}

int view_serve(struct member *member, struct session *session, const uint8_t *frame)
{
	struct group_request order;
	rpkv_group_info group;

	if (!frame_payload(frame, &order, sizeof(order)))
		return fail_malformed();
	END_TEXT(order.member);
	view_describe(member, &group);
	/* Without a primary, this member's own view is all that an operator can get. */
	if (session->sender.term == 0 && order.order != GROUP_REFOUND &&
	    (order.order != GROUP_DESCRIBE || hears_primary(member, clock_lease_ns())))
		return term_send_on(session);
	if (order.order != GROUP_DESCRIBE && order.order != GROUP_ASK_PRIMARY) {
		const int status = check_order(member, &group, &order);

		if (status != RPKV_OK)
			return frame_append_failure(&session->out, FRAME_GROUP, status);
		if (order.order == GROUP_REFOUND)
			atomic_store(&member->source_is_known, false);
		lock_acquire(&member->view_lock);
		member->order = order;
		lock_release(&member->view_lock);
		member_ring(member);
	}
	return frame_append(&session->out, FRAME_GROUP, &group, sizeof(group));
}
