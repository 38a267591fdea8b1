/* One client: its bytes in, its session, and its bytes out. */
#include <stdlib.h>

#include "server/server.h"
#include "transport/socket.h"

#define RECEIVE_BYTES (8 * KIB)
#define BUSY_RECEIVE_BYTES (64 * KIB)
#define GREETING_NS (10 * NS_PER_S)
#define STALL_NS (30 * NS_PER_S)
#define PROBE_NS (10 * NS_PER_S)
#define TRIM_NS NS_PER_S
#define IDLE_BUFFER_BYTES (12 * KIB)

int connection_open(struct loop *loop, struct entrance *entrance, struct link *link,
                    struct connection **connection)
{
	const bool speaks_redis = entrance->listener->address.scheme == SCHEME_REDIS;
	struct connection *opened =
		malloc(sizeof(*opened) + (speaks_redis ? sizeof(struct redis) : 0));

	if (opened == NULL) {
		link_close(link);
		return fail_memory();
	}
	*opened = (struct connection){
		.watched = WATCHED_CONNECTION,
		.loop = loop,
		.entrance = entrance,
		.link = link,
		.active_at_ns = clock_now_ns(),
	};

	const struct session_host host = entrance_host(opened);

	session_open(&opened->session, loop->server->store, &host);
	if (speaks_redis) {
		opened->redis = (struct redis *)(opened + 1);
		redis_open(opened->redis, &opened->session, loop->server->gate);
	}
	*connection = opened;
	return RPKV_OK;
}

void connection_close(struct connection *connection)
{
	/* The session first: closing its lease revokes access that was granted through the link. */
	session_close(&connection->session);
	link_close(connection->link);
	buffer_free(&connection->in);
	if (connection->redis != NULL)
		redis_trim(connection->redis);
	if (connection->admitted)
		atomic_fetch_sub(&connection->loop->server->connection_count, 1);
	else
		connection->loop->strangers--;
	free(connection);
}

/* A peer that merely leaves is not worth a line. */
static void drop(struct connection *connection, int status)
{
	if (status != RPKV_IO)
		server_log(connection->loop->server, "%s: dropped a client: %s",
		           connection->entrance->address, rpkv_errmsg());
	connection->failed = true;
}

/* Enough for the largest request; more is left with the peer. */
static bool input_is_full(const struct connection *connection)
{
	return buffer_length(&connection->in) >= connection->session.store->segment_bytes;
}

static int receive(struct connection *connection)
{
	struct buffer *in = &connection->in;
	size_t received = 0;

	if (input_is_full(connection))
		return RPKV_OK;

	uint8_t *room = buffer_reserve(in, connection->eager ? BUSY_RECEIVE_BYTES : RECEIVE_BYTES);

	if (room == NULL)
		return RPKV_IO;

	const size_t capacity = in->capacity - in->tail;
	const int status =
		connection->link->transport->receive(connection->link, room, capacity, &received);

	buffer_commit(in, received);
	connection->progressed |= received > 0;
	connection->eager = received == capacity;
	return status;
}

/* Only the admitted count against the limit, so that strangers cannot use it up. */
static int count_if_admitted(struct connection *connection)
{
	rpkv_server *server = connection->loop->server;

	if (connection->admitted || (connection->redis != NULL && !connection->session.greeted))
		return RPKV_OK;
	connection->admitted = true;
	connection->loop->strangers--;
	if (atomic_fetch_add(&server->connection_count, 1) >= server->options.max_connections)
		return fail(RPKV_BUSY, "there are %u connections already; raise --max-connections",
		            server->options.max_connections);
	return RPKV_OK;
}

static int execute(struct connection *connection)
{
	struct round *round = &connection->loop->round;
	const uint8_t *bytes = buffer_data(&connection->in);
	const size_t length = buffer_length(&connection->in);

	if (connection->redis == NULL)
		return session_execute(&connection->session, round, bytes, length,
		                       &connection->executed);

	const int status =
		redis_execute(connection->redis, round, bytes, length, &connection->executed);

	if (connection->redis->complaint != NULL)
		server_log(connection->loop->server, "%s: %s", connection->entrance->address,
		           connection->redis->complaint);
	connection->redis->complaint = NULL;
	connection->progressed |= connection->redis->executed > 0;
	return status;
}

