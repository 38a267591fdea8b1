/* The remote backend's steps: connecting, taking frames, waiting, and deadlines. */
#include "client/remote/remote.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/queue.h"
#include "kv/base/clock.h"

#define LOOK_EVERY_NS NS_PER_MS

static void close_link(rpkv *db)
{
	struct remote *remote = db->state;

	own_witness_drop(&remote->witness);
	uplink_disconnect(&remote->server);
	lookups_abandon(&remote->lookups);
	/* A follower's watch ends with the connection. */
	db->follow_due_ns = 0;
}

/* RPKV_IO is worth another try. Anything else fails what is pending. */
static void lose_link(rpkv *db, int status, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool was_ready = remote->server.state == LINK_READY;

	if (remote->server.state == LINK_GREETING && status == RPKV_IO && !remote->members.is_group)
		error_set("it turned this client away after admission (%s); see its log",
		          rpkv_errmsg());
	snprintf(remote->server.obstacle, sizeof(remote->server.obstacle), "%s", rpkv_errmsg());
	close_link(db);
	if (was_ready)
		error_set("lost the connection to %s (%s)", remote->server.name,
		          remote->server.obstacle);
	else
		error_set("%s: %s", remote->server.name, remote->server.obstacle);
	outcome_after_loss(db);
	if (status == RPKV_CORRUPT || (status != RPKV_IO && !was_ready))
		outcome_give_up(db, status, NEVER);
	uplink_back_off(&remote->server, now_ns, remote->members.is_group);
	remote->progressed = true;
}

static int connect_step(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;

	if (server->state == LINK_DOWN &&
	    (db->finished == db->tail || now_ns < server->retry_at_ns))
		return RPKV_OK;

	int status = RPKV_OK;

	if (server->state == LINK_DOWN) {
		members_rest(&remote->members, now_ns);
		status = members_choose(&remote->members, server);
	}
	if (status == RPKV_OK)
		status = uplink_connect(server, &remote->credentials, now_ns);
	if (status != RPKV_OK || server->state != LINK_GREETING)
		return status;
	remote->doubted_lease = outcome_doubted_lease(db);
	return handle_greet(
		db,
		(struct hello){.handle_id = remote->handle_id,
	                       .connection = ++server->connections,
	                       .lease_nonce = remote->doubted_lease,
	                       .abilities = remote->members.was_sent_on ||
	                                                    remote->members.given.count > 1
	                                            ? HELLO_SEEKS_PRIMARY
	                                            : 0},
		&server->outgoing);
}

static bool has_nic_to_register_with(const struct uplink *server)
{
	return server->state == LINK_READY && server->transport->one_sided != NULL &&
	       server->transport->one_sided->register_memory != NULL;
}

static int register_memory(rpkv *db, struct destination memory)
{
	struct uplink *server = &((struct remote *)db->state)->server;

	if (!has_nic_to_register_with(server))
		return RPKV_OK;

	const int status = server->transport->one_sided->register_memory(server->link, memory.bytes,
	                                                                 memory.capacity);

	/* The link has failed, and the next one will register it. */
	return status == RPKV_IO ? RPKV_OK : status;
}

static void unregister_memory(rpkv *db, void *base)
{
	struct uplink *server = &((struct remote *)db->state)->server;

	if (has_nic_to_register_with(server))
		server->transport->one_sided->unregister_memory(server->link, base);
}

