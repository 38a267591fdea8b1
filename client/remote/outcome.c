/* What became of operations that were under way when a link or a lease ended. */
#include <stdio.h>

#include "client/remote/remote.h"

void outcome_decide(rpkv *db, uint64_t number, int status)
{
	struct remote *remote = db->state;
	struct op *op = op_at(db, number);

	op->decided = true;
	op->status = status;
	remote->progressed = true;
	if (status != RPKV_OK) {
		snprintf(db->failure_text, sizeof(db->failure_text), "%s", rpkv_errmsg());
		if (op->kind == OP_APPEND)
			handle_fail_appends(db, number + 1, status);
	} else if (op->kind == OP_APPEND) {
		db->counters.apm_appends++;
		remote->server.appends_unpublished = true;
		remote->last_append = (struct lease_place){op->lease_nonce, op->lease_end};
	}
}

/* The answer of a one-sided get joins the results only in its turn. */
static void deliver(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;
	const int status = lookup_deliver(lookups_at(&remote->lookups, db->finished), db->results);

	op->has_reply = status == RPKV_OK;
	if (status != RPKV_OK)
		outcome_decide(db, db->finished, status);
}

void outcome_collect(rpkv *db)
{
	struct remote *remote = db->state;

	for (; db->finished < db->tail; db->finished++) {
		struct op *op = op_at(db, db->finished);

		/*
		 * A flushed append is safe only once all before it are answered: a lease ends at
		 * its first put that was never committed.
		 */
		if (!op->decided && op_is_silent(op) && op->announced &&
		    remote->server.state == LINK_READY)
			outcome_decide(db, db->finished, RPKV_OK);
		if (!op->decided)
			break;
		if (op->route == ROUTE_DIRECT)
			deliver(db, op);
	}
	remote->written = max_u64(remote->written, db->finished);
	remote->ticketed = max_u64(remote->ticketed, db->finished);
	remote->announced = max_u64(remote->announced, db->finished);
}

/* A put in a lease takes effect only when announced. An append may, as soon as it is written. */
static bool may_have_happened(const struct remote *remote, const struct op *op)
{
	if (!op_is_write(op) || op->route == ROUTE_NONE)
		return false;
	if (op->route == ROUTE_MESSAGE)
		return op->announced && op->sent_at <= remote->server.bytes_sent;
	return op->announced || op_is_silent(op);
}

static void take_back(struct op *op)
{
	op->route = ROUTE_NONE;
	op->announced = false;
	op->flushed = false;
	op->ticket = 0;
}

static void start_over(rpkv *db)
{
	struct remote *remote = db->state;

	remote->written = remote->ticketed = remote->announced = remote->messages_end = 0;
	remote->lease_begun = remote->looked_ahead = 0;
	remote->writing = (struct write_progress){0};
	remote->server.asking = 0;
	remote->server.ask_again_at_ns = 0;
	remote->server.lease_refusal = RPKV_OK;
	outcome_collect(db);
}

static bool writes_key(const rpkv *db, const struct op *write, struct key key)
{
	for (struct request_record record = {0}; op_next_record(db, write, &record);)
		if (record.header.key_length == key.length &&
		    memcmp(record.encoded + record_key_offset(&record.header), key.bytes,
		           key.length) == 0)
			return true;
	return false;
}

/* Sent again, such a get could see a write that was submitted after it. */
static bool is_overtaken(const rpkv *db, uint64_t get)
{
	const struct remote *remote = db->state;

	for (uint64_t number = get + 1; number <= remote->written && number < db->tail; number++) {
		const struct op *later = op_at(db, number);

		if (may_have_happened(remote, later) &&
		    writes_key(db, later, op_key(db, op_at(db, get))))
			return true;
	}
	return false;
}

