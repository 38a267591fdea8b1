/* Sending operations: by message, or by one-sided writes into a lease or a witness. */
#include <stdio.h>

#include "client/remote/remote.h"
#include "client/remote/write_records.h"
#include "kv/base/clock.h"
#include "kv/wire/ring.h"

/* For `auto`: below this a put is faster in one message than as a write and a message. */
#define ONE_SIDED_FROM_BYTES 4096
#define ASK_AGAIN_NS (100 * NS_PER_MS)
#define INSIST_AGAIN_NS (3 * NS_PER_MS)
/* Announcing pauses while this much is unsent, so large requests are not all copied at once. */
#define OUTGOING_LIMIT (256 * KIB)

/* Appends are announced this often, so that the server indexes them beside the writer. */
#define ANNOUNCE_APPENDS_BYTES (128 * KIB)

/* The answers free the ring, so they are asked for well before it is full. */
#define TELLINGS_PER_LAP 4

/*
 * Through a mapping, puts go out in slices, so that the server commits one while we copy the next.
 */
#define SLICE_BYTES (16 * KIB)

static bool insists(const rpkv *db)
{
	return db->options.method == RPKV_METHOD_APM;
}

static bool can_flush(const rpkv *db)
{
	return db->store.flags & WELCOME_APM && db->options.method != RPKV_METHOD_GPSPM;
}

static bool prefers_lease(const rpkv *db, const struct op *op, uint32_t lease_bytes)
{
	const struct remote *remote = db->state;

	if (!(db->store.flags & WELCOME_LEASES) || remote->server.transport->one_sided == NULL)
		return false;
	/* A lease taken at once lets even the first append go without the server. */
	if (op->kind == OP_CONNECT)
		return can_flush(db) && !db->options.read_only;
	return op_is_write(op) &&
	       (db->options.method != RPKV_METHOD_AUTO || lease_bytes >= ONE_SIDED_FROM_BYTES ||
	        (op->kind == OP_APPEND && can_flush(db)));
}

/* What a write's records take of a lease, with their index entries. */
static uint32_t lease_bytes(const rpkv *db, const struct op *op)
{
	uint32_t bytes = 0;

	for (struct request_record record = {0};
	     op_is_write(op) && op_next_record(db, op, &record);)
		bytes += (uint32_t)(record_size(&record.header) + sizeof(struct entry));
	return bytes;
}

/* Only with nothing under way, so that a handle's chains follow one another in time. */
static int ask_for_lease(rpkv *db, const struct op *op, uint32_t bytes)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	const struct lease_ask ask = {bytes, (can_flush(db) ? LEASE_APPENDS : 0U) |
	                                             (op->kind == OP_CONNECT ? LEASE_AHEAD
	                                              : insists(db)          ? LEASE_INSISTENT
	                                                                     : 0U)};

	/* Untold, the server would end the old lease at a bad record and say nothing. */
	const int status = own_leases_announce(&server->leases, &server->outgoing);

	db->counters.lease_changes += server->leases.count > 0;
	own_leases_drop(&server->leases, server->link);
	server->asking = FRAME_LEASE;
	remote->progressed = true;
	return status != RPKV_OK ? status
	                         : frame_append(&server->outgoing, FRAME_LEASE, &ask, sizeof(ask));
}

int route_take_lease(rpkv *db, const uint8_t *frame, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	const bool is_ahead = server->leases.asks > 0;
	struct lease_offer offer;
	int status = reply_status(frame);

	if ((!is_ahead && server->asking != FRAME_LEASE) ||
	    (status == RPKV_OK && !frame_payload(frame, &offer, sizeof(offer))))
		return fail(RPKV_IO, "the server sent a malformed lease");
	if (status == RPKV_OK &&
	    (status = own_leases_take(&server->leases, server->link, &offer)) == RPKV_IO)
		return status;
	if (is_ahead) {
		server->leases.asks--;
		server->leases.refused |= status != RPKV_OK;
		return RPKV_OK;
	}

	server->asking = 0;
	server->appends_unpublished = false;
	if (status == RPKV_OK) {
		server->obstacle[0] = '\0';
		return RPKV_OK;
	}
	snprintf(server->obstacle, sizeof(server->obstacle), "%s", rpkv_errmsg());
	server->lease_refusal = op_at(db, remote->written)->kind == OP_CONNECT ? RPKV_OK : status;
	server->ask_again_at_ns = now_ns + (insists(db) ? INSIST_AGAIN_NS : ASK_AGAIN_NS);
	return RPKV_OK;
}

