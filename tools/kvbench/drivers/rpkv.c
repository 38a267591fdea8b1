/* librpkv, embedded or remote. */
#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/store.h"
#include "tools/kvbench/driver.h"

struct session {
	rpkv *db;
	bool append;
};

static int open_session(const struct store_settings *settings, bool create, void **handle)
{
	struct session *session = calloc(1, sizeof(*session));
	rpkv_options options = settings->options;

	if (session == NULL)
		return fail_memory();
	session->append = settings->append;
	if (settings->depth > 1)
		options.queue_depth = settings->depth;

	const int status = create ? store_open_or_create(settings->address, &options, &session->db)
	                          : rpkv_open(settings->address, &options, &session->db);

	if (status == RPKV_OK)
		*handle = session;
	else
		free(session);
	return status;
}

static void close_session(void *handle)
{
	struct session *session = handle;

	rpkv_close(session->db);
	free(session);
}

static int describe(void *handle, struct store_description *description)
{
	const struct session *session = handle;
	rpkv_store_stats stats;
	const int status = rpkv_stats(session->db, &stats, sizeof(stats));

	if (status != RPKV_OK)
		return status;
	description->medium = medium_name((enum rpkv_medium)stats.medium);
	description->survives = survival_name(stats.survives_power_loss);
	description->max_value = stats.max_value;
	description->cpu_ns = stats.connections > 0 ? stats.cpu_ns : 0;
	return RPKV_OK;
}

static int read_record(void *handle, const void *key, size_t key_len, const void **value,
                       size_t *value_len)
{
	const struct session *session = handle;

	return rpkv_get(session->db, key, key_len, value, value_len);
}

static int write_record(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len)
{
	const struct session *session = handle;

	if (session->append)
		return rpkv_append(session->db, key, key_len, value, value_len);
	return rpkv_put(session->db, key, key_len, value, value_len);
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	const struct session *session = handle;

	return rpkv_submit_get(session->db, key, key_len, callback, context);
}

static int submit_write(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	const struct session *session = handle;

	if (session->append)
		return rpkv_submit_append(session->db, key, key_len, value, value_len, callback,
		                          context);
	return rpkv_submit_put(session->db, key, key_len, value, value_len, callback, context);
}

static int poll_session(void *handle)
{
	const struct session *session = handle;

	return rpkv_poll(session->db, -1);
}

static int look(void *handle)
{
	return rpkv_poll(((struct session *)handle)->db, 0);
}

static int descriptor(void *handle)
{
	return rpkv_fd(((struct session *)handle)->db);
}

static int finish(void *handle)
{
	const struct session *session = handle;

	return session->append ? rpkv_sync(session->db) : RPKV_OK;
}

static void count_paths(void *handle, rpkv_handle_counters *counts)
{
	const struct session *session = handle;

	rpkv_counters(session->db, counts, sizeof(*counts));
}

const struct driver driver_rpkv = {
	.open = open_session,
	.close = close_session,
	.describe = describe,
	.read = read_record,
	.write = write_record,
	.submit_read = submit_read,
	.submit_write = submit_write,
	.poll = poll_session,
	.look = look,
	.descriptor = descriptor,
	.finish = finish,
	.count_paths = count_paths,
};
