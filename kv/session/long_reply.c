#include "kv/session/long_reply.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kv/base/error.h"
#include "kv/log/step.h"
#include "kv/read/pin.h"

#define CHECKED_PIECE (128 * KIB)
#define FETCHED_AHEAD (2 * MIB)
#define BYTES_PER_UNIT 1024
#define STEP_UNITS 512

struct pinned_item {
	struct pin *pin; /* NULL if it has no key to show */
	struct item item;
	uint64_t checksum;
	uint32_t key_offset; /* in the segment */
	uint8_t status;
};

struct long_reply {
	enum frame_type type;
	bool checked;
	size_t capacity;
	size_t count;
	size_t next;
	uint32_t passed; /* of the next item's key and value */
	XXH3_state_t *sum;
	struct pinned_item items[];
};

size_t long_reply_bytes_for(size_t items)
{
	return sizeof(struct long_reply) + sizeof(XXH3_state_t) +
	       items * sizeof(struct pinned_item);
}

size_t long_reply_bytes(const struct session *session)
{
	return session->long_reply == NULL ? 0
	                                   : long_reply_bytes_for(session->long_reply->capacity);
}

int long_reply_open(struct session *session, enum frame_type type, size_t items)
{
	struct long_reply *reply = malloc(sizeof(*reply) + items * sizeof(*reply->items));

	if (reply == NULL)
		return fail_memory();
	*reply = (struct long_reply){.type = type, .capacity = items, .sum = XXH3_createState()};
	session->long_reply = reply;
	session->worked = true;
	return reply->sum == NULL ? fail_memory() : RPKV_OK;
}

int long_reply_add(struct session *session, const struct found *found)
{
	struct store *store = session->store;
	struct pinned_item *added = &session->long_reply->items[session->long_reply->count++];

	*added = (struct pinned_item){.status = RPKV_NOT_FOUND};
	if (found == NULL)
		return RPKV_OK;
	added->item.version = found->stamp & STAMP_SEQUENCE;
	added->status = found->damaged ? RPKV_CORRUPT : RPKV_OK;
	if (found->damaged)
		return RPKV_OK;
	added->item.expiry_ms = found->expiry_ms;
	added->item.key_length = found->header.key_length;
	added->item.value_length = found->header.value_length;
	added->checksum = found->header.checksum;
	added->key_offset = slot_offset(found->slot) + (uint32_t)record_key_offset(&found->header);
	added->pin = pin_take(store, &store->segments[slot_segment(found->slot)]);
	return added->pin == NULL ? RPKV_IO : RPKV_OK;
}

void long_reply_close(struct session *session)
{
	struct long_reply *reply = session->long_reply;

	if (reply == NULL)
		return;
	for (size_t i = 0; i < reply->count; i++)
		if (reply->items[i].pin != NULL)
			pin_drop(session->store, reply->items[i].pin);
	XXH3_freeState(reply->sum);
	free(reply);
	session->long_reply = NULL;
}

static uint32_t body_bytes(const struct pinned_item *item)
{
	return item->item.key_length + item->item.value_length;
}

static uint32_t frame_bytes(const struct pinned_item *item)
{
	return (uint32_t)align_up(sizeof(struct frame) + sizeof(struct item) + body_bytes(item), 8);
}

/* Sums the next bytes of the next item. With `copy`, it is their copy there that is summed. */
static int pass_bytes(const struct session *session, uint32_t length, uint8_t *copy)
{
	struct long_reply *reply = session->long_reply;
	const struct pinned_item *item = &reply->items[reply->next];
	const uint8_t *segment = pin_lock(item->pin);

	if (segment != NULL) {
		const uint8_t *bytes = segment + item->key_offset + reply->passed;

		if (reply->passed == 0)
			XXH3_64bits_reset(reply->sum);
		XXH3_64bits_update(reply->sum, copy != NULL ? memcpy(copy, bytes, length) : bytes,
		                   length);
	}
	pin_unlock(item->pin);
	reply->passed += length;
	return segment != NULL ? RPKV_OK
	                       : fail(RPKV_BUSY, "its reply's records were cleaned before it had "
	                                         "read them, with no memory to keep them; "
	                                         "raise --max-memory");
}

