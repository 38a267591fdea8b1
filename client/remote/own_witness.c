#include "client/remote/own_witness.h"

#include "client/reply.h"
#include "kv/base/clock.h"
#include "kv/wire/ring.h"

#define ASK_AGAIN_NS (100 * NS_PER_MS)
/* A try at backups that this client cannot reach holds its appends up, so tries become rare. */
#define MOST_DOUBLINGS 9
#define LOOK_EVERY_NS (10 * NS_PER_MS)

#define fail_malformed_witness() fail(RPKV_IO, "the server sent a malformed witness")

static struct uplink *primary_of(const struct own_witness *witness)
{
	return witness->copies[0].uplink;
}

static const struct one_sided *access_of(const struct ring_copy *copy)
{
	return copy->uplink->transport->one_sided;
}

void own_witness_open(struct own_witness *witness, struct uplink *primary)
{
	witness->gives_up_at_ns = NEVER;
	witness->copies[0].uplink = primary;
	for (size_t i = 0; i < COUNT_OF(witness->backups); i++)
		witness->copies[i + 1].uplink = &witness->backups[i];
}

static void let_go(struct own_witness *witness)
{
	for (struct ring_copy *copy = witness->copies; copy < witness->copies + witness->copy_count;
	     copy++) {
		if (copy->window != NULL)
			access_of(copy)->detach(copy->uplink->link, copy->window);
		if (copy != witness->copies)
			uplink_disconnect(copy->uplink);
		*copy = (struct ring_copy){.uplink = copy->uplink};
	}
	witness->copy_count = witness->copies_written = 0;
	witness->gives_up_at_ns = NEVER;
}

void own_witness_drop(struct own_witness *witness)
{
	let_go(witness);
	witness->state = OWN_WITNESS_NONE;
	witness->marks = (struct ring_marks){0};
	witness->covered = witness->unanswered_covers = 0;
}

void own_witness_close(struct own_witness *witness, bool is_inherited)
{
	for (size_t i = 0; i < COUNT_OF(witness->backups); i++)
		if (witness->backups[i].link != NULL)
			witness->backups[i].link->inherited = is_inherited;
	own_witness_drop(witness);
	for (size_t i = 0; i < COUNT_OF(witness->backups); i++)
		uplink_close(&witness->backups[i]);
}

int own_witness_ask(struct own_witness *witness)
{
	witness->state = OWN_WITNESS_ASKED;
	primary_of(witness)->asking = FRAME_WITNESS;
	return frame_append(&primary_of(witness)->outgoing, FRAME_WITNESS, NULL, 0);
}

static int send_cover(struct own_witness *witness, bool is_last)
{
	const struct cover_request request = {witness->marks.announced, is_last};

	witness->marks.told = request.end;
	witness->unanswered_covers++;
	return frame_append(&primary_of(witness)->outgoing, FRAME_COVER, &request, sizeof(request));
}

int own_witness_tell(struct own_witness *witness, uint32_t least_bytes)
{
	return witness->state == OWN_WITNESS_OPEN &&
	                       witness->marks.announced - witness->marks.told >= least_bytes
	               ? send_cover(witness, false)
	               : RPKV_OK;
}

int own_witness_end(struct own_witness *witness, uint64_t ask_again_at_ns)
{
	if (witness->state != OWN_WITNESS_JOINING && witness->state != OWN_WITNESS_OPEN)
		return RPKV_OK;
	/* First, so that each member finds its range unlocked when it hears of the end. */
	let_go(witness);
	witness->state = OWN_WITNESS_ENDING;
	witness->ask_again_at_ns = ask_again_at_ns;
	primary_of(witness)->asking = FRAME_COVER;
	return send_cover(witness, true);
}

int own_witness_take_recall(struct own_witness *witness, uint64_t now_ns)
{
	return own_witness_end(witness, now_ns + ASK_AGAIN_NS);
}

static int give_up(struct own_witness *witness, uint64_t now_ns)
{
	const uint64_t doublings = witness->state == OWN_WITNESS_JOINING
	                                   ? min_u64(witness->failed_joins++, MOST_DOUBLINGS)
	                                   : 0;

	return own_witness_end(witness, now_ns + (ASK_AGAIN_NS << doublings));
}

