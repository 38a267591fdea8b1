/* Reading several keys at one instant. */
#include "kv/base/error.h"
#include "kv/log/read_ahead.h"
#include "kv/log/step.h"
#include "kv/session/long_reply.h"

/* The keys, which are get frames. */
struct wanted {
	const uint8_t *first;
	const uint8_t *end;
	size_t count;
	uint64_t value_bytes; /* that have been found so far */
	uint64_t reply_bytes;
};

/* Under the keys' reading locks, for each of them. */
typedef int key_reader(struct session *session, struct wanted *wanted, const uint8_t *get);

static struct key key_at(const struct store *store, const uint8_t *frame)
{
	return key_of(frame + sizeof(struct frame), frame_at(frame).detail, store->seed);
}

static bool count_keys(struct wanted *wanted)
{
	for (const uint8_t *next = wanted->first; next < wanted->end;
	     next += frame_at(next).length) {
		const struct frame frame = frame_at(next);

		if (++wanted->count > RPKV_MAX_BATCH || frame.length % 8 != 0 ||
		    frame.length > wanted->end - next || frame.detail > RPKV_MAX_KEY ||
		    sizeof(frame) + frame.detail > frame.length)
			return false;
	}
	return true;
}

/* The instant cannot be cut into steps, but waiting for the disk beforehand can. */
static bool fetch_records(struct session *session, const struct wanted *wanted)
{
	struct store *store = session->store;
	struct step step = step_begin(store, RPKV_MAX_BATCH);
	size_t *fetched = &session->progress.fetched;

	for (; wanted->first + *fetched < wanted->end;
	     *fetched += frame_at(wanted->first + *fetched).length) {
		if (!step_goes_on(&step))
			return false;

		struct probe probe =
			probe_start(&store->table, key_at(store, wanted->first + *fetched).hash);
		const uint64_t slot = probe_next(&probe);

		if (slot != 0)
			touch_pool(slot_record(store, slot));
	}
	return true;
}

static int find_key(const struct session *session, const uint8_t *get, struct found *found)
{
	const struct key key = key_at(session->store, get);
	struct probe probe;

	read_find(session->store, &key, &probe, found);
	return read_presence(session->store, found, session->progress.time_is_marked);
}

static int add_up(struct wanted *wanted, uint64_t value_bytes, uint64_t reply_bytes)
{
	wanted->value_bytes += value_bytes;
	wanted->reply_bytes += reply_bytes;
	if (wanted->value_bytes > RPKV_LARGEST_MAX_VALUE ||
	    wanted->reply_bytes > LARGEST_REPLY - 2 * KIB)
		return fail(RPKV_INVALID,
		            "the values total more than 64 MiB; read fewer keys at once");
	return RPKV_OK;
}

static int tell_presence(struct session *session, struct wanted *wanted, const uint8_t *get)
{
	struct found found;
	const int presence = find_key(session, get, &found);

	(void)wanted;
	return presence == RPKV_AGAIN ? presence
	                              : item_append_failure(&session->out, presence, 0, NULL);
}

static int copy_item(struct session *session, struct wanted *wanted, const uint8_t *get)
{
	const struct key key = key_at(session->store, get);
	const size_t start = buffer_length(&session->out);
	const struct read_terms terms = {session_destination(session, get),
	                                 session->room -
	                                         min_u64(wanted->reply_bytes, session->room),
	                                 session->progress.time_is_marked};
	const int status = read_item_locked(session->store, &key, &terms, &session->out);
	struct item item = {0};

	if (status != RPKV_OK)
		return status;
	item_parse(buffer_data(&session->out) + start, &item);
	return add_up(wanted, item.value_length, buffer_length(&session->out) - start);
}

