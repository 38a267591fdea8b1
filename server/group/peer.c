/* A primary's dealings with one other member: fencing it, catching it up, and shipping to it. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/clock.h"
#include "kv/log/time_mark.h"
#include "kv/read/changes.h"
#include "kv/read/scan.h"
#include "server/group/member.h"

#define LONGEST_SHIPMENT (256 * KIB)   /* but for one of a single batch */
#define ONE_SIDED_FROM_BYTES (4 * KIB) /* below which one message is faster */
#define SHIPMENTS_IN_FLIGHT 16
#define HEARTBEATS_PER_FAILOVER 5
#define RETRY_NS (20 * NS_PER_MS)
#define RETRY_UNFIT_NS NS_PER_S
/* A lease is used for this share of its time, so two clocks' rates may differ by a ninth. */
#define USED_TENTHS_OF_LEASE 9

void peer_disconnect(struct peer *peer, uint64_t now_ns)
{
	peer_link_close(&peer->link);
	peer->state = PEER_DOWN;
	peer->has_caught_up = false;
	peer->retry_at_ns = now_ns + RETRY_NS;
	peer->sent = peer->received = peer->awaited = peer->owed_bytes = 0;
	if (peer->silent_since_ns == 0)
		peer->silent_since_ns = now_ns;
}

/* Each trouble is told once, not at each try. A short absence is no news. */
static void lose(struct member *member, struct peer *peer, int status, uint64_t now_ns)
{
	const uint64_t trouble = checksum_of(rpkv_errmsg(), strlen(rpkv_errmsg()));
	const bool passes = status == RPKV_IO || status == RPKV_AGAIN || status == RPKV_FENCED;

	if (!passes && trouble != peer->told_of) {
		peer->told_of = trouble;
		member_log(member, "cannot use member %s at %s: %s", peer->name, peer->address,
		           rpkv_errmsg());
	} else if (status == RPKV_IO && !peer->was_missed &&
	           peer_is_overdue(member, peer, now_ns)) {
		peer->was_missed = true;
		member_log(member, "cannot reach member %s at %s: %s", peer->name, peer->address,
		           rpkv_errmsg());
	}
	peer_disconnect(peer, now_ns);
	if (!passes && status != RPKV_TIMEOUT && status != RPKV_HISTORY_LOST) {
		peer->is_unfit = true;
		peer->retry_at_ns = now_ns + RETRY_UNFIT_NS;
	}
}

static size_t shipment_bytes(const struct peer *peer)
{
	return min_u64(peer->found.segment_bytes / 4, LONGEST_SHIPMENT);
}

static int send_one(struct member *member, struct peer *peer, struct shipment shipment,
                    const uint8_t *records, size_t length)
{
	const uint64_t now_ns = clock_lease_ns();
	struct leased_range *range = &peer->link.range;
	uint8_t *payload = frame_begin(
		&peer->link.outgoing,
		(struct frame){(uint32_t)(sizeof(shipment) + length), FRAME_SHIP, RPKV_OK, 0});

	if (payload == NULL)
		return RPKV_IO;
	if (member->role == ROLE_BEGINNING || member->role == ROLE_PRIMARY ||
	    member->role == ROLE_DRAINING)
		shipment.flags |= SHIP_ASKS_LEASE;
	/* Until all are fenced, another member's marks may turn out to be the newer. */
	if (peer->state > PEER_WAITING && member->role > ROLE_GATHERING)
		shipment.flags |= SHIP_IN_STREAM;
	if (peer->listed != 0)
		shipment.flags |= SHIP_IS_LISTED;
	shipment.range_nonce = range->nonce;
	if (range->window != NULL && range->is_wanted_back && !range->is_returned) {
		shipment.flags |= SHIP_RETURNS_RANGE;
		range->is_returned = true;
	}
	shipment.previous = peer->sent_position;
	shipment.sent_at_ns = peer->sent_at_ns = now_ns;
	shipment.history_bytes = load_relaxed(&member->store->history.wanted_bytes);
	shipment.marks = member->marks;
	copy_bytes(payload + sizeof(shipment), records, length);
	shipment.checksum = shipment.range_bytes != 0
	                            ? checksum_of(range->unwritten, shipment.range_bytes)
	                            : checksum_of(payload + sizeof(shipment), length);
	memcpy(payload, &shipment, sizeof(shipment));
	if (peer->sent++ == peer->received)
		peer->silent_since_ns = now_ns;
	return RPKV_OK;
}

