/* lmdb:FOLDER. One synced transaction for each group, with MDB_WRITEMAP; readers reuse theirs. */
#include <lmdb.h>
#include <stdlib.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/bench/peers/peers.h"
#include "tools/kvbench/drivers/grouping.h"

#define MAP_BYTES (8 * GIB)

/* A process may open an environment only once. Handles are opened and closed by one thread. */
static MDB_env *environment;
static MDB_dbi database;
static size_t handles;

struct reader {
	MDB_txn *transaction;
	bool reading;
	MDB_cursor *cursor; /* NULL until the first scan */
	struct buffer copies;
};

static int check(int result)
{
	if (result == 0)
		return RPKV_OK;
	return fail(result == MDB_NOTFOUND ? RPKV_NOT_FOUND : RPKV_IO, "LMDB: %s",
	            mdb_strerror(result));
}

/* Untimed, as rpkv's prefaulting is: touches every page of the tree. */
static int warm_up(MDB_txn *transaction)
{
	MDB_cursor *cursor = NULL;
	MDB_val key;
	MDB_val value;
	int result = mdb_cursor_open(transaction, database, &cursor);

	while (result == 0)
		result = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
	mdb_cursor_close(cursor);
	return result == MDB_NOTFOUND ? 0 : result;
}

static int open_environment(const char *folder)
{
	MDB_txn *transaction = NULL;
	int result = mdb_env_create(&environment);

	if (result == 0)
		result = mdb_env_set_mapsize(environment, MAP_BYTES);
	if (result == 0)
		result = mdb_env_open(environment, folder, MDB_WRITEMAP | MDB_NOTLS, 0600);
	if (result == 0)
		result = mdb_txn_begin(environment, NULL, 0, &transaction);
	if (result == 0)
		result = mdb_dbi_open(transaction, NULL, 0, &database);
	if (result == 0)
		result = warm_up(transaction);
	return result == 0 ? mdb_txn_commit(transaction) : result;
}

static int open_store(const char *folder, const struct store_settings *settings, void **store)
{
	MDB_txn *transaction = NULL;
	int result = handles++ == 0 ? open_environment(folder) : 0;

	(void)settings;
	if (result == 0)
		result = mdb_txn_begin(environment, NULL, MDB_RDONLY, &transaction);
	if (result != 0)
		return check(result);
	mdb_txn_reset(transaction);

	struct reader *reader = aligned_alloc(CACHE_LINE, CACHE_LINE);

	if (reader == NULL)
		return fail_memory();
	*reader = (struct reader){.transaction = transaction};
	*store = reader;
	return RPKV_OK;
}

static void close_store(void *store)
{
	struct reader *reader = store;

	mdb_cursor_close(reader->cursor);
	mdb_txn_abort(reader->transaction);
	buffer_free(&reader->copies);
	free(store);
	if (--handles == 0)
		mdb_env_close(environment);
}

static void stop_reading(struct reader *reader)
{
	if (reader->reading)
		mdb_txn_reset(reader->transaction);
	reader->reading = false;
}

static MDB_val value_of(const void *bytes, size_t length)
{
	MDB_val value = {.mv_size = length};

	/* LMDB only reads it, but its type has no const. */
	memcpy(&value.mv_data, &bytes, sizeof(bytes));
	return value;
}

static int read_pair(void *store, struct pair *pair)
{
	struct reader *reader = store;
	MDB_val key = value_of(pair->key, pair->key_len);
	MDB_val value = {0};

	stop_reading(reader);

	int result = mdb_txn_renew(reader->transaction);

	reader->reading = result == 0;
	if (result == 0)
		result = mdb_get(reader->transaction, database, &key, &value);
	pair->value = value.mv_data;
	pair->value_len = value.mv_size;
	return check(result);
}

/* It copies each record, as a caller must who keeps them past the transaction. */
static int scan_pairs(void *store, const void *from, size_t from_len, uint64_t count)
{
	struct reader *reader = store;
	MDB_val key = value_of(from, from_len);
	MDB_val value = {0};

	stop_reading(reader);

	int result = mdb_txn_renew(reader->transaction);

	reader->reading = result == 0;
	if (result == 0)
		result = reader->cursor == NULL
		                 ? mdb_cursor_open(reader->transaction, database, &reader->cursor)
		                 : mdb_cursor_renew(reader->transaction, reader->cursor);
	buffer_clear(&reader->copies);
	for (MDB_cursor_op move = from_len > 0 ? MDB_SET_RANGE : MDB_FIRST;
	     count > 0 && result == 0; count--, move = MDB_NEXT) {
		result = mdb_cursor_get(reader->cursor, &key, &value, move);

		uint8_t *copy =
			result == 0 ? buffer_extend(&reader->copies, key.mv_size + value.mv_size)
				    : NULL;

		if (result == 0 && copy == NULL)
			return RPKV_IO;
		if (result == 0)
			memcpy(mempcpy(copy, key.mv_data, key.mv_size), value.mv_data,
			       value.mv_size);
	}
	return check(result == MDB_NOTFOUND ? 0 : result);
}

static int write_pairs(void *store, const struct pair *pairs, size_t count)
{
	MDB_txn *transaction = NULL;

	stop_reading(store);

	int result = mdb_txn_begin(environment, NULL, 0, &transaction);

	for (size_t i = 0; i < count && result == 0; i++) {
		MDB_val key = value_of(pairs[i].key, pairs[i].key_len);
		MDB_val value = value_of(pairs[i].value, pairs[i].value_len);

		result = mdb_put(transaction, database, &key, &value, 0);
	}
	if (result == 0)
		return check(mdb_txn_commit(transaction));
	mdb_txn_abort(transaction);
	return check(result);
}

static int open_lmdb(const struct store_settings *settings, bool create, void **handle)
{
	static const struct grouping_store calls = {open_store, close_store, read_pair, write_pairs,
	                                            scan_pairs};

	(void)create;
	return grouping_open(&calls, settings, handle);
}

const struct driver driver_lmdb = GROUPING_DRIVER(open_lmdb);
