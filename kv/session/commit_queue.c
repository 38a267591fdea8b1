/* Group commit: writes from messages wait here, with room kept for their replies. */
#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/session/session.h"
#include "kv/write/addition.h"
#include "kv/write/writer.h"

#define HASH_BITS (64 * COUNT_OF(((struct commit_queue *)NULL)->hashes))
#define INDEX_PLACES (2 * (size_t)MOST_GROUP_WRITES)

void commit_queue_open(struct commit_queue *queue, struct store *store)
{
	*queue = (struct commit_queue){.store = store, .number = 1};
}

static void free_group(struct commit_group *group)
{
	buffer_free(&group->writes);
	buffer_free(&group->sums);
	buffer_free(&group->errands);
}

void commit_queue_close(struct commit_queue *queue)
{
	free_group(&queue->gathering);
	free_group(&queue->pending);
	free(queue->index);
}

static bool has_gathered(const struct commit_queue *queue, const struct session *session,
                         uint64_t hash)
{
	const struct write *writes = (const struct write *)buffer_data(&queue->gathering.writes);

	for (size_t i = 0; i < buffer_length(&queue->gathering.writes) / sizeof(*writes); i++)
		if (writes[i].key.hash == hash && writes[i].sender == &session->sender)
			return true;
	return false;
}

bool commit_queue_may_hold(const struct commit_queue *queue, const struct session *session,
                           uint64_t hash)
{
	if (!commit_queue_holds(queue, session))
		return false;
	/* An append takes effect before its handle's next call of another kind, on any key. */
	if (session->append_queued)
		return true;
	/* Where a false alarm would cost a sync, it is worth making sure. */
	return queue->hashes[hash % HASH_BITS / 64] >> hash % 64 & 1 &&
	       (!queue->defers || has_gathered(queue, session, hash));
}

static uint16_t *index_place(const struct commit_queue *queue, const struct key *key)
{
	const struct write *writes = (const struct write *)buffer_data(&queue->gathering.writes);
	size_t place = key->hash % INDEX_PLACES;

	while (queue->index[place] != 0 && !key_equals(&writes[queue->index[place] - 1].key, key))
		place = (place + 1) % INDEX_PLACES;
	return &queue->index[place];
}

size_t commit_queue_find(struct commit_queue *queue, const struct key *key)
{
	const struct write *writes = (const struct write *)buffer_data(&queue->gathering.writes);
	const size_t count = buffer_length(&queue->gathering.writes) / sizeof(*writes);

	if (!(queue->hashes[key->hash % HASH_BITS / 64] >> key->hash % 64 & 1))
		return 0;
	if (queue->indexed == 0)
		memset(queue->index, 0, INDEX_PLACES * sizeof(*queue->index));
	for (; queue->indexed < count; queue->indexed++)
		if (writes[queue->indexed].check == CHECK_NONE)
			*index_place(queue, &writes[queue->indexed].key) =
				(uint16_t)(queue->indexed + 1);
	return *index_place(queue, key);
}

int commit_queue_make_room(struct commit_queue *queue, struct session *session)
{
	if (buffer_length(&queue->gathering.writes) < MOST_GROUP_WRITES / 2 * sizeof(struct write))
		return RPKV_OK;
	if (queue->defers)
		return session_stall(session, STALL_QUEUE_FULL);
	commit_queue_drain(queue);
	return RPKV_OK;
}

int commit_queue_keep_index(struct commit_queue *queue)
{
	if (queue->index == NULL)
		queue->index = malloc(INDEX_PLACES * sizeof(*queue->index));
	return queue->index != NULL ? RPKV_OK : fail_memory();
}

static void join(struct commit_queue *queue, struct session *session)
{
	if (!commit_queue_holds(queue, session))
		session->append_queued = false;
	session->last_group = queue->number;
	queue->has_members = true;
}

static void enlist(struct commit_queue *queue, struct session *session, struct write *write)
{
	join(queue, session);
	write->sender = &session->sender;
	write->reply = buffer_length(&session->out);
	queue->hashes[write->key.hash % HASH_BITS / 64] |= UINT64_C(1) << write->key.hash % 64;
	session->append_queued |= (write->header.flags & RECORD_APPEND) != 0;
}

