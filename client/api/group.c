/* The calls that describe and steer a group. */
#include <stdio.h>

#include "client/queue.h"
#include "kv/base/clock.h"
#include "kv/wire/group_message.h"

#define LOOKS_EVERY_NS (10 * NS_PER_MS)
#define PRIMARY_SOUGHT_MS 1000

static int ask(rpkv *db, enum group_order order, const char *member, rpkv_group_info *group)
{
	struct group_request request = {.order = order};
	const uint8_t *reply = NULL;

	snprintf(request.member, sizeof(request.member), "%s", member);

	const int status = queue_request(db, FRAME_GROUP, &request, sizeof(request), &reply);

	if (status != RPKV_OK)
		return status;
	if (!frame_payload(reply, group, sizeof(*group)) || group->member_count > RPKV_MAX_MEMBERS)
		return fail_malformed_reply();
	for (size_t i = 0; i < RPKV_MAX_MEMBERS; i++) {
		END_TEXT(group->members[i].name);
		END_TEXT(group->members[i].address);
	}
	return RPKV_OK;
}

/* The member that has answered may be the only one that is cut off. */
static void prefer_primary(rpkv *db, rpkv_group_info *group)
{
	const uint32_t timeout_ms = db->options.timeout_ms;
	rpkv_group_info primarys;

	db->options.timeout_ms = (uint32_t)min_u64(timeout_ms, PRIMARY_SOUGHT_MS);
	if (ask(db, GROUP_ASK_PRIMARY, "", &primarys) == RPKV_OK)
		*group = primarys;
	db->options.timeout_ms = timeout_ms;
}

int rpkv_group(rpkv *db, rpkv_group_info *group, size_t size)
{
	rpkv_group_info whole;

	if (group == NULL)
		return fail(RPKV_INVALID, "rpkv_group needs a place for the description");

	const int status = ask(db, GROUP_DESCRIBE, "", &whole);

	if (status == RPKV_OK && whole.members[0].role != RPKV_ROLE_PRIMARY)
		prefer_primary(db, &whole);
	if (status == RPKV_OK) {
		memset(group, 0, size);
		memcpy(group, &whole, min_u64(size, sizeof(whole)));
	}
	return status;
}

static bool is_carried_out(const rpkv_group_info *group, enum group_order order, const char *member,
                           uint64_t first_epoch)
{
	for (size_t i = 0; i < group->member_count; i++)
		if (strcmp(group->members[i].name, member) == 0)
			return order != GROUP_REMOVE &&
			       group->members[i].role == RPKV_ROLE_PRIMARY &&
			       (order == GROUP_PROMOTE || group->epoch > first_epoch);
	return order == GROUP_REMOVE;
}

static int give_order(rpkv *db, enum group_order order, const char *member)
{
	rpkv_group_info group = {0};
	int status = queue_begin_change(db);

	if (status != RPKV_OK)
		return status;
	if (member == NULL || strlen(member) >= RPKV_MAX_NAME)
		return fail(RPKV_INVALID, "a member's name has up to %d bytes; see kvcli group",
		            RPKV_MAX_NAME - 1);

	const uint64_t deadline_ns = clock_now_ns() + db->options.timeout_ms * NS_PER_MS;

	status = ask(db, order, member, &group);

	const uint64_t first_epoch = group.epoch;

	while (status == RPKV_OK && !is_carried_out(&group, order, member, first_epoch)) {
		if (clock_now_ns() >= deadline_ns)
			return fail(RPKV_UNKNOWN,
			            "the group has not done that yet, and may still; see "
			            "kvcli group, and the members' logs");
		wait_until(clock_now_ns() + LOOKS_EVERY_NS);
		status = ask(db, order == GROUP_REFOUND ? GROUP_DESCRIBE : GROUP_ASK_PRIMARY, "",
		             &group);
		if (status == RPKV_TIMEOUT)
			status = RPKV_OK;
	}
	return status;
}

int rpkv_group_promote(rpkv *db, const char *member)
{
	return give_order(db, GROUP_PROMOTE, member);
}

int rpkv_group_refound(rpkv *db, const char *member)
{
	return give_order(db, GROUP_REFOUND, member);
}

int rpkv_group_remove(rpkv *db, const char *member)
{
	return give_order(db, GROUP_REMOVE, member);
}
