#include "server/redis/collect.h"

#include "server/redis/redis.h"

void mark_go_back(struct redis *redis, const struct mark *mark)
{
	redis->mode = mark->mode;
	redis->reader.skipping = false;
	buffer_truncate(&redis->queued, mark->queued);
	buffer_truncate(&redis->watched, mark->watched);
	buffer_truncate(&redis->ran, mark->ran);
	buffer_truncate(&redis->out, mark->output);
}

static bool reply_is_whole(const struct redis *redis)
{
	const struct buffer *replies = &redis->session->out;

	return redis->relay.reply_left == 0 &&
	       frame_at(buffer_data(replies)).length <= buffer_length(replies);
}

int collect_frames(struct redis *redis)
{
	struct buffer *replies = &redis->session->out;
	struct reply reply = redis_reply(redis);

	redis->session->worked |= redis->executed > 0;
	buffer_consume(&redis->frames, redis->executed);
	redis->executed = 0;
	while (redis_is_busy(redis) && buffer_length(replies) > 0 && resp_is_sound(&reply)) {
		struct redis_step step;

		memcpy(&step, buffer_data(&redis->steps), sizeof(step));
		if (reply_is_whole(redis)) {
			step.answer(redis, &reply, buffer_data(replies));
			buffer_consume(replies, frame_at(buffer_data(replies)).length);
		} else {
			relay_continue(redis, &reply, step.keys);
		}
		if (redis->relay.reply_left == 0)
			buffer_consume(&redis->steps, sizeof(step));
	}
	redis->mode.errors += reply.errors;
	return resp_is_sound(&reply) ? RPKV_OK : RPKV_IO;
}

static const struct mark *mark_at(const struct redis *redis, size_t number)
{
	return (const struct mark *)buffer_data(&redis->marks) + number;
}

static struct frame outcome_at(const struct redis *redis, size_t number)
{
	return frame_at(buffer_data(&redis->session->out) + number * WRITE_REPLY_BYTES);
}

/* Puts an error in the place of each answer that did not come true. */
static int correct_answers(struct redis *redis, size_t count)
{
	struct buffer hoped = redis->out;
	struct reply reply = redis_reply(redis);
	size_t copied = 0;

	redis->out = (struct buffer){0};
	for (size_t i = 0; i < count; i++) {
		const struct frame outcome = outcome_at(redis, i);

		if (outcome.status == RPKV_OK)
			continue;
		resp_raw(&reply, buffer_data(&hoped) + copied, mark_at(redis, i)->output - copied);
		resp_failure(&reply, outcome.status, outcome.detail);
		copied = mark_at(redis, i)->output_end;
	}
	resp_raw(&reply, buffer_data(&hoped) + copied, buffer_length(&hoped) - copied);
	buffer_free(&hoped);
	redis->mode.errors += reply.errors;
	return resp_is_sound(&reply) ? RPKV_OK : RPKV_IO;
}

static int collect_outcomes(struct redis *redis, size_t *consumed)
{
	const size_t count = buffer_length(&redis->marks) / sizeof(struct mark);
	size_t stood = 0;
	bool any_failed = false;

	for (; stood < count && outcome_at(redis, stood).status != RPKV_CONFLICT; stood++)
		any_failed |= outcome_at(redis, stood).status != RPKV_OK;
	if (stood < count) {
		mark_go_back(redis, mark_at(redis, stood));
		*consumed = mark_at(redis, stood)->input;
		redis->has_conflicted = true;
		atomic_compare_exchange_strong(&redis->session->sender.barred,
		                               &(int){RPKV_CONFLICT}, RPKV_OK);
	}

	const int status = any_failed ? correct_answers(redis, stood) : RPKV_OK;

	buffer_clear(&redis->marks);
	buffer_clear(&redis->session->out);
	return status;
}

static void add(_Atomic uint64_t *count, uint64_t amount)
{
	if (amount > 0)
		atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

/* A clock's reading for each command would cost a tenth of its time, so they share the turn's. */
static void count_commands(struct redis *redis)
{
	struct redis_counts *counts = &redis->service->counts;
	const uint8_t *ran = buffer_data(&redis->ran);
	const size_t total = buffer_length(&redis->ran);

	for (size_t start = 0, end = 0; start < total; start = end) {
		while (end < total && ran[end] == ran[start])
			end++;
		add(&counts->commands[ran[start]].calls, end - start);
		add(&counts->commands[ran[start]].duration_ns,
		    redis->turn_ns * (end - start) / total);
	}
	counter_add(&redis->session->card.operations, (int64_t)total);
	buffer_clear(&redis->ran);
	redis->turn_ns = 0;
}

int collect_turn(struct redis *redis, size_t *consumed)
{
	struct redis_mode *mode = &redis->mode;
	const int status =
		redis_has_marks(redis) ? collect_outcomes(redis, consumed) : collect_frames(redis);

	if (redis->has_conflicted) {
		redis->conflicts++;
		redis->session->worked = true;
		add(&redis->service->counts.reruns, 1);
	} else if (buffer_length(&redis->ran) > 0) {
		redis->conflicts = 0;
	}
	redis->has_conflicted = false;
	count_commands(redis);
	buffer_consume(&redis->queued, mode->queued_from);
	buffer_consume(&redis->watched, mode->watched_from);
	mode->queued_from = mode->watched_from = 0;
	return status;
}

int redis_collect(struct redis *redis, size_t *consumed)
{
	struct redis_counts *counts = &redis->service->counts;
	struct redis_mode *mode = &redis->mode;
	const int status = collect_turn(redis, consumed);
	const size_t output = buffer_length(&redis->out);

	add(&counts->input_bytes, *consumed);
	add(&counts->output_bytes, output - min_u64(redis->counted_output, output));
	add(&counts->hits, mode->hits);
	add(&counts->misses, mode->misses);
	add(&counts->errors, mode->errors);
	mode->hits = mode->misses = mode->errors = 0;
	redis->counted_output = output;
	return status;
}
