/* The remote backend's link: connecting, moving frames, waiting, and deadlines. */
#include "client/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/queue.h"
#include "kv/base/clock.h"

#define RECEIVE_BYTES (64 * KIB)
#define LOOK_EVERY_NS NS_PER_MS
#define FIRST_RETRY_NS (2 * NS_PER_MS)
#define LONGEST_RETRY_NS (200 * NS_PER_MS)

static void close_link(rpkv *db)
{
	struct remote *remote = db->state;

	route_drop_window(remote);
	direct_detach(&remote->direct);
	remote->view_refused = false;
	link_close(remote->link);
	remote->link = NULL;
	remote->state = LINK_DOWN;
	remote->work_requests_before = db->counters.work_requests;
	buffer_clear(&remote->outgoing);
	buffer_clear(&remote->incoming);
}

/* RPKV_IO is worth another try. Anything else fails what is pending. */
static void lose_link(rpkv *db, int status, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool was_ready = remote->state == LINK_READY;

	if (remote->state == LINK_GREETING && status == RPKV_IO)
		error_set("it hung up after admission (%s); see its log, for it may be at "
		          "--max-connections",
		          rpkv_errmsg());
	snprintf(remote->obstacle, sizeof(remote->obstacle), "%s", rpkv_errmsg());
	close_link(db);
	if (was_ready)
		error_set("lost the connection to %s (%s)", remote->name, remote->obstacle);
	else
		error_set("%s: %s", remote->name, remote->obstacle);
	fate_after_loss(db);
	if (status != RPKV_IO && !was_ready)
		fate_give_up(db, status, NEVER);
	remote->retry_at_ns =
		now_ns + (remote->attempts == 0
	                          ? 0
	                          : min_u64(FIRST_RETRY_NS << min_u64(remote->attempts, 8),
	                                    LONGEST_RETRY_NS));
	remote->progressed = true;
}

static int connect_step(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	int status = RPKV_OK;

	if (remote->state == LINK_DOWN) {
		if (db->finished == db->tail || now_ns < remote->retry_at_ns)
			return RPKV_OK;
		status = remote->transport->connect(&remote->address, &remote->secret,
		                                    remote->attempts++, &remote->link);
		if (status != RPKV_OK)
			return status;
		remote->state = LINK_CONNECTING;
		remote->connected_at_ns = now_ns;
		remote->bytes_sent = remote->completed_ticket = 0;
	}
	remote->transport->woken(remote->link);
	status = remote->transport->establish(remote->link);
	if (status != RPKV_OK)
		return status == RPKV_AGAIN ? RPKV_OK : status;
	remote->state = LINK_GREETING;
	return handle_greet(db,
	                    (struct hello){.handle_id = remote->handle_id,
	                                   .connection = ++remote->connections,
	                                   .lease_nonce = remote->lease.nonce},
	                    &remote->outgoing);
}

static int take_welcome(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	const bool is_first = db->store.protocol == 0;
	const int status = handle_welcome(db, frame);

	if (status != RPKV_OK)
		return status;
	db->counters.reconnects += !is_first;
	remote->state = LINK_READY;
	remote->obstacle[0] = '\0';
	fate_after_lease(db,
	                 (struct lease_notice){db->store.lease_end,
	                                       (db->store.flags & WELCOME_LEASE_END_KNOWN) != 0});
	return RPKV_OK;
}

static void count_path(rpkv *db, const struct op *op)
{
	if (op->kind == OP_GET)
		db->counters.served_gets++;
	else if (op->route == ROUTE_LEASE)
		*(op->flushed ? &db->counters.apm_puts : &db->counters.gpspm_writes) += 1;
	else if (op_is_write(op))
		db->counters.gpspm_messages++;
}

static int take_reply(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	const struct frame reply = frame_at(frame);
	const struct op *op = op_at(db, db->finished);

	if (db->finished >= remote->announced || reply.type != frame_at(op_request(db, op)).type)
		return fail(RPKV_IO, "the server sent a reply that nothing asked for");

	const int status = buffer_append(&remote->results, frame, reply.length);

	if (status != RPKV_OK)
		return status;
	count_path(db, op);
	remote->appends_unpublished = false;
	handle_answer(db, reply);
	fate_collect(db);
	remote->attempts = 0;
	return RPKV_OK;
}

static int take_frame(rpkv *db, const uint8_t *frame, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const uint8_t type = frame_at(frame).type;
	struct lease_notice notice;

	if (remote->state == LINK_GREETING)
		return take_welcome(db, frame);
	if (type == FRAME_VIEW)
		return reads_take_view(db, frame);
	if (type == FRAME_LEASE)
		return route_take_lease(db, frame, now_ns);
	if (type != FRAME_LEASE_ENDED || !frame_payload(frame, &notice, sizeof(notice)))
		return take_reply(db, frame);
	fate_after_lease(db, notice);
	return frame_append(&remote->outgoing, FRAME_RESUME, NULL, 0);
}

