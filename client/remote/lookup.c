#include "client/remote/lookup.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/format/record.h"

#define MOST_TRIES 16
#define PREFETCHED_LINES 4

/* A slot does not say how long its record is, so the first read of a value is a guess. */
#define SMALLEST_GUESS KIB
#define LARGEST_BLIND_GUESS (16 * KIB)

#define IDLE_BUFFER_BYTES (256 * KIB)

/* All that the steps of one call share. */
struct search {
	struct lookup *lookup;
	struct direct *direct;
	const struct wanted_key *wanted;
	uint32_t shard;
	bool mapped;
	int status;
};

int lookups_open(struct lookups *lookups, uint32_t count)
{
	if (lookups->ring != NULL)
		return RPKV_OK;
	lookups->ring = calloc(count, sizeof(*lookups->ring));
	if (lookups->ring == NULL)
		return fail_memory();
	lookups->count = count;
	return RPKV_OK;
}

void lookups_abandon(struct lookups *lookups)
{
	for (uint32_t i = 0; i < lookups->count; i++)
		lookups->ring[i].stage = LOOKUP_IDLE;
}

void lookups_free(struct lookups *lookups)
{
	for (uint32_t i = 0; i < lookups->count; i++) {
		buffer_free(&lookups->ring[i].record);
		buffer_free(&lookups->ring[i].item);
	}
	free(lookups->ring);
}

static void begin_round(struct lookup *lookup, enum lookup_stage stage)
{
	lookup->stage = stage;
	lookup->planned = lookup->posted = 0;
}

/* Offsets come from memory that may be changing, so each is checked. A mapping is read at once. */
static bool plan_read(struct lookup *lookup, struct window *window, uint64_t offset, void *target,
                      size_t length)
{
	if (offset > window->length || length > window->length - offset)
		return false;
	if (window->mapped != NULL) {
		memcpy(target, window->mapped + offset, length);
		atomic_thread_fence(memory_order_acquire);
	} else if (length > 0) {
		lookup->reads[lookup->planned++] =
			(struct planned_read){window, offset, target, length};
	}
	return true;
}

static void plan_head(const struct search *search, struct shard_head *head)
{
	plan_read(search->lookup, search->direct->table, search->shard * sizeof(struct shard), head,
	          sizeof(*head));
}

static uint64_t bucket_place(const struct search *search, uint32_t position)
{
	const uint32_t bits = search->direct->view.shard_bits;

	return (sizeof(struct shard) << bits) +
	       bucket_position(bits, search->shard, position) * sizeof(struct bucket);
}

static uint32_t bucket_after(const struct lookup *lookup, uint32_t steps)
{
	const uint32_t position = lookup->position + steps;

	return position < lookup->head_before.buckets ? position
	                                              : position - lookup->head_before.buckets;
}

/* Across a NIC, also the next few, into which the key may have overflowed. */
static bool plan_buckets(const struct search *search)
{
	struct lookup *lookup = search->lookup;
	const uint32_t count = search->mapped ? 1 : BUCKETS_AT_ONCE;
	const uint32_t in_stripe =
		(uint32_t)min_u64(count, STRIPE_BUCKETS - lookup->position % STRIPE_BUCKETS);

	lookup->bucket_count = count;
	return plan_read(lookup, search->direct->table, bucket_place(search, lookup->position),
	                 lookup->buckets, in_stripe * sizeof(struct bucket)) &&
	       (in_stripe == count ||
	        plan_read(lookup, search->direct->table,
	                  bucket_place(search, bucket_after(lookup, in_stripe)),
	                  lookup->buckets + in_stripe,
	                  (count - in_stripe) * sizeof(struct bucket)));
}

static uint32_t room_in_segment(const struct search *search)
{
	return search->direct->view.super.segment_bytes - slot_offset(search->lookup->slot);
}

/* In a record without an expiry, which is the only kind whose value a client reads. */
static size_t value_offset(const struct search *search)
{
	return sizeof(struct record) + search->wanted->key.length;
}

