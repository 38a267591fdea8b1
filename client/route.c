/* Sending operations: by message, or by one-sided writes into a lease with APM or GPSPM. */
#include <stdio.h>

#include "client/remote.h"
#include "kv/base/clock.h"

/* For `auto`: below this a put is faster in one message than as a write and a message. */
#define ONE_SIDED_FROM_BYTES 4096
#define ASK_AGAIN_NS (100 * NS_PER_MS)
#define INSIST_AGAIN_NS (3 * NS_PER_MS)
/* Announcing pauses while this much is unsent, so large requests are not all copied at once. */
#define OUTGOING_LIMIT (256 * KIB)

static bool insists(const rpkv *db)
{
	return db->options.method == RPKV_METHOD_APM;
}

static bool can_flush(const rpkv *db)
{
	return db->store.flags & WELCOME_APM && db->options.method != RPKV_METHOD_GPSPM;
}

static bool prefers_lease(const rpkv *db, const struct op *op)
{
	const struct remote *remote = db->state;

	if (!(db->store.flags & WELCOME_LEASES) || remote->transport->one_sided == NULL)
		return false;
	/* A lease taken at once lets even the first append go without the server. */
	if (op->kind == OP_CONNECT)
		return can_flush(db);
	return op_is_write(op) && (db->options.method != RPKV_METHOD_AUTO ||
	                           op->request_length >= ONE_SIDED_FROM_BYTES ||
	                           (op->kind == OP_APPEND && can_flush(db)));
}

/* What the operation's records take of a lease, with their index entries. */
static uint32_t lease_bytes(const rpkv *db, const struct op *op)
{
	const uint8_t *request = op_request(db, op);
	uint32_t bytes = 0;
	struct record header;

	for (uint64_t offset = sizeof(struct frame); offset < op->request_length;
	     offset += record_size(&header)) {
		memcpy(&header, request + offset, sizeof(header));
		bytes += (uint32_t)(record_size(&header) + sizeof(struct entry));
	}
	return bytes;
}

void route_drop_window(struct remote *remote)
{
	if (remote->lease.window != NULL)
		remote->transport->one_sided->detach(remote->link, remote->lease.window);
	remote->lease.window = NULL;
}

/* Only with nothing under way, so that a handle's leases follow one another in time. */
static int ask_for_lease(rpkv *db, const struct op *op, uint32_t bytes)
{
	struct remote *remote = db->state;
	const struct lease_ask ask = {bytes, (can_flush(db) ? LEASE_APPENDS : 0U) |
	                                             (op->kind == OP_CONNECT ? LEASE_AHEAD
	                                              : insists(db)          ? LEASE_INSISTENT
	                                                                     : 0U)};

	route_drop_window(remote);
	remote->lease = (struct lease){0};
	remote->asking = FRAME_LEASE;
	remote->progressed = true;
	return frame_append(&remote->outgoing, FRAME_LEASE, &ask, sizeof(ask));
}

int route_take_lease(rpkv *db, const uint8_t *frame, uint64_t now_ns)
{
	struct remote *remote = db->state;
	struct lease_offer offer;
	struct region_key key;
	struct window *window = NULL;
	int status = reply_status(frame);

	if (remote->asking != FRAME_LEASE ||
	    (status == RPKV_OK && !frame_payload(frame, &offer, sizeof(offer))))
		return fail(RPKV_IO, "the server sent a malformed lease");
	remote->asking = 0;
	remote->appends_unpublished = false;
	if (status == RPKV_OK) {
		memcpy(key.bytes, offer.key, sizeof(key.bytes));
		status = remote->transport->one_sided->attach(remote->link, &key, &window);
		if (status == RPKV_IO)
			return status;
		if (status == RPKV_OK || status == RPKV_FENCED) {
			remote->obstacle[0] = '\0';
			remote->lease = (struct lease){
				.nonce = offer.nonce,
				.window = window,
				.appends = offer.flags & LEASE_APPENDS,
				.scarce = offer.flags & LEASE_SCARCE &&
			                  remote->transport->one_sided->shares_mappings,
				.revoked = status == RPKV_FENCED,
				.start = offer.start,
				.tail = offer.start,
				.room = window == NULL
			                        ? 0
			                        : (uint32_t)min_u64(offer.room, window->length),
				.ready_flushed = true,
			};
			return RPKV_OK;
		}
	}
	snprintf(remote->obstacle, sizeof(remote->obstacle), "%s", rpkv_errmsg());
	remote->lease_refusal = op_at(db, remote->written)->kind == OP_CONNECT ? RPKV_OK : status;
	remote->ask_again_at_ns = now_ns + (insists(db) ? INSIST_AGAIN_NS : ASK_AGAIN_NS);
	return RPKV_OK;
}

