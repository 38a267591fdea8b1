/*
 * Commands on all the keys. By itself such a command walks the store a step in each turn, and so
 * holds nobody up. Within a transaction it must see them all at one instant.
 */
#include "kv/base/decimal.h"
#include "server/redis/commands/handlers.h"

#define USUAL_SCAN_COUNT 10
/* Matching a key can take its length times the pattern's, and the loop must go on. */
#define LONGEST_PATTERN 256
#define MOST_STEP_KEYS 1024

static void ask_for_keys(struct redis *redis, struct reply *reply, uint64_t position,
                         uint64_t most_keys, redis_answer *answer)
{
	const struct scan_request request = {.position = position,
	                                     .keys_only = true,
	                                     .most_keys =
	                                             (uint16_t)min_u64(most_keys, MOST_STEP_KEYS)};

	redis_expect(redis, reply,
	             frame_append(&redis->frames, FRAME_SCAN, &request, sizeof(request)),
	             (struct redis_step){answer, 0});
}

/* Where to go on. False, with a reply, if the step failed. */
static bool read_position(struct reply *reply, const uint8_t *frame, uint64_t *position)
{
	struct listing listing = {0};

	if (frame_at(frame).status != RPKV_OK) {
		redis_explain(reply, frame);
		return false;
	}
	frame_payload(frame, &listing, sizeof(listing));
	*position = listing.position;
	return true;
}

/* A record too damaged to name its key is left out. */
static const uint8_t *next_key(const uint8_t *frame, const uint8_t *item, struct word *key)
{
	struct item fields = {0};

	do
		item = listing_next(frame, item);
	while (item != NULL && frame_at(item).detail & ITEM_KEYLESS);
	if (item != NULL) {
		key->bytes = item_parse(item, &fields);
		key->length = fields.key_length;
	}
	return item;
}

static bool begin_matching(struct call *call, struct word pattern, bool wants_none)
{
	struct redis_walk *walk = &call->redis->walk;

	if (pattern.length > LONGEST_PATTERN) {
		resp_error(call->reply, "ERR a pattern may have up to 256 bytes; shorten it");
		return false;
	}
	buffer_clear(&walk->pattern);
	call->reply->lacks_memory |=
		buffer_append(&walk->pattern, pattern.bytes, pattern.length) != RPKV_OK;
	walk->wants_none = wants_none;
	walk->found_count = 0;
	return true;
}

static void add_if_matching(struct redis_walk *walk, struct reply *reply, struct word key)
{
	const struct word pattern = {buffer_data(&walk->pattern), buffer_length(&walk->pattern)};

	/* In Redis, the empty key matches one star but not two. */
	if (walk->wants_none || (key.length == 0 && pattern.length > 1) ||
	    !word_matches(key, pattern))
		return;
	resp_bulk(reply, key.bytes, key.length);
	walk->found_count++;
}

static void add_matching(struct redis_walk *walk, struct reply *reply, const uint8_t *frame)
{
	struct word key = {0};

	for (const uint8_t *item = NULL; (item = next_key(frame, item, &key)) != NULL;)
		add_if_matching(walk, reply, key);
}

static bool visit_to_match(void *context, const uint8_t *key, size_t length)
{
	struct call *call = context;

	add_if_matching(&call->redis->walk, call->reply, (struct word){key, length});
	return resp_is_sound(call->reply);
}

static void match_all_at_once(struct call *call)
{
	const size_t start = buffer_length(call->reply->out);

	transaction_visit_all(call->transaction, visit_to_match, call);
	resp_insert_head(call->reply, start, resp_array, call->redis->walk.found_count);
}

static void reply_cursor(struct reply *reply, uint64_t position)
{
	uint8_t digits[DECIMAL_BYTES];

	resp_array(reply, 2);
	resp_bulk(reply, digits,
	          decimal_write(digits, position == SCAN_END ? 0 : (int64_t)position));
}