void connection_take_input(struct connection *connection)
{
	int status = RPKV_OK;

	connection->progressed = false;
	if (connection->failed)
		return;
	if (!connection->established) {
		status = connection->link->transport->establish(connection->link);
		if (status == RPKV_AGAIN)
			return;
		connection->established = connection->progressed = status == RPKV_OK;
	}
	if (status == RPKV_OK)
		status = count_if_admitted(connection);
	if (status == RPKV_OK)
		status = receive(connection);
	/* A Redis client may shut its side and still wait for the answers. */
	connection->hung_up |= status == RPKV_IO && connection->redis != NULL;
	if (status == RPKV_OK || connection->hung_up)
		status = execute(connection);
	if (status == RPKV_OK)
		status = count_if_admitted(connection);
	if (status != RPKV_OK)
		drop(connection, status);
}

static struct buffer *output_of(struct connection *connection)
{
	return connection->redis != NULL ? &connection->redis->out : &connection->session.out;
}

static bool is_busy(const struct connection *connection)
{
	return connection->redis != NULL && redis_is_busy(connection->redis);
}

/* A link counts the end of its input as failure, but a half-closed socket still takes bytes. */
static int send_output(struct connection *connection, const struct buffer *out, size_t *sent)
{
	struct link *link = connection->link;

	return connection->hung_up
	               ? socket_send(link->watch[0].fd, buffer_data(out), buffer_length(out), sent)
	               : link->transport->send(link, buffer_data(out), buffer_length(out), sent);
}

void connection_give_output(struct connection *connection)
{
	struct buffer *out = output_of(connection);
	size_t sent = 0;

	if (connection->redis != NULL && redis_collect(connection->redis) != RPKV_OK)
		drop(connection, RPKV_IO);

	buffer_consume(&connection->in, connection->executed);
	connection->progressed |= connection->executed > 0;
	connection->executed = 0;
	if (buffer_length(out) > 0) {
		const int status = send_output(connection, out, &sent);

		if (status != RPKV_OK)
			drop(connection, status);
	}
	buffer_consume(out, sent);
	connection->progressed |= sent > 0;
	connection->blocked = buffer_length(out) > 0;
	if (connection->redis != NULL && !connection->blocked && !is_busy(connection) &&
	    (connection->redis->closing || (connection->hung_up && !connection->progressed)))
		connection->failed = true;
}

bool connection_cool(struct connection *connection)
{
	struct link *link = connection->link;

	/* Input that we will not take would wake the loop for ever, so it is reviewed instead. */
	if ((input_is_full(connection) || connection->hung_up) && connection->blocked) {
		link_unwatch(link);
		return true;
	}
	/* Requests that waited for the output to drain raise no event. */
	if (connection->progressed && (buffer_length(&connection->in) > 0 || is_busy(connection)))
		return false;
	if (link->epoll_fd < 0 &&
	    link_watch(link, connection->loop->epoll_fd, connection) != RPKV_OK) {
		drop(connection, RPKV_BUSY);
		return false;
	}
	return !link_arm(link, connection->blocked);
}

static bool trim(struct buffer *buffer, bool now)
{
	if (buffer->capacity <= IDLE_BUFFER_BYTES)
		return false;
	if (now)
		buffer_free(buffer);
	return !now;
}

/* A machine that dies sends no goodbye, and its lease would stay pinned. */
static bool probe_if_idle(struct connection *connection, uint64_t idle_ns, uint64_t now_ns)
{
	const struct transport *transport = connection->link->transport;

	if (transport->probe == NULL)
		return false;
	if (idle_ns > PROBE_NS && now_ns - connection->probed_at_ns > PROBE_NS) {
		connection->probed_at_ns = now_ns;
		transport->probe(connection->link);
	}
	return true;
}

bool connection_review(struct connection *connection, uint64_t now_ns)
{
	const uint64_t idle_ns = now_ns - min_u64(connection->active_at_ns, now_ns);

	if (!connection->session.greeted) {
		if (idle_ns > GREETING_NS)
			drop(connection, fail(RPKV_TIMEOUT, "it did not finish its greeting"));
		return true;
	}
	if (connection->blocked || buffer_length(&connection->in) > 0) {
		if (idle_ns > STALL_NS)
			drop(connection,
			     fail(RPKV_TIMEOUT, connection->blocked
			                                ? "it does not read its replies"
			                                : "it stopped in the middle of a request"));
		return true;
	}

	const bool probes = probe_if_idle(connection, idle_ns, now_ns);
	const bool large_input = trim(&connection->in, idle_ns > TRIM_NS);
	const bool trims_later = connection->redis != NULL && idle_ns <= TRIM_NS;

	if (connection->redis != NULL && !trims_later && !is_busy(connection))
		redis_trim(connection->redis);
	return trim(&connection->session.out, idle_ns > TRIM_NS) || large_input || probes ||
	       trims_later;
}
