/*
 * redis://HOST:PORT or redis:///SOCKET, by hiredis. All pending commands leave in one write.
 * At redis-wait://HOST:PORT, a blocking write also waits for one replica.
 */
#include <errno.h>
#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "tools/bench/peers/peers.h"

struct pending {
	rpkv_callback *callback;
	void *context;
};

struct client {
	redisContext *redis;
	redisReply *reply; /* the last */
	uint64_t submitted;
	uint64_t answered;
	uint32_t depth;
	bool awaits_replica;
	struct pending pending[];
};

static int fail_connection(const struct client *client)
{
	return fail(RPKV_IO, "Redis: %s; check that it runs there", client->redis->errstr);
}

static redisContext *dial(const char *place)
{
	const char *colon = strrchr(place, ':');
	char host[256] = {0};

	if (place[0] == '/' || colon == NULL)
		return redisConnectUnix(place);
	memcpy(host, place, min_u64((size_t)(colon - place), sizeof(host) - 1));
	return redisConnect(host, (int)strtol(colon + 1, NULL, 10));
}

static void close_client(void *handle)
{
	struct client *client = handle;

	freeReplyObject(client->reply);
	redisFree(client->redis);
	free(client);
}

static int open_client(const struct store_settings *settings, bool create, void **handle)
{
	struct client *client =
		calloc(1, sizeof(*client) + settings->depth * sizeof(struct pending));

	(void)create;
	if (client == NULL)
		return fail_memory();
	client->depth = settings->depth;
	client->awaits_replica = settings->address[strlen("redis")] == '-';
	client->redis = dial(strstr(settings->address, "://") + strlen("://"));
	if (client->redis == NULL || client->redis->err != 0) {
		const int status = client->redis == NULL ? fail_memory() : fail_connection(client);

		close_client(client);
		return status;
	}
	*handle = client;
	return RPKV_OK;
}

static int queue_command(struct client *client, const char *name, const void *key, size_t key_len,
                         const void *value, size_t value_len)
{
	const char *words[] = {name, key, value};
	const size_t lengths[] = {strlen(name), key_len, value_len};

	if (redisAppendCommandArgv(client->redis, value != NULL ? 3 : 2, words, lengths) !=
	    REDIS_OK)
		return fail_connection(client);
	return RPKV_OK;
}

static rpkv_result keep_reply(struct client *client, redisReply *reply)
{
	freeReplyObject(client->reply);
	client->reply = reply;
	if (reply->type == REDIS_REPLY_ERROR)
		return (rpkv_result){.status = fail(RPKV_IO, "Redis: %s", reply->str)};
	if (reply->type == REDIS_REPLY_NIL)
		return (rpkv_result){.status = fail(RPKV_NOT_FOUND, "Redis lacks the key")};
	return (rpkv_result){.value = reply->str, .value_len = reply->len};
}

static rpkv_result call(struct client *client, const char *name, const void *key, size_t key_len,
                        const void *value, size_t value_len)
{
	void *reply = NULL;

	if (queue_command(client, name, key, key_len, value, value_len) != RPKV_OK ||
	    redisGetReply(client->redis, &reply) != REDIS_OK)
		return (rpkv_result){.status = fail_connection(client)};
	return keep_reply(client, reply);
}

static double seconds_in(const char *info, const char *field)
{
	const char *line = strstr(info, field);

	return line == NULL ? 0 : strtod(line + strlen(field), NULL);
}

static int describe(void *handle, struct store_description *description)
{
	const rpkv_result info = call(handle, "INFO", "cpu", 3, NULL, 0);

	*description = (struct store_description){"as-configured", "as-configured",
	                                          RPKV_LARGEST_MAX_VALUE, 0};
	if (info.status == RPKV_OK && info.value != NULL)
		description->cpu_ns = (uint64_t)((seconds_in(info.value, "used_cpu_sys:") +
		                                  seconds_in(info.value, "used_cpu_user:")) *
		                                 (double)NS_PER_S);
	return info.status;
}

static int read_record(void *handle, const void *key, size_t key_len, const void **value,
                       size_t *value_len)
{
	const rpkv_result result = call(handle, "GET", key, key_len, NULL, 0);

	*value = result.value;
	*value_len = result.value_len;
	return result.status;
}

static int write_record(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len)
{
	struct client *client = handle;
	void *reply = NULL;

	if (!client->awaits_replica)
		return call(client, "SET", key, key_len, value, value_len).status;

	/* Both leave together, so the first reply is the write's. */
	int status = queue_command(client, "SET", key, key_len, value, value_len);

	if (status == RPKV_OK)
		status = call(client, "WAIT", "1", 1, "0", 1).status;
	if (status != RPKV_OK)
		return status;
	return redisGetReply(client->redis, &reply) == REDIS_OK ? keep_reply(client, reply).status
	                                                        : fail_connection(client);
}

static int submit_write(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	struct client *client = handle;

	if (client->submitted - client->answered == client->depth)
		return RPKV_AGAIN;

	const int status = queue_command(client, value != NULL ? "SET" : "GET", key, key_len, value,
	                                 value_len);

	if (status == RPKV_OK)
		client->pending[client->submitted++ % client->depth] =
			(struct pending){callback, context};
	return status;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	return submit_write(handle, key, key_len, NULL, 0, callback, context);
}

/* Runs the callbacks of `reply`, which may be NULL, and of all that have come behind it. */
static int deliver(struct client *client, void *reply)
{
	for (;; reply = NULL) {
		if (reply == NULL && redisGetReplyFromReader(client->redis, &reply) != REDIS_OK)
			return fail_connection(client);
		if (reply == NULL)
			return RPKV_OK;

		const struct pending pending = client->pending[client->answered++ % client->depth];
		const rpkv_result result = keep_reply(client, reply);

		pending.callback(pending.context, &result);
	}
}

static int poll_client(void *handle)
{
	struct client *client = handle;
	void *reply = NULL;

	return redisGetReply(client->redis, &reply) == REDIS_OK ? deliver(client, reply)
	                                                        : fail_connection(client);
}

static int look(void *handle)
{
	struct client *client = handle;
	char bytes[16 * KIB];

	for (int done = 0; !done;)
		if (redisBufferWrite(client->redis, &done) != REDIS_OK)
			return fail_connection(client);

	const ssize_t count = recv(client->redis->fd, bytes, sizeof(bytes), MSG_DONTWAIT);

	if (count < 0 && errno == EAGAIN)
		return RPKV_OK;
	if (count <= 0 || redisReaderFeed(client->redis->reader, bytes, (size_t)count) != REDIS_OK)
		return fail(RPKV_IO, "Redis closed the connection; see its log");
	return deliver(client, NULL);
}

static int descriptor(void *handle)
{
	return ((struct client *)handle)->redis->fd;
}

const struct driver driver_redis = {
	.open = open_client,
	.close = close_client,
	.describe = describe,
	.read = read_record,
	.write = write_record,
	.submit_read = submit_read,
	.submit_write = submit_write,
	.poll = poll_client,
	.look = look,
	.descriptor = descriptor,
	.finish = driver_finish_nothing,
	.count_paths = driver_count_no_paths,
};
