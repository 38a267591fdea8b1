/* A transaction's view of its keys. transaction_end.c turns that into a batch. */
#include "kv/session/transaction.h"

#include <stdio.h>

#include "kv/read/scan.h"
#include "kv/reclaim/expire.h"

#define LISTING_BYTES (64 * KIB)
/* So much stays allocated for each of the few keys that most transactions use. */
#define USUAL_KEYS 16
#define KEPT_BYTES (64 * KIB)

static struct store *store_of(const struct transaction *transaction)
{
	return transaction->terms.session->store;
}

void transaction_forget(struct transaction *transaction)
{
	for (size_t i = 0; i < transaction->count; i++) {
		struct held_key *held = &transaction->keys[i];
		const size_t kept = i < USUAL_KEYS ? KEPT_BYTES : 0;

		transaction->index[held->place] = 0;
		if (held->bytes.capacity > kept)
			buffer_free(&held->bytes);
		if (held->name.capacity > kept)
			buffer_free(&held->name);
	}
	transaction->count = 0;
}

void transaction_begin(struct transaction *transaction, size_t room, bool may_write)
{
	transaction_forget(transaction);
	transaction->room = room;
	transaction->may_write = may_write;
	transaction->halt = HALT_NONE;
	transaction->needs_commit = transaction->has_read_all = false;
	transaction->now_ms = transaction->held_bytes = 0;
}

void transaction_free(struct transaction *transaction)
{
	for (size_t i = 0; i < TRANSACTION_MOST_KEYS; i++) {
		buffer_free(&transaction->keys[i].bytes);
		buffer_free(&transaction->keys[i].name);
	}
	buffer_free(&transaction->listing);
}

void transaction_halt(struct transaction *transaction, enum halt halt)
{
	if (transaction->halt == HALT_NONE)
		transaction->halt = halt;
}

void transaction_fail(struct transaction *transaction, int status)
{
	if (transaction->halt != HALT_NONE)
		return;
	transaction->halt = HALT_FAILED;
	transaction->failure = status;
	snprintf(transaction->failure_text, sizeof(transaction->failure_text), "%s", rpkv_errmsg());
}

uint64_t transaction_now_ms(struct transaction *transaction)
{
	if (transaction->now_ms == 0)
		transaction->now_ms = store_wall_ms(store_of(transaction));
	return transaction->now_ms;
}

static uint16_t place_of(const struct transaction *transaction, const struct key *key)
{
	size_t place = key->hash % COUNT_OF(transaction->index);

	while (transaction->index[place] != 0 &&
	       !key_equals(&transaction->keys[transaction->index[place] - 1].key, key))
		place = (place + 1) % COUNT_OF(transaction->index);
	return (uint16_t)place;
}

static struct held_key *hold(struct transaction *transaction, struct key key)
{
	const uint16_t place = place_of(transaction, &key);

	if (transaction->index[place] != 0)
		return &transaction->keys[transaction->index[place] - 1];
	if (transaction->count == TRANSACTION_MOST_KEYS) {
		transaction_fail(transaction, fail(RPKV_INVALID,
		                                   "a command, a transaction or a script may touch "
		                                   "up to 2048 keys; split it"));
		return NULL;
	}

	struct held_key *held = &transaction->keys[transaction->count];
	uint8_t *name = key.length <= sizeof(held->short_name)
	                        ? held->short_name
	                        : buffer_reserve(&held->name, key.length);

	if (name == NULL) {
		transaction_fail(transaction, RPKV_IO);
		return NULL;
	}
	copy_bytes(name, key.bytes, key.length);
	held->key = (struct key){name, key.length, key.hash};
	held->is_present = held->was_read = held->is_written = held->has_value = false;
	held->length = held->expiry_ms = held->queued_write = 0;
	held->place = place;
	buffer_clear(&held->bytes);
	transaction->index[place] = (uint16_t)++transaction->count;
	return held;
}

static bool has_room_for(struct transaction *transaction, const struct held_key *held, size_t bytes)
{
	transaction->held_bytes += bytes - min_u64(buffer_length(&held->bytes), bytes);
	if (transaction->held_bytes > transaction->room)
		transaction_halt(transaction, HALT_NEEDS_ROOM);
	return transaction->halt == HALT_NONE;
}