/*
 * The server may publish an append the moment it lands. So it must not land while an earlier
 * message is on its way that writes, or that reads its key.
 */
static bool would_overtake(const rpkv *db, uint64_t hash)
{
	const struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < remote->messages_end; number++) {
		const struct op *earlier = op_at(db, number);

		if (earlier->route == ROUTE_MESSAGE &&
		    (earlier->kind != OP_GET || earlier->hash == hash))
			return true;
	}
	return false;
}

/* Gives the records their place in the lease. False if the operation must wait. */
static bool place_in_lease(rpkv *db, struct op *op, uint32_t bytes)
{
	struct remote *remote = db->state;
	struct lease *lease = &remote->lease;
	uint8_t *request = op_request(db, op);
	const bool silent = op->kind == OP_APPEND && lease->appends;
	struct record header;

	for (uint64_t offset = sizeof(struct frame); offset < op->request_length;
	     offset += record_size(&header)) {
		memcpy(&header, request + offset, sizeof(header));

		const uint64_t hash =
			record_key(&header, request + offset, db->store.hash_seed).hash;

		if (silent && would_overtake(db, hash))
			return false;
		record_bind_to_lease(&header, hash, lease->nonce, lease->tail);
		memcpy(request + offset, &header, sizeof(header));
		lease->tail += (uint32_t)record_size(&header);
	}
	lease->room -= bytes;
	op->route = silent ? ROUTE_LEASE_SILENT : ROUTE_LEASE;
	op->flushed = silent || insists(db);
	op->lease_end = lease->tail;
	return true;
}

static void place_in_message(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;
	const uint8_t *request = op_request(db, op);

	if (op->kind == OP_CONNECT) {
		fate_decide(db, remote->written, RPKV_OK);
		return;
	}
	if (op->kind == OP_GET && can_flush(db))
		op->hash = key_of(request + sizeof(struct frame), frame_at(request).detail,
		                  db->store.hash_seed)
		                   .hash;
	op->route = ROUTE_MESSAGE;
	remote->messages_end = remote->written + 1;
}

/* Gives the operation at `written` a route or an outcome, unless it must wait. */
static int choose_route(rpkv *db, struct op *op, uint64_t now_ns)
{
	struct remote *remote = db->state;

	if (op->kind == OP_APPEND && db->append_failure != RPKV_OK &&
	    remote->written >= db->append_failed_at) {
		fate_decide(db, remote->written, handle_refuse_append(db));
		return RPKV_OK;
	}
	if (op->kind == OP_GET || op->kind == OP_CONNECT) {
		bool taken;
		const int status = reads_route(db, op, &taken);

		if (status != RPKV_OK || taken)
			return status;
	}
	if (!prefers_lease(db, op)) {
		place_in_message(db, op);
		return RPKV_OK;
	}

	const uint32_t bytes = lease_bytes(db, op);
	const int refusal = remote->lease_refusal;

	remote->lease_refusal = RPKV_OK;
	if (remote->lease.window != NULL && remote->lease.room >= bytes) {
		if (op->kind == OP_CONNECT)
			place_in_message(db, op);
		else
			place_in_lease(db, op, bytes);
	} else if (now_ns < remote->ask_again_at_ns && (!insists(db) || op->kind == OP_CONNECT)) {
		place_in_message(db, op);
	} else if (insists(db) && refusal != RPKV_OK && refusal != RPKV_BUSY) {
		fate_decide(db, remote->written,
		            fail(refusal, "APM needs a lease: %s", remote->obstacle));
	} else if (now_ns >= remote->ask_again_at_ns && db->finished == remote->written) {
		return ask_for_lease(db, op, bytes);
	}
	return RPKV_OK;
}

/* RPKV_AGAIN: the transport has taken only a part so far. */
static int write_records(rpkv *db, const struct op *op)
{
	struct remote *remote = db->state;
	const struct lease *lease = &remote->lease;
	const uint32_t length = op->request_length - (uint32_t)sizeof(struct frame);

	while (remote->written_bytes < length) {
		const uint32_t left = length - remote->written_bytes;
		size_t taken = 0;
		const int status = remote->transport->one_sided->write(
			remote->link, lease->window, op->lease_end - left - lease->start,
			op_request(db, op) + op->request_length - left, left, &taken);

		if (status != RPKV_OK)
			return status;
		if (taken == 0)
			return RPKV_AGAIN;
		remote->written_bytes += (uint32_t)taken;
		remote->progressed = true;
	}
	remote->written_bytes = 0;
	return RPKV_OK;
}

