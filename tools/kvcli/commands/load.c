/* Loading a file. A bad record is named and passed over; a failed write ends the load. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/commands/feed.h"
#include "tools/kvcli/commands/load_warnings.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/formats/mdb.h"
#include "tools/kvcli/progress.h"

#define EXTRA_FIELD_BYTES MIB
/* So many refusals before any good record mean that this is some other kind of file. */
#define HOPELESS_REFUSALS 20

struct load {
	const struct invocation *call;
	enum dump_format format;
	uint64_t refused;
	struct lines lines;
	struct mdb_reader mdb;
	struct loaded_record record;
	struct load_warnings warnings;
	struct feed feed;
	struct progress progress;
};

static int open_store(struct load *load)
{
	progress_erase(&load->progress);
	return feed_open(&load->feed, load->call->address, &load->call->store);
}

static enum line_outcome check_limits(const struct load *load)
{
	const size_t key_length = buffer_length(&load->record.key);
	const size_t value_length = buffer_length(&load->record.value);

	if (key_length > RPKV_MAX_KEY)
		return refuse_line("the key has %zu bytes and the limit is %d; shorten it",
		                   key_length, RPKV_MAX_KEY);
	if (value_length > load->feed.max_value)
		return refuse_line("the value has %zu bytes and the store's limit is %" PRIu64
		                   "; load into a pool made with 'kvcli create --max-value SIZE'",
		                   value_length, load->feed.max_value);
	return LINE_RECORD;
}

static enum line_outcome read_line(struct load *load, const struct line *line)
{
	if (load->format == FORMAT_UNSTATED && line_trimmed(*line).length > 0)
		load->format = mdb_begins_dump(line) ? FORMAT_MDB : FORMAT_JSON_LINES;
	if (load->format == FORMAT_MDB)
		return mdb_read(&load->mdb, line, &load->record);
	return json_lines_read(line, &load->record);
}

static int stop_at(uint64_t line)
{
	return fail(RPKV_IO, "line %" PRIu64 ": %s", max_u64(line, 1), rpkv_errmsg());
}

static int pass_over(struct load *load, uint64_t line)
{
	/* A batch goes in whole or not at all, and later changes may build on it. */
	if (load->record.more || feed_unfinished_records(&load->feed) > 0)
		return stop_at(line);
	progress_erase(&load->progress);
	program_say("line %" PRIu64 ": %s", line, rpkv_errmsg());
	if (++load->refused == HOPELESS_REFUSALS && load->feed.submitted == 0)
		return fail(RPKV_IO,
		            "gave up, as the first %d records were all refused; load takes JSON "
		            "Lines or the output of mdb_dump, not compressed",
		            HOPELESS_REFUSALS);
	return RPKV_OK;
}

static int load_line(struct load *load, const struct line *line)
{
	const enum line_outcome outcome = read_line(load, line);

	if (outcome == LINE_TAKEN)
		return RPKV_OK;
	if (outcome == LINE_FATAL)
		return stop_at(line->number);
	if (outcome == LINE_REFUSED)
		return pass_over(load, line->number);
	if (check_limits(load) == LINE_REFUSED)
		return pass_over(load, load->record.line);

	const int status = load->feed.db == NULL ? open_store(load) : RPKV_OK;

	if (status != RPKV_OK)
		return status;
	load_warnings_note(&load->warnings, &load->record,
	                   load->format == FORMAT_MDB &&
	                           mdb_is_descriptor(&load->mdb, &load->record));
	return feed_submit(&load->feed, &load->record);
}

/* A missing pool is made only for a good record or an empty dump, never for a wrong file. */
static int load_lines(struct load *load)
{
	struct line line;
	int status = store_is_missing(load->call->address) ? RPKV_OK : open_store(load);

	load->lines.limit =
		MAX_TEXT_PER_BYTE * (load->feed.max_value + RPKV_MAX_KEY) + EXTRA_FIELD_BYTES;
	load->lines.pause = feed_pause;
	load->lines.context = &load->feed;
	while (status == RPKV_OK && (status = lines_next(&load->lines, &line)) == RPKV_OK) {
		status = load_line(load, &line);
		progress_update(&load->progress, load->feed.stored, lines_fraction(&load->lines));
	}
	if (status != RPKV_NOT_FOUND)
		return status;
	if (load->format == FORMAT_MDB && mdb_read_end(&load->mdb) == LINE_FATAL)
		return stop_at(load->lines.count);
	if (feed_unfinished_records(&load->feed) > 0)
		return fail(
			RPKV_IO,
			"the input ends in the middle of a batch, so the lines from %" PRIu64
			" on are left out; follow again from the last position without \"more\"",
			load->feed.first_line);
	return load->feed.db == NULL && load->refused == 0 ? open_store(load) : RPKV_OK;
}

/* Names what ended the load, if anything did, and leaves the count as the last word. */
static int conclude(struct load *load, int status)
{
	struct feed *feed = &load->feed;

	progress_erase(&load->progress);
	if (status != RPKV_OK && feed->status == RPKV_OK)
		program_say("%s", rpkv_errmsg());
	if (feed_drain(feed) != RPKV_OK) {
		program_say("line %" PRIu64 ": %s", feed->failed_line, feed->failure);
		status = feed->status;
	}
	load_warnings_say(&load->warnings);
	return feed_conclude(feed, status, load->refused, "load the file again");
}

static int load_file(const struct invocation *call)
{
	const bool has_file = call->argument_count == 1 && strcmp(call->arguments[0], "-") != 0;
	struct load load = {
		.call = call,
		.format = call->format,
		.feed.max_value = RPKV_DEFAULT_MAX_VALUE,
		.progress = progress_start("records loaded"),
	};
	int status = lines_open(&load.lines, has_file ? call->arguments[0] : NULL);

	if (status == RPKV_OK)
		status = load_lines(&load);
	status = conclude(&load, status);
	lines_close(&load.lines);
	buffer_free(&load.record.key);
	buffer_free(&load.record.value);
	return status;
}

int command_load(const struct invocation *call)
{
	/* Any scheme, since a mistyped one would be quoted as a file's name, password and all. */
	if (call->argument_count == 1 && begins_with_scheme(call->arguments[0]))
		return command_load_redis(call);
	return load_file(call);
}