/* A value that is mapped is not read before its record has been judged. */
static bool plan_record(const struct search *search, uint32_t guess)
{
	struct lookup *lookup = search->lookup;
	struct direct *direct = search->direct;
	const struct destination *destination = &search->wanted->destination;
	const bool apart = search->mapped || destination->bytes != NULL;
	const size_t front = value_offset(search);

	direct->outgrown |= slot_segment(lookup->slot) >= direct->segment_count;
	if (slot_segment(lookup->slot) >= direct->segment_count ||
	    slot_offset(lookup->slot) + front > direct->view.super.segment_bytes)
		return false;

	const uint64_t offset = direct_record_offset(direct, lookup->slot);
	const size_t room = room_in_segment(search) - front;
	const size_t value_bytes = search->mapped ? 0
	                                          : min_u64(min_u64(guess, room),
	                                                    apart ? destination->capacity : room);
	/* With an expiry, the key ends a word later. */
	const size_t length =
		front + max_u64(min_u64(sizeof(uint64_t), room), apart ? 0 : value_bytes);

	/* The value's cache misses then overlap the header's. */
	for (size_t line = 1; search->mapped && line < PREFETCHED_LINES; line++)
		__builtin_prefetch(direct->pool->mapped + offset + line * CACHE_LINE);
	buffer_clear(&lookup->record);

	uint8_t *record = buffer_extend(&lookup->record, length);

	lookup->value_bytes = (uint32_t)value_bytes;
	return record != NULL && plan_read(lookup, direct->pool, offset, record, length) &&
	       (!apart || value_bytes == 0 ||
	        plan_read(lookup, direct->pool, offset + front, destination->bytes, value_bytes));
}

static void find(const struct search *search)
{
	struct lookup *lookup = search->lookup;
	struct direct *direct = search->direct;

	begin_round(lookup, LOOKUP_FIND);
	plan_head(search, &lookup->head);
	if (lookup->head_before.buckets > 0 && !plan_buckets(search)) {
		direct->outgrown = true;
		lookup->stage = LOOKUP_GIVEN_UP;
	} else if (direct->change_counts != NULL) {
		plan_read(lookup, direct->change_counts,
		          shard_number(direct->change_count_bits, search->wanted->key.hash) *
		                  sizeof(lookup->change_count),
		          &lookup->change_count, sizeof(lookup->change_count));
	}
}

static void try_again(const struct search *search)
{
	struct lookup *lookup = search->lookup;
	const struct direct *direct = search->direct;

	if (lookup->tries++ == MOST_TRIES) {
		lookup->stage = LOOKUP_GIVEN_UP;
		return;
	}
	if (search->mapped)
		plan_head(search, &lookup->head_before);
	else
		lookup->head_before = direct->heads[search->shard];
	lookup->nonces_before = direct->learned_nonces;
	lookup->remembered.stamp = 0;
	lookup->position =
		home_bucket((uint32_t)search->wanted->key.hash, lookup->head_before.buckets);
	lookup->passed_buckets = 0;
	find(search);
}

static void begin(const struct search *search)
{
	struct lookup *lookup = search->lookup;

	lookup->tries = 0;
	buffer_clear(&lookup->item);
	try_again(search);
	if (search->mapped || lookup->stage != LOOKUP_FIND)
		return;
	lookup->remembered = direct_recall_key(search->direct, search->wanted->key.hash);
	lookup->slot = lookup->remembered.location;
	if (lookup->remembered.stamp != 0 && !plan_record(search, lookup->remembered.value_length))
		lookup->stage = LOOKUP_GIVEN_UP;
}

/* Whether the shard stood still from before this try's first read until its head was last read. */
static bool shard_stood_still(const struct lookup *lookup)
{
	return lookup->head.version == lookup->head_before.version && lookup->head.version % 2 == 0;
}

/*
 * Whether the bytes are a stamped record of this key. The nonce must have been known before the
 * slot was read: a later one could be of the segment's next use, and vouch for a record that is not
 * yet durable.
 */
static bool record_is_the_keys(const struct search *search)
{
	struct lookup *lookup = search->lookup;
	struct record *header = &lookup->header;
	const struct key *key = &search->wanted->key;
	const uint8_t *record = buffer_data(&lookup->record);
	const struct known_nonce *known = &search->direct->nonces[slot_segment(lookup->slot)];

	return known->learned_at <= lookup->nonces_before &&
	       record_load(record, room_in_segment(search), header) && !record_is_lost(header) &&
	       header->key_length == key->length &&
	       memcmp(record + record_key_offset(header), key->bytes, key->length) == 0 &&
	       header->stamp_check == record_stamp_check(header, key->hash,
	                                                 record_expiry(header, record),
	                                                 known->nonce, slot_offset(lookup->slot));
}

static struct buffer *output(const struct search *search)
{
	return search->wanted->out != NULL ? search->wanted->out : &search->lookup->item;
}

static void answer_absent(struct search *search)
{
	search->status = item_append_failure(output(search), RPKV_NOT_FOUND, 0, NULL);
	search->lookup->stage = LOOKUP_ANSWERED;
}

/* The header is right, but the value may have been read after its segment was reused. */
static void answer_value(struct search *search)
{
	struct lookup *lookup = search->lookup;
	const struct destination destination = search->wanted->destination;
	struct buffer *out = output(search);
	const size_t start = buffer_length(out);
	const uint8_t *record = search->mapped
	                                ? search->direct->pool->mapped +
	                                          direct_record_offset(search->direct, lookup->slot)
	                                : buffer_data(&lookup->record);

	search->status = !search->mapped && destination.bytes != NULL
	                         ? item_append_delivered(out, &lookup->header, record,
	                                                 destination.bytes, destination)
	                         : item_append_record(out, &lookup->header, record, destination);
	lookup->stage = LOOKUP_ANSWERED;
	if (search->status == RPKV_OK && frame_at(buffer_data(out) + start).status != RPKV_OK) {
		buffer_truncate(out, start);
		try_again(search);
	}
}

