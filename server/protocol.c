#include "server/protocol.h"

#include "server/redis/redis.h"
#include "server/server.h"

static void open_native(struct connection *connection)
{
	connection->out = &connection->session.out;
}

static int execute_native(struct connection *connection)
{
	return session_execute(&connection->session, &connection->loop->queue,
	                       buffer_data(&connection->in), buffer_length(&connection->in),
	                       &connection->executed);
}

static struct redis *redis_of(struct connection *connection)
{
	return (struct redis *)connection->state;
}

static void open_redis(struct connection *connection)
{
	struct redis *redis = redis_of(connection);

	redis_open(redis, &connection->session, connection->loop->server->gate);
	connection->out = &redis->out;
}

static int execute_redis(struct connection *connection)
{
	struct redis *redis = redis_of(connection);
	const int status =
		redis_execute(redis, &connection->loop->queue, buffer_data(&connection->in),
	                      buffer_length(&connection->in), &connection->executed);

	connection->progressed |= redis->executed > 0;
	return status;
}

static int collect_redis(struct connection *connection)
{
	struct redis *redis = redis_of(connection);
	const int status = redis_collect(redis);

	connection->busy = redis_is_busy(redis);
	connection->closing = redis->closing;
	return status;
}

static void trim_redis(struct connection *connection)
{
	redis_trim(redis_of(connection));
}

const struct protocol *protocol_of(enum scheme scheme)
{
	static const struct protocol native = {.open = open_native, .execute = execute_native};
	static const struct protocol redis = {
		.state_bytes = sizeof(struct redis),
		.admits_by_greeting = true,
		.answers_after_hang_up = true,
		.open = open_redis,
		.execute = execute_redis,
		.collect = collect_redis,
		.trim = trim_redis,
	};

	return scheme == SCHEME_REDIS ? &redis : &native;
}
