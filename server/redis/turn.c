/* A client's turn: from its requests to frames and transactions. */
#include <stdio.h>

#include "kv/base/clock.h"
#include "kv/log/step.h"
#include "kv/session/term.h"
#include "kv/write/claim.h"
#include "server/redis/ahead.h"
#include "server/redis/collect.h"
#include "server/redis/commands/handlers.h"
#include "server/redis/redis.h"

#define TURN_BYTES (64 * KIB) /* of frames, or of records */
#define TURN_REQUESTS 8192
/* A command's values, and its reply. */
#define LARGEST_ROOM (RPKV_LARGEST_MAX_VALUE + MIB)
/* One conflict is usual, for a key that is in the commit under way. */
#define CONFLICTS_BEFORE_CLAIM 2
#define TURNS_PER_CLAIM 4
#define SHORTEST_CLAIM_NS (10 * NS_PER_MS)

struct turn {
	struct redis *redis;
	struct commit_queue *queue;
	struct workspace *workspace; /* NULL until it is needed */
	struct reply reply;
	struct step step;
	/* Places in the input. */
	size_t prefetched;
	size_t additions_end;
	bool is_alone;
	bool is_over;
	bool is_first; /* no transaction of it has run yet */
};

static int serve_frames(struct turn *turn)
{
	struct redis *redis = turn->redis;

	if (!redis_is_busy(redis))
		return RPKV_OK;

	const int status = session_execute(redis->session, turn->queue, buffer_data(&redis->frames),
	                                   buffer_length(&redis->frames), &redis->executed);

	return status != RPKV_OK || commit_queue_holds(turn->queue, redis->session)
	               ? status
	               : collect_frames(redis);
}

/*
 * A large command may hold memory already, and could wait for ever beside others like it if it had
 * to fit too. So it may pass the budget, and all the others wait until it has ended.
 */
static size_t room_for_command(const struct turn *turn)
{
	const struct session *session = turn->redis->session;

	return turn->is_first && memory_budget_allows(session->store->options.memory_budget, 0,
	                                              MEMORY_TO_THE_LIMIT)
	               ? LARGEST_ROOM
	               : session->room;
}

static int prepare(struct turn *turn)
{
	if (turn->workspace == NULL) {
		turn->workspace = workspace_borrow(turn->redis->service);
		if (turn->workspace == NULL || commit_queue_keep_index(turn->queue) != RPKV_OK)
			return RPKV_IO;
		turn->workspace->transaction.terms =
			(struct transaction_terms){.session = turn->redis->session,
		                                   .queue = turn->queue,
		                                   .is_alone = turn->is_alone};
	}
	turn->workspace->looks_at_ns = turn->workspace->cpu_began_ns = 0;
	return commit_queue_make_room(turn->queue, turn->redis->session);
}

/* RPKV_AGAIN: it is undone, and runs again in a later turn. */
static int take_halt(struct turn *turn, const struct transaction *transaction,
                     const struct mark *mark)
{
	struct redis *redis = turn->redis;

	if (transaction->halt == HALT_FAILED) {
		buffer_truncate(&redis->out, mark->output);
		buffer_truncate(&redis->watched, mark->watched);
		resp_error(&turn->reply, "ERR %s", transaction->failure_text);
		return RPKV_OK;
	}
	mark_go_back(redis, mark);
	if (transaction->halt == HALT_NEEDS_ROOM)
		return turn->is_first ? session_stall(redis->session, STALL_MEMORY) : RPKV_AGAIN;
	if (transaction->halt == HALT_NEEDS_CLAIM)
		redis->conflicts = (uint32_t)max_u64(redis->conflicts, CONFLICTS_BEFORE_CLAIM);
	redis->has_conflicted = true;
	return RPKV_AGAIN;
}

static void check_room(struct transaction *transaction, struct reply *reply)
{
	if (reply->is_too_long)
		transaction_halt(transaction, HALT_NEEDS_ROOM);
	reply->is_too_long = false;
	reply->limit = SIZE_MAX;
	if (transaction->halt != HALT_NEEDS_ROOM || transaction->room < LARGEST_ROOM)
		return;
	transaction->halt = HALT_NONE;
	transaction_fail(transaction,
	                 fail(RPKV_INVALID, "the values or the reply total more than 64 "
	                                    "MiB; read fewer keys at once"));
}

