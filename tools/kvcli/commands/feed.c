#include "tools/kvcli/commands/feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvcli/progress.h"

/* Submissions are copied, so their number alone does not bound the memory. */
#define MAX_PENDING_BYTES (8 * MIB)

int feed_open(struct feed *feed, const char *address, const rpkv_options *given)
{
	rpkv_options options = *given;
	rpkv_store_stats stats;

	options.queue_depth = FEED_DEPTH;

	int status = store_open_or_create(address, &options, &feed->db);

	if (status == RPKV_OK)
		status = rpkv_stats(feed->db, &stats, sizeof(stats));
	if (status == RPKV_OK)
		feed->max_value = stats.max_value;
	return status;
}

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
	feed->stored += result->status == RPKV_OK ? feed->pending[slot].records : 0;
	feed->uncertain += result->status == RPKV_UNKNOWN ? feed->pending[slot].records : 0;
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

static int submit_batch(struct feed *feed)
{
	rpkv_change *changes = (rpkv_change *)buffer_data(&feed->changes);
	const size_t count = feed_unfinished_records(feed);
	const size_t slot = feed->submitted % FEED_DEPTH;
	size_t bytes = 0;
	int status = RPKV_AGAIN;

	for (rpkv_change *change = changes; change < changes + count; change++) {
		change->key = buffer_data(&feed->bytes) + bytes;
		change->value = buffer_data(&feed->bytes) + bytes + change->key_len;
		bytes += change->key_len + change->value_len;
	}
	while (status == RPKV_AGAIN && feed->status == RPKV_OK) {
		if (feed->submitted - feed->answered < FEED_DEPTH &&
		    feed->pending_bytes < MAX_PENDING_BYTES)
			status = rpkv_submit_write(feed->db, changes, count, note_result, feed);
		if (status == RPKV_AGAIN)
			collect_results(feed, -1);
	}
	buffer_clear(&feed->changes);
	buffer_clear(&feed->bytes);
	if (status != RPKV_OK) {
		note_failure(feed, status, feed->first_line);
		return feed->status;
	}
	feed->pending[slot].line = feed->first_line;
	feed->pending[slot].bytes = bytes;
	feed->pending[slot].records = count;
	feed->pending_bytes += bytes;
	feed->submitted++;
	return RPKV_OK;
}

int feed_submit(struct feed *feed, const struct loaded_record *record)
{
	const rpkv_change change = {
		.kind = record->deleted ? RPKV_DELETE : RPKV_PUT,
		.key_len = buffer_length(&record->key),
		.value_len = buffer_length(&record->value),
		.ttl_ms = record->ttl_ms,
		.expires_at_ms = record->expires_at_ms,
	};
	const size_t held = feed_unfinished_records(feed);
	const bool is_full =
		held == RPKV_MAX_BATCH ||
		(held > 0 &&
	         buffer_length(&feed->bytes) + change.key_len + change.value_len > feed->max_value);

	if (is_full && !record->may_be_split)
		note_failure(feed,
		             fail(RPKV_UNSUPPORTED,
		                  "the batch is larger than this store takes at once; load into a "
		                  "pool with the source's --max-value"),
		             feed->first_line);
	if (is_full && (feed->status != RPKV_OK || submit_batch(feed) != RPKV_OK))
		return feed->status;
	if (feed_unfinished_records(feed) == 0)
		feed->first_line = record->line;
	if (buffer_append(&feed->bytes, buffer_data(&record->key), change.key_len) != RPKV_OK ||
	    buffer_append(&feed->bytes, buffer_data(&record->value), change.value_len) != RPKV_OK ||
	    buffer_append(&feed->changes, &change, sizeof(change)) != RPKV_OK) {
		note_failure(feed, RPKV_IO, record->line);
		return feed->status;
	}
	return record->more ? RPKV_OK : submit_batch(feed);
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

int feed_conclude(struct feed *feed, int status, uint64_t refused, const char *remedy)
{
	char count[64];

	rpkv_close(feed->db);
	buffer_free(&feed->changes);
	buffer_free(&feed->bytes);
	snprintf(count, sizeof(count), "loaded %" PRIu64 " record%s", feed->stored,
	         plural(feed->stored));
	if (feed->uncertain > 0)
		return fail(RPKV_UNKNOWN, "%s, and %" PRIu64 " more may have gone in; %s", count,
		            feed->uncertain, remedy);
	if (status != RPKV_OK)
		return fail(status, "%s, then stopped", count);
	if (refused > 0)
		return fail(RPKV_IO, "%s and refused %" PRIu64, count, refused);
	program_say("%s", count);
	return RPKV_OK;
}