static void note_damage(struct session *session, struct pinned_item *item)
{
	const uint8_t *segment = pin_lock(item->pin);
	uint8_t bytes[RPKV_MAX_KEY];
	const struct key key = {bytes, segment != NULL ? item->item.key_length : 0, 0};

	if (segment != NULL)
		memcpy(bytes, segment + item->key_offset, key.length);
	pin_unlock(item->pin);
	item->status = RPKV_CORRUPT;
	item->item.expiry_ms = item->item.value_length = 0;
	if (session->host.damaged != NULL)
		session->host.damaged(session->host.access.context, &key);
}

static void go_to_next_item(struct long_reply *reply)
{
	reply->next++;
	reply->passed = 0;
}

static int check_piece(struct session *session, struct step *step)
{
	struct long_reply *reply = session->long_reply;
	struct pinned_item *item = &reply->items[reply->next];
	const uint32_t left = body_bytes(item) - reply->passed;
	const uint32_t length = (uint32_t)min_u64(left, CHECKED_PIECE);

	if (item->pin == NULL) {
		go_to_next_item(reply);
		return RPKV_OK;
	}
	if (reply->passed % FETCHED_AHEAD == 0)
		pin_read_ahead(session->store, item->pin, item->key_offset + reply->passed,
		               min_u64(left, 2 * FETCHED_AHEAD));
	step_add_units(step, length / BYTES_PER_UNIT);

	const int status = pass_bytes(session, length, NULL);

	if (status != RPKV_OK || length < left)
		return status;
	if (XXH3_64bits_digest(reply->sum) != item->checksum)
		note_damage(session, item);
	go_to_next_item(reply);
	return RPKV_OK;
}

static int begin_sending(struct session *session)
{
	struct long_reply *reply = session->long_reply;
	struct frame frame = {sizeof(frame) + sizeof(struct listing), FRAME_READ, RPKV_OK, 0};

	reply->checked = true;
	reply->next = 0;
	counter_add(&session->gets, (int64_t)reply->count);
	if (reply->type == FRAME_GET)
		return RPKV_OK;
	for (size_t i = 0; i < reply->count; i++)
		frame.length += frame_bytes(&reply->items[i]);
	return buffer_append(&session->out, &frame, sizeof(frame)) == RPKV_OK
	               ? buffer_append(&session->out, &(struct listing){0}, sizeof(struct listing))
	               : RPKV_IO;
}

static int send_head(struct buffer *out, const struct pinned_item *item)
{
	const struct frame frame = {frame_bytes(item), FRAME_GET, item->status,
	                            item->pin == NULL ? ITEM_KEYLESS : 0};

	return buffer_append(out, &frame, sizeof(frame)) == RPKV_OK
	               ? buffer_append(out, &item->item, sizeof(item->item))
	               : RPKV_IO;
}

/* An item's first piece has its head and its key, and its last has the padding. */
static int send_piece(struct session *session)
{
	static const uint8_t padding[8];
	struct long_reply *reply = session->long_reply;
	struct buffer *out = &session->out;
	const struct pinned_item *item = &reply->items[reply->next];
	const uint32_t left = body_bytes(item) - reply->passed;
	const size_t room = session_output_limit(session) - buffer_length(out);
	const uint32_t length = (uint32_t)min_u64(left, max_u64(room, RPKV_MAX_KEY));
	int status = reply->passed == 0 ? send_head(out, item) : RPKV_OK;
	uint8_t *copy = buffer_reserve(out, length);

	if (status == RPKV_OK && item->pin != NULL)
		status = copy == NULL ? RPKV_IO : pass_bytes(session, length, copy);
	if (status != RPKV_OK)
		return status;
	/* It is too late for a status, so the client must never get the whole item. */
	if (length == left && item->status == RPKV_OK &&
	    XXH3_64bits_digest(reply->sum) != item->checksum)
		return fail(RPKV_CORRUPT, "a record was damaged while it was being sent");
	buffer_commit(out, length);
	if (length < left)
		return RPKV_OK;
	go_to_next_item(reply);
	return buffer_append(out, padding, -body_bytes(item) % 8);
}

int long_reply_continue(struct session *session)
{
	struct long_reply *reply = session->long_reply;
	struct step step = step_begin(session->store, STEP_UNITS);
	int status = RPKV_OK;

	while (status == RPKV_OK && buffer_length(&session->out) < session_output_limit(session) &&
	       step_goes_on(&step)) {
		session->worked = true;
		if (reply->next < reply->count)
			status = reply->checked ? send_piece(session) : check_piece(session, &step);
		else
			status = begin_sending(session);
		if (reply->checked && reply->next == reply->count) {
			long_reply_close(session);
			break;
		}
	}
	return status;
}
