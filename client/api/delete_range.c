/* Deleting a range, as one batch after another. Each is durable before the next begins. */
#include <stdlib.h>

#include "client/queue.h"

struct deletes {
	size_t count;
	size_t key_bytes;
	rpkv_change changes[RPKV_MAX_BATCH];
	uint8_t keys[RPKV_DEFAULT_MAX_VALUE]; /* no pool's limit on a batch is lower */
};

static int commit_deletes(rpkv *db, struct deletes *deletes, uint64_t *deleted)
{
	const int status = deletes->count == 0
	                           ? RPKV_OK
	                           : rpkv_write(db, deletes->changes, deletes->count, NULL);

	*deleted += status == RPKV_OK ? deletes->count : 0;
	deletes->count = deletes->key_bytes = 0;
	return status;
}

static int delete_listed(rpkv *db, rpkv_cursor *cursor, struct deletes *deletes, uint64_t *deleted)
{
	bool met_nameless_key = false;
	rpkv_item item;
	int status;

	while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK || status == RPKV_CORRUPT) {
		if (item.key == NULL) {
			met_nameless_key = true;
			continue;
		}
		deletes->changes[deletes->count++] = (rpkv_change){
			.kind = RPKV_DELETE,
			.key = memcpy(deletes->keys + deletes->key_bytes, item.key, item.key_len),
			.key_len = item.key_len};
		deletes->key_bytes += item.key_len;
		if ((deletes->count == RPKV_MAX_BATCH ||
		     deletes->key_bytes + RPKV_MAX_KEY > sizeof(deletes->keys)) &&
		    (status = commit_deletes(db, deletes, deleted)) != RPKV_OK)
			return status;
	}
	if (status == RPKV_NOT_FOUND)
		status = commit_deletes(db, deletes, deleted);
	if (status == RPKV_OK && met_nameless_key)
		return fail(RPKV_CORRUPT,
		            "a damaged record's key cannot be read, and may be left in "
		            "the range; rescue the rest with kvcli copy --salvage");
	return status;
}

int rpkv_delete_range(rpkv *db, const rpkv_range *range, uint64_t *deleted)
{
	rpkv_cursor *cursor = NULL;
	struct deletes *deletes = NULL;
	uint64_t count = 0;
	int status = range != NULL
	                     ? queue_begin_change(db)
	                     : fail(RPKV_INVALID, "the range is NULL; a zeroed one is all keys");

	if (status == RPKV_OK)
		status = rpkv_cursor_open_range(db, range, RPKV_CURSOR_KEYS_ONLY, &cursor);
	if (status == RPKV_OK && (deletes = malloc(sizeof(*deletes))) == NULL)
		status = fail_memory();
	if (status == RPKV_OK) {
		deletes->count = deletes->key_bytes = 0;
		status = delete_listed(db, cursor, deletes, &count);
	}
	free(deletes);
	rpkv_cursor_close(cursor);
	if (deleted != NULL)
		*deleted = count;
	return status;
}