/* Moves the value's first `kept` bytes to the front of the key's own memory. */
static uint8_t *own_value(struct transaction *transaction, struct held_key *held, size_t length,
                          size_t kept)
{
	struct buffer *bytes = &held->bytes;
	const uintptr_t offset = (uintptr_t)held->value - (uintptr_t)buffer_data(bytes);
	const bool is_own = offset < buffer_length(bytes);

	if (!has_room_for(transaction, held, length))
		return NULL;
	if (buffer_extend(bytes, length - min_u64(buffer_length(bytes), length)) == NULL) {
		transaction_fail(transaction, RPKV_IO);
		return NULL;
	}
	if (kept > 0 && !(is_own && offset == 0))
		memmove(buffer_data(bytes), is_own ? buffer_data(bytes) + offset : held->value,
		        kept);
	held->value = buffer_data(bytes);
	held->length = length;
	held->has_value = true;
	return buffer_data(bytes);
}

static const struct write *queued_write_of(const struct transaction *transaction, size_t place)
{
	return (const struct write *)buffer_data(&transaction->terms.queue->gathering.writes) +
	       (place - 1);
}

/* It takes the write for one that will succeed. If that is wrong, the result is a conflict. */
static bool read_queued(struct transaction *transaction, struct held_key *held)
{
	const struct transaction_terms *terms = &transaction->terms;

	if (!transaction->may_write && !commit_queue_holds(terms->queue, terms->session))
		return false;

	const size_t place = commit_queue_find(terms->queue, &held->key);

	if (place == 0)
		return false;

	const struct write *write = queued_write_of(transaction, place);

	transaction->needs_commit = true;
	if (write->adds || record_expiry(&write->header, write->record) & EXPIRY_RELATIVE)
		return false;
	held->expiry_ms = record_expiry(&write->header, write->record);
	held->length = write->header.value_length;
	held->is_present =
		write->header.kind == RECORD_VALUE &&
		(held->expiry_ms == 0 || held->expiry_ms > transaction_now_ms(transaction));
	held->last_change = UINT64_MAX;
	held->queued_write = held->is_present ? place : 0;
	return true;
}

static void note_found(struct transaction *transaction, struct held_key *held,
                       const struct found *found)
{
	const struct store *store = store_of(transaction);
	const int presence = read_presence(store, found, !store_takes_writes(store));

	/* Nobody may be told that it has expired until a commit has made the time durable. */
	transaction->needs_commit |= presence == RPKV_AGAIN;
	held->is_present = presence == RPKV_OK;
	held->last_change = found->slot != 0 ? found->stamp & STAMP_SEQUENCE : 0;
	held->length = held->is_present && !found->damaged ? found->header.value_length : 0;
	held->expiry_ms = held->is_present ? found->expiry_ms : 0;
}

static void take_stored_value(struct transaction *transaction, struct held_key *held,
                              const struct found *found)
{
	const struct store *store = store_of(transaction);

	buffer_clear(&held->bytes);
	if (has_room_for(transaction, held, held->length) &&
	    read_append_found(store, found, (struct destination){0}, &held->bytes) != RPKV_OK)
		transaction_fail(transaction, RPKV_IO);
}

static void parse_stored_value(struct transaction *transaction, struct held_key *held)
{
	struct session *session = transaction->terms.session;
	const uint8_t *frame = buffer_data(&held->bytes);
	struct item item;

	counter_add(&session->gets, 1);
	if (frame_at(frame).status == RPKV_OK) {
		held->value = item_parse(frame, &item) + held->key.length;
		held->has_value = true;
		return;
	}
	if (session->host.damaged != NULL)
		session->host.damaged(session->host.access.context, &held->key);
	transaction_fail(transaction,
	                 fail(RPKV_CORRUPT, "the key's record is damaged; set or delete "
	                                    "the key, or restore a copy"));
}

static void read_stored(struct transaction *transaction, struct held_key *held, enum depth depth)
{
	struct store *store = store_of(transaction);
	struct lock *lock =
		table_reading_lock(&store->table, table_shard(&store->table, held->key.hash));
	struct probe probe;
	struct found found;

	lock_acquire(lock);
	read_find(store, &held->key, &probe, &found);
	if (!held->was_read)
		note_found(transaction, held, &found);
	else if (found.slot == 0 || found.slot & SLOT_GONE ||
	         (found.stamp & STAMP_SEQUENCE) != held->last_change)
		transaction_halt(transaction, HALT_CONFLICT);

	const bool takes_value = depth == DEPTH_VALUE && held->is_present;

	if (takes_value)
		take_stored_value(transaction, held, &found);
	lock_release(lock);
	if (takes_value && transaction->halt == HALT_NONE)
		parse_stored_value(transaction, held);
}

