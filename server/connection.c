/* One client: its bytes in, its session, and its bytes out. */
#include <stdlib.h>

#include "kv/session/clients.h"
#include "kv/session/term.h"
#include "server/redis/redis.h"
#include "server/server.h"

#define LARGEST_RECEIVE (2 * MIB)
#define GREETING_NS (10 * NS_PER_S)
#define STALL_NS (30 * NS_PER_S)
#define KEEPALIVE_NS (10 * NS_PER_S)
/* A busy client answers a recall within a round trip. An idle one is disconnected, unharmed. */
#define RECALL_NS (100 * NS_PER_MS)
/* For one that is to go, to read why. */
#define FAREWELL_NS NS_PER_S

int connection_open(struct loop *loop, struct endpoint *endpoint, struct link *link,
                    struct connection **connection)
{
	struct connection *opened = malloc(sizeof(*opened) + endpoint->protocol->state_bytes);

	if (opened == NULL) {
		link_close(link);
		return fail_memory();
	}
	*opened = (struct connection){
		.watched = WATCHED_CONNECTION,
		.loop = loop,
		.endpoint = endpoint,
		.link = {.severable = endpoint->kept_segments != NULL, .link = link},
		.active_at_ns = clock_now_ns(),
	};

	const struct session_host host = endpoint_host(opened);

	session_open(&opened->session, loop->server->store, &host);
	endpoint->protocol->open(opened);
	*connection = opened;
	return RPKV_OK;
}

void connection_close(struct connection *connection)
{
	/* The link first: until it is closed, its client can still write into its leases. */
	shared_link_sever(&connection->link);
	session_close(&connection->session);
	if (connection->has_leased)
		registrar_forget(&connection->loop->server->registrar, connection);
	buffer_free(&connection->in);
	if (connection->endpoint->protocol->close != NULL)
		connection->endpoint->protocol->close(connection);
	memory_forget(connection);
	if (connection->admitted) {
		atomic_fetch_sub(&connection->loop->server->connection_count, 1);
		atomic_fetch_sub(&connection->endpoint->counts.open, 1);
	} else {
		connection->loop->unauthenticated--;
	}
	free(connection);
}

void connection_drop(struct connection *connection, int status)
{
	/* A peer that merely leaves is not worth a line. */
	if (status != RPKV_IO && !connection->failed)
		server_log_refusal(connection->loop->server, connection->endpoint,
		                   connection->session.card.peer, "dropped", status);
	connection->failed = true;
}

static int receive(struct connection *connection)
{
	struct buffer *in = &connection->in;
	size_t received = 0;
	int status = memory_make_input_room(connection);

	connection->declines_input = status == RPKV_AGAIN;
	if (status != RPKV_OK)
		return connection->declines_input ? RPKV_OK : status;

	const size_t capacity = min_u64(in->capacity - in->tail, LARGEST_RECEIVE);
	struct link *link = shared_link_borrow(&connection->link);

	status = link->transport->receive(link, in->memory + in->tail, capacity, &received);
	shared_link_give_back(&connection->link);
	buffer_commit(in, received);
	counter_add(&connection->session.card.bytes_in, (int64_t)received);
	connection->progressed |= received > 0;
	connection->eager = received == capacity;
	return status;
}

static void begin_farewell(struct connection *connection)
{
	connection->closes_at_ns = clock_now_ns() + FAREWELL_NS;
	loop_review_by(connection->loop, connection->closes_at_ns);
}

/*
 * A link that is closed loses what its NIC has yet to deliver. So a client whose range was refused
 * goes as a dismissed one does: it is ignored until it has read why, and closes the link itself.
 */
static void end_after_failure(struct connection *connection, int status)
{
	struct session *session = &connection->session;

	if (!session->was_refused) {
		connection_drop(connection, status);
		return;
	}
	/* An errand's message has stayed with the thread that ran it. */
	if (session->failure != RPKV_OK)
		status = fail(RPKV_INVALID, "it named a range that holds a bad record");
	server_log_refusal(connection->loop->server, connection->endpoint, session->card.peer,
	                   "dropped", status);
	session->was_refused = false;
	session->failure = RPKV_OK;
	begin_farewell(connection);
}

/* RPKV_AGAIN: it is being told so, and nothing of it may run. */
static int turn_away(struct connection *connection)
{
	rpkv_server *server = connection->loop->server;

	error_set("there are %u connections already; raise --max-connections",
	          server->options.max_connections);
	if (connection->closes_at_ns == 0) {
		begin_farewell(connection);
		atomic_fetch_add(&server->redis->counts.rejections, 1);
		server_report_refusal(connection, RPKV_BUSY);
	}
	return connection->endpoint->protocol->turn_away(connection) == RPKV_OK ? RPKV_AGAIN
	                                                                        : RPKV_IO;
}