static void read_rest_or_answer(struct search *search)
{
	struct lookup *lookup = search->lookup;
	const struct destination *destination = &search->wanted->destination;
	const uint32_t length = lookup->header.value_length;
	const uint64_t value_at =
		direct_record_offset(search->direct, lookup->slot) + value_offset(search);

	if (value_at + length > search->direct->pool->length) {
		lookup->stage = LOOKUP_GIVEN_UP;
		return;
	}
	if (search->mapped || length <= lookup->value_bytes ||
	    (destination->bytes != NULL && length > destination->capacity)) {
		answer_value(search);
		return;
	}

	const size_t left = length - lookup->value_bytes;

	buffer_truncate(&lookup->record,
	                value_offset(search) +
	                        (destination->bytes != NULL ? 0 : lookup->value_bytes));

	uint8_t *target = destination->bytes != NULL ? destination->bytes + lookup->value_bytes
	                                             : buffer_extend(&lookup->record, left);

	begin_round(lookup, target != NULL ? LOOKUP_REST : LOOKUP_GIVEN_UP);
	if (target != NULL)
		plan_read(lookup, search->direct->pool, value_at + lookup->value_bytes, target,
		          left);
}

/* A long guess that is wrong wastes the link, so it takes two such values in a row. */
static void update_guess(struct direct *direct, uint32_t length)
{
	const uint32_t longer = (uint32_t)max_u64(length, direct->last_value_length);
	const uint32_t shorter = (uint32_t)min_u64(length, direct->last_value_length);

	direct->likely_value_length =
		(uint32_t)min_u64(longer, max_u64(2 * (uint64_t)shorter, LARGEST_BLIND_GUESS));
	direct->last_value_length = length;
}

static void fetch(const struct search *search)
{
	struct lookup *lookup = search->lookup;
	struct direct *direct = search->direct;

	begin_round(lookup, LOOKUP_FETCH);
	if (!plan_record(search, (uint32_t)max_u64(direct->likely_value_length, SMALLEST_GUESS))) {
		try_again(search);
		return;
	}
	/* For the next try. Through a mapping a try is cheap, so the first saves the cache miss. */
	lookup->nonce = direct->nonces[slot_segment(lookup->slot)].nonce;
	if (!search->mapped || lookup->tries > 1)
		plan_read(lookup, direct->pool,
		          direct_nonce_offset(direct, slot_segment(lookup->slot)), &lookup->nonce,
		          sizeof(lookup->nonce));
	if (direct->change_counts != NULL)
		plan_read(lookup, direct->table, lookup->slot_place, &lookup->slot_again,
		          sizeof(lookup->slot_again));
	else
		plan_head(search, &lookup->head);
}

static void after_fetch(struct search *search)
{
	struct lookup *lookup = search->lookup;
	struct direct *direct = search->direct;
	const bool is_current = (direct->change_counts != NULL || shard_stood_still(lookup)) &&
	                        record_is_the_keys(search);

	direct_learn_nonce(direct, slot_segment(lookup->slot), lookup->nonce);
	if (!is_current) {
		try_again(search);
	} else if (lookup->slot & SLOT_GONE) {
		answer_absent(search);
	} else if (lookup->header.flags & RECORD_EXPIRES) {
		/* Only the server's clock can say whether it has expired. */
		lookup->stage = LOOKUP_GIVEN_UP;
	} else {
		/*
		 * The slot was still the same after the count was read, so the count is this
		 * record's.
		 */
		if (direct->change_counts != NULL && lookup->slot_again == lookup->slot)
			direct_remember_key(
				direct, (struct recent_key){
						search->wanted->key.hash,
						lookup->slot & SLOT_LOCATION, lookup->header.stamp,
						lookup->change_count, lookup->header.value_length});
		update_guess(direct, lookup->header.value_length);
		read_rest_or_answer(search);
	}
}

/* The first slot with the key's tag is taken. If it is another key's, the tries run out. */
static bool take_slot(const struct search *search, uint32_t index)
{
	struct lookup *lookup = search->lookup;
	struct bucket *bucket = &lookup->buckets[index];

	for (uint32_t matches = bucket_matches(bucket, (uint32_t)search->wanted->key.hash);
	     matches != 0; matches &= matches - 1) {
		const size_t number = (size_t)__builtin_ctz(matches);

		lookup->slot = load_relaxed(&bucket->slots[number]);
		lookup->slot_place = bucket_place(search, bucket_after(lookup, index)) +
		                     offsetof(struct bucket, slots) + number * sizeof(lookup->slot);
		if (lookup->slot != 0)
			return true;
	}
	return false;
}

