/* From requests to their commands, and from replies to answers, in order. */
#include "server/redis/redis.h"

#include <stdio.h>

#include "kv/base/error.h"
#include "kv/base/text.h"
#include "kv/session/term.h"

#define UNAUTHENTICATED_LIMIT (8 * KIB)
#define FRAMES_AT_ONCE (64 * KIB)
#define STEPS_ALONE 16
#define ANY SIZE_MAX

enum trait {
	READS = 1 << 0,
	WRITES = 1 << 1,
	BEFORE_AUTH = 1 << 2,
	ON_A_BACKUP = 1 << 3, /* though it reads */
};

static const struct command_spec {
	const char *name;
	redis_handler *handle;
	size_t fewest_words;
	size_t most_words;
	unsigned traits;
	size_t key_step; /* between keys, from the second word on; ANY: only that one; 0: none */
} commands[] = {
	{"get", redis_get, 2, 2, READS, ANY},
	{"set", redis_set, 3, ANY, WRITES, ANY},
	{"incr", redis_incr, 2, 2, WRITES, ANY},
	{"mset", redis_mset, 3, ANY, WRITES, 2},
	{"mget", redis_mget, 2, ANY, READS, 1},
	{"del", redis_del, 2, ANY, WRITES, 1},
	{"exists", redis_exists, 2, ANY, READS, 1},
	{"setex", redis_setex, 4, 4, WRITES, ANY},
	{"incrby", redis_incr, 3, 3, WRITES, ANY},
	{"decr", redis_decr, 2, 2, WRITES, ANY},
	{"decrby", redis_decr, 3, 3, WRITES, ANY},
	{"expire", redis_expire, 3, ANY, READS | WRITES, ANY},
	{"ttl", redis_ttl, 2, 2, READS, ANY},
	{"pttl", redis_pttl, 2, 2, READS, ANY},
	{"scan", redis_scan, 2, ANY, READS, 0},
	{"dbsize", redis_dbsize, 1, 1, READS, 0},
	{"info", redis_info, 1, ANY, READS | ON_A_BACKUP, 0},
	{"role", redis_role, 1, 1, READS | ON_A_BACKUP, 0},
	{"ping", redis_ping, 1, 2, 0, 0},
	{"echo", redis_echo, 2, 2, 0, 0},
	{"select", redis_select, 2, 2, 0, 0},
	{"client", redis_client, 2, ANY, 0, 0},
	{"config", redis_config, 2, ANY, 0, 0},
	{"command", redis_command, 1, ANY, 0, 0},
	{"auth", redis_auth, 2, ANY, BEFORE_AUTH, 0},
	{"hello", redis_hello, 1, ANY, BEFORE_AUTH, 0},
	{"quit", redis_quit, 1, ANY, BEFORE_AUTH, 0},
	{"multi", redis_multi, 1, ANY, 0, 0},
	{"exec", redis_exec, 1, ANY, 0, 0},
	{"discard", redis_exec, 1, ANY, 0, 0},
	{"post", redis_http, 1, ANY, BEFORE_AUTH, 0},
	{"host:", redis_http, 1, ANY, BEFORE_AUTH, 0},
};

void redis_open(struct redis *redis, struct session *session, const struct gate *gate)
{
	*redis = (struct redis){
		.session = session, .gate = gate, .reader.limit = UNAUTHENTICATED_LIMIT};
	session->host.builds_records = true;
	if (!gate_has_secret(gate))
		redis_admit(redis);
}

size_t redis_memory_bytes(const struct redis *redis, size_t input_bytes)
{
	return redis->reader.words.capacity + redis->reader.unquoted.capacity +
	       max_u64(redis->frames.capacity, min_u64(input_bytes, redis->reader.limit)) +
	       redis->steps.capacity + redis->ready.capacity +
	       max_u64(redis->out.capacity,
	               buffer_length(&redis->out) + buffer_length(&redis->session->out)) +
	       redis->pending.bytes.capacity + redis->pending.old_value.capacity;
}

static void free_scratch(struct redis *redis, bool with_pending)
{
	buffer_free(&redis->reader.words);
	buffer_free(&redis->reader.unquoted);
	if (!with_pending)
		return;
	buffer_free(&redis->pending.bytes);
	buffer_free(&redis->pending.old_value);
}

static void for_each_queue(struct redis *redis, void (*act)(struct buffer *buffer))
{
	act(&redis->frames);
	act(&redis->steps);
	act(&redis->ready);
	act(&redis->out);
}

