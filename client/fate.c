/* What became of operations that were under way when a link or a lease ended. */
#include <stdio.h>

#include "client/remote.h"

void fate_decide(rpkv *db, uint64_t number, int status)
{
	struct remote *remote = db->state;
	struct op *op = op_at(db, number);

	op->decided = true;
	op->status = status;
	remote->progressed = true;
	if (status == RPKV_OK) {
		db->counters.apm_appends += op->kind == OP_APPEND;
		remote->appends_unpublished |= op->kind == OP_APPEND;
		return;
	}
	snprintf(db->failure_text, sizeof(db->failure_text), "%s", rpkv_errmsg());
	if (op->kind == OP_APPEND)
		handle_fail_appends(db, number + 1, status);
}

void fate_collect(rpkv *db)
{
	struct remote *remote = db->state;

	for (; db->finished < db->tail; db->finished++) {
		const struct op *op = op_at(db, db->finished);

		/*
		 * A flushed append is safe only once all before it are answered: a lease ends at
		 * its first put that was never committed.
		 */
		if (!op->decided && op->route == ROUTE_LEASE_SILENT && op->announced &&
		    remote->state == LINK_READY)
			fate_decide(db, db->finished, RPKV_OK);
		if (!op->decided)
			break;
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
		return op->announced && op->sent_at <= remote->bytes_sent;
	return op->announced || op->route == ROUTE_LEASE_SILENT;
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
	remote->written_bytes = 0;
	remote->asking = 0;
	remote->ask_again_at_ns = 0;
	remote->lease_refusal = RPKV_OK;
	fate_collect(db);
}

static bool writes_key(const rpkv *db, const struct op *write, const struct op *get)
{
	const uint8_t *request = op_request(db, write);
	const uint8_t *wanted = op_request(db, get);
	struct record header;

	for (uint64_t offset = sizeof(struct frame); offset < write->request_length;
	     offset += record_size(&header)) {
		memcpy(&header, request + offset, sizeof(header));
		if (header.key_length == frame_at(wanted).detail &&
		    memcmp(request + offset + record_key_offset(&header),
		           wanted + sizeof(struct frame), header.key_length) == 0)
			return true;
	}
	return false;
}

/* Sent again, such a get could see a write that was submitted after it. */
static bool is_overtaken(const rpkv *db, uint64_t get)
{
	const struct remote *remote = db->state;

	for (uint64_t number = get + 1; number <= remote->written && number < db->tail; number++) {
		const struct op *later = op_at(db, number);

		if (may_have_happened(remote, later) && writes_key(db, later, op_at(db, get)))
			return true;
	}
	return false;
}

void fate_after_loss(rpkv *db)
{
	const struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < db->tail; number++) {
		struct op *op = op_at(db, number);

		if (op->decided)
			continue;
		if (op->kind == OP_GET && is_overtaken(db, number))
			fate_decide(db, number, RPKV_IO);
		else if (!may_have_happened(remote, op))
			take_back(op);
		else if (op->route == ROUTE_MESSAGE)
			fate_decide(db, number, RPKV_UNKNOWN);
	}
	start_over(db);
}

void fate_after_lease(rpkv *db, struct lease_notice notice)
{
	struct remote *remote = db->state;

	for (uint64_t number = db->finished; number < db->tail; number++) {
		struct op *op = op_at(db, number);
		const bool in_lease = op->route == ROUTE_LEASE || op->route == ROUTE_LEASE_SILENT;

		if (op->decided)
			continue;
		if (!in_lease || !may_have_happened(remote, op) ||
		    (notice.known && op->lease_end > notice.end))
			take_back(op);
		else if (notice.known && op->route == ROUTE_LEASE_SILENT)
			fate_decide(db, number, RPKV_OK);
		else
			fate_decide(db, number,
			            fail(RPKV_UNKNOWN,
			                 "its lease at %s ended before it was answered",
			                 remote->name));
	}
	route_drop_window(remote);
	remote->lease = (struct lease){0};
	remote->appends_unpublished = false;
	start_over(db);
}

void fate_give_up(rpkv *db, int status, uint64_t due_ns)
{
	for (uint64_t number = db->finished; number < db->tail; number++) {
		const struct op *op = op_at(db, number);

		if (op->deadline_ns > due_ns)
			break;
		if (!op->decided)
			fate_decide(db, number,
			            may_have_happened(db->state, op) ? RPKV_UNKNOWN : status);
	}
	fate_collect(db);
}
