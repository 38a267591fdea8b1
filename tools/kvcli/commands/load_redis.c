/*
 * Loading a live Redis's strings. The keys of each page of SCAN are first measured, so that no huge
 * value is fetched and neither side has to buffer many large ones; then they are read in rounds.
 */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/commands/feed.h"
#include "tools/kvcli/redis/fetch.h"
#include "tools/kvcli/redis/greeting.h"
#include "tools/kvcli/redis/left.h"

/* A round fits in the feed, so no reply waits unread while its time to live runs down. */
#define ROUND_KEYS FEED_DEPTH
#define ROUND_BYTES (4 * MIB)
/* SCAN may list a few more than it is asked for. */
#define SCAN_COUNT 1000
#define MOST_ATTEMPTS 10
#define DEFAULT_TIMEOUT_MS 10000

struct wanted {
	const redisReply *key;
	uint64_t bytes;
};

struct redis_load {
	const struct invocation *call;
	struct redis_url url;
	struct redis_link link;
	struct redis_survey survey;
	struct wanted wanted[ROUND_KEYS];
	size_t wanted_count;
	uint64_t listed;
	bool lacks_transactions;
	struct loaded_record record;
	struct left_keys left;
	struct feed feed;
	struct progress progress;
};

static int open_store(struct redis_load *load)
{
	if (load->feed.db != NULL)
		return RPKV_OK;
	progress_erase(&load->progress);
	return feed_open(&load->feed, load->call->address, &load->call->store);
}

static void refuse_value(struct redis_load *load, const redisReply *key, uint64_t bytes,
                         bool is_exact)
{
	error_set("the value has %s%" PRIu64 " bytes and the store's limit is %" PRIu64
	          "; load into a pool made with 'kvcli create --max-value SIZE'",
	          is_exact ? "" : "at least ", bytes, load->feed.max_value);
	left_refused(&load->left, key, REFUSED_LONG_VALUE);
}

/* An error that is about this key alone loses only the key. */
static int take_error(struct redis_load *load, const redisReply *key, const char *command,
                      const redisReply *reply)
{
	if (redis_is_error(reply, "NOPERM") && strstr(reply->str, " to run ") == NULL) {
		error_set("the user may not read it; allow the user ~*");
		left_refused(&load->left, key, REFUSED_FORBIDDEN);
	} else if (redis_is_error(reply, "MOVED") || redis_is_error(reply, "ASK") ||
	           redis_is_error(reply, "TRYAGAIN")) {
		error_set("Redis answered \"%s\"; load from the node that serves it",
		          shown(reply->str));
		left_refused(&load->left, key, REFUSED_ELSEWHERE);
	} else {
		return redis_fail_reply(&load->link, command, reply);
	}
	return RPKV_OK;
}

static int take_length(struct redis_load *load, const redisReply *key, const redisReply *reply)
{
	const bool is_string = reply->type == REDIS_REPLY_INTEGER;
	const uint64_t bytes = is_string ? (uint64_t)reply->integer : 0;

	if (!is_string && !redis_is_error(reply, "WRONGTYPE"))
		return take_error(load, key, "STRLEN", reply);
	if (bytes > load->feed.max_value)
		refuse_value(load, key, bytes, true);
	else
		load->wanted[load->wanted_count++] = (struct wanted){key, key->len + bytes};
	return RPKV_OK;
}

static bool is_too_long(const redisReply *key)
{
	return key->integer > RPKV_MAX_KEY;
}

/* Fills `wanted`. Keys of other types are among them, since a fetch tells the type. */
static int measure(struct redis_load *load, redisReply *const *keys, size_t count)
{
	int status = RPKV_OK;

	for (size_t i = 0; i < count; i++)
		if (!is_too_long(keys[i]))
			redis_send(&load->link, "STRLEN %b", keys[i]->str, keys[i]->len);
	load->wanted_count = 0;
	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		redisReply *reply;

		if (is_too_long(keys[i])) {
			error_set("the key has %lld bytes and the limit is %d; rename it",
			          keys[i]->integer, RPKV_MAX_KEY);
			left_refused(&load->left, keys[i], REFUSED_LONG_KEY);
		} else if ((status = redis_receive(&load->link, &reply)) == RPKV_OK) {
			status = take_length(load, keys[i], reply);
			freeReplyObject(reply);
		}
	}
	return status;
}