/* The message follows all that has been written, and nothing is written or flushed after it. */
int route_release_leases(rpkv *db)
{
	struct uplink *server = &((struct remote *)db->state)->server;

	server->leases.revoked = true;
	return frame_append(&server->outgoing, FRAME_RELEASE, NULL, 0);
}

/*
 * The server may publish an append the moment it lands. So it must not land while an earlier
 * message is on its way that writes, or that reads its key.
 */
static bool would_overtake(const rpkv *db, struct op *append)
{
	const struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < remote->messages_end; number++) {
		struct op *earlier = op_at(db, number);

		if (earlier->route == ROUTE_MESSAGE &&
		    (earlier->kind != OP_GET ||
		     op_key(db, earlier).hash == op_key(db, append).hash))
			return true;
	}
	return false;
}

/*
 * An append in a lease tells the server, and recovery, that the leases before it are complete. So
 * it waits until all that went into those is durable. For appends that takes no server.
 */
static bool earlier_leases_are_complete(const rpkv *db)
{
	return db->finished >= ((const struct remote *)db->state)->lease_begun;
}

/* Gives the records their place in the current lease, unless the operation must wait. */
static void place_in_lease(rpkv *db, struct op *op, uint32_t bytes)
{
	struct remote *remote = db->state;
	struct own_leases *leases = &remote->server.leases;
	struct own_lease *lease = &leases->chain[leases->current];
	const bool silent = op->kind == OP_APPEND && leases->appends;

	if (silent && (!earlier_leases_are_complete(db) || would_overtake(db, op)))
		return;
	op->lease_nonce = lease->nonce;
	op->lease_start = lease->tail;
	for (struct request_record record = {0}; op_next_record(db, op, &record);) {
		const uint64_t hash =
			record_key(&record.header, record.encoded, db->store.hash_seed).hash;

		record_bind_to_lease(&record.header, hash, lease->nonce, lease->tail);
		memcpy(record.encoded, &record.header, sizeof(record.header));
		lease->tail += (uint32_t)record_size(&record.header);
	}
	lease->room -= bytes;
	op->route = silent ? ROUTE_LEASE_SILENT : ROUTE_LEASE;
	op->flushed = silent || insists(db);
	op->lease_end = lease->tail;
}

static void place_in_message(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;

	if (op->kind == OP_CONNECT) {
		outcome_decide(db, remote->written, RPKV_OK);
		return;
	}
	op->route = ROUTE_MESSAGE;
	remote->messages_end = remote->written + 1;
}

/* Goes on to a lease that is held ahead, if the current one is too full. */
static bool find_room(rpkv *db, uint32_t bytes)
{
	struct remote *remote = db->state;
	struct own_leases *leases = &remote->server.leases;

	while (!own_leases_have_room(leases, bytes)) {
		if (!own_leases_move_on(leases)) {
			db->counters.lease_waits += leases->count > 0 && !remote->awaits_lease;
			remote->awaits_lease = true;
			return false;
		}
		db->counters.lease_changes++;
		remote->lease_begun = remote->written;
	}
	remote->awaits_lease = false;
	return true;
}

static bool prefers_witness(const rpkv *db, const struct op *op)
{
	const struct remote *remote = db->state;

	if (!(db->store.flags & WELCOME_GROUP) || !can_flush(db) || db->options.read_only)
		return false;
	/* One costs every member a segment, so it is taken in advance only if APM was asked for. */
	return op->kind == OP_APPEND || (op->kind == OP_CONNECT && insists(db) &&
	                                 (db->store.term != 0 || remote->members.given.count > 1));
}