static void search_buckets(const struct search *search)
{
	struct lookup *lookup = search->lookup;

	for (uint32_t i = 0; i < lookup->bucket_count; i++) {
		if (take_slot(search, i)) {
			/*
			 * Where the server marks slots, an unmarked one is current whatever the
			 * version.
			 */
			if (search->direct->change_counts != NULL ? !(lookup->slot & SLOT_CHANGING)
			                                          : shard_stood_still(lookup))
				fetch(search);
			else
				try_again(search);
			return;
		}
		if (load_relaxed(&lookup->buckets[i].overflow) != 0 &&
		    ++lookup->passed_buckets < lookup->head_before.buckets)
			continue;
		if (!shard_stood_still(lookup)) {
			try_again(search);
			return;
		}
		begin_round(lookup, LOOKUP_CONFIRM);
		plan_head(search, &lookup->head);
		return;
	}
	lookup->position = bucket_after(lookup, lookup->bucket_count);
	find(search);
}

static void after_find(struct search *search)
{
	struct lookup *lookup = search->lookup;
	const struct recent_key remembered = lookup->remembered;

	lookup->remembered.stamp = 0;
	if (remembered.stamp != 0 && remembered.change_count == lookup->change_count &&
	    record_is_the_keys(search) && lookup->header.stamp == remembered.stamp &&
	    lookup->header.value_length == remembered.value_length) {
		direct_remember_key(search->direct, remembered);
		answer_value(search);
	} else if (lookup->head.buckets != lookup->head_before.buckets ||
	           lookup->head.buckets == 0) {
		try_again(search);
	} else {
		search_buckets(search);
	}
}

static void end_round(struct search *search)
{
	struct lookup *lookup = search->lookup;
	struct direct *direct = search->direct;

	if (!search->mapped && (lookup->stage == LOOKUP_FIND || lookup->stage == LOOKUP_CONFIRM))
		direct->heads[search->shard] = lookup->head;
	if (lookup->stage == LOOKUP_FIND)
		after_find(search);
	else if (lookup->stage == LOOKUP_FETCH)
		after_fetch(search);
	else if (lookup->stage == LOOKUP_REST)
		answer_value(search);
	else if (shard_stood_still(lookup))
		answer_absent(search);
	else
		try_again(search);
}

static int post_reads(struct lookup *lookup, struct link *link, struct lookup_news *news)
{
	while (lookup->posted < lookup->planned) {
		struct planned_read *read = &lookup->reads[lookup->posted];
		size_t taken = 0;
		const int status = link->transport->one_sided->read(
			link, read->window, read->offset, read->target, read->left, &taken,
			&lookup->ticket);

		news->blocked |= status == RPKV_AGAIN;
		if (status != RPKV_OK)
			return status;
		read->offset += taken;
		read->target += taken;
		read->left -= taken;
		lookup->posted += read->left == 0;
		news->progressed = true;
	}
	return RPKV_OK;
}

/* Flattened, so that through a mapping each small read becomes a few moves. */
__attribute__((flatten)) int lookup_step(struct lookup *lookup, struct direct *direct,
                                         const struct wanted_key *wanted, uint64_t completed_ticket,
                                         struct lookup_news *news)
{
	struct search search = {lookup,
	                        direct,
	                        wanted,
	                        shard_number(direct->view.shard_bits, wanted->key.hash),
	                        direct->pool->mapped != NULL,
	                        RPKV_OK};
	const size_t start = wanted->out != NULL ? buffer_length(wanted->out) : 0;

	if (lookup->stage == LOOKUP_IDLE)
		begin(&search);
	while (lookup_is_reading(lookup)) {
		const int status = post_reads(lookup, direct->link, news);

		if (status != RPKV_OK || (!search.mapped && completed_ticket < lookup->ticket))
			return status == RPKV_AGAIN ? RPKV_OK : status;
		news->progressed = true;
		news->round_trips += !search.mapped;
		end_round(&search);
	}
	if (lookup->record.capacity > IDLE_BUFFER_BYTES + direct->likely_value_length)
		buffer_free(&lookup->record);
	if (direct_is_current(direct))
		return search.status;
	buffer_truncate(output(&search), start);
	return fail(RPKV_IO, "the server has closed its pool");
}

int lookup_deliver(struct lookup *lookup, struct buffer *out)
{
	const size_t length = buffer_length(&lookup->item);
	const int status =
		length == 0 ? RPKV_OK : buffer_append(out, buffer_data(&lookup->item), length);

	buffer_clear(&lookup->item);
	if (lookup->item.capacity > IDLE_BUFFER_BYTES + length)
		buffer_free(&lookup->item);
	return status;
}
