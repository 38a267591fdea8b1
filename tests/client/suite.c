#include "tests/client/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int write_call(rpkv *db, const void *key, size_t key_len, const void *value,
                       size_t value_len);

const char *store_address;
rpkv_options store_options = RPKV_OPTIONS_INIT;

bool is_remote(void)
{
	return strstr(store_address, "://") != NULL;
}

bool carries_only_messages(void)
{
	return has_scheme("tcp://") || has_scheme("tls://");
}

bool has_scheme(const char *scheme)
{
	return strncmp(store_address, scheme, strlen(scheme)) == 0;
}

rpkv *open_named(const char *writer_name)
{
	rpkv_options options = store_options;
	options.writer_name = writer_name;
	rpkv *db = NULL;
	assert_ok(rpkv_open(store_address, &options, &db));
	return db;
}

rpkv *open_with_depth(uint32_t queue_depth)
{
	rpkv_options options = store_options;
	options.queue_depth = queue_depth;
	rpkv *db = NULL;
	assert_ok(rpkv_open(store_address, &options, &db));
	return db;
}

rpkv *open_handle(void)
{
	return open_with_depth(0);
}

int open_state(void **state)
{
	*state = open_handle();
	return 0;
}

int close_state(void **state)
{
	rpkv_close(*state);
	return 0;
}

void check_status(int status, int expected, const char *call, const char *file, int line)
{
	if (status == expected)
		return;
	print_error("%s gave \"%s\", not \"%s\"; the last failure: %s\n", call,
	            rpkv_strerror(status), rpkv_strerror(expected), rpkv_errmsg());
	_fail(file, line);
}

struct key numbered_key(const char *prefix, size_t number)
{
	struct key key;
	key.length = (size_t)snprintf(key.text, sizeof(key.text), "%.24s/%zu", prefix, number);
	return key;
}

int put_text(rpkv *db, const char *key, const char *value)
{
	return rpkv_put(db, key, strlen(key), value, strlen(value));
}

int append_text(rpkv *db, const char *key, const char *value)
{
	return rpkv_append(db, key, strlen(key), value, strlen(value));
}

int delete_text(rpkv *db, const char *key)
{
	return rpkv_delete(db, key, strlen(key));
}

static int write_seeded(write_call *call, rpkv *db, const char *key, size_t length, uint64_t seed)
{
	void *value = malloc(length + 1);
	if (!value)
		return RPKV_IO;
	seeded_fill(value, length, seed);
	int status = call(db, key, strlen(key), value, length);
	free(value);
	return status;
}

int put_seeded(rpkv *db, const char *key, size_t length, uint64_t seed)
{
	return write_seeded(rpkv_put, db, key, length, seed);
}

int append_seeded(rpkv *db, const char *key, size_t length, uint64_t seed)
{
	return write_seeded(rpkv_append, db, key, length, seed);
}

int find_bytes(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len)
{
	const void *found;
	size_t found_len;
	int status = rpkv_get(db, key, key_len, &found, &found_len);
	if (status != RPKV_OK)
		return status;
	bool same =
		found_len == value_len && (value_len == 0 || memcmp(found, value, value_len) == 0);
	return same ? RPKV_OK : RPKV_CONFLICT;
}

int find_text(rpkv *db, const char *key, const char *value)
{
	return find_bytes(db, key, strlen(key), value, strlen(value));
}

int find_seeded(rpkv *db, const char *key, size_t length, uint64_t seed)
{
	const void *found;
	size_t found_len;
	int status = rpkv_get(db, key, strlen(key), &found, &found_len);
	if (status != RPKV_OK)
		return status;
	return found_len == length && seeded_matches(found, length, seed) ? RPKV_OK : RPKV_CONFLICT;
}

rpkv_change put_change(const char *key, const char *value)
{
	return (rpkv_change){
		.key = key, .key_len = strlen(key), .value = value, .value_len = strlen(value)};
}

rpkv_change delete_change(const char *key)
{
	return (rpkv_change){.kind = RPKV_DELETE, .key = key, .key_len = strlen(key)};
}

rpkv_change only_if(rpkv_change change, enum rpkv_condition condition, uint64_t version)
{
	change.condition = condition;
	change.version = version;
	return change;
}

int write_one(rpkv *db, rpkv_change change)
{
	return rpkv_write(db, &change, 1, NULL);
}

rpkv_handle_counters counters_of(const rpkv *db)
{
	rpkv_handle_counters paths;
	rpkv_counters(db, &paths, sizeof(paths));
	return paths;
}

rpkv_item item_of(rpkv *db, const char *key)
{
	rpkv_item item = {.key = key, .key_len = strlen(key)};
	assert_ok(rpkv_read(db, &item, 1));
	return item;
}

rpkv_store_stats stats_of(rpkv *db)
{
	rpkv_store_stats stats;
	assert_ok(rpkv_stats(db, &stats, sizeof(stats)));
	return stats;
}

size_t number_in_key(const rpkv_item *item)
{
	struct key key = {0};
	assert_in_range(item->key_len, 1, sizeof(key.text) - 1);
	memcpy(key.text, item->key, item->key_len);
	return strtoul(key.text + strcspn(key.text, "/") + 1, NULL, 10);
}

void drain(rpkv *db)
{
	while (rpkv_pending(db) > 0)
		assert_ok(rpkv_poll(db, -1));
}