static int send_empty(struct member *member, struct peer *peer, enum shipment_kind kind)
{
	return send_one(member, peer, (struct shipment){.kind = kind}, NULL, 0);
}

struct batch_end {
	size_t offset;
	uint64_t position;
};

static struct batch_end end_of_batch(const struct buffer *records, size_t start)
{
	struct record header;

	do {
		memcpy(&header, buffer_data(records) + start, sizeof(header));
		start += record_size(&header);
	} while (header.flags & RECORD_CONTINUES && start < buffer_length(records));
	return (struct batch_end){start, header.stamp & STAMP_SEQUENCE};
}

/*
 * In pieces of whole batches, since a backup's segments, and so its frames, may be smaller. It may
 * have had the first pieces on an earlier link.
 */
static int send_records(struct member *member, struct peer *peer, enum shipment_kind kind,
                        const struct buffer *records)
{
	int status = RPKV_OK;

	for (size_t start = 0; start < buffer_length(records) && status == RPKV_OK;) {
		struct batch_end end = end_of_batch(records, start);
		const bool is_new = kind == SHIP_COPY || end.position > peer->sent_position;

		while (is_new && end.offset < buffer_length(records)) {
			const struct batch_end next = end_of_batch(records, end.offset);

			if (next.offset - start > shipment_bytes(peer))
				break;
			end = next;
		}
		if (is_new)
			status = send_one(member, peer, (struct shipment){.kind = kind},
			                  buffer_data(records) + start, end.offset - start);
		if (is_new && kind == SHIP_CHANGES)
			peer->sent_position = end.position;
		start = end.offset;
	}
	return status;
}

/* All that is not published yet, or else a heartbeat with the marks. */
static int send_latest(struct member *member, struct peer *peer)
{
	const int status =
		peer->sent_position == member->shipped_position
			? send_empty(member, peer, SHIP_CHANGES)
			: send_records(member, peer, SHIP_CHANGES, &member->last_shipment);

	peer->awaited = peer->sent;
	return status;
}

static uint64_t room_for(const struct buffer *records)
{
	uint64_t bytes = buffer_length(records);
	struct record header;

	for (size_t at = 0; at < buffer_length(records); at += record_size(&header)) {
		memcpy(&header, buffer_data(records) + at, sizeof(header));
		bytes += sizeof(struct entry);
	}
	return bytes;
}

/*
 * For a new, large shipment. Its buffer stays as it is until the peer has answered or is
 * disconnected, since the commit waits for that.
 */
static int send_one_sided(struct member *member, struct peer *peer)
{
	const struct buffer *records = &member->last_shipment;
	const uint64_t needed = room_for(records);
	struct leased_range *range = &peer->link.range;
	struct shipment shipment = {.kind = SHIP_CHANGES};
	const bool fits = range->window != NULL && !range->is_returned && needed <= range->room;

	if (fits) {
		range->room -= (uint32_t)needed;
		range->unwritten = buffer_data(records);
		range->unwritten_bytes = shipment.range_bytes = (uint32_t)buffer_length(records);
	}
	/* The next is likely to be as large, so a new range is asked for before it comes. */
	if (needed > range->room && needed <= peer->found.segment_bytes) {
		shipment.flags |= SHIP_ASKS_RANGE;
		range->is_wanted_back = true;
	}

	const int status =
		fits || shipment.flags != 0 ? send_one(member, peer, shipment, NULL, 0) : RPKV_OK;

	if (status != RPKV_OK || !fits)
		return status == RPKV_OK ? send_latest(member, peer) : status;
	peer->sent_position = member->shipped_position;
	peer->awaited = peer->sent;
	return RPKV_OK;
}