static void answer_scan(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	uint64_t position = 0;

	if (!read_position(reply, frame, &position))
		return;
	reply_cursor(reply, position);

	const size_t start = buffer_length(reply->out);

	add_matching(&redis->walk, reply, frame);
	resp_insert_head(reply, start, resp_array, redis->walk.found_count);
}

struct scan_options {
	struct word pattern;
	int64_t count;
	bool wants_other_type;
};

static bool read_scan_options(const struct call *call, struct scan_options *options)
{
	for (size_t i = 2; i < call->count; i += 2) {
		const struct word *option = &call->words[i];
		bool is_sound = i + 1 < call->count;

		if (is_sound && word_is(*option, "match"))
			options->pattern = option[1];
		else if (is_sound && word_is(*option, "type"))
			options->wants_other_type = !word_is(option[1], "string");
		else if (!is_sound || !word_is(*option, "count"))
			is_sound = false;
		else if (!call_number(call, i + 1, &options->count))
			return false;
		if (!is_sound || options->count < 1) {
			resp_error(call->reply, BAD_SYNTAX);
			return false;
		}
	}
	return true;
}

void redis_scan(struct call *call)
{
	struct scan_options options = {{(const uint8_t *)"*", 1}, USUAL_SCAN_COUNT, false};
	int64_t position = 0;

	if (!decimal_read(call->words[1].bytes, call->words[1].length, &position)) {
		resp_error(call->reply, "ERR invalid cursor");
		return;
	}
	if (!read_scan_options(call, &options) ||
	    !begin_matching(call, options.pattern, options.wants_other_type))
		return;
	if (call->place == CALL_ALONE) {
		ask_for_keys(call->redis, call->reply, (uint64_t)position, (uint64_t)options.count,
		             answer_scan);
		return;
	}
	reply_cursor(call->reply, SCAN_END);
	match_all_at_once(call);
}

static void answer_keys(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	struct redis_walk *walk = &redis->walk;
	struct reply found = {.out = &walk->found, .limit = RPKV_LARGEST_MAX_VALUE};
	uint64_t position = 0;

	if (read_position(reply, frame, &position)) {
		add_matching(walk, &found, frame);

		/* The reply will take as much again. */
		const bool fits = resp_is_sound(&found) &&
		                  (buffer_length(&walk->found) <= redis->session->room ||
		                   session_affords(redis->session, buffer_length(&walk->found)));

		if (!fits) {
			resp_error(reply,
			           "ERR the keys take more than 64 MiB, or than --max-memory "
			           "can spare; use SCAN");
		} else if (position != SCAN_END) {
			ask_for_keys(redis, reply, position, MOST_STEP_KEYS, answer_keys);
			return;
		} else {
			resp_array(reply, walk->found_count);
			resp_raw(reply, buffer_data(&walk->found), buffer_length(&walk->found));
		}
	}
	buffer_free(&walk->found);
}

void redis_keys(struct call *call)
{
	if (!begin_matching(call, call->words[1], false))
		return;
	if (call->place == CALL_ALONE)
		ask_for_keys(call->redis, call->reply, 0, MOST_STEP_KEYS, answer_keys);
	else
		match_all_at_once(call);
}

static void answer_random_key(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	struct word key = {0};
	uint64_t position = 0;

	if (!read_position(reply, frame, &position))
		return;
	if (next_key(frame, NULL, &key) != NULL) {
		resp_bulk(reply, key.bytes, key.length);
	} else if (position == SCAN_END && redis->walk.has_wrapped) {
		resp_nil(reply);
	} else {
		redis->walk.has_wrapped |= position == SCAN_END;
		ask_for_keys(redis, reply, position == SCAN_END ? 0 : position, 1,
		             answer_random_key);
	}
}

struct draw {
	struct reply *reply;
	uint64_t keys_left;
};

static bool visit_to_count(void *count, const uint8_t *key, size_t length)
{
	(void)key, (void)length;
	++*(uint64_t *)count;
	return true;
}

