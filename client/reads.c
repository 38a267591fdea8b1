/* Which gets go one-sided, and obtaining the view that they need. */

#include "client/remote.h"

/* The server hears of them with the next message, or after this many. */
#define TALLY_EVERY 4096

static bool is_forced(const rpkv *db)
{
	return db->options.reads == RPKV_READS_ONE_SIDED;
}

/* Across a NIC it takes four round trips against one, so there it only saves the server's CPU. */
static bool is_wanted(const rpkv *db)
{
	const struct one_sided *one_sided =
		((const struct remote *)db->state)->transport->one_sided;

	return is_forced(db) || (db->options.reads == RPKV_READS_AUTO && one_sided != NULL &&
	                         one_sided->shares_mappings);
}

int reads_take_view(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	int status = reply_status(frame);

	if (remote->asking != FRAME_VIEW ||
	    (status == RPKV_OK && remote->transport->one_sided == NULL))
		return fail(RPKV_IO, "the server sent a view that nothing asked for");
	remote->asking = 0;
	if (status == RPKV_OK) {
		status = direct_attach(&remote->direct, remote->link, frame);
		if (status == RPKV_IO)
			return status;
	}
	remote->view_refused = status != RPKV_OK;
	if (remote->view_refused && is_forced(db) &&
	    op_at(db, remote->written)->kind == OP_CONNECT) {
		fate_decide(db, remote->written,
		            fail(RPKV_UNSUPPORTED, "one-sided reads are not on offer: %s",
		                 rpkv_errmsg()));
		fate_collect(db);
	}
	return RPKV_OK;
}

int reads_report(struct remote *remote)
{
	const uint64_t count = remote->unreported_gets;

	remote->unreported_gets = 0;
	return count == 0 ? RPKV_OK
	                  : frame_append(&remote->outgoing, FRAME_TALLY, &count, sizeof(count));
}

static int read_one_sided(rpkv *db, struct op *op, bool *taken)
{
	struct remote *remote = db->state;
	const uint8_t *request = op_request(db, op);
	const struct key key = key_of(request + sizeof(struct frame), frame_at(request).detail,
	                              db->store.hash_seed);
	const int status =
		direct_get(&remote->direct, &key, &remote->results, taken, &remote->blocked);

	if (status != RPKV_OK) {
		*taken = true;
		return status == RPKV_AGAIN ? RPKV_OK : status;
	}
	if (remote->direct.outgrown)
		direct_detach(&remote->direct);
	if (!*taken)
		return RPKV_OK;
	handle_answer(db, (struct frame){0});
	fate_collect(db);
	remote->progressed = true;
	db->counters.one_sided_gets++;
	if (++remote->unreported_gets >= TALLY_EVERY && buffer_length(&remote->outgoing) == 0)
		return reads_report(remote);
	return RPKV_OK;
}

int reads_route(rpkv *db, struct op *op, bool *taken)
{
	struct remote *remote = db->state;

	*taken = false;
	if (!is_wanted(db) || remote->view_refused)
		return RPKV_OK;
	/* It must come after all that is under way, and only the server can put it there sooner. */
	if (db->finished < remote->written) {
		*taken = is_forced(db);
		return RPKV_OK;
	}
	if (remote->direct.pool == NULL) {
		remote->asking = FRAME_VIEW;
		*taken = remote->progressed = true;
		return frame_append(&remote->outgoing, FRAME_VIEW, NULL, 0);
	}
	/* A served get is what makes the server publish this handle's appends. */
	if (op->kind != OP_GET || remote->appends_unpublished)
		return RPKV_OK;
	return read_one_sided(db, op, taken);
}