int own_witness_note(struct own_witness *witness, const struct ring_copy *copy, int status,
                     uint64_t now_ns)
{
	if (status == RPKV_AGAIN) {
		copy->uplink->blocked = true;
		witness->gives_up_at_ns =
			min_u64(witness->gives_up_at_ns, now_ns + witness->patience_ns);
	}
	if (status == RPKV_OK || status == RPKV_AGAIN)
		return RPKV_OK;
	return status == RPKV_IO && copy == witness->copies ? status : give_up(witness, now_ns);
}

static int attach(const struct own_witness *witness, struct ring_copy *copy,
                  const struct witness_offer *offer)
{
	struct region_key key;

	if (access_of(copy) == NULL || offer->id != witness->id)
		return fail_malformed_witness();
	memcpy(key.bytes, offer->key, sizeof(key.bytes));

	const int status = access_of(copy)->attach(copy->uplink->link, &key, &copy->window);

	return status == RPKV_OK && copy->window->length < witness->ring_bytes
	               ? fail_malformed_witness()
	               : status;
}

static int aim_at(struct own_witness *witness, struct witness_place *place)
{
	struct ring_copy *copy = &witness->copies[witness->copy_count++];
	struct address address;

	END_TEXT(place->address);
	copy->incarnation = place->incarnation;

	const int status = parse_address(place->address, &address);

	return status == RPKV_OK ? uplink_open(copy->uplink, &address) : status;
}

int own_witness_take_offer(struct own_witness *witness, const uint8_t *frame,
                           uint64_t longest_patience_ns, uint64_t now_ns)
{
	struct witness_offer offer;

	if (witness->state != OWN_WITNESS_ASKED)
		return fail_malformed_witness();
	if (frame_at(frame).status != RPKV_OK) {
		witness->state = OWN_WITNESS_NONE;
		witness->ask_again_at_ns = now_ns + ASK_AGAIN_NS;
		primary_of(witness)->asking = 0;
		return RPKV_OK;
	}
	if (!frame_payload(frame, &offer, sizeof(offer)) || offer.id == 0 ||
	    offer.ring_bytes == 0 || offer.ring_bytes % 8 != 0 ||
	    offer.ring_bytes > LAST_RING_OFFSET / 4 ||
	    offer.places.count > COUNT_OF(offer.places.backups))
		return fail_malformed_witness();
	witness->state = OWN_WITNESS_JOINING;
	witness->id = offer.id;
	witness->ring_bytes = offer.ring_bytes;
	witness->patience_ns = min_u64(offer.places.patience_ms * NS_PER_MS, longest_patience_ns);
	witness->gives_up_at_ns = now_ns + witness->patience_ns;
	witness->copy_count = 1;

	const int status = attach(witness, witness->copies, &offer);

	if (status != RPKV_OK)
		return own_witness_note(witness, witness->copies, status, now_ns);
	for (size_t i = 0; i < offer.places.count; i++)
		if (aim_at(witness, &offer.places.backups[i]) != RPKV_OK)
			return give_up(witness, now_ns);
	return RPKV_OK;
}

static int join(const struct own_witness *witness, struct ring_copy *copy,
                struct credentials *credentials, uint64_t now_ns, bool *progressed)
{
	const struct join_request request = {witness->id, copy->incarnation};
	struct uplink *backup = copy->uplink;
	struct witness_offer offer;
	const uint8_t *frame = NULL;
	int status = RPKV_OK;

	if (backup->state < LINK_GREETING) {
		status = uplink_connect(backup, credentials, now_ns);
		if (status != RPKV_OK || backup->state < LINK_GREETING)
			return status;
		status = frame_append(&backup->outgoing, FRAME_JOIN, &request, sizeof(request));
	}
	backup->transport->woken(backup->link);
	if (status == RPKV_OK)
		status = uplink_send(backup, progressed);
	if (status == RPKV_OK)
		status = uplink_receive(backup, progressed);
	if (status == RPKV_OK)
		status = uplink_next_frame(backup, &frame);
	if (status != RPKV_OK || frame == NULL)
		return status;
	if (frame_at(frame).type != FRAME_JOIN || frame_at(frame).status != RPKV_OK ||
	    !frame_payload(frame, &offer, sizeof(offer)))
		return RPKV_BUSY;
	buffer_clear(&backup->incoming);
	backup->state = LINK_READY;
	return attach(witness, copy, &offer);
}

/* A backup has nothing more to say, so any news is its departure. */
static int look_at(struct uplink *backup)
{
	bool has_spoken = false;

	backup->transport->woken(backup->link);

	const int status = uplink_receive(backup, &has_spoken);

	return has_spoken ? RPKV_IO : status;
}

