#include "client/remote/own_leases.h"

#include "kv/base/error.h"

static void begin_announcing(struct own_leases *leases)
{
	leases->ready_end = leases->announced_end = leases->chain[0].start;
	leases->ready_flushed = true;
}

int own_leases_take(struct own_leases *leases, struct link *link, const struct lease_offer *offer)
{
	const struct one_sided *one_sided = link->transport->one_sided;
	struct window *window = NULL;
	struct region_key key;

	if (leases->count > 0 && offer->nonce <= leases->chain[leases->count - 1].nonce)
		return fail(RPKV_IO, "the server sent a malformed lease");
	memcpy(key.bytes, offer->key, sizeof(key.bytes));

	const int status = one_sided->attach(link, &key, &window);

	leases->revoked |= status == RPKV_FENCED;
	if (status != RPKV_OK)
		return status == RPKV_FENCED ? RPKV_OK : status;
	leases->chain[leases->count++] = (struct own_lease){
		.nonce = offer->nonce,
		.window = window,
		.start = offer->start,
		.tail = offer->start,
		.room = (uint32_t)min_u64(offer->room, window->length),
	};
	if (leases->count == 1) {
		leases->appends = offer->flags & LEASE_APPENDS;
		leases->scarce = offer->flags & LEASE_SCARCE;
		begin_announcing(leases);
	}
	return RPKV_OK;
}

static void drop_oldest(struct own_leases *leases, struct link *link)
{
	link->transport->one_sided->detach(link, leases->chain[0].window);
	memmove(leases->chain, leases->chain + 1, --leases->count * sizeof(leases->chain[0]));
}

void own_leases_drop(struct own_leases *leases, struct link *link)
{
	while (leases->count > 0)
		drop_oldest(leases, link);
	*leases = (struct own_leases){0};
}

bool own_leases_move_on(struct own_leases *leases)
{
	if (leases->current + 1 >= leases->count)
		return false;
	leases->current++;
	leases->refused = false;
	if (leases->wanted_ahead < MOST_CHAINED_LEASES - 1)
		leases->wanted_ahead++;
	return true;
}

int own_leases_ask_ahead(struct own_leases *leases, struct buffer *out)
{
	const struct own_lease *current = &leases->chain[leases->current];
	const struct lease_ask ask = {.flags = LEASE_NEXT};
	int status = RPKV_OK;

	if (leases->count == 0 || leases->scarce || leases->revoked || leases->refused)
		return RPKV_OK;
	/* A writer counts as busy once it has used half of a lease. */
	if (leases->wanted_ahead == 0 && current->tail - current->start > current->room)
		leases->wanted_ahead = 1;
	for (; status == RPKV_OK &&
	       leases->count + leases->asks <
	               min_u64(leases->current + 1 + leases->wanted_ahead, MOST_CHAINED_LEASES);
	     leases->asks++)
		status = frame_append(out, FRAME_LEASE, &ask, sizeof(ask));
	return status;
}

int own_leases_announce(struct own_leases *leases, struct buffer *out)
{
	const struct commit_request request = {leases->ready_end, leases->ready_flushed};

	if (leases->ready_end == leases->announced_end)
		return RPKV_OK;
	leases->announced_end = leases->ready_end;
	leases->ready_flushed = true;
	leases->ready_awaits_reply = false;
	return frame_append(out, FRAME_COMMIT, &request, sizeof(request));
}

int own_leases_leave_before(struct own_leases *leases, struct link *link, uint64_t nonce,
                            struct buffer *out)
{
	const int status = own_leases_announce(leases, out);

	/* First, so that the server finds the range unlocked when it hears of the move. */
	for (; leases->chain[0].nonce != nonce; leases->current--)
		drop_oldest(leases, link);
	begin_announcing(leases);
	return status != RPKV_OK ? status : frame_append(out, FRAME_MOVE, &nonce, sizeof(nonce));
}