static int receive_frames(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct buffer *incoming = &remote->incoming;
	uint8_t *room = buffer_reserve(incoming, RECEIVE_BYTES);
	size_t received = 0;

	if (room == NULL)
		return RPKV_IO;

	int status = remote->transport->receive(remote->link, room,
	                                        incoming->capacity - incoming->tail, &received);

	buffer_commit(incoming, received);
	remote->progressed |= received > 0;
	while (status == RPKV_OK && buffer_length(incoming) >= sizeof(struct frame)) {
		const struct frame frame = frame_at(buffer_data(incoming));

		if (frame.length < sizeof(frame) || frame.length % 8 != 0 ||
		    frame.length > LARGEST_REPLY)
			return fail(RPKV_IO, "the server sent a malformed frame");
		if (frame.length > buffer_length(incoming))
			break;
		status = take_frame(db, buffer_data(incoming), now_ns);
		buffer_consume(incoming, frame.length);
	}
	return status;
}

static int send_outgoing(struct remote *remote)
{
	const size_t length = buffer_length(&remote->outgoing);
	size_t sent = 0;

	if (length == 0)
		return RPKV_OK;

	const int status = remote->transport->send(remote->link, buffer_data(&remote->outgoing),
	                                           length, &sent);

	buffer_consume(&remote->outgoing, sent);
	remote->bytes_sent += sent;
	remote->progressed |= sent > 0;
	remote->blocked |= sent < length;
	return status;
}

static int exchange(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool awaits_reply = remote->state == LINK_GREETING || remote->asking ||
	                          db->finished < remote->announced;
	/* Before writing after a pause, so that a server that has left costs no write's fate. */
	const bool looks = now_ns - remote->looked_at_ns >= LOOK_EVERY_NS;
	int status = RPKV_OK;

	if (looks) {
		remote->transport->woken(remote->link);
		remote->looked_at_ns = now_ns;
	}
	if (looks || awaits_reply || remote->transport->polls_memory || db->finished == db->tail)
		status = receive_frames(db, now_ns);
	/* A departure may stand behind the bytes that came first. */
	if (status == RPKV_OK && looks && remote->progressed)
		status = receive_frames(db, now_ns);
	if (status == RPKV_OK && remote->state == LINK_READY)
		status = route_operations(db, now_ns);
	if (status == RPKV_OK)
		status = send_outgoing(remote);
	db->counters.work_requests = remote->work_requests_before + remote->link->work_requests;
	return status;
}

static void time_out(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool lacks_lease = db->options.method == RPKV_METHOD_APM &&
	                         remote->state == LINK_READY && db->finished == remote->written &&
	                         op_at(db, db->finished)->route == ROUTE_NONE &&
	                         remote->obstacle[0] != '\0';
	const double seconds = db->options.timeout_ms / 1000.0;

	if (lacks_lease)
		error_set("APM got no lease from %s within %g s: %s", remote->name, seconds,
		          remote->obstacle);
	else if (remote->state != LINK_READY && remote->obstacle[0] != '\0')
		error_set("cannot reach %s within %g s: %s", remote->name, seconds,
		          remote->obstacle);
	else if (remote->state == LINK_CONNECTING)
		error_set("%s did not answer within %g s; check that this is its listener's scheme "
		          "and port, or raise the timeout",
		          remote->name, seconds);
	else
		error_set("%s did not answer within %g s; check the server, or raise the timeout",
		          remote->name, seconds);
	/* A ready link's replies would now be out of step. One that is connecting gets its time. */
	if (remote->state == LINK_READY ||
	    now_ns - remote->connected_at_ns >= db->options.timeout_ms * NS_PER_MS) {
		close_link(db);
		fate_after_loss(db);
		remote->attempts = 0;
	}
	fate_give_up(db, RPKV_TIMEOUT, now_ns);
	if (db->finished == db->tail) {
		close_link(db);
		remote->retry_at_ns = 0;
	}
}

static void step(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	int status = RPKV_OK;

	remote->progressed = remote->blocked = false;
	for (; remote->timed < db->tail; remote->timed++) {
		struct op *op = op_at(db, remote->timed);

		op->deadline_ns = (op->began_ns != 0 ? op->began_ns : now_ns) +
		                  db->options.timeout_ms * NS_PER_MS;
	}
	if (remote->state < LINK_GREETING)
		status = connect_step(db, now_ns);
	if (status == RPKV_OK && remote->state >= LINK_GREETING)
		status = exchange(db, now_ns);

	/* Only when nothing has come, so that a caller who polls late still gets its replies. */
	const bool stuck = status != RPKV_OK || !remote->progressed ||
	                   remote->state != LINK_READY || db->finished == remote->written;

	if (status != RPKV_OK)
		lose_link(db, status, now_ns);
	if (stuck && db->finished < db->tail && now_ns >= op_at(db, db->finished)->deadline_ns)
		time_out(db, now_ns);
}