static int run_transaction(struct turn *turn, struct call *call)
{
	struct redis *redis = turn->redis;
	const int status = prepare(turn);

	if (status != RPKV_OK)
		return status;

	struct transaction *transaction = &turn->workspace->transaction;
	struct mark mark = mark_now(redis, *redis->input.consumed);
	const size_t room = room_for_command(turn);
	const bool may_write = call->command->traits & WRITES || redis->mode.will_write;

	transaction_begin(transaction, room, may_write);
	call->workspace = turn->workspace;
	call->transaction = transaction;
	turn->reply.limit = mark.output + room;
	call_count(call);
	call->command->handle(call);
	check_room(transaction, &turn->reply);
	/* So that the clock is read before the next. */
	if (turn->workspace->looks_at_ns != 0 || transaction->count > UNITS_PER_LOOK)
		step_add_units(&turn->step, UNITS_PER_LOOK);
	mark.output_end = buffer_length(&redis->out);
	if (!resp_is_sound(&turn->reply) || buffer_reserve(&redis->marks, sizeof(mark)) == NULL)
		return RPKV_IO;
	if (transaction_submit(transaction))
		buffer_append(&redis->marks, &mark, sizeof(mark));
	else if (transaction->halt != HALT_NONE)
		return take_halt(turn, transaction, &mark);
	else if (transaction->count > 0)
		turn->queue->requests[transaction->count == 1 ? FRAME_GET : FRAME_READ]++;
	return RPKV_OK;
}

/* A refusal is written later, behind the answers to the frames. */
static bool would_be_admitted(const struct call *call)
{
	struct reply unheard = {.out = call->reply->out, .limit = 0};
	struct call trial = *call;

	trial.reply = &unheard;
	return call_is_admissible(&trial);
}

/* Leaves a command to the session, as a frame, if that is faster. Returns whether it has. */
static bool relay(struct turn *turn, const struct call *call, size_t length)
{
	struct redis *redis = turn->redis;
	const struct command *command = call->command;
	const size_t start = *redis->input.consumed;
	int64_t amount = 0;

	if (command == NULL || !(command->traits & (RELAYED | ADDS)) || redis->mode.in_multi ||
	    redis_has_marks(redis) || !would_be_admitted(call))
		return false;
	if (command->traits & RELAYED) {
		relay_ask(redis, call->reply, call->words + 1, call->count - 1,
		          command->keys.last < 0);
	} else {
		if (start == 0 && length < redis->input.length)
			turn->additions_end = ahead_find_run(redis, call->words[0], TURN_BYTES);
		if (start >= turn->additions_end || addition_read_amount(call, &amount) != NULL)
			return false;
		addition_ask(call, amount);
		turn->is_over = start + length >= turn->additions_end;
	}
	call_count(call);
	return true;
}

/* The answers to earlier frames come first. */
static int finish_frames(struct turn *turn)
{
	const int status = serve_frames(turn);

	return status == RPKV_OK && redis_is_busy(turn->redis) ? RPKV_AGAIN : status;
}

/* RPKV_AGAIN: it must wait for the next turn. */
static int take_request(struct turn *turn, size_t length)
{
	struct redis *redis = turn->redis;
	struct call call = {.redis = redis, .reply = &turn->reply};

	call.words = resp_words(&redis->reader, &call.count);
	if (call.count == 0)
		return RPKV_OK;
	call.command = command_find(redis->service, call.words[0]);
	if (relay(turn, &call, length))
		return RPKV_OK;

	int status = finish_frames(turn);

	if (status != RPKV_OK)
		return status;
	if (call.command != NULL && call.command->keys.step != 0 &&
	    (redis->mode.in_multi || !(call.command->traits & MOSTLY_BLIND)) &&
	    *redis->input.consumed >= turn->prefetched &&
	    *redis->input.consumed + length < redis->input.length)
		turn->prefetched = ahead_prefetch_keys(redis);
	if (!call_is_admissible(&call) || call.command == NULL) {
		redis->mode.is_doomed = redis->mode.in_multi;
	} else if (redis->mode.in_multi && !(call.command->traits & UNQUEUED)) {
		multi_enqueue(&call, redis->input.bytes + *redis->input.consumed, length);
	} else if (call.command->traits & WAITS && redis_has_marks(redis)) {
		status = RPKV_AGAIN;
	} else {
		status = run_transaction(turn, &call);
		turn->is_first = false;
		/* No frame may queue behind a walk. */
		turn->is_over = redis_is_busy(redis) || !step_goes_on(&turn->step);
	}
	return status;
}

static int refuse_request(struct turn *turn, enum resp_outcome outcome)
{
	struct redis *redis = turn->redis;
	char complaint[ERROR_TEXT_BYTES];

	/* Serving the frames may set another error. */
	snprintf(complaint, sizeof(complaint), "%s", rpkv_errmsg());

	const int status = finish_frames(turn);

	if (status != RPKV_OK)
		return status;
	redis->mode.is_doomed = redis->mode.in_multi;
	if (outcome == RESP_MALFORMED) {
		redis->mode.is_closing = true;
		resp_error(&turn->reply, "ERR Protocol error: %s", complaint);
		session_note_refusal(redis->session,
		                     fail(RPKV_INVALID, "it broke the protocol: %s", complaint));
	} else if (redis->session->greeted) {
		(void)fail_too_large();
		resp_error(&turn->reply, "ERR %s", rpkv_errmsg());
	} else {
		resp_error(&turn->reply, NEEDS_AUTH);
	}
	return RPKV_OK;
}