/* The operation gets no route if it must wait. */
static int place_in_witness(rpkv *db, struct op *op, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct own_witness *witness = &remote->witness;
	struct request_record record = {0};

	if (witness->state == OWN_WITNESS_NONE && now_ns >= witness->ask_again_at_ns) {
		remote->progressed |= db->finished == remote->written;
		return db->finished == remote->written ? own_witness_ask(witness) : RPKV_OK;
	}
	if (witness->state == OWN_WITNESS_NONE || op->kind == OP_CONNECT ||
	    !op_next_record(db, op, &record) ||
	    record_size(&record.header) > ring_largest_record(witness->ring_bytes)) {
		place_in_message(db, op);
		return RPKV_OK;
	}
	if (witness->marks.placed > LAST_RING_OFFSET)
		return own_witness_end(witness, 0);
	if (would_overtake(db, op))
		return RPKV_OK;
	if (!own_witness_place(witness, &record.header, op_key(db, op).hash)) {
		db->counters.lease_waits += !remote->awaits_lease;
		remote->awaits_lease = true;
		return RPKV_OK;
	}
	remote->awaits_lease = false;
	memcpy(record.encoded, &record.header, sizeof(record.header));
	op->route = ROUTE_WITNESS;
	op->lease_nonce = witness->id;
	op->lease_end = witness->marks.placed;
	op->lease_start = op->lease_end - (uint32_t)record_size(&record.header);
	return RPKV_OK;
}

/* Gives the operation at `written` a route or an outcome, unless it must wait. */
static int choose_route(rpkv *db, struct op *op, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;

	if (op->kind == OP_APPEND && db->append_failure != RPKV_OK &&
	    remote->written >= db->append_failed_at) {
		outcome_decide(db, remote->written, handle_refuse_append(db));
		return RPKV_OK;
	}
	if (op->kind == OP_GET || op->kind == OP_CONNECT) {
		bool taken;
		const int status = reads_route(db, op, &taken);

		if (status != RPKV_OK || taken)
			return status;
	}

	if (prefers_witness(db, op))
		return place_in_witness(db, op, now_ns);

	const uint32_t bytes = lease_bytes(db, op);

	if (!prefers_lease(db, op, bytes)) {
		place_in_message(db, op);
		return RPKV_OK;
	}

	const int refusal = server->lease_refusal;

	server->lease_refusal = RPKV_OK;
	if (find_room(db, bytes)) {
		if (op->kind == OP_CONNECT)
			place_in_message(db, op);
		else
			place_in_lease(db, op, bytes);
	} else if (now_ns < server->ask_again_at_ns && (!insists(db) || op->kind == OP_CONNECT)) {
		place_in_message(db, op);
	} else if (insists(db) && refusal != RPKV_OK && refusal != RPKV_BUSY) {
		outcome_decide(db, remote->written,
		               fail(refusal, "APM needs a lease: %s", server->obstacle));
	} else if (now_ns >= server->ask_again_at_ns && db->finished == remote->written &&
	           server->leases.asks == 0) {
		return ask_for_lease(db, op, bytes);
	}
	return RPKV_OK;
}

static int write_to_lease(rpkv *db, const struct op *op)
{
	struct uplink *server = &((struct remote *)db->state)->server;
	const struct own_lease *lease = own_leases_find(&server->leases, op->lease_nonce);

	return write_records(db, op,
	                     &(struct write_target){server->link, lease->window,
	                                            op->lease_start - lease->start});
}

