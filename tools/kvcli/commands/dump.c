/* Writing out a snapshot of the store. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/error.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/formats/mdb.h"
#include "tools/kvcli/reading.h"
#include "tools/kvcli/walk.h"

/* What LMDB has no place for. */
struct mdb_losses {
	uint64_t keys;
	uint64_t expiries;
};

static int print_json(struct walk *walk, const rpkv_item *item)
{
	(void)walk;
	return json_lines_print(item, false);
}

/* mdb_load would stop at a key that it cannot take, and lose all that follows. */
static int print_mdb(struct walk *walk, const rpkv_item *item)
{
	struct mdb_losses *losses = walk->context;
	char key[SHOWN_TEXT_BYTES];

	if (item->key_len > 0 && item->key_len <= MDB_MAX_KEY) {
		losses->expiries += item->expires_at_ms != 0;
		mdb_print_record(item);
		return ferror(stdout) ? program_flush_output() : RPKV_OK;
	}
	losses->keys++;
	progress_erase(&walk->progress);
	if (item->key_len == 0)
		program_say("left out the empty key, which LMDB does not take");
	else
		program_say("left out the key '%s': it has %zu bytes and LMDB's limit is %d",
		            escape_bytes(item->key, item->key_len, key, sizeof(key)), item->key_len,
		            MDB_MAX_KEY);
	return RPKV_OK;
}

static int report_losses(const struct mdb_losses *losses)
{
	if (losses->expiries > 0)
		program_say("dropped the expiry of %" PRIu64 " key%s, because LMDB has none; "
		            "a dump as JSON Lines keeps expiries",
		            losses->expiries, plural(losses->expiries));
	if (losses->keys > 0)
		return fail(RPKV_UNSUPPORTED,
		            "the dump lacks %" PRIu64 " key%s that LMDB cannot hold; "
		            "a dump as JSON Lines has every key",
		            losses->keys, plural(losses->keys));
	return RPKV_OK;
}

/* A reader of standard output never sees the exit status, so the last line tells it. */
int dump_mark_incomplete(const struct invocation *call, int status)
{
	if (call->format == FORMAT_MDB)
		mdb_print_failure(rpkv_errmsg(), true);
	else
		json_lines_print_failure(rpkv_errmsg());
	return status;
}

static int conclude(const struct invocation *call, const struct walk *walk,
                    const struct mdb_losses *losses)
{
	const int status = report_losses(losses);

	if (walk->progress.damaged > 0) {
		if (status != RPKV_OK)
			program_say("%s", rpkv_errmsg());
		return dump_mark_incomplete(call, walk_verdict(walk));
	}
	/* LMDB gets all that it can hold, so this is no failure to mdb_load. */
	if (status != RPKV_OK)
		mdb_print_failure(rpkv_errmsg(), false);
	return status;
}

static int dump_store(const struct invocation *call, rpkv *db, const rpkv_store_stats *stats)
{
	const bool as_mdb = call->format == FORMAT_MDB;
	struct mdb_losses losses = {0};
	struct walk walk = {
		.prefix = "",
		.cursor_flags = RPKV_CURSOR_SNAPSHOT,
		.expected_keys = stats->keys,
		.visit = as_mdb ? print_mdb : print_json,
		.context = &losses,
		.progress = progress_start("keys dumped"),
	};

	if (as_mdb)
		mdb_print_header(stats);

	int status = walk_run(&walk, db);

	/* Also after a failure: mdb_load takes any line in its place for a good end. */
	if (as_mdb)
		mdb_print_end();
	if (status == RPKV_OK)
		status = program_flush_output();
	if (status == RPKV_OK)
		return conclude(call, &walk, &losses);
	dump_mark_incomplete(call, status);
	return fail(status, "the dump is incomplete: %s", rpkv_errmsg());
}

int command_dump(const struct invocation *call)
{
	rpkv_store_stats stats;
	rpkv *db;
	int status = open_to_read_whole(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return dump_mark_incomplete(call, status);
	status = rpkv_stats(db, &stats, sizeof(stats));
	if (status == RPKV_OK)
		status = dump_store(call, db, &stats);
	else
		dump_mark_incomplete(call, status);
	rpkv_close(db);
	return status;
}