static bool prefers_one_sided(const struct member *member, const struct peer *peer)
{
	return peer->link.link->transport->one_sided != NULL && peer->found.offers_ranges &&
	       peer->sent_position != member->shipped_position &&
	       buffer_length(&member->last_shipment) >=
	               min_u64(ONE_SIDED_FROM_BYTES, peer->found.segment_bytes / 16);
}

void peer_ship(struct member *member, struct peer *peer, uint64_t now_ns)
{
	/* It is sent twice what is written, so that it catches up however busy the writers are. */
	if (peer->state == PEER_COPYING || peer->state == PEER_CATCHING_UP)
		peer->owed_bytes += 2 * buffer_length(&member->last_shipment);
	if (peer->state != PEER_LIVE)
		return;

	int status = prefers_one_sided(member, peer) ? send_one_sided(member, peer)
	                                             : send_latest(member, peer);

	if (status == RPKV_OK)
		status = peer_link_send(&peer->link);
	if (status != RPKV_OK)
		lose(member, peer, status, now_ns);
}

void peer_hand_over(struct member *member, struct peer *peer, bool returns_lease, uint64_t now_ns)
{
	const struct shipment shipment = {.kind = SHIP_TAKE_OVER,
	                                  .flags = returns_lease ? SHIP_RETURNS_LEASE : 0};

	if (send_one(member, peer, shipment, NULL, 0) != RPKV_OK ||
	    peer_link_send(&peer->link) != RPKV_OK)
		peer_disconnect(peer, now_ns);
}

static int go_live(struct member *member, struct peer *peer)
{
	int status = RPKV_OK;

	if (peer->state == PEER_COPYING)
		status = send_empty(member, peer, SHIP_COPY_END);
	peer->state = PEER_LIVE;
	peer->owed_bytes = 0;
	return status == RPKV_OK ? send_latest(member, peer) : status;
}

/*
 * A copy is no snapshot. It takes the records that are current and no newer than its start, as it
 * finds them. Any other key has changed since, and comes with the changes, which are sent in
 * between.
 */
static int send_some(struct member *member, struct peer *peer)
{
	struct store *store = member->store;
	struct buffer *records = &member->records;
	int status;

	buffer_clear(records);
	if (peer->sent_position < atomic_load(&store->history.position)) {
		struct changes changes = {peer->sent_position,
		                          {.as_records_up_to = STAMP_SEQUENCE},
		                          shipment_bytes(peer)};

		status = changes_step(store, &changes, records);
		if (status == RPKV_OK)
			status = send_records(member, peer, SHIP_CHANGES, records);
	} else if (peer->state == PEER_COPYING && peer->copy_cursor != SCAN_END) {
		struct scan scan = {.position = peer->copy_cursor,
		                    .filter.as_records_up_to = peer->copy_up_to,
		                    .room = shipment_bytes(peer)};

		status = scan_step(store, &scan, records);
		peer->copy_cursor = scan.position;
		if (status == RPKV_OK)
			status = send_records(member, peer, SHIP_COPY, records);
	} else {
		/* All that is published has been sent, and at most one shipment is not published.
		 */
		return go_live(member, peer);
	}
	peer->owed_bytes -= min_u64(peer->owed_bytes, max_u64(buffer_length(records), KIB));
	return status;
}

/* Whether its stream is a prefix of ours, with the rest still in our history. */
static bool can_catch_up(const struct member *member, const struct member_state *found)
{
	return found->contents == CONTENTS_STREAM &&
	       lineage_contains(&member->lineage, member->shipped_position, found->stream_id,
	                        found->position) &&
	       found->position >= atomic_load(&member->store->history.horizon) &&
	       stored_marks_current(&found->marks) <= stored_marks_current(&member->marks);
}

