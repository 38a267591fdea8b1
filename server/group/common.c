/* What a member's roles share. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "kv/engine/engine.h"
#include "server/group/member.h"

void member_log(const struct member *member, const char *format, ...)
{
	char line[ERROR_TEXT_BYTES];
	const int length = snprintf(line, sizeof(line), "%s: ", member->name);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line + length, sizeof(line) - (size_t)length, format, arguments);
	va_end(arguments);
	member->host.log(member->host.context, line);
}

void member_ring(const struct member *member)
{
	eventfd_write(member->bell_fd, 1);
}

void member_hear_of_epoch(struct member *member, uint64_t epoch)
{
	uint64_t highest = atomic_load(&member->highest_epoch);

	while (epoch > highest) {
		if (atomic_compare_exchange_weak(&member->highest_epoch, &highest, epoch)) {
			member_ring(member);
			return;
		}
	}
}

void member_give_up(struct member *member, int status)
{
	lock_acquire(&member->view_lock);
	if (atomic_load(&member->failure) == RPKV_OK) {
		snprintf(member->failure_text, sizeof(member->failure_text), "%s", rpkv_errmsg());
		atomic_store(&member->failure, status);
	}
	lock_release(&member->view_lock);
	member->host.halt(member->host.context);
}

int member_fail_other_data(const struct member *member)
{
	return fail(RPKV_WRONG_STORE,
	            "the pool holds other data than group %s; give this member an empty pool, or "
	            "check --group",
	            member->group);
}

int member_fail_full_group(const struct member *member)
{
	return fail(RPKV_INVALID,
	            "group %s has %d other members already; forget one with kvcli group remove",
	            member->group, RPKV_MAX_MEMBERS);
}

bool member_has_data(const struct member *member)
{
	rpkv_store_stats stats = {0};

	if (atomic_load(&member->contents) == CONTENTS_STREAM)
		return true;
	engine_describe(member->store, &stats);
	return stats.keys > 0 && !member->store->layout.super.membership.is_filling;
}

int member_append_fence(struct member *member, const char *name, uint64_t epoch, struct buffer *out)
{
	const struct superblock *super = &member->store->layout.super;
	struct fence_request request = {.protocol = PROTOCOL_VERSION,
	                                .connection = ++member->connections,
	                                .epoch = epoch,
	                                .identity.hash_seed = super->hash_seed};

	memcpy(request.identity.pool_id, super->pool_id, sizeof(super->pool_id));
	memcpy(request.group, member->group, sizeof(request.group));
	snprintf(request.member, sizeof(request.member), "%s", name);
	memcpy(request.primary_address, member->address, sizeof(request.primary_address));
	return frame_append(out, FRAME_FENCE, &request, sizeof(request));
}

int member_check_fit(const struct member_state *joiner, const struct member_state *primary)
{
	const int64_t needed = primary->capacity - primary->budget;

	if (joiner->max_value != primary->max_value)
		return fail(RPKV_INVALID,
		            "its pool takes values of up to %" PRIu32
		            " bytes, and the group's %" PRIu32
		            "; make a new one with kvcli create --max-value %" PRIu32,
		            joiner->max_value, primary->max_value, primary->max_value);
	if (joiner->capacity < needed)
		return fail(RPKV_INVALID,
		            "its pool has room for %" PRId64
		            "M of records, and the group holds %" PRId64 "M; give it a larger one",
		            joiner->capacity >> 20, (needed >> 20) + 1);
	return RPKV_OK;
}

struct member_state member_describe_pool(const struct member *member)
{
	const struct store *store = member->store;

	return (struct member_state){.incarnation = member->replicas.incarnation,
	                             .capacity = atomic_load(&store->capacity),
	                             .budget = atomic_load(&store->budget),
	                             .segment_bytes = store->segment_bytes,
	                             .max_value = store_max_value(store),
	                             .failover_ns = member->failover_ns};
}
