/* Ending a transaction: at once if it has only read, and otherwise as a conditional batch. */
#include "kv/log/segment.h"
#include "kv/session/transaction.h"
#include "kv/write/commit.h"

static uint64_t version_read(const struct held_key *held)
{
	return held->was_present && held->queued_write == 0 ? held->last_change : 0;
}

/* An expiry that has come since is no change: the transaction's time stood still. */
static bool is_unchanged(const struct store *store, const struct held_key *held)
{
	struct probe probe;
	struct found found;

	read_find(store, &held->key, &probe, &found);
	return found.slot != 0 ? (found.stamp & STAMP_SEQUENCE) == held->last_change
	                       : !held->was_present;
}

/* With all the keys' shards locked, in the writers' order, so that it is true of one instant. */
__attribute__((noinline)) static bool reads_stand(const struct transaction *transaction)
{
	struct store *store = transaction->terms.session->store;
	const struct table *table = &store->table;
	const struct held_key *keys = transaction->keys;
	uint32_t shards[TRANSACTION_MOST_KEYS];
	bool stand = true;

	if (transaction->has_read_all &&
	    table_sum_stamps(&store->table, true) != transaction->stamp_sum)
		return false;
	if (transaction->count + transaction->has_read_all < 2)
		return true;
	for (size_t i = 0; i < transaction->count; i++)
		shards[i] = shard_number(table->shard_bits, keys[i].key.hash);

	const size_t count = table_sort_shards(shards, transaction->count);

	for (size_t i = 0; i < count; i++)
		lock_acquire(table_reading_lock(table, &table->shards[shards[i]]));
	for (size_t i = 0; i < transaction->count && stand; i++)
		stand = !keys[i].was_read || is_unchanged(store, &keys[i]);
	for (size_t i = 0; i < count; i++)
		lock_release(table_reading_lock(table, &table->shards[shards[i]]));
	return stand;
}

static struct record header_of(const struct held_key *held)
{
	return (struct record){
		.stamp = STAMP_PENDING | (held->was_read ? version_read(held) : 0),
		.value_length = (uint32_t)held->length,
		.key_length = (uint16_t)held->key.length,
		.kind = held->is_present ? RECORD_VALUE : RECORD_TOMBSTONE,
		.flags =
			(uint8_t)((held->was_read ? RECORD_IF_VERSION : 0) |
	                          (held->is_written && held->expiry_ms != 0 ? RECORD_EXPIRES : 0))};
}

/* A check needs only its key. */
static size_t staged_size(const struct held_key *held)
{
	const struct record header = header_of(held);

	return held->is_written ? record_size(&header) : align_up(held->key.length, 8);
}

/* The session's earlier writes are the queue's last, and point into this memory. */
static uint8_t *stage(const struct transaction_terms *terms, size_t bytes)
{
	struct session *session = terms->session;
	struct write *writes = (struct write *)buffer_data(&terms->queue->gathering.writes);

	if (!commit_queue_holds(terms->queue, session))
		buffer_clear(&session->staged);

	const uintptr_t before = (uintptr_t)session->staged.memory;
	uint8_t *room = buffer_extend(&session->staged, bytes);
	const uint8_t *memory = session->staged.memory;

	for (size_t i = buffer_length(&terms->queue->gathering.writes) / sizeof(*writes);
	     before != (uintptr_t)memory && i > 0 && writes[i - 1].sender == &session->sender;
	     i--) {
		writes[i - 1].record = memory + ((uintptr_t)writes[i - 1].record - before);
		writes[i - 1].key.bytes = memory + ((uintptr_t)writes[i - 1].key.bytes - before);
	}
	return room;
}

static void load_key(const struct held_key *held, uint8_t continues, uint8_t *room,
                     struct write *write)
{
	struct record *header = &write->header;