static int pin_item(struct session *session, struct wanted *wanted, const uint8_t *get)
{
	struct found found;
	const int presence = find_key(session, get, &found);
	const bool has_value = presence == RPKV_OK && !found.damaged;

	if (presence == RPKV_AGAIN)
		return presence;

	const int status = has_value ? add_up(wanted, found.header.value_length, found.size)
	                             : add_up(wanted, 0, sizeof(struct record));

	return status != RPKV_OK ? status
	                         : long_reply_add(session, presence == RPKV_OK ? &found : NULL);
}

/* Takes the keys' shards in the writers' order, which makes the reads one instant. */
static int read_together(struct session *session, struct wanted wanted, key_reader *read_key)
{
	const struct store *store = session->store;
	const struct table *table = &store->table;
	uint32_t shards[RPKV_MAX_BATCH];
	size_t count = 0;
	int status = RPKV_OK;

	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length) {
		const uint64_t hash = key_at(store, next).hash;

		table_prefetch(table, hash);
		shards[count++] = shard_number(table->shard_bits, hash);
	}
	for (const uint8_t *next = wanted.first; next < wanted.end; next += frame_at(next).length)
		read_prefetch(store, key_at(store, next).hash, READ_RECORD_LINES);
	count = table_sort_shards(shards, count);
	for (size_t i = 0; i < count; i++)
		lock_acquire(table_reading_lock(table, &table->shards[shards[i]]));
	for (const uint8_t *next = wanted.first; next < wanted.end && status == RPKV_OK;
	     next += frame_at(next).length)
		status = read_key(session, &wanted, next);
	for (size_t i = 0; i < count; i++)
		lock_release(table_reading_lock(table, &table->shards[shards[i]]));
	return status;
}

/* Call it without the shards' locks, since logging damage can block. */
static void count_gets(struct session *session, const struct wanted *wanted, size_t item)
{
	for (const uint8_t *next = wanted->first; next < wanted->end;
	     next += frame_at(next).length) {
		const struct key key = {next + sizeof(struct frame), frame_at(next).detail, 0};

		session_count_get(session, &key, item);
		item += frame_at(buffer_data(&session->out) + item).length;
	}
}

static int answer_at_once(struct session *session, const struct wanted *wanted,
                          key_reader *read_key)
{
	const size_t first_item = buffer_length(&session->out);
	const int status = read_together(session, *wanted, read_key);

	if (status == RPKV_OK)
		count_gets(session, wanted, first_item);
	return status;
}

static int answer_in_pieces(struct session *session, const struct wanted *wanted,
                            enum frame_type type)
{
	const size_t bytes = long_reply_bytes_for(wanted->count);

	if (bytes > session->room && !session_affords(session, bytes))
		return session_stall(session, STALL_MEMORY);

	int status = long_reply_open(session, type, wanted->count);

	if (status == RPKV_OK)
		status = read_together(session, *wanted, pin_item);
	if (status != RPKV_OK)
		long_reply_close(session);
	return status;
}

int multi_get(struct session *session, const uint8_t *frame)
{
	struct wanted wanted = {.first = frame + sizeof(struct frame),
	                        .end = frame + frame_at(frame).length};
	struct buffer *out = &session->out;
	const size_t start = buffer_length(out);

	if (frame_at(frame).type == FRAME_GET)
		return answer_in_pieces(
			session, &(struct wanted){.first = frame, .end = wanted.end, .count = 1},
			FRAME_GET);
	if (!count_keys(&wanted))
		return fail_malformed();
	if (reads_may_wait(session->store) && !fetch_records(session, &wanted))
		return session_stall(session, STALL_STEP);

	int status = listing_open(out, FRAME_READ);

	if (status == RPKV_OK)
		status = answer_at_once(session, &wanted,
		                        frame_at(frame).detail == READ_PRESENCE ? tell_presence
		                                                                : copy_item);
	if (status == RPKV_FULL) {
		buffer_truncate(out, start);
		status = answer_in_pieces(session, &wanted, FRAME_READ);
		if (status == RPKV_OK)
			return status;
	}
	return listing_close(out, start, FRAME_READ, status, (struct listing){0});
}