static int write_operations(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;

	while (remote->written < db->tail && !remote->asking && !remote->lease.revoked) {
		struct op *op = op_at(db, remote->written);
		int status = RPKV_OK;

		if (!op->decided && op->route == ROUTE_NONE)
			status = choose_route(db, op, now_ns);
		if (status == RPKV_OK && op->has_reply)
			continue; /* read one-sided, which moved the marks */
		if (status != RPKV_OK || (!op->decided && op->route == ROUTE_NONE))
			return status;
		if (!op->decided && op->route != ROUTE_MESSAGE)
			status = write_records(db, op);
		if (status != RPKV_OK)
			return status;
		remote->written++;
		if (op->decided)
			fate_collect(db);
	}
	return RPKV_OK;
}

/* One flush for all that has been written since the last. */
static int flush_written(rpkv *db)
{
	struct remote *remote = db->state;
	uint64_t ticket = 0;

	for (; remote->ticketed < remote->written; remote->ticketed++) {
		struct op *op = op_at(db, remote->ticketed);

		if (op->decided || !op->flushed)
			continue;
		if (remote->lease.revoked)
			return RPKV_OK;
		if (ticket == 0) {
			const int status = remote->transport->one_sided->flush(
				remote->link, remote->lease.window, &ticket);

			remote->lease.revoked = status == RPKV_FENCED;
			if (status != RPKV_OK)
				return remote->lease.revoked ? RPKV_OK : status;
		}
		op->ticket = ticket;
	}
	return RPKV_OK;
}

static int announce_records(struct remote *remote)
{
	struct lease *lease = &remote->lease;
	const struct commit_request request = {lease->ready_end, lease->ready_flushed};

	if (lease->ready_end == lease->announced_end)
		return RPKV_OK;
	lease->announced_end = lease->ready_end;
	lease->ready_flushed = true;
	lease->ready_awaits_reply = false;
	return frame_append(&remote->outgoing, FRAME_COMMIT, &request, sizeof(request));
}

static int announce(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;
	struct lease *lease = &remote->lease;

	if (op->route != ROUTE_MESSAGE) {
		lease->ready_end = op->lease_end;
		lease->ready_flushed &= op->flushed;
		lease->ready_awaits_reply |= op->route == ROUTE_LEASE;
		return RPKV_OK;
	}

	/* Earlier appends must take effect before this does. */
	int status = announce_records(remote);

	if (status == RPKV_OK)
		status = reads_report(remote);
	if (status == RPKV_OK)
		status = buffer_append(&remote->outgoing, op_request(db, op), op->request_length);
	op->sent_at = remote->bytes_sent + buffer_length(&remote->outgoing);
	return status;
}

static int announce_operations(rpkv *db)
{
	struct remote *remote = db->state;

	while (remote->announced < remote->written &&
	       buffer_length(&remote->outgoing) < OUTGOING_LIMIT) {
		struct op *op = op_at(db, remote->announced);

		if (!op->decided) {
			/* Nothing may say or assume "durable" before the flush has completed. */
			if (op->flushed &&
			    (op->ticket == 0 || op->ticket > remote->completed_ticket))
				break;

			const int status = announce(db, op);

			if (status != RPKV_OK)
				return status;
			op->announced = true;
			remote->progressed = true;
		}
		remote->announced++;
	}
	fate_collect(db);
	return remote->lease.ready_awaits_reply ? announce_records(remote) : RPKV_OK;
}

static int note_blocked(struct remote *remote, int status)
{
	remote->blocked |= status == RPKV_AGAIN;
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

int route_operations(rpkv *db, uint64_t now_ns)
{
	struct remote *remote = db->state;
	int status = note_blocked(remote, write_operations(db, now_ns));

	if (remote->lease.scarce && remote->lease.window != NULL)
		remote->transport->one_sided->rest(remote->lease.window);
	if (status == RPKV_OK)
		status = note_blocked(remote, flush_written(db));
	if (status == RPKV_OK && remote->transport->one_sided != NULL) {
		const uint64_t before = remote->completed_ticket;

		status = remote->transport->one_sided->completed(remote->link,
		                                                 &remote->completed_ticket);
		remote->progressed |= remote->completed_ticket != before;
	}
	return status != RPKV_OK ? status : announce_operations(db);
}