/* When there is something to do even if the link stays silent. */
static uint64_t next_due(const rpkv *db, uint64_t now_ns)
{
	const struct remote *remote = db->state;

	if (db->finished == db->tail)
		return NEVER;

	const uint64_t deadline_ns = op_at(db, db->finished)->deadline_ns;

	if (remote->state == LINK_DOWN)
		return min_u64(deadline_ns, remote->retry_at_ns);
	return remote->ask_again_at_ns > now_ns ? min_u64(deadline_ns, remote->ask_again_at_ns)
	                                        : deadline_ns;
}

static void advance(rpkv *db, uint64_t until, uint64_t deadline_ns)
{
	struct remote *remote = db->state;

	/* A blocking call's number is used again, so with nothing under way the marks step back. */
	if (db->finished == db->tail || op_at(db, db->finished)->deadline_ns == 0)
		remote->timed = remote->written = remote->ticketed = remote->announced =
			remote->messages_end = db->finished;
	if (db->timer_fd >= 0 && remote->link != NULL)
		remote->transport->woken(remote->link);
	for (;;) {
		const uint64_t now_ns = clock_now_ns();

		step(db, now_ns);
		remote->stepped_at_ns = now_ns;
		if (remote->progressed)
			spinner_progress(&remote->spinner);
		if (db->finished >= until || now_ns >= deadline_ns)
			return;
		if (remote->progressed ||
		    (remote->state == LINK_READY && spinner_continues(&remote->spinner, now_ns)))
			continue;

		const uint64_t wake_ns = min_u64(deadline_ns, next_due(db, now_ns));

		if (remote->link != NULL)
			link_sleep(remote->link, remote->blocked, wake_ns);
		else
			wait_until(wake_ns);
	}
}

static uint64_t watch(rpkv *db)
{
	struct remote *remote = db->state;
	struct link *link = remote->link;
	/* Progress may have opened the way for operations that wait. */
	const bool unsent = remote->announced < db->tail || buffer_length(&remote->outgoing) > 0;

	if (link != NULL && link->epoll_fd < 0 && link_watch(link, db->epoll_fd, NULL) != RPKV_OK)
		return clock_now_ns() + NS_PER_MS;
	if ((link != NULL && link_arm(link, remote->blocked)) || (remote->progressed && unsent) ||
	    (db->finished < db->tail && op_at(db, db->tail - 1)->deadline_ns == 0))
		return 0;
	return next_due(db, remote->stepped_at_ns);
}

static void close_remote(rpkv *db)
{
	struct remote *remote = db->state;

	if (remote->state == LINK_READY && remote->unreported_gets > 0 &&
	    reads_report(remote) == RPKV_OK)
		send_outgoing(remote);
	close_link(db);
	direct_free(&remote->direct);
	secret_wipe(&remote->secret);
	buffer_free(&remote->outgoing);
	buffer_free(&remote->incoming);
	buffer_free(&remote->results);
	free(remote);
}

/* So that reconnecting still works after the program changes its folder. */
static void anchor_socket_path(struct address *address)
{
	char folder[SOCKET_PATH_BYTES];
	char path[SOCKET_PATH_BYTES];

	if (address->scheme == SCHEME_SHM && address->host[0] != '/' &&
	    getcwd(folder, sizeof(folder)) != NULL &&
	    snprintf(path, sizeof(path), "%s/%s", folder, address->host) < SOCKET_PATH_BYTES)
		memcpy(address->host, path, strlen(path) + 1);
}

int remote_open(rpkv *db, const struct address *address)
{
	static const struct backend backend = {advance, watch, close_remote};
	struct remote *remote = calloc(1, sizeof(*remote));

	if (remote == NULL)
		return fail_memory();
	db->backend = &backend;
	db->state = remote;
	db->results = &remote->results;
	remote->address = *address;
	anchor_socket_path(&remote->address);
	remote->spinner.mode = db->options.wait;
	format_address(address, remote->name);
	random_fill(&remote->handle_id, sizeof(remote->handle_id));
	remote->handle_id |= 1;

	int status = transport_find(address->scheme, &remote->transport);

	if (status == RPKV_OK)
		status = secret_load(db->options.auth_file, &remote->secret);
	if (status == RPKV_OK)
		status = queue_begin_call(db);
	return status != RPKV_OK ? status : queue_call(db, OP_CONNECT, NULL, NULL);
}