static int load_addition(struct commit_queue *queue, struct session *session, const uint8_t *frame)
{
	const size_t key_offset = sizeof(struct frame) + sizeof(int64_t);
	const uint16_t key_length = frame_at(frame).detail;
	int64_t amount;

	if (!frame_payload(frame, &amount, sizeof(amount)) || key_length > RPKV_MAX_KEY ||
	    key_offset + key_length > frame_at(frame).length)
		return fail_malformed();

	struct write *write =
		(struct write *)buffer_extend(&queue->gathering.writes, sizeof(*write));

	if (write == NULL)
		return RPKV_IO;
	addition_load(queue->store, frame + key_offset, key_length, amount, write);
	if (footprint(write->size) > queue->store->segment_bytes)
		return fail_malformed();
	enlist(queue, session, write);
	queue->gathering.sum_bytes += write->size;
	return buffer_reserve(&queue->gathering.sums, queue->gathering.sum_bytes) == NULL ? RPKV_IO
	                                                                                  : RPKV_OK;
}

static int load_batch(struct commit_queue *queue, struct session *session, const uint8_t *records,
                      uint64_t length, bool refers)
{
	uint64_t bytes = 0;
	size_t count = 0;

	for (uint64_t offset = 0; offset < length || count == 0; count++) {
		struct write *write =
			(struct write *)buffer_extend(&queue->gathering.writes, sizeof(*write));

		if (write == NULL)
			return RPKV_IO;
		if (!write_load(queue->store, records + offset,
		                refers ? UINT32_MAX : length - offset, write) ||
		    write->header.flags & RECORD_INTERNAL ||
		    !(session->host.builds_records ||
		      record_body_is_intact(&write->header, write->record)))
			return fail(RPKV_INVALID, "it sent a malformed or damaged record");
		write->refers = refers;
		offset += record_encoded_size(&write->header, refers);
		bytes += footprint(write->size);
		if (count == RPKV_MAX_BATCH || bytes > queue->store->segment_bytes ||
		    (offset < length) != ((write->header.flags & RECORD_CONTINUES) != 0))
			return fail(RPKV_INVALID, "it sent a malformed or oversized batch");
		enlist(queue, session, write);
	}
	return RPKV_OK;
}

static bool holds_append(const uint8_t *frame)
{
	struct record header = {0};

	return frame_at(frame).type == FRAME_WRITE &&
	       frame_payload(frame, &header, sizeof(header)) && header.flags & RECORD_APPEND;
}

/* At once, since the queue may stand still behind a write that waits for a member to return. */
static int refuse_for_lack_of_copies(struct session *session, bool is_append)
{
	uint8_t *reply = buffer_extend(&session->out, WRITE_REPLY_BYTES);

	if (reply == NULL)
		return RPKV_IO;
	if (is_append && session->sender.append_failure == RPKV_OK)
		session->sender.append_failure = RPKV_READ_ONLY;
	reply_to_write(reply, session->store, &(struct write){.status = RPKV_READ_ONLY}, 0);
	return RPKV_OK;
}

FLATTENED int commit_queue_add(struct commit_queue *queue, struct session *session,
                               const uint8_t *frame)
{
	if (queue->store->replicas != NULL && !atomic_load(&queue->store->replicas->has_min_copies))
		return refuse_for_lack_of_copies(session, holds_append(frame));
	if (commit_queue_make_room(queue, session) != RPKV_OK)
		return RPKV_AGAIN;

	const size_t before = buffer_length(&queue->gathering.writes);
	int status = frame_at(frame).type == FRAME_ADD
	                     ? load_addition(queue, session, frame)
	                     : load_batch(queue, session, frame + sizeof(struct frame),
	                                  frame_at(frame).length - sizeof(struct frame),
	                                  session->host.embedded &&
	                                          frame_at(frame).status == REQUEST_REFERS);

	if (status == RPKV_OK && buffer_extend(&session->out, WRITE_REPLY_BYTES) == NULL)
		status = RPKV_IO;
	if (status != RPKV_OK)
		buffer_truncate(&queue->gathering.writes, before);
	return status;
}

