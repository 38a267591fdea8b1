/* Pipelined writes of a load's records, in order, with an exact count of those that went in. */
#ifndef TOOLS_KVCLI_COMMANDS_FEED_H
#define TOOLS_KVCLI_COMMANDS_FEED_H

#include "kv/base/error.h"
#include "rpkv.h"
#include "tools/kvcli/formats/formats.h"
#include "tools/kvcli/formats/lines.h"

#define FEED_DEPTH 1024

struct feed {
	rpkv *db; /* NULL until it is opened */
	struct {
		uint64_t line;
		size_t bytes;
		size_t records;
	} pending[FEED_DEPTH];
	size_t pending_bytes;
	uint64_t max_value; /* the store's */
	/* A batch that is still being read: its changes, without their pointers, and their bytes.
	 */
	struct buffer changes;
	struct buffer bytes;
	uint64_t first_line;
	uint64_t submitted;
	uint64_t answered;
	uint64_t stored;
	uint64_t uncertain; /* may or may not have gone in */
	int status;         /* of the first write that failed, like the next two */
	uint64_t failed_line;
	char failure[ERROR_TEXT_BYTES];
};

/* Opens the store, or makes a missing pool. */
int feed_open(struct feed *feed, const char *address, const rpkv_options *given);

/* Returns the feed's status. After a failure, submit no more. */
int feed_submit(struct feed *feed, const struct loaded_record *record);

static inline size_t feed_unfinished_records(const struct feed *feed)
{
	return buffer_length(&feed->changes) / sizeof(rpkv_change);
}

/* Waits for every write, and returns the feed's status. */
int feed_drain(struct feed *feed);

/* Keeps writes from timing out in the queue while the input is slow. Its context is the feed. */
lines_pause feed_pause;

/*
 * Closes a drained feed. Its count is the load's last word: it is said, or is the message of the
 * status that is returned. `remedy` is for writes that may or may not have gone in.
 */
int feed_conclude(struct feed *feed, int status, uint64_t refused, const char *remedy);

#endif