void redis_trim(struct redis *redis)
{
	free_scratch(redis, !redis->has_pending);
	for_each_queue(redis, buffer_trim);
}

void redis_close(struct redis *redis)
{
	free_scratch(redis, true);
	for_each_queue(redis, buffer_free);
}

static int refuse_unknown(struct redis *redis, struct word name)
{
	char shown[80];
	char text[200];

	snprintf(text, sizeof(text),
	         "ERR unknown command '%s'; rpkv serves only the commands in its redis.md",
	         escape_bytes(name.bytes, name.length, shown, sizeof(shown)));
	return redis_refuse(redis, text);
}

static int refuse_as_backup(struct redis *redis)
{
	char text[ERROR_TEXT_BYTES + 16];

	term_explain_backup(redis->session, RPKV_READ_ONLY);
	snprintf(text, sizeof(text), "READONLY %s", rpkv_errmsg());
	return redis_refuse(redis, text);
}

static int dispatch(struct redis *redis, const struct command_spec *spec, struct command command)
{
	char text[100];

	if (spec == NULL)
		return refuse_unknown(redis, command.words[0]);
	if (command.count < spec->fewest_words || command.count > spec->most_words ||
	    (spec->key_step == 2 && command.count % 2 == 0)) {
		snprintf(text, sizeof(text), "ERR wrong number of arguments for '%s' command",
		         spec->name);
		return redis_refuse(redis, text);
	}
	if (!redis->session->greeted && !(spec->traits & BEFORE_AUTH))
		return redis_refuse(redis, REDIS_NEEDS_AUTH);
	if (redis_is_on_backup(redis) && spec->traits & (READS | WRITES) &&
	    !(spec->traits & ON_A_BACKUP))
		return refuse_as_backup(redis);
	if (redis->in_transaction && spec->traits & WRITES)
		return redis_refuse(redis, REDIS_NO_TRANSACTIONS);
	if (spec->key_step == 1 && command.count - 1 > RPKV_MAX_BATCH)
		return redis_refuse(redis, "ERR a command takes up to 2048 keys; split it");
	for (size_t i = 1; spec->key_step != 0 && i < command.count;
	     i += min_u64(spec->key_step, command.count))
		if (command.words[i].length > RPKV_MAX_KEY)
			return redis_refuse(
				redis, "ERR a key may have up to 4096 bytes; shorten or hash it");

	const int status = spec->handle(redis, command);

	redis->wrote |= (spec->traits & WRITES) != 0;
	return status;
}

/* RPKV_AGAIN: it must wait for the next turn. */
static int take_request(struct redis *redis)
{
	const struct command command = {(const struct word *)buffer_data(&redis->reader.words),
	                                buffer_length(&redis->reader.words) / sizeof(struct word)};
	const struct command_spec *spec = commands;

	if (command.count == 0)
		return RPKV_OK;
	while (spec < commands + COUNT_OF(commands) && !word_is(command.words[0], spec->name))
		spec++;
	if (spec == commands + COUNT_OF(commands))
		spec = NULL;
	/* Redis keeps a connection's order across keys, so a read waits for its writes. */
	if (spec != NULL && spec->traits & READS && redis->wrote)
		return RPKV_AGAIN;
	return dispatch(redis, spec, command);
}

static int take_outcome(struct redis *redis, enum resp_outcome outcome)
{
	char text[ERROR_TEXT_BYTES + 32];

	if (outcome == RESP_REQUEST)
		return take_request(redis);
	if (outcome == RESP_OVERSIZED)
		return redis_refuse(redis,
		                    redis->session->greeted ? REDIS_TOO_LARGE : REDIS_NEEDS_AUTH);
	redis->closing = true;
	snprintf(text, sizeof(text), "ERR Protocol error: %s", rpkv_errmsg());
	session_note_refusal(redis->session,
	                     fail(RPKV_INVALID, "it broke the protocol: %s", rpkv_errmsg()));
	return redis_refuse(redis, text);
}

static bool takes_more(const struct redis *redis)
{
	return !redis->has_pending && !redis->closing &&
	       buffer_length(&redis->frames) < min_u64(redis->session->room, FRAMES_AT_ONCE) &&
	       buffer_length(&redis->ready) < session_output_limit(redis->session);
}

