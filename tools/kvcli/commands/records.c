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
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/reading.h"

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
		status = fetch_stats(call->address, &call->store, &stats);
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

/* The change's key is a string. After a conflict, it looks the key up for the message. */
static int write_change(rpkv *db, const rpkv_change *change)
{
	const char *key = change->key;
	rpkv_item now = {.key = key, .key_len = change->key_len};
	const int status = rpkv_write(db, change, 1, NULL);

	if (status != RPKV_CONFLICT)
		return status;
	if (change->condition == RPKV_IF_ABSENT)
		return fail(status, "condition not met: the key '%s' already exists", shown(key));
	if (rpkv_read(db, &now, 1) != RPKV_OK || now.status == RPKV_CORRUPT)
		return fail(status, "condition not met: '%s' does not have version %" PRIu64,
		            shown(key), change->version);
	if (now.status == RPKV_NOT_FOUND)
		return fail(status, "condition not met: key not found: '%s'", shown(key));
	return fail(status, "condition not met: '%s' has version %" PRIu64 ", not %" PRIu64,
	            shown(key), now.version, change->version);
}

static enum rpkv_condition put_condition(const struct invocation *call)
{
	if (call->if_absent)
		return RPKV_IF_ABSENT;
	return call->if_version.given ? RPKV_IF_VERSION : RPKV_ALWAYS;
}

static int check_put_options(const struct invocation *call)
{
	if (call->if_absent && call->if_version.given)
		return fail(RPKV_INVALID, "give --if-absent or --if-version, not both");
	if (call->append && (call->ttl_ms != 0 || put_condition(call) != RPKV_ALWAYS))
		return fail(RPKV_INVALID,
		            "an append takes no expiry or condition; leave out --append");
	return RPKV_OK;
}

static int write_value(const struct invocation *call, const char *key, const struct buffer *value)
{
	const rpkv_change change = {
		.condition = put_condition(call),
		.key = key,
		.key_len = strlen(key),
		.value = buffer_data(value),
		.value_len = buffer_length(value),
		.version = call->if_version.number,
		.ttl_ms = call->ttl_ms,
	};
	rpkv *db;
	int status = store_open_or_create(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	if (call->append)
		status = append_visibly(db, key, value);
	else
		status = write_change(db, &change);
	rpkv_close(db);
	return status;
}

int command_put(const struct invocation *call)
{
	const char *key = call->arguments[0];
	struct buffer value = {0};
	int status = check_key(key);

	if (status == RPKV_OK)
		status = check_put_options(call);
	if (status == RPKV_OK)
		status = read_value(call, &value);
	if (status == RPKV_OK)
		status = write_value(call, key, &value);
	buffer_free(&value);
	return status;
}

struct fetch {
	rpkv_item *item;
	struct buffer *copy;
};

static void keep_result(void *context, const rpkv_result *result)
{
	const struct fetch *fetch = context;

	fetch->item->status = result->status == RPKV_OK
	                              ? buffer_append(fetch->copy, result->value, result->value_len)
	                              : result->status;
	fetch->item->value_len = result->value_len;
	fetch->item->version = result->version;
	fetch->item->expires_at_ms = result->expires_at_ms;
}

/* The item's value then lies in `copy`, and outlives the handle. */
static int fetch_item(const struct invocation *call, rpkv_item *item, struct buffer *copy)
{
	struct fetch fetch = {item, copy};
	rpkv *db;
	int status = open_to_read(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	/* rpkv_get tells no version, and rpkv_read is never one-sided. */
	status = rpkv_submit_get(db, item->key, item->key_len, keep_result, &fetch);
	while (status == RPKV_OK && rpkv_pending(db) > 0)
		status = rpkv_poll(db, -1);
	if (status == RPKV_OK && item->status == RPKV_CORRUPT)
		status = fail(
			RPKV_CORRUPT,
			"the record of '%s' is damaged; put the key again, and run 'kvcli check'",
			shown(call->arguments[0]));
	if (status == RPKV_OK)
		status = item->status;
	rpkv_close(db);
	item->value = buffer_data(copy);
	return status;
}

static int print_value(const rpkv_item *item)
{
	const bool on_terminal = isatty(STDOUT_FILENO);

	fwrite(item->value, 1, item->value_len, stdout);
	if (on_terminal)
		putchar('\n');
	return program_flush_output();
}

int command_get(const struct invocation *call)
{
	const char *key = call->arguments[0];
	rpkv_item item = {.key = key, .key_len = strlen(key)};
	struct buffer value = {0};
	int status = check_key(key);

	if (status == RPKV_OK)
		status = name_missing_key(fetch_item(call, &item, &value), key);
	if (status == RPKV_OK)
		status = call->json ? json_lines_print(&item, true) : print_value(&item);
	buffer_free(&value);
	return status;
}

static int delete_version(rpkv *db, const char *key, uint64_t version)
{
	const rpkv_change change = {
		.kind = RPKV_DELETE,
		.condition = RPKV_IF_VERSION,
		.key = key,
		.key_len = strlen(key),
		.version = version,
	};
	const int status = write_change(db, &change);

	/* Only an absent key has version 0. */
	return status == RPKV_OK && version == 0 ? RPKV_NOT_FOUND : status;
}

int command_del(const struct invocation *call)
{
	if (call->prefix != NULL || call->from != NULL || call->to != NULL || call->all)
		return command_del_range(call);
	if (call->argument_count == 0)
		return fail(RPKV_INVALID, "an argument is missing; usage: kvcli del KEY");

	const char *key = call->arguments[0];
	rpkv *db;
	int status = check_key(key);

	if (status == RPKV_OK)
		status = rpkv_open(call->address, &call->store, &db);
	if (status != RPKV_OK)
		return status;
	if (call->if_version.given)
		status = delete_version(db, key, call->if_version.number);
	else
		status = rpkv_delete(db, key, strlen(key));
	rpkv_close(db);
	return name_missing_key(status, key);
}