static void heed_dismissal(struct connection *connection)
{
	const char *reason = load_relaxed(&connection->session.card.dismissal);

	if (reason == NULL)
		return;
	if (connection->closes_at_ns == 0) {
		begin_farewell(connection);
		server_log(connection->loop->server, "%s: dismissed a client: %s (from %s)",
		           connection->endpoint->address, reason, connection->session.card.peer);
	}
	connection->endpoint->protocol->send_away(connection);
}

/* In this order, a reload either finds the session's secret or has ended before it is checked. */
static void note_admission(struct connection *connection, struct admission admission)
{
	client_admit(&connection->session, admission.secret_id, admission.reads_only);
	if (!gate_still_admits(connection->loop->server->gate, admission))
		atomic_store(&connection->session.card.dismissal, SECRET_IS_WITHDRAWN);
}

/* Only the admitted count against the limit, so that unauthenticated callers cannot use it up. */
static int count_if_admitted(struct connection *connection)
{
	rpkv_server *server = connection->loop->server;
	struct endpoint *endpoint = connection->endpoint;

	if (connection->admitted ||
	    (endpoint->protocol->admits_by_greeting && !connection->session.greeted))
		return RPKV_OK;
	if (connection->closes_at_ns != 0)
		return turn_away(connection);
	if (atomic_fetch_add(&server->connection_count, 1) >= server->options.max_connections) {
		atomic_fetch_sub(&server->connection_count, 1);
		return turn_away(connection);
	}
	connection->admitted = true;
	connection->loop->unauthenticated--;
	atomic_fetch_add(&endpoint->counts.open, 1);
	atomic_fetch_add(&endpoint->counts.admitted, 1);
	return RPKV_OK;
}

/* Only after its input has been read, so that a server that was itself held up blames no client. */
static int enforce_recall(struct connection *connection)
{
	struct loop *loop = connection->loop;

	if (!session_is_recalled(&connection->session)) {
		connection->recall_due_ns = 0;
		return RPKV_OK;
	}
	if (connection->recall_due_ns == 0)
		connection->recall_due_ns = clock_now_ns() + RECALL_NS;
	loop_review_by(loop, connection->recall_due_ns);
	if (clock_now_ns() < connection->recall_due_ns)
		return RPKV_OK;
	server_log(loop->server,
	           "%s: disconnected an idle client to take its lease back; it will connect again "
	           "when it needs to (from %s)",
	           connection->endpoint->address, connection->session.card.peer);
	return RPKV_IO;
}

void connection_take_input(struct connection *connection)
{
	const struct protocol *protocol = connection->endpoint->protocol;
	int status = RPKV_OK;

	connection->progressed = connection->starved = false;
	if (connection->failed)
		return;
	if (!connection->established) {
		struct link *link = shared_link_borrow(&connection->link);

		status = link->transport->establish(link);

		const struct admission admission = link->admission;

		shared_link_give_back(&connection->link);
		if (status == RPKV_AGAIN) {
			connection->failed =
				load_relaxed(&connection->session.card.dismissal) != NULL;
			return;
		}
		connection->established = connection->progressed = status == RPKV_OK;
		if (status == RPKV_OK &&
		    (!protocol->admits_by_greeting || connection->session.greeted))
			note_admission(connection, admission);
	}
	if (status == RPKV_OK)
		status = receive(connection);
	connection->hung_up |=
		status == RPKV_IO && connection->established && protocol->answers_after_hang_up;
	if (status == RPKV_OK || (connection->hung_up && status == RPKV_IO))
		status = count_if_admitted(connection);
	if (status == RPKV_OK) {
		heed_dismissal(connection);
		status = protocol->execute(connection);
	}
	if (status == RPKV_OK)
		status = count_if_admitted(connection);
	if (status == RPKV_OK)
		status = enforce_recall(connection);
	if (status != RPKV_OK && status != RPKV_AGAIN)
		end_after_failure(connection, status);
	if (connection->session.stall == STALL_MEMORY)
		memory_await(connection);
	memory_count(connection);
}

static bool may_send(struct connection *connection)
{
	const enum answering answering = term_answering(&connection->session);

	connection->withheld = answering == ANSWER_LATER;
	/* The client then takes its writes for unknown, and asks the new primary for the rest. */
	if (answering == ANSWER_NEVER)
		connection_drop(connection, RPKV_IO);
	return answering == ANSWER_NOW;
}

/* A client that we send away may be writing still, and a reset would cost it its last replies. */
static bool lingers(struct connection *connection)
{
	const struct transport *transport = connection->endpoint->listener->transport;

	if (connection->closes_at_ns == 0 || connection->hung_up || transport->end_output == NULL)
		return false;
	buffer_clear(&connection->in);
	if (!connection->has_ended_output) {
		transport->end_output(shared_link_borrow(&connection->link));
		shared_link_give_back(&connection->link);
	}
	connection->has_ended_output = true;
	return true;
}

