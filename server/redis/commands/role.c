/* ROLE and WAIT. The hosts and ports are the members' advertised ones, at which Redis is not
 * spoken. */
#include "kv/base/decimal.h"
#include "kv/base/parse.h"
#include "server/redis/commands/handlers.h"

static void reply_number_text(struct reply *reply, uint64_t number)
{
	uint8_t digits[DECIMAL_BYTES];

	resp_bulk(reply, digits, decimal_write(digits, (int64_t)number));
}

static struct address address_of(const char *text)
{
	struct address address;

	return parse_address(text, &address) == RPKV_OK ? address : (struct address){0};
}

static rpkv_group_info group_of(const struct call *call)
{
	const struct replicas *replicas = call->redis->session->store->replicas;
	rpkv_group_info group = {0};

	if (replicas != NULL)
		replicas->calls->describe(replicas->context, &group);
	return group;
}

static size_t count_backups(const rpkv_group_info *group)
{
	size_t backups = 0;

	for (size_t i = 0; i < group->member_count; i++)
		backups += group->members[i].role == RPKV_ROLE_IN_SYNC;
	return backups;
}

static void answer_as_primary(struct reply *reply, const rpkv_group_info *group, uint64_t position)
{
	resp_array(reply, 3);
	resp_text(reply, "master");
	resp_integer(reply, (int64_t)position);
	resp_array(reply, count_backups(group));
	for (const rpkv_member *row = group->members; row < group->members + group->member_count;
	     row++) {
		if (row->role != RPKV_ROLE_IN_SYNC)
			continue;

		const struct address address = address_of(row->address);

		resp_array(reply, 3);
		resp_text(reply, address.host);
		reply_number_text(reply, address.port);
		reply_number_text(reply, row->position);
	}
}

static void answer_as_backup(struct reply *reply, const struct replicas *replicas,
                             const rpkv_member *own)
{
	struct primary_place place;

	replicas->calls->locate_primary(replicas->context, &place);

	const struct address address = address_of(place.address);

	resp_array(reply, 5);
	resp_text(reply, "slave");
	resp_text(reply, address.host);
	resp_integer(reply, address.port);
	resp_text(reply, own->role == RPKV_ROLE_IN_SYNC       ? "connected"
	                 : own->role == RPKV_ROLE_CATCHING_UP ? "sync"
	                                                      : "connect");
	resp_integer(reply, (int64_t)own->position);
}

void redis_role(struct call *call)
{
	const struct store *store = call->redis->session->store;
	const rpkv_group_info group = group_of(call);

	if (store->replicas != NULL && redis_is_on_backup(call->redis))
		answer_as_backup(call->reply, store->replicas, group.members);
	else
		answer_as_primary(call->reply, &group, atomic_load(&store->history.position));
}

/* Each member in sync had the client's writes before they were answered, so nothing is awaited. */
void redis_wait(struct call *call)
{
	const rpkv_group_info group = group_of(call);
	int64_t wanted = 0;
	int64_t timeout_ms = 0;

	if (!call_number(call, 1, &wanted))
		return;
	if (!decimal_read(call->words[2].bytes, call->words[2].length, &timeout_ms))
		resp_error(call->reply, "ERR timeout is not an integer or out of range");
	else if (timeout_ms < 0)
		resp_error(call->reply, "ERR timeout is negative");
	else
		resp_integer(call->reply, (int64_t)count_backups(&group));
}