int own_witness_tend(struct own_witness *witness, struct credentials *credentials, uint64_t now_ns,
                     bool *progressed)
{
	const bool is_joining = witness->state == OWN_WITNESS_JOINING;
	const bool looks = is_joining || now_ns - witness->looked_at_ns >= LOOK_EVERY_NS;
	bool all_are_joined = true;

	if (looks)
		witness->looked_at_ns = now_ns;
	for (uint32_t i = 1; i < witness->copy_count; i++) {
		struct ring_copy *copy = &witness->copies[i];
		int status = RPKV_OK;

		copy->uplink->blocked = false;
		if (copy->window == NULL)
			status = join(witness, copy, credentials, now_ns, progressed);
		else if (looks)
			status = look_at(copy->uplink);
		if (status != RPKV_OK)
			return give_up(witness, now_ns);
		all_are_joined &= copy->window != NULL;
	}
	if (!is_joining || !all_are_joined)
		return is_joining && now_ns >= witness->gives_up_at_ns ? give_up(witness, now_ns)
		                                                       : RPKV_OK;
	witness->state = OWN_WITNESS_OPEN;
	witness->failed_joins = 0;
	witness->gives_up_at_ns = NEVER;
	primary_of(witness)->asking = 0;
	*progressed = true;
	return RPKV_OK;
}

bool own_witness_place(struct own_witness *witness, struct record *header, uint64_t hash)
{
	const uint32_t size = (uint32_t)record_size(header);
	const uint32_t end =
		ring_record_start(witness->ring_bytes, witness->marks.placed, size) + size;

	if (end - witness->covered > witness->ring_bytes)
		return false;
	ring_bind_record(header, hash, witness->id, witness->marks.placed);
	witness->marks.placed = end;
	return true;
}

/* RPKV_OK while it is under way, too. */
static int flush_copy(struct ring_copy *copy, bool *progressed)
{
	uint64_t ticket = copy->ticket;
	const int status =
		ticket == 0 ? access_of(copy)->flush(copy->uplink->link, copy->window, &ticket)
			    : RPKV_OK;

	if (status == RPKV_OK)
		copy->ticket = ticket;
	return status == RPKV_OK ? uplink_take_completions(copy->uplink, progressed) : status;
}

static bool is_flushed(const struct ring_copy *copy)
{
	return copy->ticket != 0 && copy->ticket <= copy->uplink->completed_ticket;
}

int own_witness_flush(struct own_witness *witness, uint64_t now_ns, bool *progressed)
{
	struct ring_marks *marks = &witness->marks;

	while (witness->state == OWN_WITNESS_OPEN && marks->durable != marks->written) {
		bool all_are_flushed = true;

		if (marks->flushing == marks->durable) {
			marks->flushing = marks->written;
			witness->gives_up_at_ns = now_ns + witness->patience_ns;
		}
		for (uint32_t i = 0; i < witness->copy_count; i++) {
			struct ring_copy *copy = &witness->copies[i];
			int status = flush_copy(copy, progressed);

			if (status != RPKV_OK)
				status = own_witness_note(witness, copy, status, now_ns);
			if (status != RPKV_OK || witness->state != OWN_WITNESS_OPEN)
				return status;
			all_are_flushed &= is_flushed(copy);
		}
		if (!all_are_flushed)
			break;
		for (uint32_t i = 0; i < witness->copy_count; i++)
			witness->copies[i].ticket = 0;
		marks->durable = marks->flushing;
		witness->gives_up_at_ns = NEVER;
	}
	return now_ns >= witness->gives_up_at_ns ? give_up(witness, now_ns) : RPKV_OK;
}

int own_witness_take_coverage(struct own_witness *witness, const uint8_t *frame, uint64_t now_ns,
                              struct lease_notice *notice)
{
	struct cover_reply reply;

	if (witness->unanswered_covers == 0 || frame_at(frame).status != RPKV_OK ||
	    !frame_payload(frame, &reply, sizeof(reply)) || reply.end > witness->marks.placed)
		return fail_malformed_witness();
	if (--witness->unanswered_covers == 0 && witness->state == OWN_WITNESS_ENDING) {
		*notice =
			(struct lease_notice){reply.end, reply.state == WITNESS_ENDED, witness->id};
		own_witness_drop(witness);
	} else if (reply.state != WITNESS_GOES_ON) {
		return own_witness_take_recall(witness, now_ns);
	} else {
		witness->covered = reply.end;
	}
	return RPKV_OK;
}