static bool visit_to_draw(void *context, const uint8_t *key, size_t length)
{
	struct draw *draw = context;

	if (--draw->keys_left == 0)
		resp_bulk(draw->reply, key, length);
	return draw->keys_left > 0;
}

void redis_randomkey(struct call *call)
{
	const struct store *store = call->redis->session->store;
	uint64_t count = 0;

	if (call->place == CALL_ALONE) {
		call->redis->walk.has_wrapped = false;
		ask_for_keys(call->redis, call->reply,
		             store_random(store) >> (32 - store->table.shard_bits), 1,
		             answer_random_key);
		return;
	}
	transaction_visit_all(call->transaction, visit_to_count, &count);

	struct draw draw = {call->reply, 1 + store_random(store) % max_u64(count, 1)};

	transaction_visit_all(call->transaction, visit_to_draw, &draw);
	if (draw.keys_left > 0)
		resp_nil(call->reply);
}

static void answer_size(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	rpkv_store_stats stats = {0};

	(void)redis;
	frame_payload(frame, &stats, sizeof(stats));
	resp_integer(reply, (int64_t)stats.keys);
}

void redis_dbsize(struct call *call)
{
	uint64_t count = 0;

	if (call->place == CALL_ALONE) {
		redis_expect(call->redis, call->reply,
		             frame_append(&call->redis->frames, FRAME_STATS, NULL, 0),
		             (struct redis_step){answer_size, 0});
		return;
	}
	transaction_visit_all(call->transaction, visit_to_count, &count);
	resp_integer(call->reply, (int64_t)count);
}

static void note_deletion(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	(void)reply;
	if (frame_at(frame).status != RPKV_OK) {
		redis->walk.failure = frame_at(frame).status;
		redis->walk.cause = frame_at(frame).detail;
	}
}

static void ask_to_delete(struct redis *redis, struct reply *reply, struct word key)
{
	struct record header = {.stamp = STAMP_PENDING,
	                        .key_length = (uint16_t)key.length,
	                        .kind = RECORD_TOMBSTONE};
	uint8_t *record = frame_begin(&redis->frames, (struct frame){(uint32_t)record_size(&header),
	                                                             FRAME_WRITE, RPKV_OK, 0});

	if (record != NULL)
		record_build(record, &header, 0, key.bytes, NULL);
	redis_expect(redis, reply, record != NULL ? RPKV_OK : RPKV_IO,
	             (struct redis_step){note_deletion, 0});
}

/* A step from the end finds nothing, but follows the last deletions. */
static void answer_flush(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	struct word key = {0};
	uint64_t position = 0;

	if (redis->walk.failure != RPKV_OK) {
		resp_failure(reply, redis->walk.failure, redis->walk.cause);
		return;
	}
	if (!read_position(reply, frame, &position))
		return;
	if (position == SCAN_END && next_key(frame, NULL, &key) == NULL) {
		resp_ok(reply);
		return;
	}
	for (const uint8_t *item = NULL; (item = next_key(frame, item, &key)) != NULL;)
		ask_to_delete(redis, reply, key);
	ask_for_keys(redis, reply, position, MOST_STEP_KEYS, answer_flush);
}

static bool visit_to_delete(void *transaction, const uint8_t *key, size_t length)
{
	transaction_delete(transaction_key(transaction, key, length, DEPTH_NAME));
	return true;
}

void redis_flush(struct call *call)
{
	if (call->count > 2 || (call->count == 2 && !word_is(call->words[1], "sync") &&
	                        !word_is(call->words[1], "async"))) {
		resp_error(call->reply, BAD_SYNTAX);
	} else if (call->place == CALL_ALONE) {
		call->redis->walk.failure = RPKV_OK;
		ask_for_keys(call->redis, call->reply, 0, MOST_STEP_KEYS, answer_flush);
	} else {
		transaction_visit_all(call->transaction, visit_to_delete, call->transaction);
		resp_ok(call->reply);
	}
}
