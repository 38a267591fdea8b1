/* ROLE. Its hosts and ports are the members' advertised ones, at which Redis is not spoken. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/parse.h"
#include "server/redis/redis.h"

static int append_number_text(struct buffer *out, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	return resp_text(out, text);
}

static struct address address_of(const char *text)
{
	struct address address;

	return parse_address(text, &address) == RPKV_OK ? address : (struct address){0};
}

static bool answer_as_primary(struct buffer *out, const rpkv_group_info *group, uint64_t position)
{
	size_t backups = 0;

	for (size_t i = 0; i < group->member_count; i++)
		backups += group->members[i].role == RPKV_ROLE_IN_SYNC;

	bool fits = resp_array(out, 3) == RPKV_OK && resp_text(out, "master") == RPKV_OK &&
	            resp_integer(out, (int64_t)position) == RPKV_OK &&
	            resp_array(out, backups) == RPKV_OK;

	for (const rpkv_member *row = group->members; row < group->members + group->member_count;
	     row++) {
		const struct address address = address_of(row->address);

		if (fits && row->role == RPKV_ROLE_IN_SYNC)
			fits = resp_array(out, 3) == RPKV_OK &&
			       resp_text(out, address.host) == RPKV_OK &&
			       append_number_text(out, address.port) == RPKV_OK &&
			       append_number_text(out, row->position) == RPKV_OK;
	}
	return fits;
}

static bool answer_as_backup(struct buffer *out, const struct replicas *replicas,
                             const rpkv_member *own)
{
	struct primary_place place;

	replicas->calls->locate_primary(replicas->context, &place);

	const struct address address = address_of(place.address);
	const char *state = own->role == RPKV_ROLE_IN_SYNC       ? "connected"
	                    : own->role == RPKV_ROLE_CATCHING_UP ? "sync"
	                                                         : "connect";

	return resp_array(out, 5) == RPKV_OK && resp_text(out, "slave") == RPKV_OK &&
	       resp_text(out, address.host) == RPKV_OK &&
	       resp_integer(out, address.port) == RPKV_OK && resp_text(out, state) == RPKV_OK &&
	       resp_integer(out, (int64_t)own->position) == RPKV_OK;
}

int redis_role(struct redis *redis, struct command command)
{
	const struct store *store = redis->session->store;
	const struct replicas *replicas = store->replicas;
	rpkv_group_info group = {0};

	(void)command;
	if (replicas != NULL)
		replicas->calls->describe(replicas->context, &group);
	if (replicas != NULL && redis_is_on_backup(redis))
		return answer_as_backup(&redis->ready, replicas, group.members) ? RPKV_OK : RPKV_IO;
	return answer_as_primary(&redis->ready, &group, atomic_load(&store->history.position))
	               ? RPKV_OK
	               : RPKV_IO;
}
