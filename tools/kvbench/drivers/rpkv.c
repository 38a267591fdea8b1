/* librpkv, embedded or remote. */
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/store.h"
#include "tools/kvbench/driver.h"

struct session {
	rpkv *db;
	bool append;
	/* Under --own-buffers, gets take these in turn, since callbacks come in that order too. */
	char *buffers;
	size_t buffer_bytes;
	uint32_t buffer_count;
	uint32_t next_buffer;
};

static int register_memory(void *handle, void *memory, size_t length)
{
	const struct session *session = handle;
	const int status = rpkv_register(session->db, memory, length);

	return status == RPKV_OK ? status
	                         : fail(status, "%s; or leave out --own-buffers", rpkv_errmsg());
}

static int open_buffers(struct session *session, const struct store_settings *settings)
{
	session->buffer_bytes = align_up(max_u64(settings->record_bytes, 1), CACHE_LINE);
	session->buffer_count = settings->depth;

	const size_t length = session->buffer_count * session->buffer_bytes;

	session->buffers = aligned_alloc(CACHE_LINE, length);
	return session->buffers == NULL ? fail_memory()
	                                : register_memory(session, session->buffers, length);
}

static char *next_buffer(const struct session *session)
{
	return session->buffers + session->next_buffer * session->buffer_bytes;
}

static void close_session(void *handle)
{
	struct session *session = handle;

	rpkv_close(session->db);
	free(session->buffers);
	free(session);
}

static int open_session(const struct store_settings *settings, bool create, void **handle)
{
	struct session *session = calloc(1, sizeof(*session));
	rpkv_options options = settings->options;

	if (session == NULL)
		return fail_memory();
	session->append = settings->append;
	if (settings->depth > 1)
		options.queue_depth = settings->depth;

	int status = create ? store_open_or_create(settings->address, &options, &session->db)
	                    : rpkv_open(settings->address, &options, &session->db);

	if (status == RPKV_OK && settings->own_buffers)
		status = open_buffers(session, settings);
	if (status == RPKV_OK)
		*handle = session;
	else
		close_session(session);
	return status;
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

	if (session->buffers == NULL)
		return rpkv_get(session->db, key, key_len, value, value_len);
	*value = next_buffer(session);
	return rpkv_get_into(session->db, key, key_len, next_buffer(session), session->buffer_bytes,
	                     value_len);
}

static int write_record(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len)
{
	const struct session *session = handle;

	if (session->buffers != NULL)
		return (session->append ? rpkv_append_from : rpkv_put_from)(
			session->db, key, key_len, value, value_len);
	return (session->append ? rpkv_append : rpkv_put)(session->db, key, key_len, value,
	                                                  value_len);
}

/* The cursor's items are copies already. */
static int scan(void *handle, const void *key, size_t key_len, uint64_t count)
{
	const rpkv_range range = {.from = key, .from_len = key_len, .limit = count};
	rpkv_cursor *cursor = NULL;
	rpkv_item item;
	int status = rpkv_cursor_open_range(((struct session *)handle)->db, &range, 0, &cursor);

	while (status == RPKV_OK)
		status = rpkv_cursor_next(cursor, &item);
	rpkv_cursor_close(cursor);
	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	struct session *session = handle;

	if (session->buffers == NULL)
		return rpkv_submit_get(session->db, key, key_len, callback, context);

	const int status = rpkv_submit_get_into(session->db, key, key_len, next_buffer(session),
	                                        session->buffer_bytes, callback, context);

	if (status == RPKV_OK)
		session->next_buffer = (session->next_buffer + 1) % session->buffer_count;
	return status;
}

static int submit_write(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	const struct session *session = handle;

	if (session->buffers != NULL)
		return (session->append ? rpkv_submit_append_from : rpkv_submit_put_from)(
			session->db, key, key_len, value, value_len, callback, context);
	return (session->append ? rpkv_submit_append : rpkv_submit_put)(
		session->db, key, key_len, value, value_len, callback, context);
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
	.register_values = register_memory,
	.read = read_record,
	.write = write_record,
	.scan = scan,
	.submit_read = submit_read,
	.submit_write = submit_write,
	.poll = poll_session,
	.look = look,
	.descriptor = descriptor,
	.finish = finish,
	.count_paths = count_paths,
};