static int take_welcome(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	const bool is_first = db->store.protocol == 0;
	const int status = handle_welcome(db, frame);

	/* At a server's limit, its own last link may be in the way, or another member have room. */
	if (status == RPKV_BUSY && (!is_first || remote->members.given.count > 1))
		return fail(RPKV_IO, "%s", rpkv_errmsg());
	if (status != RPKV_OK)
		return status;
	db->counters.reconnects += !is_first;
	remote->members.is_group |= (db->store.flags & WELCOME_GROUP) != 0;
	members_take_term(&remote->members, db->store.term);
	remote->server.state = LINK_READY;
	remote->server.obstacle[0] = '\0';
	/* Where this fails, values are copied as from any other memory. */
	for (size_t i = 0; i < handle_registered_count(db); i++)
		register_memory(db, handle_registered(db)[i]);
	outcome_after_lease(db,
	                    (struct lease_notice){db->store.lease_end,
	                                          (db->store.flags & WELCOME_LEASE_END_KNOWN) != 0,
	                                          remote->doubted_lease},
	                    false);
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

/* A value with a destination goes there now, and is not kept among the results. */
static int keep_reply(struct buffer *results, const struct op *op, const uint8_t *frame)
{
	const struct frame reply = frame_at(frame);
	struct item item;
	const uint8_t *key = op->destination.bytes != NULL && reply.status == RPKV_OK
	                             ? item_parse(frame, &item)
	                             : NULL;

	if (key == NULL)
		return buffer_append(results, frame, reply.length);
	if (reply.detail != 0)
		return fail_malformed_reply();
	if (item.value_length <= op->destination.capacity)
		memcpy(op->destination.bytes, key + item.key_length, item.value_length);
	return item_append_without_value(results, item, key) != NULL ? RPKV_OK : RPKV_IO;
}

static int take_reply(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	const struct frame reply = frame_at(frame);
	const struct op *op = op_at(db, db->finished);

	if (db->finished >= remote->announced || reply.type != frame_at(op_request(db, op)).type)
		return fail(RPKV_IO, "the server sent a reply that nothing asked for");

	const int status = keep_reply(&remote->results, op, frame);

	if (status != RPKV_OK)
		return status;
	count_path(db, op);
	remote->server.appends_unpublished = false;
	handle_answer(db, reply);
	outcome_collect(db);
	remote->server.attempts = 0;
	return RPKV_OK;
}

/* A server of release 1.0 names no lease, since a handle holds only one there. */
static int take_lease_notice(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	struct lease_notice notice = {.nonce = outcome_doubted_lease(db)};

	if (!frame_payload(frame, &notice, sizeof(notice)) &&
	    !frame_payload(frame, &notice, offsetof(struct lease_notice, nonce)))
		return fail_malformed_reply();
	outcome_after_lease(db, notice, true);
	return frame_append(&remote->server.outgoing, FRAME_RESUME, NULL, 0);
}

/* The server found a bad record in a range that this handle committed, and is dropping it. */
static int take_commit_refusal(rpkv *db)
{
	outcome_after_bad_record(db);
	return fail(RPKV_CORRUPT, BAD_RECORD_TEXT);
}

static int take_coverage(rpkv *db, const uint8_t *frame, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct lease_notice notice = {0};
	const int status = own_witness_take_coverage(&remote->witness, frame, now_ns, &notice);

	if (notice.nonce != 0)
		outcome_after_lease(db, notice, true);
	return status;
}

/* The link then ends, with no message in doubt. */
static int take_move(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;

	outcome_after_move(db);
	if (frame_at(frame).detail == MOVED_DISMISSED)
		return fail(RPKV_IO, "the server has dismissed this client; see its log");
	return members_take_lead(&remote->members, frame);
}

static int take_frame(rpkv *db, const uint8_t *frame, uint64_t now_ns)
{
	struct remote *remote = db->state;

	if (frame_at(frame).type == FRAME_MOVED)
		return take_move(db, frame);
	if (remote->server.state == LINK_GREETING)
		return take_welcome(db, frame);
	switch (frame_at(frame).type) {
	case FRAME_VIEW:
		return reads_take_view(db, frame);
	case FRAME_LEASE:
		return route_take_lease(db, frame, now_ns);
	case FRAME_COMMIT:
		return take_commit_refusal(db);
	case FRAME_CHANGED:
		db->follow_due_ns = 0;
		buffer_clear(&db->announcement);
		return db->follows ? buffer_append(&db->announcement, frame, frame_at(frame).length)
		                   : RPKV_OK;
	case FRAME_FOLLOW:
		buffer_clear(&db->announcement);
		return take_reply(db, frame);
	case FRAME_RECALL:
		return db->store.flags & WELCOME_GROUP
		               ? own_witness_take_recall(&remote->witness, now_ns)
		               : route_release_leases(db);
	case FRAME_WITNESS:
		return own_witness_take_offer(&remote->witness, frame,
		                              db->options.timeout_ms * NS_PER_MS / 4, now_ns);
	case FRAME_COVER:
		return take_coverage(db, frame, now_ns);
	case FRAME_LEASE_ENDED:
		return take_lease_notice(db, frame);
	default:
		return take_reply(db, frame);
	}
}

static int receive_frames(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const uint8_t *frame;
	int status = uplink_receive(&remote->server, &remote->progressed);

	while (status == RPKV_OK &&
	       (status = uplink_next_frame(&remote->server, &frame)) == RPKV_OK && frame != NULL) {
		status = take_frame(db, frame, now_ns);
		buffer_consume(&remote->server.incoming, frame_at(frame).length);
	}
	return status;
}

static int exchange(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool awaits_reply = remote->server.state == LINK_GREETING || remote->server.asking ||
	                          remote->server.leases.asks > 0 ||
	                          remote->witness.unanswered_covers > 0 ||
	                          db->finished < remote->announced;
	/* Before writing after a pause, so that a server that has left costs no write's outcome. */
	const bool looks = now_ns - remote->server.looked_at_ns >= LOOK_EVERY_NS;
	int status = RPKV_OK;

	if (looks) {
		remote->server.transport->woken(remote->server.link);
		remote->server.looked_at_ns = now_ns;
	}
	if (looks || awaits_reply || remote->server.transport->polls_memory ||
	    db->finished == db->tail)
		status = receive_frames(db, now_ns);
	/* A departure may stand behind the bytes that came first. */
	if (status == RPKV_OK && looks && remote->progressed)
		status = receive_frames(db, now_ns);
	if (status == RPKV_OK && remote->witness.copy_count > 0)
		status = own_witness_tend(&remote->witness, &remote->credentials, now_ns,
		                          &remote->progressed);
	if (status == RPKV_OK && remote->server.state == LINK_READY)
		status = route_operations(db, now_ns);
	if (status == RPKV_OK)
		status = uplink_send(&remote->server, &remote->progressed);
	db->counters.work_requests = 0;
	for (size_t i = 0; i < COUNT_OF(remote->witness.copies); i++)
		db->counters.work_requests +=
			uplink_work_requests(remote->witness.copies[i].uplink);
	return status;
}

static void time_out(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const bool lacks_lease =
		db->options.method == RPKV_METHOD_APM && remote->server.state == LINK_READY &&
		db->finished == remote->written && op_at(db, db->finished)->route == ROUTE_NONE &&
		remote->server.obstacle[0] != '\0';
	const double seconds = db->options.timeout_ms / 1000.0;

	if (lacks_lease)
		error_set("APM got no lease from %s within %g s: %s", remote->server.name, seconds,
		          remote->server.obstacle);
	else if (remote->server.state != LINK_READY && remote->members.was_sent_on &&
	         remote->members.lead_is_barred)
		error_set("the group's primary is at %s, and a handle is never led into TLS or out "
		          "of it; use that address",
		          remote->members.lead_name);
	else if (remote->server.state != LINK_READY && remote->members.was_sent_on)
		error_set(
			"cannot reach the group's primary within %g s; see kvcli group, and check "
			"that %s can be reached from here",
			seconds,
			remote->members.lead_name[0] != '\0' ? remote->members.lead_name
							     : "each member");
	else if (remote->server.state != LINK_READY && remote->server.obstacle[0] != '\0')
		error_set("cannot reach %s within %g s: %s", remote->server.name, seconds,
		          remote->server.obstacle);
	else if (remote->server.state == LINK_CONNECTING)
		error_set("%s did not answer within %g s; check that this is its listener's scheme "
		          "and port, or raise the timeout",
		          remote->server.name, seconds);
	else
		error_set("%s did not answer within %g s; check the server, or raise the timeout",
		          remote->server.name, seconds);
	/* A ready link's replies would now be out of step. One that is connecting gets its time. */
	if (remote->server.state == LINK_READY ||
	    now_ns - remote->server.connected_at_ns >= db->options.timeout_ms * NS_PER_MS) {
		close_link(db);
		outcome_after_loss(db);
		remote->server.attempts = 0;
	}
	outcome_give_up(db, RPKV_TIMEOUT, now_ns);
	if (db->finished == db->tail) {
		close_link(db);
		remote->server.retry_at_ns = 0;
	}
}

static int look_for_newer_primary(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;

	if (remote->progressed || remote->server.state == LINK_DOWN ||
	    (db->finished == db->tail && !db->follows)) {
		members_rest(&remote->members, now_ns);
		return RPKV_OK;
	}
	return members_scout(&remote->members, &remote->server, &remote->credentials,
	                     db->finished == db->tail, now_ns)
	               ? fail(RPKV_IO, "it is silent; see kvcli group")
	               : RPKV_OK;
}

static void step(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	int status = RPKV_OK;

	remote->progressed = remote->server.blocked = false;
	for (; remote->timed < db->tail; remote->timed++) {
		struct op *op = op_at(db, remote->timed);

		op->deadline_ns = (op->began_ns != 0 ? op->began_ns : now_ns) +
		                  db->options.timeout_ms * NS_PER_MS;
	}
	if (remote->server.state < LINK_GREETING)
		status = connect_step(db, now_ns);
	if (status == RPKV_OK && remote->server.state >= LINK_GREETING)
		status = exchange(db, now_ns);
	if (status == RPKV_OK && remote->members.is_group)
		status = look_for_newer_primary(db, now_ns);

	/* Only when nothing has come, so that a caller who polls late still gets its replies. */
	const bool stuck = status != RPKV_OK || !remote->progressed ||
	                   remote->server.state != LINK_READY || db->finished == remote->written;

	if (status != RPKV_OK)
		lose_link(db, status, now_ns);
	if (stuck && db->finished < db->tail && now_ns >= op_at(db, db->finished)->deadline_ns)
		time_out(db, now_ns);
}

/* When there is something to do even if the link stays silent. */
static uint64_t next_due(const rpkv *db, uint64_t now_ns)
{
	const struct remote *remote = db->state;
	const uint64_t scout_ns = members_due_ns(&remote->members, now_ns);

	if (db->finished == db->tail)
		return db->follows && remote->server.state != LINK_DOWN ? scout_ns : NEVER;
	if (remote->server.state == LINK_DOWN)
		return min_u64(op_at(db, db->finished)->deadline_ns, remote->server.retry_at_ns);

	const uint64_t deadline_ns = min_u64(op_at(db, db->finished)->deadline_ns,
	                                     min_u64(scout_ns, remote->witness.gives_up_at_ns));

	return remote->server.ask_again_at_ns > now_ns
	               ? min_u64(deadline_ns, remote->server.ask_again_at_ns)
	               : deadline_ns;
}

/* The server's link comes first, and then those of a witness's backups. */
static size_t list_links(const struct remote *remote, struct uplink *uplinks[RPKV_MAX_MEMBERS])
{
	size_t count = 0;

	for (size_t i = 0; i < RPKV_MAX_MEMBERS; i++)
		if (remote->witness.copies[i].uplink->link != NULL)
			uplinks[count++] = remote->witness.copies[i].uplink;
	return count;
}

static void take_wake_ups(struct remote *remote)
{
	if (remote->server.link != NULL)
		remote->server.transport->woken(remote->server.link);
	remote->witness.looked_at_ns = 0;
}

static void sleep_on_links(struct remote *remote, uint64_t wake_ns)
{
	struct uplink *uplinks[RPKV_MAX_MEMBERS];
	struct pollfd watched[RPKV_MAX_MEMBERS * LINK_DESCRIPTORS];
	const size_t count = list_links(remote, uplinks);

	for (size_t i = 0; i < count; i++) {
		const struct link *link = uplinks[i]->link;

		if (link_arm(uplinks[i]->link, uplinks[i]->blocked)) {
			remote->witness.looked_at_ns = 0;
			return;
		}
		memcpy(watched + i * LINK_DESCRIPTORS, link->watch, sizeof(link->watch));
	}
	if (count == 0)
		wait_until(wake_ns);
	else if (wait_for_descriptors(watched, count * LINK_DESCRIPTORS, wake_ns))
		take_wake_ups(remote);
}

static void advance(rpkv *db, uint64_t until, uint64_t deadline_ns)
{
	struct remote *remote = db->state;

	/* A blocking call's number is used again, so with nothing under way the marks step back. */
	if (db->finished == db->tail || op_at(db, db->finished)->deadline_ns == 0)
		remote->timed = remote->written = remote->ticketed = remote->announced =
			remote->messages_end = remote->looked_ahead = db->finished;
	if (db->timer_fd >= 0)
		take_wake_ups(remote);
	for (;;) {
		const uint64_t now_ns = clock_now_ns();

		step(db, now_ns);
		remote->stepped_at_ns = now_ns;
		if (remote->progressed)
			spinner_progress(&remote->spinner);
		if (db->finished >= until || now_ns >= deadline_ns ||
		    (until == UNTIL_A_CHANGE && db->follow_due_ns == 0))
			return;
		if (remote->progressed || (remote->server.state == LINK_READY &&
		                           spinner_continues(&remote->spinner, now_ns)))
			continue;
		sleep_on_links(remote, min_u64(deadline_ns, next_due(db, now_ns)));
	}
}

static uint64_t watch(rpkv *db)
{
	struct remote *remote = db->state;
	struct uplink *uplinks[RPKV_MAX_MEMBERS];
	/* Progress may have opened the way for operations that wait. */
	const bool unsent =
		remote->announced < db->tail || buffer_length(&remote->server.outgoing) > 0;

	for (size_t i = 0, count = list_links(remote, uplinks); i < count; i++) {
		struct link *link = uplinks[i]->link;

		if (link->epoll_fd < 0 && link_watch(link, db->epoll_fd, NULL) != RPKV_OK)
			return clock_now_ns() + NS_PER_MS;
		if (link_arm(link, uplinks[i]->blocked))
			return 0;
	}
	if ((remote->progressed && unsent) ||
	    (db->finished < db->tail && op_at(db, db->tail - 1)->deadline_ns == 0))
		return 0;
	return next_due(db, remote->stepped_at_ns);
}

static void close_remote(rpkv *db)
{
	struct remote *remote = db->state;

	if (remote->server.link != NULL && is_inherited(db->generation))
		remote->server.link->inherited = true;
	else if (remote->server.state == LINK_READY && remote->server.unreported_gets > 0 &&
	         reads_report(remote) == RPKV_OK)
		uplink_send(&remote->server, &remote->progressed);
	if (remote->members.scout.link != NULL)
		remote->members.scout.link->inherited = is_inherited(db->generation);
	own_witness_close(&remote->witness, is_inherited(db->generation));
	uplink_close(&remote->members.scout);
	uplink_close(&remote->server);
	lookups_free(&remote->lookups);
	credentials_close(&remote->credentials);
	buffer_free(&remote->results);
	free(remote);
}

static int open_credentials(rpkv *db, const struct address_list *addresses)
{
	struct remote *remote = db->state;
	const rpkv_options *options = &db->options;
	const struct certificate_files files = CERTIFICATE_FILES_OF(options);
	const bool has_tls = addresses->addresses[0].scheme == SCHEME_TLS;

	return credentials_open(&remote->credentials, options->auth_file, has_tls ? &files : NULL,
	                        TLS_CLIENT);
}

int remote_open(rpkv *db, const struct address_list *addresses)
{
	static const struct backend backend = {.advance = advance,
	                                       .watch = watch,
	                                       .close = close_remote,
	                                       .register_memory = register_memory,
	                                       .unregister_memory = unregister_memory};
	struct remote *remote = calloc(1, sizeof(*remote));

	if (remote == NULL)
		return fail_memory();
	db->backend = &backend;
	db->state = remote;
	db->results = &remote->results;
	remote->spinner.mode = db->options.wait;
	random_fill(&remote->handle_id, sizeof(remote->handle_id));
	remote->handle_id |= 1;
	members_open(&remote->members, addresses);
	own_witness_open(&remote->witness, &remote->server);

	int status = uplink_open(&remote->server, addresses->addresses);

	if (status == RPKV_OK)
		status = open_credentials(db, addresses);
	if (status == RPKV_OK)
		status = queue_begin_call(db);
	return status != RPKV_OK ? status : queue_call(db, OP_CONNECT, NULL, NULL);
}