/* Unless `marks.written` then reaches its end, the append must wait, or the witness is ending. */
static int write_to_witness(rpkv *db, const struct op *op, uint64_t now_ns)
{
	struct own_witness *witness = &((struct remote *)db->state)->witness;

	for (; witness->copies_written < witness->copy_count; witness->copies_written++) {
		const struct ring_copy *copy = &witness->copies[witness->copies_written];
		const int status = write_records(
			db, op,
			&(struct write_target){copy->uplink->link, copy->window,
		                               op->lease_start % witness->ring_bytes});

		if (status != RPKV_OK)
			return own_witness_note(witness, copy, status, now_ns);
	}
	witness->copies_written = 0;
	witness->marks.written = op->lease_end;
	return RPKV_OK;
}

/* Counts off the bytes of the puts that it writes into leases, and stops when none are left. */
static int write_operations(rpkv *db, uint64_t now_ns, int64_t *slice_left)
{
	struct remote *remote = db->state;

	while (remote->written < db->tail && !remote->server.asking &&
	       !remote->server.leases.revoked && *slice_left > 0) {
		struct op *op = op_at(db, remote->written);
		int status = RPKV_OK;

		if (!op->decided && op->route == ROUTE_NONE)
			status = choose_route(db, op, now_ns);
		if (status != RPKV_OK || (!op->decided && op->route == ROUTE_NONE))
			return status;
		if (!op->decided && op->route == ROUTE_WITNESS) {
			status = write_to_witness(db, op, now_ns);
			if (remote->witness.marks.written != op->lease_end)
				return status;
		} else if (!op->decided && op->route != ROUTE_MESSAGE) {
			status = write_to_lease(db, op);
		}
		if (status != RPKV_OK)
			return status;
		if (op->route == ROUTE_LEASE)
			*slice_left -= op->lease_end - op->lease_start;
		remote->written++;
		if (op->decided)
			outcome_collect(db);
	}
	return RPKV_OK;
}

/* One flush for all that has been written into a lease since the last. */
static int flush_written(rpkv *db)
{
	struct remote *remote = db->state;
	struct own_leases *leases = &remote->server.leases;
	uint64_t flushed_lease = 0;
	uint64_t ticket = 0;

	for (; remote->ticketed < remote->written; remote->ticketed++) {
		struct op *op = op_at(db, remote->ticketed);

		if (op->decided || !op->flushed)
			continue;
		if (leases->revoked)
			return RPKV_OK;
		if (ticket == 0 || op->lease_nonce != flushed_lease) {
			const int status = remote->server.transport->one_sided->flush(
				remote->server.link,
				own_leases_find(leases, op->lease_nonce)->window, &ticket);

			leases->revoked = status == RPKV_FENCED;
			if (status != RPKV_OK)
				return leases->revoked ? RPKV_OK : status;
			flushed_lease = op->lease_nonce;
		}
		op->ticket = ticket;
	}
	return RPKV_OK;
}

static int announce_in_lease(struct uplink *server, const struct op *op)
{
	struct own_leases *leases = &server->leases;
	const int status = op->lease_nonce == leases->chain[0].nonce
	                           ? RPKV_OK
	                           : own_leases_leave_before(leases, server->link, op->lease_nonce,
	                                                     &server->outgoing);

	leases->ready_end = op->lease_end;
	leases->ready_flushed &= op->flushed;
	leases->ready_awaits_reply |= op->route == ROUTE_LEASE;
	return status;
}

/* With the bytes that it refers to in their places. */
static int append_request(const rpkv *db, const struct op *op, struct buffer *out)
{
	const size_t start = buffer_length(out);

	if (!op_refers(db, op))
		return buffer_append(out, op_request(db, op), op->request_length);

	int status = frame_append(out, FRAME_WRITE, NULL, 0);

	for (struct request_record record = {0};
	     status == RPKV_OK && op_next_record(db, op, &record);) {
		const struct pieces pieces = record_pieces(&record.header, record.encoded, true);

		status = buffer_append(out, pieces.front, pieces.front_length);
		if (status == RPKV_OK && pieces.middle != NULL)
			status = buffer_append(out, pieces.middle, pieces.middle_length);
		if (status == RPKV_OK && pieces.middle != NULL)
			status = buffer_append(out, pieces_last_word(&pieces), LAST_WORD_BYTES);
	}
	if (status == RPKV_OK)
		frame_close(out, start);
	return status;
}

