/* MULTI, EXEC and WATCH. EXEC is one transaction, which begins by reading the watched keys. */
#include "server/redis/commands/handlers.h"

/* Followed by the key. */
struct watched_key {
	uint64_t hash;
	uint64_t last_change;
	uint32_t length;
	bool was_present;
};

void redis_multi(struct call *call)
{
	if (call->redis->mode.in_multi) {
		resp_error(call->reply, "ERR MULTI calls can not be nested");
		return;
	}
	call->redis->mode.in_multi = true;
	resp_ok(call->reply);
}

/* What stays in memory while the client is silent must come out of the budget. */
static bool can_keep(const struct call *call, const struct buffer *buffer, size_t bytes)
{
	const struct session *session = call->redis->session;

	if (buffer_length(buffer) + bytes <= SMALLEST_REPLY_ROOM ||
	    memory_budget_allows(session->store->options.memory_budget,
	                         buffer_growth(buffer, bytes), MEMORY_FOR_PIPELINE))
		return true;
	resp_error(call->reply,
	           "OOM the server's buffers are full; try again, or raise --max-memory");
	return false;
}

void multi_enqueue(struct call *call, const uint8_t *request, size_t length)
{
	struct redis *redis = call->redis;
	struct redis_mode *mode = &redis->mode;

	/* Twice, for the protocol's own bytes in many short commands. */
	if (buffer_length(&redis->queued) - mode->queued_from + length > 2 * redis->reader.limit) {
		(void)fail_too_large();
		resp_error(call->reply, "ERR %s", rpkv_errmsg());
		mode->is_doomed = true;
		return;
	}
	if (!can_keep(call, &redis->queued, length)) {
		mode->is_doomed = true;
		return;
	}
	call->reply->lacks_memory |= buffer_append(&redis->queued, request, length) != RPKV_OK;
	mode->queued_count++;
	mode->will_write |= (call->command->traits & WRITES) != 0;
	resp_status(call->reply, "QUEUED");
}

void redis_discard_queued(struct call *call)
{
	if (!call->redis->mode.in_multi) {
		resp_error(call->reply, "ERR DISCARD without MULTI");
		return;
	}
	redis_discard(call->redis);
	resp_ok(call->reply);
}

/* Returns its key, and moves `*offset` on; NULL after the last. */
static const uint8_t *next_watched(const struct redis *redis, size_t *offset,
                                   struct watched_key *watched)
{
	if (*offset == buffer_length(&redis->watched))
		return NULL;

	const uint8_t *bytes = buffer_data(&redis->watched) + *offset;

	memcpy(watched, bytes, sizeof(*watched));
	*offset += sizeof(*watched) + watched->length;
	return bytes + sizeof(*watched);
}

static bool add_watched(const struct call *call, const struct held_key *held)
{
	struct redis *redis = call->redis;
	struct watched_key watched;
	size_t count = 0;
	size_t offset = redis->mode.watched_from;

	for (const uint8_t *key; (key = next_watched(redis, &offset, &watched)) != NULL; count++)
		if (key_equals(&(struct key){key, watched.length, watched.hash}, &held->key))
			return true;
	if (count == TRANSACTION_MOST_KEYS) {
		resp_error(call->reply, "ERR a client may watch up to 2048 keys; watch fewer");
		return false;
	}
	if (!can_keep(call, &redis->watched, sizeof(watched) + held->key.length))
		return false;
	watched = (struct watched_key){held->key.hash, held->last_change,
	                               (uint32_t)held->key.length, held->is_present};
	call->reply->lacks_memory |=
		buffer_append(&redis->watched, &watched, sizeof(watched)) != RPKV_OK ||
		buffer_append(&redis->watched, held->key.bytes, held->key.length) != RPKV_OK;
	return !call->reply->lacks_memory;
}

void redis_watch(struct call *call)
{
	if (call->redis->mode.in_multi) {
		resp_error(call->reply, "ERR WATCH inside MULTI is not allowed");
		return;
	}
	for (size_t i = 1; i < call->count; i++)
		if (!add_watched(call, call_key(call, i, DEPTH_HEAD)))
			return;
	resp_ok(call->reply);
}

void redis_unwatch(struct call *call)
{
	call->redis->mode.watched_from = (uint32_t)buffer_length(&call->redis->watched);
	resp_ok(call->reply);
}

static bool watched_keys_stand(const struct call *call)
{
	struct watched_key watched;
	size_t offset = call->redis->mode.watched_from;

	for (const uint8_t *key; (key = next_watched(call->redis, &offset, &watched)) != NULL;) {
		const struct held_key *held =
			transaction_key(call->transaction, key, watched.length, DEPTH_HEAD);

		/* The store may have forgotten a deletion since, which is no change. */
		if (held->is_present != watched.was_present ||
		    (held->last_change != 0 && held->last_change != watched.last_change))
			return false;
	}
	return true;
}

static void run_queued(const struct call *exec)
{
	const struct redis *redis = exec->redis;
	struct resp_reader *reader = &exec->workspace->queued_reader;
	struct call call = *exec;

	call.place = CALL_IN_EXEC;
	reader->limit = SIZE_MAX;
	resp_array(exec->reply, redis->mode.queued_count);
	for (size_t offset = redis->mode.queued_from, length = 0;
	     offset < buffer_length(&redis->queued) && exec->transaction->halt == HALT_NONE &&
	     resp_is_sound(exec->reply) && !call_is_overdue(exec);
	     offset += length) {
		if (resp_read(reader, buffer_data(&redis->queued) + offset,
		              buffer_length(&redis->queued) - offset, &length) != RESP_REQUEST) {
			transaction_fail(exec->transaction, fail_memory());
			return;
		}
		call.words = resp_words(reader, &call.count);
		call.command = command_find(redis->service, call.words[0]);
		call_nested(&call);
	}
}

void redis_exec(struct call *call)
{
	const struct redis_mode *mode = &call->redis->mode;

	if (call->count > 1) {
		resp_error(call->reply,
		           "EXECABORT Transaction discarded because of: wrong number of "
		           "arguments for 'exec' command");
	} else if (!mode->in_multi) {
		resp_error(call->reply, "ERR EXEC without MULTI");
		return;
	} else if (mode->is_doomed) {
		resp_error(call->reply,
		           "EXECABORT Transaction discarded because of previous errors.");
	} else if (watched_keys_stand(call)) {
		run_queued(call);
	} else {
		resp_nil_array(call->reply);
	}
	redis_discard(call->redis);
}