/* The expiry travels as a time to live, so it does not matter what any clock reads. */
static int store_string(struct redis_load *load, size_t index, const struct fetched *fetched)
{
	const redisReply *key = load->wanted[index].key;
	const redisReply *value = fetched->reply;
	struct loaded_record *record = &load->record;

	if (value->len > load->feed.max_value) {
		refuse_value(load, key, value->len, false);
		return RPKV_OK;
	}
	buffer_clear(&record->key);
	buffer_clear(&record->value);
	record->ttl_ms = fetched->ttl_ms;
	record->line = index;
	if (buffer_append(&record->key, key->str, key->len) != RPKV_OK ||
	    buffer_append(&record->value, value->str, value->len) != RPKV_OK)
		return RPKV_IO;
	return feed_submit(&load->feed, record);
}

static int take_fetched(struct redis_load *load, size_t index, const struct fetched *fetched,
                        bool *again)
{
	const redisReply *key = load->wanted[index].key;

	*again = fetched->outcome == FETCHED_CHANGING || fetched->outcome == FETCHED_NO_TRANSACTION;
	switch (fetched->outcome) {
	case FETCHED_STRING:
		return store_string(load, index, fetched);
	case FETCHED_ERROR:
		return take_error(load, key, "a read", fetched->reply);
	case FETCHED_OTHER_TYPE:
		left_of_type(&load->left, key, fetched->reply->str);
		break;
	case FETCHED_NOTHING:
		load->left.gone++;
		break;
	case FETCHED_NO_TRANSACTION:
		load->lacks_transactions = true;
		break;
	case FETCHED_CHANGING:
		break;
	}
	return RPKV_OK;
}

/* Waits for a round's writes while their keys are still at hand, to name one that failed. */
static int finish_round(struct redis_load *load, int status)
{
	struct feed *feed = &load->feed;

	progress_update(&load->progress, feed->stored,
	                load->survey.keys == 0 ? FRACTION_UNKNOWN
	                                       : (double)load->listed / (double)load->survey.keys);
	if (status != RPKV_OK && feed->status == RPKV_OK) {
		char cause[ERROR_TEXT_BYTES];

		snprintf(cause, sizeof(cause), "%s", rpkv_errmsg());
		if (feed_drain(feed) == RPKV_OK)
			return fail(status, "%s", cause);
	}
	if (feed_drain(feed) == RPKV_OK)
		return RPKV_OK;
	return fail(feed->status, "key '%s': %s", shown_key(load->wanted[feed->failed_line].key),
	            feed->failure);
}

static int copy_round(struct redis_load *load, size_t first, size_t end, bool *again)
{
	const bool in_transaction = !load->lacks_transactions;
	int status = RPKV_OK;

	for (size_t i = first; i < end; i++)
		fetch_ask(&load->link, load->wanted[i].key, load->feed.max_value, in_transaction);
	for (size_t i = first; i < end && status == RPKV_OK; i++) {
		struct fetched fetched;

		status = fetch_receive(&load->link, in_transaction, &fetched);
		if (status == RPKV_OK)
			status = take_fetched(load, i, &fetched, &again[i]);
		fetched_free(&fetched);
	}
	return finish_round(load, status);
}

/* Leaves in `wanted` the keys that must be read again. */
static int copy_wanted(struct redis_load *load)
{
	const size_t count = load->wanted_count;
	bool again[ROUND_KEYS] = {false};
	int status = open_store(load);

	for (size_t first = 0, end = 0; first < count && status == RPKV_OK; first = end) {
		for (uint64_t bytes = 0; end < count && bytes < ROUND_BYTES; end++)
			bytes += load->wanted[end].bytes;
		status = copy_round(load, first, end, again);
	}
	load->wanted_count = 0;
	for (size_t i = 0; i < count; i++)
		if (again[i])
			load->wanted[load->wanted_count++] = load->wanted[i];
	return status;
}

