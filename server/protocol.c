#include "server/protocol.h"

#include "kv/session/term.h"
#include "server/redis/redis.h"
#include "server/server.h"

static void open_native(struct connection *connection)
{
	connection->out = &connection->session.out;
}

static int execute_native(struct connection *connection)
{
	struct session *session = &connection->session;

	if (term_is_ending(session) && buffer_length(&session->out) == 0 &&
	    session->long_reply == NULL && term_leave(session) != RPKV_OK)
		return RPKV_IO;
	return session_execute(session, &connection->loop->queue, buffer_data(&connection->in),
	                       buffer_length(&connection->in), &connection->executed);
}

static int collect_native(struct connection *connection)
{
	connection->busy = connection->session.long_reply != NULL;
	return RPKV_OK;
}

static size_t native_request_bytes(const struct connection *connection)
{
	return buffer_length(&connection->in) < sizeof(struct frame)
	               ? sizeof(struct frame)
	               : frame_at(buffer_data(&connection->in)).length;
}

static struct redis *redis_of(struct connection *connection)
{
	return (struct redis *)connection->state;
}

static void open_redis(struct connection *connection)
{
	struct redis *redis = redis_of(connection);

	redis_open(redis, &connection->session, connection->loop->server->redis,
	           connection->endpoint->port);
	connection->out = &redis->out;
}

static int execute_redis(struct connection *connection)
{
	return redis_execute(redis_of(connection), &connection->loop->queue,
	                     buffer_data(&connection->in), buffer_length(&connection->in),
	                     &connection->executed);
}

static int collect_redis(struct connection *connection)
{
	struct redis *redis = redis_of(connection);
	const int status = redis_collect(redis, &connection->executed);

	connection->busy = redis_is_busy(redis);
	connection->closing = redis->mode.is_closing;
	return status;
}

static void trim_redis(struct connection *connection)
{
	redis_trim(redis_of(connection));
}

static void close_redis(struct connection *connection)
{
	redis_close(redis_of(connection));
}

static const struct redis *redis_in(const struct connection *connection)
{
	return (const struct redis *)connection->state;
}

static size_t redis_request_bytes(const struct connection *connection)
{
	const struct resp_reader *reader = &redis_in(connection)->reader;

	return reader->announced_bytes > buffer_length(&connection->in) ? reader->announced_bytes
	                                                                : reader->limit;
}

static size_t memory_of_redis(const struct connection *connection)
{
	return redis_memory_bytes(redis_in(connection), connection->in.capacity);
}

const struct protocol *protocol_of(enum scheme scheme)
{
	static const struct protocol native = {
		.request_copies = 1,
		.open = open_native,
		.execute = execute_native,
		.collect = collect_native,
		.request_bytes = native_request_bytes,
	};
	static const struct protocol redis = {
		.state_bytes = sizeof(struct redis),
		.admits_by_greeting = true,
		.answers_after_hang_up = true,
		.request_copies = 2,
		.open = open_redis,
		.execute = execute_redis,
		.collect = collect_redis,
		.request_bytes = redis_request_bytes,
		.memory_bytes = memory_of_redis,
		.trim = trim_redis,
		.close = close_redis,
	};

	return scheme == SCHEME_REDIS ? &redis : &native;
}