static int announce_in_message(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	/* Earlier appends must take effect before this does. */
	int status = own_leases_announce(&server->leases, &server->outgoing);

	if (status == RPKV_OK)
		status = own_witness_tell(&remote->witness, 1);
	if (status == RPKV_OK)
		status = reads_report(remote);
	if (status == RPKV_OK)
		status = append_request(db, op, &server->outgoing);
	op->sent_at = server->bytes_sent + buffer_length(&server->outgoing);
	return status;
}

/* Nothing may say or assume "durable" before the flush has completed. */
static bool awaits_flush(const struct remote *remote, const struct op *op)
{
	if (op->route == ROUTE_WITNESS)
		return op->lease_end > remote->witness.marks.durable;
	return op->flushed && (op->ticket == 0 || op->ticket > remote->server.completed_ticket);
}

static int announce_operations(rpkv *db)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	struct own_leases *leases = &server->leases;

	/* What follows a witness's end is sent anew once that is known, so none of it may leave
	 * now. */
	while (remote->announced < remote->written && remote->witness.state != OWN_WITNESS_ENDING &&
	       buffer_length(&server->outgoing) < OUTGOING_LIMIT) {
		struct op *op = op_at(db, remote->announced);

		if (!op->decided) {
			int status = RPKV_OK;

			if (awaits_flush(remote, op))
				break;
			if (op->route == ROUTE_WITNESS)
				remote->witness.marks.announced = op->lease_end;
			else if (op->route == ROUTE_MESSAGE)
				status = announce_in_message(db, op);
			else
				status = announce_in_lease(server, op);
			if (status != RPKV_OK)
				return status;
			op->announced = true;
			remote->progressed = true;
		}
		remote->announced++;
	}
	outcome_collect(db);
	if (remote->witness.state == OWN_WITNESS_OPEN)
		return own_witness_tell(
			&remote->witness,
			remote->awaits_lease ? 1 : remote->witness.ring_bytes / TELLINGS_PER_LAP);
	if (leases->ready_awaits_reply ||
	    leases->ready_end - leases->announced_end >= ANNOUNCE_APPENDS_BYTES)
		return own_leases_announce(leases, &server->outgoing);
	return RPKV_OK;
}

static int note_blocked(struct uplink *server, int status)
{
	server->blocked |= status == RPKV_AGAIN;
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

static int route_slice(rpkv *db, uint64_t now_ns, int64_t *slice_left)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	struct own_leases *leases = &server->leases;
	int status = note_blocked(server, write_operations(db, now_ns, slice_left));

	if (leases->scarce && leases->count > 0 && server->transport->one_sided->shares_mappings)
		server->transport->one_sided->rest(leases->chain[0].window);
	if (status == RPKV_OK)
		status = note_blocked(server, flush_written(db));
	if (status == RPKV_OK && remote->witness.state == OWN_WITNESS_OPEN)
		status = own_witness_flush(&remote->witness, now_ns, &remote->progressed);
	if (status == RPKV_OK)
		status = uplink_take_completions(server, &remote->progressed);
	if (status == RPKV_OK)
		status = announce_operations(db);
	if (status == RPKV_OK && db->store.flags & WELCOME_LEASE_CHAINS)
		status = own_leases_ask_ahead(leases, &server->outgoing);
	return status;
}

int route_operations(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	const struct one_sided *one_sided = remote->server.transport->one_sided;
	const int64_t slice =
		one_sided != NULL && one_sided->shares_mappings ? SLICE_BYTES : INT64_MAX;
	int status = reads_advance(db);

	for (int64_t slice_left = 0; status == RPKV_OK && slice_left <= 0;) {
		slice_left = slice;
		status = route_slice(db, now_ns, &slice_left);
		if (status == RPKV_OK && slice_left <= 0)
			status = uplink_send(&remote->server, &remote->progressed);
	}
	return status;
}