static int copy_keys(struct redis_load *load, redisReply *const *keys, size_t count)
{
	int status = measure(load, keys, count);

	load->listed += count;
	for (int i = 0; i < MOST_ATTEMPTS && load->wanted_count > 0 && status == RPKV_OK; i++)
		status = copy_wanted(load);
	for (size_t i = 0; i < load->wanted_count && status == RPKV_OK; i++) {
		error_set(
			"it changed each time that it was read; stop its writers, and load again");
		left_refused(&load->left, load->wanted[i].key, REFUSED_RESTLESS);
	}
	return status;
}

static bool read_cursor(const redisReply *page, uint64_t *cursor)
{
	if (page->type != REDIS_REPLY_ARRAY || page->elements != 2 ||
	    page->element[0]->type != REDIS_REPLY_STRING ||
	    page->element[1]->type != REDIS_REPLY_ARRAY)
		return false;
	for (size_t i = 0; i < page->element[1]->elements; i++)
		if (page->element[1]->element[i]->type != REDIS_REPLY_STRING)
			return false;
	return parse_count(page->element[0]->str, cursor) == RPKV_OK;
}

static int copy_page(struct redis_load *load, const redisReply *keys)
{
	int status = RPKV_OK;

	for (size_t i = 0; i < keys->elements && status == RPKV_OK; i += ROUND_KEYS)
		status =
			copy_keys(load, keys->element + i, min_u64(keys->elements - i, ROUND_KEYS));
	return status;
}

/* A missing pool is made only once Redis lets a key be read, or turns out to have none. */
static int copy_database(struct redis_load *load)
{
	uint64_t cursor = 0;
	int status = store_is_missing(load->call->address) ? RPKV_OK : open_store(load);

	for (bool more = true; more && status == RPKV_OK; more = cursor != 0) {
		redisReply *page;

		redis_send(&load->link, "SCAN %llu COUNT %d", (unsigned long long)cursor,
		           SCAN_COUNT);
		status = redis_receive(&load->link, &page);
		if (status != RPKV_OK)
			break;
		status = read_cursor(page, &cursor) ? copy_page(load, page->element[1])
		                                    : redis_fail_reply(&load->link, "SCAN", page);
		freeReplyObject(page);
	}
	return status == RPKV_OK && load->left.refused == 0 ? open_store(load) : status;
}

static int conclude(struct redis_load *load, int status)
{
	progress_erase(&load->progress);
	if (status != RPKV_OK)
		program_say("%s", rpkv_errmsg());
	left_say(&load->left);
	if (status == RPKV_OK)
		redis_survey_say(&load->survey);
	if (status == RPKV_OK && load->lacks_transactions)
		program_say(
			"note: Redis refused MULTI, so each value was read between two readings "
			"of its expiry instead");
	/* Status 2 is for the command line, which was in order. */
	return feed_conclude(&load->feed, status == RPKV_INVALID ? RPKV_IO : status,
	                     load->left.refused, "load again");
}

int command_load_redis(const struct invocation *call)
{
	const uint32_t timeout_ms = call->store.timeout_ms;
	struct redis_load load = {
		.call = call,
		.link.url = &load.url,
		.link.timeout_ms = timeout_ms != 0 ? timeout_ms : DEFAULT_TIMEOUT_MS,
		.link.pause = feed_pause,
		.link.pause_context = &load.feed,
		.left.progress = &load.progress,
		.feed.max_value = RPKV_DEFAULT_MAX_VALUE,
		.progress = progress_start("records loaded"),
	};

	if (call->format != FORMAT_UNSTATED)
		return fail(RPKV_INVALID, "--format is for a file, not a Redis; leave it out");

	int status = redis_url_parse(call->arguments[0], &load.url);

	if (status == RPKV_OK) {
		status = redis_link_open(&load.link);
		if (status == RPKV_OK)
			status = redis_greet(&load.link, &load.survey);
		if (status == RPKV_OK)
			status = copy_database(&load);
		status = conclude(&load, status);
	}
	redis_link_close(&load.link);
	redis_url_free(&load.url);
	buffer_free(&load.record.key);
	buffer_free(&load.record.value);
	return status;
}
