/* Copying a store into a new pool, and rescuing a damaged one the same way. */
#include <stdio.h>
#include <sys/stat.h>

#include "client/api/cursor.h"
#include "client/api/open.h"
#include "kv/base/clock.h"
#include "kv/base/text.h"
#include "kv/engine/import.h"

#define PROGRESS_EVERY 4096

struct copying {
	rpkv_observer *observer;
	void *context;
	bool salvaging;
	bool damaged;
	rpkv_progress progress;
	struct import import;
};

static void tell(struct copying *copying, const char *damage, const rpkv_item *item)
{
	rpkv_progress progress = copying->progress;

	progress.damage = damage;
	copying->damaged |= damage != NULL;
	if (item != NULL) {
		progress.key = item->key;
		progress.key_len = item->key_len;
	}
	if (copying->observer != NULL)
		copying->observer(copying->context, &progress);
}

static void tell_loss(void *copying, const char *text)
{
	tell(copying, text, NULL);
}

static int pass_damage(struct copying *copying, const rpkv_item *item)
{
	char key[200] = "unknown";

	if (copying->salvaging) {
		tell(copying,
		     item->key != NULL
		             ? "the value is damaged, so the key is left out"
		             : "a record's header or key is damaged, so its key is left out",
		     item);
		return RPKV_OK;
	}
	if (item->key != NULL)
		escape_bytes(item->key, item->key_len, key, sizeof(key));
	return fail(RPKV_CORRUPT,
	            "a record is damaged (key: %s); copy the rest with kvcli copy --salvage", key);
}

static int copy_items(struct copying *copying, rpkv_cursor *cursor)
{
	rpkv_item item;
	int status;

	while ((status = rpkv_cursor_next(cursor, &item)) != RPKV_NOT_FOUND) {
		copying->progress.fraction = listing_fraction(&cursor->listing);
		if (status == RPKV_CORRUPT) {
			status = pass_damage(copying, &item);
		} else if (status == RPKV_OK) {
			status = import_add(&copying->import, item.key, item.key_len, item.value,
			                    item.value_len, item.version, item.expires_at_ms);
			if (++copying->progress.done % PROGRESS_EVERY == 0)
				tell(copying, NULL, NULL);
		}
		if (status != RPKV_OK)
			return status;
	}
	return RPKV_OK;
}

static int fill(struct copying *copying, rpkv *db, const char *destination)
{
	char cause[ERROR_TEXT_BYTES];
	rpkv_store_stats stats;
	rpkv_cursor *cursor = NULL;
	int status = rpkv_cursor_open(db, NULL, 0, RPKV_CURSOR_SNAPSHOT, &cursor);

	if (status == RPKV_OK)
		status = copy_items(copying, cursor);
	snprintf(cause, sizeof(cause), "%s", rpkv_errmsg());
	rpkv_cursor_close(cursor);
	if (status != RPKV_OK)
		return fail(status, "%s", cause);
	if (copying->damaged && copying->progress.done == 0)
		return fail(RPKV_CORRUPT, "no key could be rescued; restore a copy");
	/* Asked last, so that the ceiling is above every version that was copied or deleted. */
	status = rpkv_stats(db, &stats, sizeof(stats));
	/* A time mark in the future stays behind: what it has expired is not in the copy. */
	if (status == RPKV_OK)
		status = import_finish(&copying->import, destination, stats.version_ceiling,
		                       min_u64(stats.expired_until_ms, clock_wall_ms()),
		                       stats.history_bytes);
	copying->progress.fraction = 1;
	if (status == RPKV_OK)
		tell(copying, NULL, NULL);
	return status;
}

static int copy(struct copying *copying, rpkv *db, const char *destination,
                const rpkv_options *given)
{
	rpkv_options options;
	rpkv_store_stats source;
	struct stat existing;
	int status = handle_read_options(given, &options);

	if (status == RPKV_OK)
		status = handle_check_pool_path(destination);
	if (status == RPKV_OK)
		status = rpkv_stats(db, &source, sizeof(source));
	if (status != RPKV_OK)
		return status;

	struct create_options wanted = handle_create_options(&options);

	wanted.needs_apm = false; /* the method is for the source */
	if (wanted.pool_bytes == 0 &&
	    !(stat(destination, &existing) == 0 && S_ISCHR(existing.st_mode)))
		wanted.pool_bytes = source.pool_bytes;
	if (wanted.max_value == 0)
		wanted.max_value = source.max_value;
	/* A full pool of another format or value limit may hold more than a new one of its size. */
	do {
		copying->progress = (rpkv_progress){0};
		status = import_open(&copying->import, destination, wanted);
		if (status == RPKV_OK)
			status = fill(copying, db, destination);
		import_close(&copying->import);
		wanted.pool_bytes += align_up(wanted.pool_bytes / 4, MIB);
	} while (status == RPKV_FULL && options.pool_size == 0 && wanted.pool_bytes != 0);
	return status;
}

int rpkv_copy(rpkv *db, const char *destination, const rpkv_options *options,
              rpkv_observer *observer, void *context)
{
	struct copying copying = {.observer = observer, .context = context};

	return copy(&copying, db, destination, options);
}

int rpkv_salvage(const char *path, const char *destination, const rpkv_options *options,
                 rpkv_observer *observer, void *context)
{
	struct copying copying = {.observer = observer, .context = context, .salvaging = true};
	const struct store_options rescue = {.rescuer = tell_loss, .rescuer_context = &copying};
	rpkv_options reading;
	rpkv *db = NULL;
	int status = handle_read_options(options, &reading);

	reading.method = RPKV_METHOD_AUTO;
	reading.writer_name = NULL;
	reading.create = reading.require_power_loss = false;
	if (status == RPKV_OK)
		status = handle_check_pool_path(path);
	if (status == RPKV_OK)
		status = handle_open(path, &reading, &rescue, &db);
	if (status == RPKV_OK)
		status = copy(&copying, db, destination, options);
	rpkv_close(db);
	return status;
}
