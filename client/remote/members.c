#include "client/remote/members.h"

#include "kv/base/clock.h"

#define SCOUTS_AFTER_NS (100 * NS_PER_MS)
#define SCOUTS_EVERY_NS (25 * NS_PER_MS)
#define FOLLOWER_SCOUTS_EVERY_NS NS_PER_S
#define SCOUT_PATIENCE_NS (100 * NS_PER_MS)
#define SCOUT_LOOKS_EVERY_NS (2 * NS_PER_MS)
/* To the primary, and to its successor. More may be a circle of members that are out of date. */
#define MOST_LEADS_IN_A_ROW 2

void members_open(struct members *members, const struct address_list *given)
{
	members->given = *given;
	members->is_group = given->count > 1;
	for (size_t i = 0; i < given->count; i++)
		uplink_anchor(&members->given.addresses[i]);
}

int members_choose(struct members *members, struct uplink *server)
{
	if (members->has_lead && members->leads_in_a_row++ < MOST_LEADS_IN_A_ROW) {
		members->has_lead = false;
		return uplink_open(server, &members->lead);
	}
	/* A lead that is put off still stands, in case this address gives no answer. */
	members->leads_in_a_row = 0;
	members->term = 0;
	return uplink_open(server,
	                   &members->given.addresses[members->next++ % members->given.count]);
}

void members_take_term(struct members *members, uint32_t term)
{
	members->term = term;
	if (term == 0)
		return;
	members->has_lead = false;
	members->leads_in_a_row = 0;
}

/* A handle that was given TLS is never led out of it, and no other could follow into it. */
static bool may_follow(const struct members *members, const struct address *address)
{
	return (address->scheme == SCHEME_TLS) ==
	       (members->given.addresses[0].scheme == SCHEME_TLS);
}

static bool read_place(const uint8_t *frame, struct primary_place *place, struct address *address)
{
	if (frame_at(frame).type != FRAME_MOVED || !frame_payload(frame, place, sizeof(*place)))
		return false;
	END_TEXT(place->address);
	return parse_address(place->address, address) == RPKV_OK &&
	       address->scheme != SCHEME_PATH && !scheme_is_redis(address->scheme);
}

int members_take_lead(struct members *members, const uint8_t *frame)
{
	struct primary_place place = {0};
	const bool has_place = read_place(frame, &place, &members->lead);

	members->is_group = members->was_sent_on = true;
	members->has_lead = has_place && may_follow(members, &members->lead);
	members->lead_is_barred = has_place && !members->has_lead;
	members->term = (uint32_t)place.epoch;
	if (has_place)
		format_address(&members->lead, members->lead_name);
	return fail(RPKV_IO,
	            "it is not its group's primary, and none has answered; see kvcli group");
}

void members_rest(struct members *members, uint64_t now_ns)
{
	if (members->scout.state != LINK_DOWN)
		uplink_disconnect(&members->scout);
	members->scout_due_ns = now_ns + SCOUTS_AFTER_NS;
}

/* A lead that was put off is among them, since all the given addresses may be silent. */
static const struct address *next_to_scout(const struct members *members)
{
	const size_t turn = members->next_scouted % (members->given.count + members->has_lead);

	return turn < members->given.count ? &members->given.addresses[turn] : &members->lead;
}

static int ask(struct members *members, struct credentials *credentials, uint64_t now_ns,
               const uint8_t **frame)
{
	struct uplink *scout = &members->scout;
	bool progressed = false;
	int status = RPKV_OK;

	if (scout->state == LINK_DOWN) {
		members->scout_due_ns = now_ns + SCOUT_PATIENCE_NS;
		status = uplink_open(scout, next_to_scout(members));
		members->next_scouted++;
	}
	if (status == RPKV_OK && scout->state < LINK_GREETING) {
		status = uplink_connect(scout, credentials, now_ns);
		if (status != RPKV_OK || scout->state < LINK_GREETING)
			return status;
		status = frame_append(&scout->outgoing, FRAME_WHERE, NULL, 0);
	}
	if (status == RPKV_OK)
		status = uplink_send(scout, &progressed);
	if (status == RPKV_OK)
		status = uplink_receive(scout, &progressed);
	return status == RPKV_OK ? uplink_next_frame(scout, frame) : status;
}

static bool is_same_address(const struct address *a, const struct address *b)
{
	return a->scheme == b->scheme && a->port == b->port && strcmp(a->host, b->host) == 0;
}

bool members_scout(struct members *members, const struct uplink *server,
                   struct credentials *credentials, bool only_follows, uint64_t now_ns)
{
	struct uplink *scout = &members->scout;
	struct primary_place place = {0};
	struct address address;
	const uint8_t *frame = NULL;

	if (scout->state == LINK_DOWN && now_ns < members->scout_due_ns)
		return false;
	if (scout->state == LINK_DOWN && is_same_address(next_to_scout(members), &server->address))
		members->next_scouted++;
	if (ask(members, credentials, now_ns, &frame) == RPKV_OK && frame == NULL &&
	    now_ns < members->scout_due_ns)
		return false;

	const bool is_newer = frame != NULL && read_place(frame, &place, &address) &&
	                      may_follow(members, &address) &&
	                      (int32_t)((uint32_t)place.epoch - members->term) > 0;

	uplink_disconnect(scout);
	members->scout_due_ns =
		now_ns + (only_follows ? FOLLOWER_SCOUTS_EVERY_NS : SCOUTS_EVERY_NS);
	if (is_newer) {
		members->has_lead = true;
		members->leads_in_a_row = 0;
		members->lead = address;
		members->term = (uint32_t)place.epoch;
	}
	return is_newer;
}

uint64_t members_due_ns(const struct members *members, uint64_t now_ns)
{
	if (!members->is_group)
		return NEVER;
	return members->scout.state == LINK_DOWN ? members->scout_due_ns
	                                         : now_ns + SCOUT_LOOKS_EVERY_NS;
}