static void read_key(struct transaction *transaction, struct held_key *held, enum depth depth)
{
	if (!held->was_read && !held->is_written) {
		if (!read_queued(transaction, held))
			read_stored(transaction, held, depth);
		held->was_read = true;
		held->was_present = held->is_present;
		if (!held->is_present)
			held->length = held->expiry_ms = 0;
	}
	if (depth != DEPTH_VALUE || !held->is_present || held->has_value ||
	    transaction->halt != HALT_NONE)
		return;
	if (held->queued_write == 0) {
		read_stored(transaction, held, depth);
		return;
	}

	const struct write *write = queued_write_of(transaction, held->queued_write);

	/* A copy, since the session's own records may move when this transaction joins them. */
	held->value = write->key.bytes + write->key.length;
	own_value(transaction, held, held->length, held->length);
}

FLATTENED struct held_key *transaction_key(struct transaction *transaction, const uint8_t *bytes,
                                           size_t length, enum depth depth)
{
	struct held_key *held =
		transaction->halt == HALT_NONE
			? hold(transaction, key_of(bytes, length, store_of(transaction)->seed))
			: NULL;

	if (held != NULL && depth != DEPTH_NAME)
		read_key(transaction, held, depth);
	if (held != NULL && transaction->halt == HALT_NONE)
		return held;
	transaction->spare = (struct held_key){0};
	return &transaction->spare;
}

static bool fits(struct transaction *transaction, size_t length)
{
	if (length > store_max_value(store_of(transaction)))
		transaction_fail(transaction, fail_too_large());
	return transaction->halt == HALT_NONE;
}

void transaction_lend(struct transaction *transaction, struct held_key *held, const uint8_t *value,
                      size_t length)
{
	if (!fits(transaction, length))
		return;
	held->value = value;
	held->length = length;
	held->is_present = held->is_written = held->has_value = true;
}

uint8_t *transaction_edit(struct transaction *transaction, struct held_key *held, size_t length,
                          size_t kept)
{
	uint8_t *value =
		fits(transaction, length) ? own_value(transaction, held, length, kept) : NULL;

	if (value == NULL)
		return NULL;
	memset(value + kept, 0, length - kept);
	held->is_present = held->is_written = true;
	return value;
}

void transaction_set_expiry(struct held_key *held, uint64_t expiry_ms)
{
	held->is_written |= held->expiry_ms != expiry_ms;
	held->expiry_ms = expiry_ms;
}

void transaction_delete(struct held_key *held)
{
	held->is_written = !held->was_read || held->was_present;
	held->is_present = held->has_value = false;
	held->length = held->expiry_ms = 0;
}

static bool visit_listing(struct transaction *transaction, key_visitor *visit, void *context)
{
	struct buffer *listing = &transaction->listing;

	for (; buffer_length(listing) > 0;
	     buffer_consume(listing, frame_at(buffer_data(listing)).length)) {
		struct item item = {0};
		const uint8_t *bytes = item_parse(buffer_data(listing), &item);
		const struct key key = key_of(bytes != NULL ? bytes : buffer_data(listing),
		                              item.key_length, store_of(transaction)->seed);
		const uint16_t number = transaction->index[place_of(transaction, &key)];
		const struct held_key *held = number != 0 ? &transaction->keys[number - 1] : NULL;

		if (frame_at(buffer_data(listing)).detail & ITEM_KEYLESS ||
		    (held != NULL && (held->was_read || held->is_written)))
			continue;
		if (!visit(context, key.bytes, key.length) || transaction->halt != HALT_NONE)
			return false;
	}
	return true;
}

void transaction_visit_all(struct transaction *transaction, key_visitor *visit, void *context)
{
	struct store *store = store_of(transaction);

	if (!transaction->terms.is_alone ||
	    commit_queue_holds(transaction->terms.queue, transaction->terms.session))
		transaction_halt(transaction, HALT_NEEDS_CLAIM);
	if (transaction->halt != HALT_NONE)
		return;
	if (!transaction->has_read_all)
		transaction->stamp_sum = table_sum_stamps(&store->table, true);
	transaction->has_read_all = true;
	for (size_t i = 0, count = transaction->count; i < count; i++) {
		const struct held_key *held = &transaction->keys[i];

		if (held->is_present && !visit(context, held->key.bytes, held->key.length))
			return;
	}
	if (expire_is_behind(store))
		time_mark_now(store);

	struct scan scan = {
		.filter.keys_only = true, .room = LISTING_BYTES, .time_is_marked = true};

	while (scan.position != SCAN_END) {
		buffer_clear(&transaction->listing);
		if (scan_step(store, &scan, &transaction->listing) != RPKV_OK)
			transaction_fail(transaction, RPKV_IO);
		if (transaction->halt != HALT_NONE || !visit_listing(transaction, visit, context))
			return;
	}
}
