/* rocksdb:FOLDER. One synced write batch for each group; tuned for point lookups. */
#include <rocksdb/c.h>
#include <stdlib.h>

#include "kv/base/error.h"
#include "tools/bench/peers/peers.h"
#include "tools/kvbench/drivers/grouping.h"

#define BLOCK_CACHE_MIB 512

/* Handles are opened and closed by one thread. */
static rocksdb_t *database;
static size_t handles;

struct client {
	rocksdb_readoptions_t *reading;
	rocksdb_writeoptions_t *writing;
	rocksdb_writebatch_t *batch;
	rocksdb_pinnableslice_t *value;
};

static int check(char *error)
{
	if (error == NULL)
		return RPKV_OK;
	error_set("RocksDB: %s", error);
	rocksdb_free(error);
	return RPKV_IO;
}

/* Untimed, as rpkv's prefaulting is: compacts what was loaded, and fills the block cache. */
static void warm_up(void)
{
	rocksdb_readoptions_t *reading = rocksdb_readoptions_create();

	rocksdb_compact_range(database, NULL, 0, NULL, 0);

	rocksdb_iterator_t *walk = rocksdb_create_iterator(database, reading);

	for (rocksdb_iter_seek_to_first(walk); rocksdb_iter_valid(walk);)
		rocksdb_iter_next(walk);
	rocksdb_iter_destroy(walk);
	rocksdb_readoptions_destroy(reading);
}

static int open_database(const char *folder)
{
	rocksdb_options_t *options = rocksdb_options_create();
	char *error = NULL;

	rocksdb_options_set_create_if_missing(options, 1);
	rocksdb_options_increase_parallelism(options, 2);
	rocksdb_options_optimize_for_point_lookup(options, BLOCK_CACHE_MIB);
	rocksdb_options_set_compression(options, rocksdb_no_compression);

	database = rocksdb_open(options, folder, &error);
	rocksdb_options_destroy(options);
	if (error == NULL)
		warm_up();
	return check(error);
}

static int open_store(const char *folder, const struct store_settings *settings, void **store)
{
	const int status = handles++ == 0 ? open_database(folder) : RPKV_OK;
	struct client *client = status == RPKV_OK ? malloc(sizeof(*client)) : NULL;

	(void)settings;
	if (client == NULL)
		return status != RPKV_OK ? status : fail_memory();
	*client = (struct client){rocksdb_readoptions_create(), rocksdb_writeoptions_create(),
	                          rocksdb_writebatch_create(), NULL};
	rocksdb_writeoptions_set_sync(client->writing, 1);
	*store = client;
	return RPKV_OK;
}

static void close_store(void *store)
{
	struct client *client = store;

	rocksdb_pinnableslice_destroy(client->value);
	rocksdb_writebatch_destroy(client->batch);
	rocksdb_writeoptions_destroy(client->writing);
	rocksdb_readoptions_destroy(client->reading);
	free(client);
	if (--handles == 0)
		rocksdb_close(database);
}

static int read_pair(void *store, struct pair *pair)
{
	struct client *client = store;
	char *error = NULL;

	rocksdb_pinnableslice_destroy(client->value);
	client->value =
		rocksdb_get_pinned(database, client->reading, pair->key, pair->key_len, &error);
	if (client->value == NULL)
		return error != NULL ? check(error) : fail(RPKV_NOT_FOUND, "RocksDB lacks the key");
	pair->value = rocksdb_pinnableslice_value(client->value, &pair->value_len);
	return RPKV_OK;
}

static int write_pairs(void *store, const struct pair *pairs, size_t count)
{
	const struct client *client = store;
	char *error = NULL;

	rocksdb_writebatch_clear(client->batch);
	for (size_t i = 0; i < count; i++)
		rocksdb_writebatch_put(client->batch, pairs[i].key, pairs[i].key_len,
		                       pairs[i].value, pairs[i].value_len);
	rocksdb_write(database, client->writing, client->batch, &error);
	return check(error);
}

static int open_rocksdb(const struct store_settings *settings, bool create, void **handle)
{
	static const struct grouping_store calls = {open_store, close_store, read_pair, write_pairs,
	                                            NULL};

	(void)create;
	return grouping_open(&calls, settings, handle);
}

const struct driver driver_rocksdb = GROUPING_DRIVER(open_rocksdb);