int commit_queue_add_loaded(struct commit_queue *queue, struct session *session, size_t count)
{
	struct buffer *writes = &queue->gathering.writes;
	struct write *batch = (struct write *)(buffer_data(writes) + buffer_length(writes));

	queue->requests[FRAME_WRITE]++;
	if (queue->store->replicas != NULL && !atomic_load(&queue->store->replicas->has_min_copies))
		return refuse_for_lack_of_copies(session, false);
	if (buffer_reserve(&session->out, WRITE_REPLY_BYTES) == NULL)
		return RPKV_IO;
	for (size_t i = 0; i < count; i++)
		enlist(queue, session, &batch[i]);
	buffer_commit(writes, count * sizeof(*batch));
	buffer_commit(&session->out, WRITE_REPLY_BYTES);
	return RPKV_OK;
}

int commit_queue_add_errand(struct commit_queue *queue, struct errand errand)
{
	if (buffer_append(&queue->gathering.errands, &errand, sizeof(errand)) != RPKV_OK)
		return RPKV_IO;
	join(queue, errand.session);
	return session_stall(errand.session, STALL_COMMIT);
}

void reply_to_write(uint8_t *reply, const struct store *store, const struct write *write,
                    uint16_t changed_keys)
{
	const bool done = write->status == RPKV_OK;
	const int failure = load_relaxed(&store->failure);
	const int cause = failure == 0 && store->replicas != NULL ? GROUP_LACKS_COPIES : failure;
	const struct frame frame = {WRITE_REPLY_BYTES, FRAME_WRITE, (uint8_t)write->status,
	                            done ? changed_keys : (uint16_t)cause};
	const uint64_t result =
		write->adds ? (uint64_t)write->sum : write->header.stamp & STAMP_SEQUENCE;

	memcpy(reply, &frame, sizeof(frame));
	memcpy(reply + sizeof(frame), done ? &result : &(uint64_t){0}, sizeof(result));
}

static void commit_writes(struct commit_queue *queue, struct commit_group *group)
{
	struct write *writes = (struct write *)buffer_data(&group->writes);
	const size_t count = buffer_length(&group->writes) / sizeof(*writes);

	if (count == 0)
		return;
	for (size_t i = 0, used = 0; group->sum_bytes > 0 && i < count; i++) {
		if (writes[i].adds) {
			writes[i].room = buffer_data(&group->sums) + used;
			used += writes[i].size;
		}
	}
	writer_commit(queue->store, &queue->favourite_writer, writes, count);

	uint16_t changed_keys = 0;

	for (size_t i = 0; i < count; i++) {
		const struct session *session = (struct session *)writes[i].sender;

		changed_keys = (uint16_t)(changed_keys + writes[i].effective);
		if (writes[i].header.flags & RECORD_CONTINUES)
			continue;
		reply_to_write(buffer_data(&session->out) + writes[i].reply, queue->store,
		               &writes[i], changed_keys);
		changed_keys = 0;
	}
	group->sum_bytes = 0;
	buffer_clear(&group->writes);
}

static void run_errand(const struct commit_queue *queue, const struct errand *errand)
{
	struct session *session = errand->session;
	struct commit_queue own;

	commit_queue_open(&own, queue->store);
	own.favourite_writer = queue->favourite_writer;
	session->last_group = 0;
	session->failure = errand->run(errand, &own);
	commit_queue_drain(&own);
	commit_queue_close(&own);
	/* The other queue's numbers mean nothing in this one. */
	session->last_group = 0;
	session->worked = true;
}

static void begin_next_group(struct commit_queue *queue)
{
	memset(queue->hashes, 0, sizeof(queue->hashes));
	queue->indexed = 0;
	queue->has_members = false;
	queue->number++;
}

void commit_queue_seal(struct commit_queue *queue)
{
	const struct commit_group emptied = queue->pending;

	queue->pending = queue->gathering;
	queue->gathering = emptied;
	begin_next_group(queue);
}

void commit_queue_commit(struct commit_queue *queue)
{
	struct buffer *errands = &queue->pending.errands;

	commit_writes(queue, &queue->pending);
	for (; buffer_length(errands) > 0; buffer_consume(errands, sizeof(struct errand)))
		run_errand(queue, (const struct errand *)buffer_data(errands));
}

FLATTENED void commit_queue_drain(struct commit_queue *queue)
{
	if (commit_queue_is_empty(queue))
		return;
	commit_writes(queue, &queue->gathering);
	begin_next_group(queue);
}
