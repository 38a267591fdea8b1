/* The commands on a range of keys: scan, and del with a prefix or bounds. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/error.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/reading.h"
#include "tools/kvcli/walk.h"

static size_t length_of(const char *text)
{
	return text == NULL ? 0 : strlen(text);
}

static rpkv_range range_of(const struct invocation *call, const char *prefix)
{
	return (rpkv_range){.prefix = prefix,
	                    .prefix_len = length_of(prefix),
	                    .from = call->from,
	                    .from_len = length_of(call->from),
	                    .to = call->to,
	                    .to_len = length_of(call->to),
	                    .limit = call->limit.number};
}

static int print_record(struct walk *walk, const rpkv_item *item)
{
	(void)walk;
	return json_lines_print(item, false);
}

int command_scan(const struct invocation *call)
{
	const rpkv_range range =
		range_of(call, call->argument_count == 1 ? call->arguments[0] : NULL);
	struct walk walk = {.range = &range,
	                    .cursor_flags = call->reverse ? RPKV_CURSOR_REVERSE : 0,
	                    .visit = print_record,
	                    .progress = progress_start("keys listed")};
	rpkv *db;
	int status = open_to_read(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	if (!call->limit.given || call->limit.number > 0)
		status = walk_run(&walk, db);
	rpkv_close(db);
	return status == RPKV_OK ? walk_verdict(&walk) : status;
}

int command_del_range(const struct invocation *call)
{
	const rpkv_range range = range_of(call, call->prefix);
	const bool is_everything = range.prefix_len == 0 && range.from_len == 0 && range.to == NULL;
	uint64_t deleted = 0;
	rpkv *db;

	if (call->argument_count > 0 || call->if_version.given)
		return fail(RPKV_INVALID, "del takes a key or a range, not both; see --help");
	if (is_everything && !call->all)
		return fail(RPKV_INVALID, "that would delete every key; add --all if you mean it");

	int status = rpkv_open(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	status = rpkv_delete_range(db, &range, &deleted);
	rpkv_close(db);
	if (status == RPKV_OK || deleted > 0)
		printf("%" PRIu64 "\n", deleted);
	return status;
}