void connection_give_output(struct connection *connection)
{
	const struct protocol *protocol = connection->endpoint->protocol;
	struct session *session = &connection->session;
	struct buffer *out = connection->out;
	size_t sent = 0;

	if (session->failure != RPKV_OK)
		end_after_failure(connection, RPKV_IO);
	if (session->failure == RPKV_OK && protocol->collect(connection) != RPKV_OK)
		connection_drop(connection, RPKV_IO);

	const bool advanced = connection->executed > 0 || session->worked;

	connection->peak_bytes = max_u64(connection->peak_bytes,
	                                 buffer_length(&connection->in) + buffer_length(out));
	buffer_consume(&connection->in, connection->executed);
	connection->progressed |= advanced;
	connection->executed = 0;
	session->worked = false;
	if (buffer_length(out) > 0 && (session->sender.term == 0 || may_send(connection))) {
		struct link *link = shared_link_borrow(&connection->link);
		const int status =
			link->transport->send(link, buffer_data(out), buffer_length(out), &sent);

		shared_link_give_back(&connection->link);
		if (status != RPKV_OK)
			connection_drop(connection, status);
	}
	buffer_consume(out, sent);
	counter_add(&connection->session.card.bytes_out, (int64_t)sent);
	connection->progressed |= sent > 0;
	connection->blocked = buffer_length(out) > 0 && !connection->withheld;
	/* Now that it is owed nothing it can be sent on, which takes another turn. */
	if (sent > 0 && term_is_ending(session))
		connection->busy = true;
	if (buffer_length(out) == 0 && !connection->busy &&
	    (connection->closing ? !lingers(connection)
	                         : connection->hung_up && !connection->progressed))
		connection->failed = true;
	connection->lacks_input = buffer_length(&connection->in) > 0 && !advanced && sent == 0 &&
	                          buffer_length(out) == 0 && !connection->busy &&
	                          session->stall == STALL_NONE;
	memory_end_turn(connection);
}

void connection_unwatch(struct connection *connection)
{
	link_unwatch(shared_link_borrow(&connection->link));
	shared_link_give_back(&connection->link);
	connection->in_epoll_set = false;
}

void connection_woken(struct connection *connection)
{
	struct link *link = shared_link_borrow(&connection->link);

	link->transport->woken(link);
	shared_link_give_back(&connection->link);
}

static bool cool(struct connection *connection, struct link *link)
{
	/* No event comes for requests that waited for the output, or for a past TLS goodbye. */
	if (connection->progressed &&
	    (buffer_length(&connection->in) > 0 || connection->busy || connection->hung_up))
		return false;
	/* Input that we will not take would wake the loop for ever, so it is reviewed instead. */
	if (connection->declines_input || connection->starved ||
	    (connection->hung_up && connection->blocked)) {
		link_unwatch(link);
		return true;
	}
	if (link->epoll_fd < 0 &&
	    link_watch(link, connection->loop->epoll_fd, connection) != RPKV_OK) {
		connection_drop(connection, RPKV_BUSY);
		return false;
	}
	return !link_arm(link, connection->blocked);
}

bool connection_cool(struct connection *connection)
{
	struct link *link = shared_link_borrow(&connection->link);
	const bool cooled = cool(connection, link);

	connection->in_epoll_set = link->epoll_fd >= 0;
	shared_link_give_back(&connection->link);
	return cooled;
}

/* A machine that dies sends no goodbye, and its lease would stay pinned. */
static bool keep_alive_if_idle(struct connection *connection, uint64_t idle_ns, uint64_t now_ns)
{
	if (connection->endpoint->listener->transport->keepalive == NULL)
		return false;
	if (idle_ns > KEEPALIVE_NS && now_ns - connection->keepalive_at_ns > KEEPALIVE_NS) {
		struct link *link = shared_link_borrow(&connection->link);

		connection->keepalive_at_ns = now_ns;
		link->transport->keepalive(link);
		shared_link_give_back(&connection->link);
	}
	return true;
}

bool connection_review(struct connection *connection, uint64_t now_ns)
{
	const uint64_t idle_ns = now_ns - min_u64(connection->active_at_ns, now_ns);
	const bool holds_memory = memory_review(connection, now_ns);

	if (connection->closes_at_ns != 0) {
		if (now_ns >= connection->closes_at_ns)
			connection_drop(connection, RPKV_IO);
		else
			loop_review_by(connection->loop, connection->closes_at_ns);
		return true;
	}
	if (!connection->established || !connection->session.greeted) {
		if (idle_ns > GREETING_NS)
			connection_drop(connection,
			                fail(RPKV_TIMEOUT, "it did not finish its greeting"));
		return true;
	}
	if ((connection->starved && !connection->blocked) || connection->withheld) {
		connection->active_at_ns = now_ns;
		return true;
	}
	if (connection->blocked || buffer_length(&connection->in) > 0) {
		if (idle_ns > STALL_NS)
			connection_drop(connection,
			                fail(RPKV_TIMEOUT,
			                     connection->blocked
			                             ? "it does not read its replies"
			                             : "it stopped in the middle of a request"));
		return true;
	}
	return keep_alive_if_idle(connection, idle_ns, now_ns) || holds_memory;
}
