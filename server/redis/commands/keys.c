/* Commands on named keys, whatever their values. */
#include "kv/log/segment.h"
#include "server/redis/commands/handlers.h"

void redis_del(struct call *call)
{
	int64_t count = 0;

	for (size_t i = 1; i < call->count; i++) {
		struct held_key *held = call_key(call, i, DEPTH_HEAD);

		count += held->is_present;
		transaction_delete(held);
	}
	resp_integer(call->reply, count);
}

void redis_exists(struct call *call)
{
	int64_t count = 0;

	for (size_t i = 1; i < call->count; i++)
		count += call_look_up(call, i, DEPTH_HEAD)->is_present;
	resp_integer(call->reply, count);
}

void redis_type(struct call *call)
{
	resp_status(call->reply, call_look_up(call, 1, DEPTH_HEAD)->is_present ? "string" : "none");
}

static bool names_one_key(const struct call *call)
{
	const struct word *keys = call->words + 1;

	return keys[0].length == keys[1].length &&
	       memcmp(keys[0].bytes, keys[1].bytes, keys[0].length) == 0;
}

/* From the first key, which is present, to the second. */
static bool copy(struct call *call, bool replaces)
{
	struct held_key *target = call_key(call, 2, replaces ? DEPTH_NAME : DEPTH_HEAD);

	if (!replaces && target->is_present)
		return false;

	const struct held_key *source = call_key(call, 1, DEPTH_VALUE);

	call_store_copy(call, target, source->value, source->length);
	transaction_set_expiry(target, source->expiry_ms);
	return true;
}

void redis_rename(struct call *call)
{
	const bool if_absent = call->command->variant & IF_ABSENT;
	struct held_key *source = call_key(call, 1, DEPTH_HEAD);

	if (!source->is_present) {
		resp_error(call->reply, "ERR no such key");
		return;
	}

	const bool has_moved = !names_one_key(call) && copy(call, !if_absent);

	if (has_moved)
		transaction_delete(source);
	if (if_absent)
		resp_integer(call->reply, has_moved);
	else
		resp_ok(call->reply);
}

void redis_copy(struct call *call)
{
	bool replaces = false;

	for (size_t i = 3; i < call->count; i++) {
		if (word_is(call->words[i], "replace")) {
			replaces = true;
		} else if (!word_is(call->words[i], "db") || i + 1 == call->count) {
			resp_error(call->reply, BAD_SYNTAX);
			return;
		} else if (!call_database(call, ++i)) {
			return;
		}
	}
	if (names_one_key(call))
		resp_error(call->reply, "ERR source and destination objects are the same");
	else
		resp_integer(call->reply,
		             call_look_up(call, 1, DEPTH_HEAD)->is_present && copy(call, replaces));
}

void redis_memory(struct call *call)
{
	if (!word_is(call->words[1], "usage") || (call->count != 3 && call->count != 5)) {
		call_refuse_subcommand(call, "MEMORY USAGE");
		return;
	}

	const struct held_key *held =
		call->words[2].length <= RPKV_MAX_KEY ? call_key(call, 2, DEPTH_HEAD) : NULL;

	if (held == NULL || !held->is_present) {
		resp_nil(call->reply);
		return;
	}

	const struct record header = {.value_length = (uint32_t)held->length,
	                              .key_length = (uint16_t)held->key.length,
	                              .flags = held->expiry_ms != 0 ? RECORD_EXPIRES : 0};

	resp_integer(call->reply, footprint((uint32_t)record_size(&header)));
}
