/* Which gets go one-sided and when, and obtaining the view that they need. */

#include "client/remote/remote.h"

/* The server hears of them with the next message, or after this many. */
#define TALLY_EVERY 4096

/* A value for a smaller buffer comes faster in one reply. */
#define DIRECT_FROM_BYTES 4096

static bool is_forced(const rpkv *db)
{
	return db->options.reads == RPKV_READS_ONE_SIDED;
}

static bool shares_mappings(const struct remote *remote)
{
	const struct one_sided *one_sided = remote->server.transport->one_sided;

	return one_sided != NULL && one_sided->shares_mappings;
}

static bool is_registered(const rpkv *db, struct destination destination)
{
	for (size_t i = 0; destination.bytes != NULL && i < handle_registered_count(db); i++) {
		const struct destination range = handle_registered(db)[i];
		const uintptr_t offset = (uintptr_t)destination.bytes - (uintptr_t)range.bytes;

		if (offset < range.capacity && destination.capacity <= range.capacity - offset)
			return true;
	}
	return false;
}

/* Across a NIC it takes two round trips against one, which pays where it saves copying a value. */
static bool is_wanted(const rpkv *db, const struct op *op)
{
	const struct remote *remote = db->state;

	if (db->options.reads != RPKV_READS_AUTO || remote->server.view_refused)
		return is_forced(db) && !remote->server.view_refused;
	return shares_mappings(remote) || (remote->server.transport->one_sided != NULL &&
	                                   op->destination.capacity >= DIRECT_FROM_BYTES &&
	                                   is_registered(db, op->destination));
}

int reads_take_view(rpkv *db, const uint8_t *frame)
{
	struct remote *remote = db->state;
	int status = reply_status(frame);

	if (remote->server.asking != FRAME_VIEW ||
	    (status == RPKV_OK && remote->server.transport->one_sided == NULL))
		return fail(RPKV_IO, "the server sent a view that nothing asked for");
	remote->server.asking = 0;
	if (status == RPKV_OK) {
		status = lookups_open(&remote->lookups, shares_mappings(remote) ? 1 : MOST_LOOKUPS);
		if (status == RPKV_OK)
			status = direct_attach(&remote->server.direct, remote->server.link, frame);
		if (status == RPKV_IO)
			return status;
	}
	remote->server.view_refused = status != RPKV_OK;
	if (remote->server.view_refused && is_forced(db) &&
	    op_at(db, remote->written)->kind == OP_CONNECT) {
		outcome_decide(db, remote->written,
		               fail(RPKV_UNSUPPORTED, "one-sided reads are not on offer: %s",
		                    rpkv_errmsg()));
		outcome_collect(db);
	}
	return RPKV_OK;
}

int reads_report(struct remote *remote)
{
	const uint64_t count = remote->server.unreported_gets;

	remote->server.unreported_gets = 0;
	return count == 0
	               ? RPKV_OK
	               : frame_append(&remote->server.outgoing, FRAME_TALLY, &count, sizeof(count));
}

static int step_lookup(rpkv *db, uint64_t number)
{
	struct remote *remote = db->state;
	struct uplink *server = &remote->server;
	struct op *op = op_at(db, number);
	/*
	 * Through a mapping only the oldest operation is looked up, so its answer is the next
	 * result.
	 */
	const struct wanted_key wanted = {op_key(db, op), op->destination,
	                                  shares_mappings(remote) ? db->results : NULL};
	struct lookup_news news = {0};
	const int status = lookup_step(lookups_at(&remote->lookups, number), &server->direct,
	                               &wanted, server->completed_ticket, &news);

	remote->progressed |= news.progressed;
	server->blocked |= news.blocked;
	db->counters.read_round_trips += news.round_trips;
	return status;
}

/* An append comes before every later call, and a batch or a request may concern any key. */
static bool orders_all_gets(const rpkv *db, const struct op *op)
{
	struct request_record first = {0};

	return op->kind != OP_GET &&
	       (op->kind != OP_WRITE ||
	        (op_next_record(db, op, &first) && first.header.flags & RECORD_CONTINUES));
}

/* Operations on one key keep their order. Those on different keys count as concurrent. */
static bool must_follow_another(const rpkv *db, uint64_t get)
{
	const uint64_t hash = op_key(db, op_at(db, get)).hash;

	for (uint64_t number = db->finished; number < get; number++) {
		struct op *earlier = op_at(db, number);

		if (earlier->route != ROUTE_DIRECT &&
		    (orders_all_gets(db, earlier) || op_key(db, earlier).hash == hash))
			return true;
	}
	return false;
}