static bool is_the_listed_one(const struct peer *peer)
{
	return peer->listed == peer->found.incarnation && peer->found.contents == CONTENTS_STREAM;
}

/* For one that has answered the fence. It stays waiting if its turn has not come. */
static int choose_course(struct member *member, struct peer *peer)
{
	const struct member_state *found = &peer->found;

	if (member->role == ROLE_GATHERING && is_the_listed_one(peer)) {
		/* Listed members' streams differ only in length, and the longest must lead. */
		if (found->position > member->shipped_position) {
			memcpy(member->successor, peer->name, sizeof(member->successor));
			return RPKV_OK;
		}
		if (stored_marks_current(&found->marks) > stored_marks_current(&member->marks))
			member->marks = found->marks;
	}
	if (can_catch_up(member, found) && (peer->listed == 0 || is_the_listed_one(peer))) {
		peer->state = PEER_CATCHING_UP;
		peer->sent_position = peer->durable_position = found->position;
		peer->is_unfit = false;
		return RPKV_OK;
	}
	/* A listed member never discards anything. Nor does any, for a primary that may yet yield.
	 */
	peer->is_unfit = true;
	if (peer->may_be_listed || member->role != ROLE_PRIMARY)
		return RPKV_OK;
	if (found->contents != CONTENTS_EMPTIED) {
		peer->found.incarnation = 0;
		return send_empty(member, peer, SHIP_EMPTY);
	}
	member_log(member, "is copying the store to member %s", peer->name);
	peer->state = PEER_COPYING;
	peer->copy_up_to = peer->sent_position = atomic_load(&member->store->history.position);
	peer->copy_cursor = peer->durable_position = 0;
	peer->is_unfit = false;
	return RPKV_OK;
}

static int fail_as_told(const uint8_t *frame)
{
	const char *text = (const char *)frame + sizeof(struct frame);

	return fail(frame_at(frame).status, "%.*s",
	            (int)strnlen(text, frame_at(frame).length - sizeof(struct frame)), text);
}

static int take_state(struct member *member, struct peer *peer, const uint8_t *frame)
{
	const struct member_state own = member_describe_pool(member);
	const uint64_t earlier = peer->found.incarnation;

	if (!frame_payload(frame, &peer->found, sizeof(peer->found)))
		return fail(RPKV_IO, "it sent a malformed reply");
	if (peer->found.promised_epoch > member->epoch) {
		member_hear_of_epoch(member, peer->found.promised_epoch);
		return fail(RPKV_FENCED, "it knows a newer primary");
	}
	/* A grant is one pool's. Once that is gone, it is safe to wait for the next one's instead.
	 */
	if (peer->found.incarnation != earlier)
		peer->lease_until_ns = 0;
	peer->state = PEER_WAITING;
	peer->was_missed = false;
	return is_the_listed_one(peer) ? RPKV_OK : member_check_fit(&peer->found, &own);
}

static int take_receipt(struct peer *peer, const uint8_t *frame)
{
	struct shipment_receipt receipt;
	struct lease_offer offer;

	if (!frame_payload(frame, &receipt, sizeof(receipt)) || peer->received == peer->sent)
		return fail(RPKV_IO, "it sent a malformed reply");
	peer->received++;
	peer->durable_position = receipt.position;
	peer->found.budget = receipt.budget;
	if (!peer->may_be_listed && receipt.budget < -(int64_t)peer->found.segment_bytes)
		return fail(RPKV_FULL, "its pool has no room for the group's records; grow it");
	/* From before it was asked for, so that it ends here before it does there. */
	if (receipt.lease_ns != 0)
		peer->lease_until_ns =
			receipt.sent_at_ns + receipt.lease_ns / 10 * USED_TENTHS_OF_LEASE;
	if (frame_at(frame).length < sizeof(struct frame) + sizeof(receipt) + sizeof(offer)) {
		peer->link.range.is_wanted_back |= receipt.wants_range_back != 0;
		return RPKV_OK;
	}
	memcpy(&offer, frame + sizeof(struct frame) + sizeof(receipt), sizeof(offer));
	return peer_link_take_range(&peer->link, &offer);
}