void outcome_after_loss(rpkv *db)
{
	const struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < db->tail; number++) {
		struct op *op = op_at(db, number);

		if (op->decided)
			continue;
		if (op->kind == OP_GET && is_overtaken(db, number))
			outcome_decide(db, number, RPKV_IO);
		else if (!may_have_happened(remote, op))
			take_back(op);
		else if (op->route == ROUTE_MESSAGE)
			outcome_decide(db, number, RPKV_UNKNOWN);
	}
	start_over(db);
}

static bool awaits_lease_end(const struct remote *remote, const struct op *op)
{
	return !op->decided && (op->route == ROUTE_LEASE || op_is_silent(op)) &&
	       may_have_happened(remote, op);
}

uint64_t outcome_doubted_lease(const rpkv *db)
{
	const struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < db->tail; number++)
		if (awaits_lease_end(remote, op_at(db, number)))
			return op_at(db, number)->lease_nonce;
	return remote->server.appends_unpublished ? remote->last_append.nonce : 0;
}

void outcome_after_bad_record(rpkv *db)
{
	struct uplink *server = &((struct remote *)db->state)->server;

	if (!server->appends_unpublished)
		return;
	server->appends_unpublished = false;
	db->appends_lost = true;
	handle_fail_appends(db, db->finished, RPKV_CORRUPT);
}

static bool tells_of(struct lease_notice notice, bool whole_chain, struct lease_place place)
{
	return notice.known && (whole_chain || place.nonce <= notice.nonce);
}

static bool is_past_end(struct lease_notice notice, struct lease_place place)
{
	return place.nonce > notice.nonce ||
	       (place.nonce == notice.nonce && place.end > notice.end);
}

/* Only a record that fails its checksum stops a lease short of an acknowledged append. */
static bool ends_too_early(struct lease_notice notice, bool whole_chain, struct lease_place append)
{
	/* A chain that was asked for can end before it is offered, and says nothing of the last. */
	const bool is_same_chain = (append.nonce - notice.nonce) % LEASE_NONCE_STEP == 0;

	return is_same_chain && tells_of(notice, whole_chain, append) &&
	       is_past_end(notice, append);
}

void outcome_after_lease(rpkv *db, struct lease_notice notice, bool whole_chain)
{
	struct remote *remote = db->state;
	/* A chain is stamped in order, so nothing behind a gap took effect. */
	bool past_end = false;

	if (ends_too_early(notice, whole_chain, remote->last_append))
		outcome_after_bad_record(db);
	for (uint64_t number = db->finished; number < db->tail; number++) {
		struct op *op = op_at(db, number);

		if (op->decided)
			continue;
		if (!awaits_lease_end(remote, op)) {
			take_back(op);
			continue;
		}

		const struct lease_place place = {op->lease_nonce, op->lease_end};
		const bool known = tells_of(notice, whole_chain, place);

		past_end |= known && is_past_end(notice, place);
		if (past_end)
			take_back(op);
		else if (known && op_is_silent(op))
			outcome_decide(db, number, RPKV_OK);
		else
			outcome_decide(db, number,
			               fail(RPKV_UNKNOWN,
			                    "its lease at %s ended before it was answered",
			                    remote->server.name));
	}
	own_leases_drop(&remote->server.leases, remote->server.link);
	remote->server.appends_unpublished = false;
	start_over(db);
}

void outcome_after_move(rpkv *db)
{
	for (uint64_t number = db->finished; number < db->tail; number++) {
		struct op *op = op_at(db, number);

		if (!op->decided && !awaits_lease_end(db->state, op))
			take_back(op);
	}
}

void outcome_give_up(rpkv *db, int status, uint64_t due_ns)
{
	for (uint64_t number = db->finished; number < db->tail; number++) {
		const struct op *op = op_at(db, number);

		if (op->deadline_ns > due_ns)
			break;
		if (!op->decided)
			outcome_decide(db, number,
			               may_have_happened(db->state, op) ? RPKV_UNKNOWN : status);
	}
	outcome_collect(db);
}
