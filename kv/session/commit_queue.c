/* Group commit: writes from messages wait here, with room kept for their replies. */
#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/session/session.h"
#include "kv/write/addition.h"
#include "kv/write/writer.h"

#define HASH_BITS (64 * COUNT_OF(((struct round *)NULL)->hashes))

void round_open(struct round *round, struct store *store)
{
	*round = (struct round){.store = store, .number = 1};
}

void round_close(struct round *round)
{
	buffer_free(&round->writes);
	buffer_free(&round->sums);
}

bool round_may_hold(const struct round *round, const struct session *session, uint64_t hash)
{
	/* An append takes effect before its handle's next call of another kind, on any key. */
	return session->last_round == round->number &&
	       (session->append_in_round || round->hashes[hash % HASH_BITS / 64] >> hash % 64 & 1);
}

static void enlist(struct round *round, struct session *session, struct write *write)
{
	write->origin = &session->origin;
	write->reply = buffer_length(&session->out);
	round->hashes[write->key.hash % HASH_BITS / 64] |= UINT64_C(1) << write->key.hash % 64;
	session->append_in_round |= (write->header.flags & RECORD_APPEND) != 0;
}

static int load_addition(struct round *round, struct session *session, const uint8_t *frame)
{
	const size_t key_offset = sizeof(struct frame) + sizeof(int64_t);
	const uint16_t key_length = frame_at(frame).detail;
	int64_t amount;

	if (!frame_payload(frame, &amount, sizeof(amount)) || key_length > RPKV_MAX_KEY ||
	    key_offset + key_length > frame_at(frame).length)
		return fail_malformed();

	struct write *write = (struct write *)buffer_extend(&round->writes, sizeof(*write));

	if (write == NULL)
		return RPKV_IO;
	addition_load(round->store, frame + key_offset, key_length, amount, write);
	if (footprint(write->size) > round->store->segment_bytes)
		return fail_malformed();
	enlist(round, session, write);
	round->sum_bytes += write->size;
	return buffer_reserve(&round->sums, round->sum_bytes) == NULL ? RPKV_IO : RPKV_OK;
}

static int load_unit(struct round *round, struct session *session, const uint8_t *records,
                     uint64_t length, bool refers)
{
	uint64_t bytes = 0;
	size_t count = 0;

	for (uint64_t offset = 0; offset < length || count == 0; count++) {
		struct write *write = (struct write *)buffer_extend(&round->writes, sizeof(*write));

		if (write == NULL)
			return RPKV_IO;
		if (!write_load(round->store, records + offset,
		                refers ? UINT32_MAX : length - offset, write) ||
		    write->header.flags & RECORD_INTERNAL ||
		    !(session->host.builds_records ||
		      record_body_is_intact(&write->header, write->record)))
			return fail(RPKV_INVALID, "it sent a malformed or damaged record");
		write->refers = refers;
		offset += record_encoded_size(&write->header, refers);
		bytes += footprint(write->size);
		if (count == RPKV_MAX_BATCH || bytes > round->store->segment_bytes ||
		    (offset < length) != ((write->header.flags & RECORD_CONTINUES) != 0))
			return fail(RPKV_INVALID, "it sent a malformed or oversized batch");
		enlist(round, session, write);
	}
	return RPKV_OK;
}

int round_add(struct round *round, struct session *session, const uint8_t *frame)
{
	if (buffer_length(&round->writes) >= MOST_GROUP_WRITES / 2 * sizeof(struct write))
		round_finish(round);
	if (session->last_round != round->number)
		session->append_in_round = false;
	session->last_round = round->number;

	const size_t before = buffer_length(&round->writes);
	int status = frame_at(frame).type == FRAME_ADD
	                     ? load_addition(round, session, frame)
	                     : load_unit(round, session, frame + sizeof(struct frame),
	                                 frame_at(frame).length - sizeof(struct frame),
	                                 session->host.embedded &&
	                                         frame_at(frame).status == REQUEST_REFERS);

	if (status == RPKV_OK && buffer_extend(&session->out, WRITE_REPLY_BYTES) == NULL)
		status = RPKV_IO;
	if (status != RPKV_OK)
		buffer_truncate(&round->writes, before);
	return status;
}

void reply_to_write(uint8_t *reply, const struct store *store, const struct write *write,
                    uint16_t changed_keys)
{
	const bool done = write->status == RPKV_OK;
	const struct frame frame = {WRITE_REPLY_BYTES, FRAME_WRITE, (uint8_t)write->status,
	                            done ? changed_keys : (uint16_t)load_relaxed(&store->failure)};
	const uint64_t result =
		write->adds ? (uint64_t)write->sum : write->header.stamp & STAMP_SEQUENCE;

	memcpy(reply, &frame, sizeof(frame));
	memcpy(reply + sizeof(frame), done ? &result : &(uint64_t){0}, sizeof(result));
}

void round_finish(struct round *round)
{
	struct write *writes = (struct write *)buffer_data(&round->writes);
	const size_t count = buffer_length(&round->writes) / sizeof(*writes);

	if (count == 0)
		return;
	for (size_t i = 0, used = 0; round->sum_bytes > 0 && i < count; i++) {
		if (writes[i].adds) {
			writes[i].room = buffer_data(&round->sums) + used;
			used += writes[i].size;
		}
	}
	writer_commit(round->store, &round->favourite_writer, writes, count);

	uint16_t changed_keys = 0;

	for (size_t i = 0; i < count; i++) {
		const struct session *session = (struct session *)writes[i].origin;

		changed_keys = (uint16_t)(changed_keys + writes[i].effective);
		if (writes[i].header.flags & RECORD_CONTINUES)
			continue;
		reply_to_write(buffer_data(&session->out) + writes[i].reply, round->store,
		               &writes[i], changed_keys);
		changed_keys = 0;
	}
	round->sum_bytes = 0;
	buffer_clear(&round->writes);
	memset(round->hashes, 0, sizeof(round->hashes));
	round->number++;
}
