/*
 * The commands on one key. None holds the store while it reads its input or writes its output,
 * so `kvcli get a | kvcli put b` works on a pool that takes one process at a time.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "tools/common/input.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"

static int check_key(const char *key)
{
	if (strlen(key) > RPKV_MAX_KEY)
		return fail(RPKV_INVALID, "the key has %zu bytes and the limit is %d; shorten it",
		            strlen(key), RPKV_MAX_KEY);
	return RPKV_OK;
}

static int name_missing_key(int status, const char *key)
{
	return status == RPKV_NOT_FOUND ? fail(status, "key not found: '%s'", shown(key)) : status;
}

static int read_value_up_to(const struct invocation *call, uint64_t limit, struct buffer *value)
{
	if (call->argument_count == 1)
		return input_read(STDIN_FILENO, "standard input", limit, value);
	buffer_clear(value);
	return buffer_append(value, call->arguments[1], strlen(call->arguments[1]));
}

/* The store is asked for its own limit only by a value that passes the default one. */
static int read_value(const struct invocation *call, struct buffer *value)
{
	rpkv_store_stats stats = {.max_value = RPKV_DEFAULT_MAX_VALUE};
	int status = read_value_up_to(call, stats.max_value, value);

	if (status != RPKV_OK || buffer_length(value) <= stats.max_value)
		return status;
	if (!store_is_missing(call->address))
		status = fetch_stats(call, &stats);
	if (status == RPKV_OK)
		status = read_value_up_to(call, stats.max_value, value);
	if (status == RPKV_OK && buffer_length(value) > stats.max_value)
		return fail(
			RPKV_INVALID,
			"the value is larger than the store's limit of %" PRIu64
			" bytes; shorten it, or make a pool with 'kvcli create --max-value SIZE'",
			stats.max_value);
	return status;
}

/* The sync lets the next command see the value. The append is durable without it. */
static int append_visibly(rpkv *db, const char *key, const struct buffer *value)
{
	const int status =
		rpkv_append(db, key, strlen(key), buffer_data(value), buffer_length(value));

	if (status == RPKV_OK && rpkv_sync(db) != RPKV_OK)
		program_say("the value is durable, but may not be visible yet: %s", rpkv_errmsg());
	return status;
}

static int write_value(const struct invocation *call, const char *key, const struct buffer *value)
{
	rpkv *db;
	int status = store_open_or_create(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	if (call->append)
		status = append_visibly(db, key, value);
	else
		status = rpkv_put(db, key, strlen(key), buffer_data(value), buffer_length(value));
	rpkv_close(db);
	return status;
}

int command_put(const struct invocation *call)
{
	const char *key = call->arguments[0];
	struct buffer value = {0};
	int status = check_key(key);

	if (status == RPKV_OK)
		status = read_value(call, &value);
	if (status == RPKV_OK)
		status = write_value(call, key, &value);
	buffer_free(&value);
	return status;
}

static int copy_value(const struct invocation *call, const char *key, struct buffer *copy)
{
	const void *value;
	size_t length;
	rpkv *db;
	int status = rpkv_open(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	status = rpkv_get(db, key, strlen(key), &value, &length);
	if (status == RPKV_OK)
		status = buffer_append(copy, value, length);
	rpkv_close(db);
	return name_missing_key(status, key);
}

int command_get(const struct invocation *call)
{
	const char *key = call->arguments[0];
	const bool on_terminal = isatty(STDOUT_FILENO);
	struct buffer value = {0};
	int status = check_key(key);

	if (status == RPKV_OK)
		status = copy_value(call, key, &value);
	if (status == RPKV_OK) {
		if (buffer_length(&value) > 0)
			fwrite(buffer_data(&value), 1, buffer_length(&value), stdout);
		if (on_terminal)
			putchar('\n');
		status = program_flush_output();
	}
	buffer_free(&value);
	return status;
}

int command_del(const struct invocation *call)
{
	const char *key = call->arguments[0];
	rpkv *db;
	int status = check_key(key);

	if (status == RPKV_OK)
		status = rpkv_open(call->address, &call->store, &db);
	if (status != RPKV_OK)
		return status;
	status = rpkv_delete(db, key, strlen(key));
	rpkv_close(db);
	return name_missing_key(status, key);
}
