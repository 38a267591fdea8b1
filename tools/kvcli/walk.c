#include "tools/kvcli/walk.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"

static void name_damage(struct walk *walk, const rpkv_item *item)
{
	const rpkv_progress news = {
		.damage = item->key != NULL ? "its record is damaged"
	                                    : "a record is damaged, and so is its key",
		.key = item->key,
		.key_len = item->key_len,
	};

	progress_observe(&walk->progress, &news);
}

static void count_key(struct walk *walk)
{
	const uint64_t done = walk->progress.done + 1;

	progress_update(&walk->progress, done,
	                walk->expected_keys == 0 ? FRACTION_UNKNOWN
	                                         : (double)done / (double)walk->expected_keys);
}

int walk_run(struct walk *walk, rpkv *db)
{
	rpkv_cursor *cursor;
	int status = walk->range != NULL
	                     ? rpkv_cursor_open_range(db, walk->range, walk->cursor_flags, &cursor)
	                     : rpkv_cursor_open(db, walk->prefix, strlen(walk->prefix),
	                                        walk->cursor_flags, &cursor);

	if (status != RPKV_OK)
		return status;
	/* Progress would garble output that goes to the same screen. */
	if (isatty(STDOUT_FILENO))
		walk->progress.next_draw_ns = NEVER;
	while (status == RPKV_OK) {
		rpkv_item item = {0};

		status = rpkv_cursor_next(cursor, &item);
		if (status == RPKV_OK) {
			status = walk->visit(walk, &item);
			count_key(walk);
		} else if (status == RPKV_CORRUPT) {
			name_damage(walk, &item);
			status = RPKV_OK;
		}
	}
	progress_erase(&walk->progress);
	rpkv_cursor_close(cursor);
	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

int walk_verdict(const struct walk *walk)
{
	if (walk->progress.damaged == 0)
		return RPKV_OK;
	return fail(RPKV_CORRUPT,
	            "left out %" PRIu64 " damaged record%s; rescue the rest with 'kvcli copy DEST "
	            "--salvage'",
	            walk->progress.damaged, plural(walk->progress.damaged));
}
