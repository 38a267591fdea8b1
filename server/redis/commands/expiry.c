/* Setting and telling when keys expire. An expiry is part of the record, which is written anew. */
#include "server/redis/commands/handlers.h"

#define MS_PER_S 1000

bool expiry_read(const struct call *call, size_t word, unsigned units, bool must_be_positive,
                 int64_t *expiry_ms)
{
	const int64_t start_ms =
		units & ABSOLUTE ? 0 : (int64_t)transaction_now_ms(call->transaction);
	int64_t time = 0;

	if (!call_number(call, word, &time))
		return false;
	if ((time > 0 || !must_be_positive) &&
	    !__builtin_mul_overflow(time, units & IN_MS ? 1 : MS_PER_S, &time) &&
	    !__builtin_add_overflow(start_ms, time, expiry_ms))
		return true;
	resp_error(call->reply, "ERR invalid expire time in '%s' command", call->command->name);
	return false;
}

static bool has_passed(const struct call *call, int64_t moment_ms)
{
	return moment_ms <= (int64_t)transaction_now_ms(call->transaction);
}

void expiry_apply(const struct call *call, struct held_key *held, int64_t expiry_ms)
{
	if (has_passed(call, expiry_ms))
		transaction_delete(held);
	else
		transaction_set_expiry(held, (uint64_t)expiry_ms);
}

struct conditions {
	bool if_none, if_any, if_later, if_sooner;
};

static bool read_conditions(const struct call *call, struct conditions *wanted)
{
	for (const struct word *word = call->words + 3; word < call->words + call->count; word++) {
		bool *condition = word_is(*word, "nx")   ? &wanted->if_none
		                  : word_is(*word, "xx") ? &wanted->if_any
		                  : word_is(*word, "gt") ? &wanted->if_later
		                  : word_is(*word, "lt") ? &wanted->if_sooner
		                                         : NULL;

		if (condition == NULL) {
			resp_error(call->reply, "ERR Unsupported option %s",
			           word_shown(*word).text);
			return false;
		}
		*condition = true;
	}
	if (wanted->if_none && (wanted->if_any || wanted->if_later || wanted->if_sooner))
		resp_error(call->reply,
		           "ERR NX and XX, GT or LT options at the same time are not compatible");
	else if (wanted->if_later && wanted->if_sooner)
		resp_error(call->reply,
		           "ERR GT and LT options at the same time are not compatible");
	else
		return true;
	return false;
}

/* No expiry counts as later than any. */
static bool are_met(struct conditions wanted, int64_t old_ms, int64_t new_ms)
{
	if (old_ms == 0)
		return !wanted.if_any && !wanted.if_later;
	return !wanted.if_none && (!wanted.if_later || new_ms > old_ms) &&
	       (!wanted.if_sooner || new_ms < old_ms);
}

void redis_expire(struct call *call)
{
	struct conditions wanted = {0};
	int64_t expiry_ms = 0;

	if (!read_conditions(call, &wanted) ||
	    !expiry_read(call, 2, call->command->variant, false, &expiry_ms))
		return;

	struct held_key *held =
		call_key(call, 1, has_passed(call, expiry_ms) ? DEPTH_HEAD : DEPTH_VALUE);
	const bool applies =
		held->is_present && are_met(wanted, (int64_t)held->expiry_ms, expiry_ms);

	if (applies)
		expiry_apply(call, held, expiry_ms);
	resp_integer(call->reply, applies);
}

void redis_persist(struct call *call)
{
	const bool applies = call_key(call, 1, DEPTH_HEAD)->expiry_ms != 0;

	if (applies)
		transaction_set_expiry(call_key(call, 1, DEPTH_VALUE), 0);
	resp_integer(call->reply, applies);
}

void redis_ttl(struct call *call)
{
	const unsigned units = call->command->variant;
	const uint64_t start_ms = units & ABSOLUTE ? 0 : transaction_now_ms(call->transaction);
	const struct held_key *held = call_look_up(call, 1, DEPTH_HEAD);
	const uint64_t time_ms = held->expiry_ms - min_u64(start_ms, held->expiry_ms);

	if (held->expiry_ms == 0)
		resp_integer(call->reply, held->is_present ? -1 : -2);
	else
		resp_integer(
			call->reply,
			(int64_t)(units & IN_MS ? time_ms : (time_ms + MS_PER_S / 2) / MS_PER_S));
}