static int translate(struct redis *redis, const uint8_t *bytes, size_t length, size_t *consumed)
{
	const bool admitted = redis->session->greeted;
	int status = RPKV_OK;

	redis->wrote = false;
	/* It stops at admission, for the server may have no room for the client. */
	while (status == RPKV_OK && *consumed < length && takes_more(redis) &&
	       redis->session->greeted == admitted) {
		const size_t ready_before = buffer_length(&redis->ready);
		size_t taken = 0;
		const enum resp_outcome outcome =
			resp_read(&redis->reader, bytes + *consumed, length - *consumed, &taken);

		if (outcome == RESP_INCOMPLETE) {
			*consumed += taken;
			break;
		}
		status = take_outcome(redis, outcome);
		if (status == RPKV_AGAIN)
			return RPKV_OK;
		*consumed += taken;
		if (status == RPKV_OK && buffer_length(&redis->ready) > ready_before)
			status = redis_add_step(
				redis, (struct redis_step){NULL, buffer_length(&redis->ready) -
			                                                 ready_before});
	}
	return status;
}

static int execute_frames(struct redis *redis, struct commit_queue *queue)
{
	return session_execute(redis->session, queue, buffer_data(&redis->frames),
	                       buffer_length(&redis->frames), &redis->executed);
}

static bool has_conflicted(const struct redis *redis)
{
	return redis->has_pending && redis->pending.conflicts > 0 &&
	       redis->session->stall == STALL_NONE;
}

/* If others write the key in every turn, a read and its write always conflict. So they run alone.
 */
static int retry_alone(struct redis *redis, struct commit_queue *queue)
{
	int status = RPKV_OK;

	for (int i = 0; i < STEPS_ALONE && status == RPKV_OK && has_conflicted(redis); i++) {
		commit_queue_drain(queue);
		status = execute_frames(redis, queue);
		commit_queue_drain(queue);
		if (status == RPKV_OK)
			status = redis_collect(redis);
	}
	return status;
}

static int retry_as_errand(const struct errand *errand, struct commit_queue *queue)
{
	errand->session->stall = STALL_NONE;
	return retry_alone(errand->context, queue);
}

int redis_execute(struct redis *redis, struct commit_queue *queue, const uint8_t *bytes,
                  size_t length, size_t *consumed)
{
	const struct errand retry = {retry_as_errand, redis->session, redis, NULL};

	*consumed = 0;
	session_update_room(redis->session);
	/* A Redis client has no state that a change of primary would break, so it may stay. */
	if (redis->session->store->replicas != NULL && !redis_is_busy(redis) &&
	    buffer_length(&redis->out) == 0)
		term_enter(redis->session);
	if (buffer_length(&redis->out) >= session_output_limit(redis->session))
		return RPKV_OK;
	if (has_conflicted(redis) && queue->defers)
		return commit_queue_add_errand(queue, retry) == RPKV_IO ? RPKV_IO : RPKV_OK;

	int status = retry_alone(redis, queue);

	if (status == RPKV_OK && !redis_is_busy(redis))
		status = translate(redis, bytes, length, consumed);
	return status != RPKV_OK ? status : execute_frames(redis, queue);
}

static bool reply_is_whole(const struct redis *redis)
{
	const struct buffer *replies = &redis->session->out;

	return redis->relay.reply_left == 0 &&
	       frame_at(buffer_data(replies)).length <= buffer_length(replies);
}

int redis_collect(struct redis *redis)
{
	struct buffer *replies = &redis->session->out;
	int status = RPKV_OK;

	buffer_consume(&redis->frames, redis->executed);
	redis->executed = 0;
	while (status == RPKV_OK && redis_is_busy(redis)) {
		struct redis_step step;

		memcpy(&step, buffer_data(&redis->steps), sizeof(step));
		if (step.answer != NULL && buffer_length(replies) == 0)
			break;
		if (step.answer != NULL && !reply_is_whole(redis)) {
			status = redis_relay(redis, step.length);
			if (redis->relay.reply_left == 0)
				buffer_consume(&redis->steps, sizeof(step));
			continue;
		}
		buffer_consume(&redis->steps, sizeof(step));
		if (step.answer == NULL) {
			status =
				buffer_append(&redis->out, buffer_data(&redis->ready), step.length);
			buffer_consume(&redis->ready, step.length);
		} else {
			status = step.answer(redis, buffer_data(replies));
			buffer_consume(replies, frame_at(buffer_data(replies)).length);
		}
	}
	redis->has_pending &= redis_is_busy(redis);
	return status;
}
