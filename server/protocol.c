#include "server/protocol.h"

#include "kv/session/clients.h"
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

/* A handle that is told closes the link itself, and so loses no reply to a reset. */
static void send_native_away(struct connection *connection)
{
	connection->closing |= !client_send_away(&connection->session);
}

/* Its first request is a greeting, or a member's in place of one. */
static int turn_native_away(struct connection *connection)
{
	struct session *session = &connection->session;

	if (session->was_sent_on || buffer_length(&connection->in) < sizeof(struct frame))
		return RPKV_OK;
	session->was_sent_on = true;

	const enum frame_type type = frame_at(buffer_data(&connection->in)).type;

	/* A member is to try again, and not to take this one for unfit. */
	return frame_append_failure(&session->out, type, type == FRAME_HELLO ? RPKV_BUSY : RPKV_IO);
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

static void send_redis_away(struct connection *connection)
{
	redis_of(connection)->mode.is_closing = true;
}

/* In place of the answer to AUTH too. */
static int turn_redis_away(struct connection *connection)
{
	struct redis *redis = redis_of(connection);
	struct reply reply = redis_reply(redis);

	if (redis->mode.is_closing)
		return RPKV_OK;
	redis->mode.is_closing = true;
	buffer_truncate(&redis->out, redis->admitted_at);
	resp_error(&reply, "ERR max number of clients reached: %s", rpkv_errmsg());
	return resp_is_sound(&reply) ? RPKV_OK : RPKV_IO;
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
		.send_away = send_native_away,
		.turn_away = turn_native_away,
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
		.send_away = send_redis_away,
		.turn_away = turn_redis_away,
		.request_bytes = redis_request_bytes,
		.memory_bytes = memory_of_redis,
		.trim = trim_redis,
		.close = close_redis,
	};

	return scheme_is_redis(scheme) ? &redis : &native;
}