/* A served get is what makes the server publish this handle's appends. */
static bool can_look_up(const struct uplink *server)
{
	return server->direct.pool != NULL && !server->direct.outgrown &&
	       !server->appends_unpublished;
}

static uint64_t end_of_lookups(const rpkv *db)
{
	return min_u64(db->tail, db->finished + ((const struct remote *)db->state)->lookups.count);
}

static bool any_is_reading(const rpkv *db)
{
	const struct remote *remote = db->state;

	for (uint64_t number = remote->written; number < end_of_lookups(db); number++)
		if (lookup_is_reading(lookups_at(&remote->lookups, number)))
			return true;
	return false;
}

/* A get that must follow another is passed over, and begins when `written` has come to it. */
static int look_ahead(rpkv *db)
{
	struct remote *remote = db->state;
	int status = RPKV_OK;

	for (remote->looked_ahead = max_u64(remote->looked_ahead, db->finished);
	     remote->looked_ahead < end_of_lookups(db) && status == RPKV_OK;
	     remote->looked_ahead++) {
		const uint64_t number = remote->looked_ahead;
		const struct op *op = op_at(db, number);

		if (orders_all_gets(db, op))
			break;
		if (op->kind == OP_GET && !op->decided && op->route == ROUTE_NONE &&
		    is_wanted(db, op) &&
		    lookups_at(&remote->lookups, number)->stage == LOOKUP_IDLE &&
		    !must_follow_another(db, number))
			status = step_lookup(db, number);
	}
	return status;
}

int reads_advance(rpkv *db)
{
	struct remote *remote = db->state;

	if (remote->lookups.count <= 1 || remote->server.direct.pool == NULL)
		return RPKV_OK;

	int status = any_is_reading(db)
	                     ? uplink_take_completions(&remote->server, &remote->progressed)
	                     : RPKV_OK;

	for (uint64_t number = remote->written; number < end_of_lookups(db) && status == RPKV_OK;
	     number++)
		if (lookup_is_reading(lookups_at(&remote->lookups, number)))
			status = step_lookup(db, number);
	return status == RPKV_OK && can_look_up(&remote->server) ? look_ahead(db) : status;
}

/* Only with nothing under way, since a new view takes the old one's place. */
static int ask_for_view(rpkv *db)
{
	struct remote *remote = db->state;

	if (db->finished < remote->written || any_is_reading(db))
		return RPKV_OK;
	direct_detach(&remote->server.direct);
	remote->server.asking = FRAME_VIEW;
	remote->progressed = true;
	return frame_append(&remote->server.outgoing, FRAME_VIEW, NULL, 0);
}

static int take_answer(rpkv *db, struct op *op)
{
	struct remote *remote = db->state;

	op->route = ROUTE_DIRECT;
	outcome_decide(db, remote->written, RPKV_OK);
	db->counters.one_sided_gets++;
	if (++remote->server.unreported_gets >= TALLY_EVERY &&
	    buffer_length(&remote->server.outgoing) == 0)
		return reads_report(remote);
	return RPKV_OK;
}

int reads_route(rpkv *db, struct op *op, bool *taken)
{
	struct remote *remote = db->state;
	const struct direct *direct = &remote->server.direct;
	const uint64_t number = remote->written;
	struct lookup *lookup =
		number < end_of_lookups(db) ? lookups_at(&remote->lookups, number) : NULL;

	*taken = false;
	if (lookup == NULL || lookup->stage == LOOKUP_IDLE) {
		if (!is_wanted(db, op))
			return RPKV_OK;
		/* Only the server can put a get behind operations that are under way. */
		*taken = is_forced(db) || db->finished == number;
		if (direct->pool == NULL || direct->outgrown)
			return ask_for_view(db);
		*taken &= op->kind == OP_GET && !remote->server.appends_unpublished;
		if (op->kind != OP_GET || remote->server.appends_unpublished || lookup == NULL ||
		    must_follow_another(db, number))
			return RPKV_OK;

		const int status = step_lookup(db, number);

		if (status != RPKV_OK)
			return status;
	}

	const enum lookup_stage stage = lookup->stage;

	*taken = stage != LOOKUP_GIVEN_UP;
	if (!lookup_is_reading(lookup))
		lookup->stage = LOOKUP_IDLE;
	return stage == LOOKUP_ANSWERED ? take_answer(db, op) : RPKV_OK;
}