static bool owes_reply(const struct peer *peer)
{
	return peer->state == PEER_FENCING || peer->received < peer->sent;
}

static int take_replies(struct member *member, struct peer *peer, uint64_t now_ns)
{
	const uint8_t *frame = NULL;
	int status = RPKV_OK;

	while (status == RPKV_OK && owes_reply(peer) &&
	       (status = peer_link_receive(&peer->link, &frame)) == RPKV_OK && frame != NULL) {
		if (frame_at(frame).status != RPKV_OK)
			return fail_as_told(frame);
		status = peer->state == PEER_FENCING ? take_state(member, peer, frame)
		                                     : take_receipt(peer, frame);
		buffer_consume(&peer->link.incoming, frame_at(frame).length);
		if (status == RPKV_OK)
			peer->silent_since_ns = owes_reply(peer) ? now_ns : 0;
	}
	return status;
}

static int connect_to(struct member *member, struct peer *peer, uint64_t now_ns)
{
	const int status = peer_link_connect(&peer->link, peer->address, &member->credentials);

	peer->state = PEER_FENCING;
	peer->sent_at_ns = now_ns;
	return status == RPKV_OK ? member_append_fence(member, peer->name, member->epoch,
	                                               &peer->link.outgoing)
	                         : status;
}

static int advance(struct member *member, struct peer *peer, uint64_t now_ns)
{
	int status = take_replies(member, peer, now_ns);

	if (status == RPKV_OK && peer->state == PEER_WAITING && peer->found.incarnation != 0)
		status = choose_course(member, peer);
	else if (status == RPKV_OK && peer->state == PEER_WAITING && !owes_reply(peer))
		return fail(RPKV_AGAIN, "it is emptying its pool");
	if (status == RPKV_OK && peer_has_room_to_catch_up(peer))
		status = send_some(member, peer);
	if (status == RPKV_OK && !owes_reply(peer) && now_ns >= peer_heartbeat_due_ns(member, peer))
		status = send_empty(member, peer, SHIP_CHANGES);
	if (status == RPKV_OK)
		status = peer_link_send(&peer->link);
	/* A link may be dead without a word, while a new one would get through. */
	if (status == RPKV_OK && owes_reply(peer) &&
	    now_ns >= max_u64(peer->silent_since_ns,
	                      peer->state == PEER_FENCING ? peer->sent_at_ns : 0) +
	                      member->failover_ns)
		return fail(RPKV_IO, "it does not answer");
	return status;
}

bool peer_has_room_to_catch_up(const struct peer *peer)
{
	return (peer->state == PEER_COPYING || peer->state == PEER_CATCHING_UP) &&
	       peer->sent - peer->received < SHIPMENTS_IN_FLIGHT;
}

uint64_t peer_heartbeat_due_ns(const struct member *member, const struct peer *peer)
{
	const uint64_t theirs_ns = peer->found.failover_ns != 0 ? peer->found.failover_ns : NEVER;

	return peer->sent_at_ns + min_u64(member->failover_ns, theirs_ns) / HEARTBEATS_PER_FAILOVER;
}

void peer_step(struct member *member, struct peer *peer, uint64_t now_ns)
{
	int status = RPKV_OK;

	if (peer->state == PEER_DOWN) {
		if (now_ns < peer->retry_at_ns || peer->is_removed)
			return;
		status = connect_to(member, peer, now_ns);
	}
	if (status == RPKV_OK)
		status = advance(member, peer, now_ns);
	if (status != RPKV_OK)
		lose(member, peer, status, now_ns);
}
