#include "tools/kvcli/commands/feed.h"

#include <stdio.h>

#include "kv/base/bytes.h"

/* Submissions are copied, so their number alone does not bound the memory. */
#define MAX_PENDING_BYTES (8 * MIB)

static void note_failure(struct feed *feed, int status, uint64_t line)
{
	if (feed->status != RPKV_OK)
		return;
	feed->status = status;
	feed->failed_line = line;
	snprintf(feed->failure, sizeof(feed->failure), "%s", rpkv_errmsg());
}

static void note_result(void *context, const rpkv_result *result)
{
	struct feed *feed = context;
	const size_t slot = feed->answered++ % FEED_DEPTH;

	feed->pending_bytes -= feed->pending[slot].bytes;
	feed->stored += result->status == RPKV_OK;
	feed->uncertain += result->status == RPKV_UNKNOWN;
	if (result->status != RPKV_OK)
		note_failure(feed, result->status, feed->pending[slot].line);
}

static bool collect_results(struct feed *feed, int wait_ms)
{
	const int status = rpkv_poll(feed->db, wait_ms);

	if (status != RPKV_OK)
		note_failure(feed, status, feed->pending[feed->answered % FEED_DEPTH].line);
	return status == RPKV_OK;
}

int feed_submit(struct feed *feed, const struct loaded_record *record)
{
	const rpkv_change change = {
		.key = buffer_data(&record->key),
		.key_len = buffer_length(&record->key),
		.value = buffer_data(&record->value),
		.value_len = buffer_length(&record->value),
		.expires_at_ms = record->expires_at_ms,
	};
	const size_t slot = feed->submitted % FEED_DEPTH;
	int status = RPKV_AGAIN;

	while (status == RPKV_AGAIN && feed->status == RPKV_OK) {
		if (feed->submitted - feed->answered < FEED_DEPTH &&
		    feed->pending_bytes < MAX_PENDING_BYTES)
			status = rpkv_submit_write(feed->db, &change, 1, note_result, feed);
		if (status == RPKV_AGAIN)
			collect_results(feed, -1);
	}
	if (status != RPKV_OK) {
		note_failure(feed, status, record->line);
		return feed->status;
	}
	feed->pending[slot].line = record->line;
	feed->pending[slot].bytes = change.key_len + change.value_len;
	feed->pending_bytes += feed->pending[slot].bytes;
	feed->submitted++;
	return RPKV_OK;
}

int feed_drain(struct feed *feed)
{
	while (feed->answered < feed->submitted && collect_results(feed, -1))
		continue;
	return feed->status;
}

void feed_pause(void *context, bool would_block)
{
	struct feed *feed = context;

	if (would_block)
		feed_drain(feed);
	else if (feed->answered < feed->submitted)
		collect_results(feed, 0);
}