	*header = header_of(held);
	header->flags |= continues;
	if (held->is_written)
		record_build(room, header, held->expiry_ms, held->key.bytes, held->value);
	else
		copy_bytes(room, held->key.bytes, held->key.length);
	write->record = room;
	write->key = held->key;
	write->key.bytes = held->is_written ? room + record_key_offset(header) : room;
	write->size = held->is_written ? (uint32_t)record_size(header) : 0;
	write->check = held->is_written ? CHECK_NONE : CHECK_KEY;
	write->adds = write->refers = write->is_stamped = false;
}

struct batch_size {
	size_t writes; /* with the checks */
	size_t records;
	size_t staged_bytes;
	size_t payload_bytes;
	size_t log_bytes; /* as the commit reckons them */
};

static struct batch_size measure(const struct transaction *transaction)
{
	struct batch_size size = {.writes = transaction->has_read_all};

	for (const struct held_key *held = transaction->keys;
	     held < transaction->keys + transaction->count; held++) {
		if (!held->was_read && !held->is_written)
			continue;
		size.writes++;
		size.records += held->is_written;
		size.staged_bytes += staged_size(held);
		size.log_bytes += held->is_written ? staged_size(held) : 0;
		size.payload_bytes += held->is_written ? held->key.length + held->length : 0;
	}
	size.log_bytes += size.writes * footprint(0);
	return size;
}

/* The checks come first, since it is the last record that ends a batch in the log. */
static int enqueue(const struct transaction *transaction, struct batch_size size)
{
	const struct transaction_terms *terms = &transaction->terms;
	struct buffer *queued = &terms->queue->gathering.writes;
	const size_t first = buffer_length(queued) / sizeof(struct write);
	uint8_t *room = stage(terms, size.staged_bytes);
	struct write *batch = (struct write *)buffer_reserve(queued, size.writes * sizeof(*batch));
	size_t checks = 0;
	size_t records = size.writes - size.records;

	if (room == NULL || batch == NULL)
		return RPKV_IO;
	if (transaction->has_read_all)
		batch[checks++] = (struct write){
			.header = {.stamp = transaction->stamp_sum, .flags = RECORD_CONTINUES},
			.record = room,
			.key = key_of(room, 0, ~terms->session->store->seed),
			.check = CHECK_STORE};
	for (const struct held_key *held = transaction->keys;
	     held < transaction->keys + transaction->count; held++) {
		if (!held->was_read && !held->is_written)
			continue;

		const size_t place = held->is_written ? records++ : checks++;

		load_key(held, place + 1 < size.writes ? RECORD_CONTINUES : 0, room, &batch[place]);
		batch[place].builds_on =
			held->queued_write != 0 ? (uint32_t)(first + place + 1 - held->queued_write)
						: 0;
		write_prefetch(terms->session->store, &batch[place]);
		room += staged_size(held);
	}
	return commit_queue_add_loaded(terms->queue, terms->session, size.writes);
}

FLATTENED bool transaction_submit(struct transaction *transaction)
{
	const struct transaction_terms *terms = &transaction->terms;
	const struct batch_size size = measure(transaction);
	const struct store *store = terms->session->store;

	if ((size.records > 1 && size.payload_bytes > store_max_value(store)) ||
	    size.log_bytes > store->segment_bytes)
		transaction_fail(transaction, fail_too_large());

	/* What it has read must also be what stands after the session's earlier writes. */
	const bool waits =
		transaction->needs_commit || commit_queue_holds(terms->queue, terms->session);

	/* It may have failed only because it read what was never so, or not at one instant. */
	if (transaction->halt == HALT_FAILED &&
	    (waits ? !terms->is_alone : !reads_stand(transaction)))
		transaction->halt = HALT_CONFLICT;
	if (transaction->halt != HALT_NONE)
		return false;
	if (size.records == 0 && (!waits || size.writes == (size_t)transaction->has_read_all)) {
		if (!reads_stand(transaction))
			transaction_halt(transaction, HALT_CONFLICT);
		return false;
	}
	if (enqueue(transaction, size) != RPKV_OK)
		transaction_fail(transaction, RPKV_IO);
	return transaction->halt == HALT_NONE;
}