static bool takes_more(const struct turn *turn)
{
	const struct redis *redis = turn->redis;
	const struct session *session = redis->session;
	const size_t staged = redis_has_marks(redis) ? buffer_length(&session->staged) : 0;

	return *redis->input.consumed < redis->input.length && !redis->mode.is_closing &&
	       !turn->is_over &&
	       buffer_length(&redis->frames) + staged < min_u64(session->room, TURN_BYTES) &&
	       buffer_length(&redis->out) < session_output_limit(session);
}

static int take_requests(struct turn *turn)
{
	struct redis *redis = turn->redis;
	size_t *consumed = redis->input.consumed;
	const bool admitted = redis->session->greeted;
	int status = RPKV_OK;

	/* It stops at admission, for the server may have no room for the client. */
	while (status == RPKV_OK && redis->session->greeted == admitted && takes_more(turn)) {
		size_t length = 0;
		const enum resp_outcome outcome =
			resp_read(&redis->reader, redis->input.bytes + *consumed,
		                  redis->input.length - *consumed, &length);

		if (outcome == RESP_INCOMPLETE) {
			*consumed += length;
			break;
		}
		turn->reply.is_resp3 = redis->mode.is_resp3;
		turn->reply.errors = 0;
		status = outcome == RESP_REQUEST ? take_request(turn, length)
		                                 : refuse_request(turn, outcome);
		if (status != RPKV_OK)
			return status;
		*consumed += length;
		redis->mode.errors += turn->reply.errors;
		if (!resp_is_sound(&turn->reply))
			return RPKV_IO;
	}
	return serve_frames(turn);
}

static int take_turn(struct redis *redis, struct commit_queue *queue, bool is_alone)
{
	struct turn turn = {.redis = redis,
	                    .queue = queue,
	                    .reply = redis_reply(redis),
	                    .step = step_begin(redis->session->store, TURN_REQUESTS),
	                    .is_alone = is_alone,
	                    .is_first = true};
	int status = finish_frames(&turn);

	if (status == RPKV_OK && *redis->input.consumed < redis->input.length) {
		const uint64_t began_ns = clock_now_ns();

		status = take_requests(&turn);
		redis->turn_ns += clock_now_ns() - began_ns;
	}
	if (turn.workspace != NULL)
		workspace_return(redis->service, turn.workspace);
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

static bool needs_claim(const struct redis *redis)
{
	return redis->conflicts >= CONFLICTS_BEFORE_CLAIM && !redis_is_busy(redis);
}

/* A commit that was under way when the claim began can still cost it a turn. */
static int take_turns_alone(struct redis *redis, struct commit_queue *queue)
{
	struct store *store = redis->session->store;
	uint64_t last_ns = 0;
	int status = RPKV_OK;

	commit_queue_drain(queue);
	claim_take(store, &redis->session->sender);
	for (int i = 0; i < TURNS_PER_CLAIM && status == RPKV_OK && needs_claim(redis) &&
	                redis->session->stall == STALL_NONE;
	     i++) {
		const uint64_t began_ns = clock_now_ns();

		claim_extend(store, SHORTEST_CLAIM_NS + 2 * last_ns);
		status = take_turn(redis, queue, true);
		commit_queue_drain(queue);
		if (status == RPKV_OK)
			status = collect_turn(redis, redis->input.consumed);
		last_ns = clock_now_ns() - began_ns;
	}
	claim_release(store);
	return status;
}

static int take_turns_as_errand(const struct errand *errand, struct commit_queue *queue)
{
	errand->session->stall = STALL_NONE;
	return take_turns_alone(errand->context, queue);
}

int redis_execute(struct redis *redis, struct commit_queue *queue, const uint8_t *bytes,
                  size_t length, size_t *consumed)
{
	struct session *session = redis->session;
	const struct errand alone = {take_turns_as_errand, session, redis, NULL};

	*consumed = 0;
	redis->input.bytes = bytes;
	redis->input.length = length;
	redis->input.consumed = consumed;
	redis->counted_output = buffer_length(&redis->out);
	session->stall = STALL_NONE;
	session_update_room(session);
	/* A change of primary keeps the versions that a client watches, so it may stay. */
	if (session->store->replicas != NULL && !redis_is_busy(redis) &&
	    buffer_length(&redis->out) == 0)
		term_enter(session);
	if (buffer_length(&redis->out) >= session_output_limit(session))
		return RPKV_OK;
	if (!needs_claim(redis))
		return take_turn(redis, queue, false);
	if (queue->defers)
		return commit_queue_add_errand(queue, alone) == RPKV_IO ? RPKV_IO : RPKV_OK;
	return take_turns_alone(redis, queue);
}
