#include "client/direct.h"

#include <stdlib.h>

#include "client/reply.h"

#define MOST_TRIES 16
#define SMALLEST_GUESS 256
#define LARGEST_GUESS (16 * KIB)

_Static_assert(offsetof(struct shard, version) == offsetof(struct shard_head, version) &&
                       offsetof(struct shard, buckets) == offsetof(struct shard_head, buckets),
               "clients read shards as they are");

static int attach(const struct direct *direct, const uint8_t *bytes, struct window **window)
{
	struct region_key key;

	memcpy(key.bytes, bytes, sizeof(key.bytes));
	return direct->link->transport->one_sided->attach(direct->link, &key, window);
}

int direct_attach(struct direct *direct, struct link *link, const uint8_t *frame)
{
	struct view *view = &direct->view;

	if (!frame_payload(frame, view, sizeof(*view)) ||
	    superblock_check(&view->super) != RPKV_OK || view->shard_bits == 0 ||
	    view->shard_bits >= 32)
		return fail_malformed_reply();
	free(direct->nonces);
	direct->nonces = calloc(view->super.segment_count, sizeof(*direct->nonces));
	if (direct->nonces == NULL)
		return fail_memory();
	direct->link = link;
	direct->outgrown = false;

	int status = attach(direct, view->table_key, &direct->table);

	if (status == RPKV_OK)
		status = attach(direct, view->pool_key, &direct->pool);
	if (status == RPKV_OK &&
	    direct->pool->length < layout_root_bytes(view->super.segment_count))
		status = fail_malformed_reply();
	if (status != RPKV_OK)
		direct_detach(direct);
	return status;
}

void direct_detach(struct direct *direct)
{
	if (direct->table != NULL)
		direct->link->transport->one_sided->detach(direct->link, direct->table);
	if (direct->pool != NULL)
		direct->link->transport->one_sided->detach(direct->link, direct->pool);
	direct->table = direct->pool = NULL;
	direct->stage = DIRECT_IDLE;
}

void direct_free(struct direct *direct)
{
	free(direct->nonces);
	buffer_free(&direct->record);
}

/* Offsets come from memory that may be changing, so each is checked. */
static bool fetch(struct direct *direct, enum direct_stage stage, struct window *window,
                  uint64_t offset, void *target, size_t length)
{
	if (offset > window->length || length > window->length - offset)
		return false;
	direct->stage = stage;
	direct->transfer = (struct transfer){window, offset, target, length, 0};
	return true;
}

/* Each read completes before the next begins, which is the only order that a NIC promises. */
static int pump(struct direct *direct, bool *blocked)
{
	const struct one_sided *one_sided = direct->link->transport->one_sided;
	struct transfer *transfer = &direct->transfer;
	uint64_t completed = 0;

	if (transfer->window->mapped != NULL) {
		memcpy(transfer->target, transfer->window->mapped + transfer->offset,
		       transfer->left);
		atomic_thread_fence(memory_order_acquire);
		return RPKV_OK;
	}
	while (transfer->left > 0) {
		size_t taken = 0;
		const int status = one_sided->read(direct->link, transfer->window, transfer->offset,
		                                   transfer->target, transfer->left, &taken,
		                                   &transfer->ticket);

		*blocked |= status == RPKV_AGAIN;
		if (status != RPKV_OK)
			return status;
		transfer->offset += taken;
		transfer->target += taken;
		transfer->left -= taken;
	}

	const int status = one_sided->completed(direct->link, &completed);

	return status == RPKV_OK && completed < transfer->ticket ? RPKV_AGAIN : status;
}

static void give_up(struct direct *direct)
{
	direct->outcome = DIRECT_DOUBT;
	direct->stage = DIRECT_IDLE;
}

static void fetch_shard(struct direct *direct, const struct key *key, enum direct_stage stage,
                        struct shard_head *head)
{
	const uint64_t offset =
		shard_number(direct->view.shard_bits, key->hash) * sizeof(struct shard);

	if (!fetch(direct, stage, direct->table, offset, head, sizeof(*head)))
		give_up(direct);
}

static void start(struct direct *direct, const struct key *key)
{
	if (direct->tries++ == MOST_TRIES)
		give_up(direct);
	else
		fetch_shard(direct, key, DIRECT_SHARD, &direct->head);
}

/* The outcome holds if the shard's version has not moved. If it has, even a doubt may be none. */
static void recheck(struct direct *direct, const struct key *key, enum direct_outcome outcome)
{
	direct->outcome = outcome;
	fetch_shard(direct, key, DIRECT_RECHECK, &direct->head_after);
}

static void fetch_bucket(struct direct *direct, const struct key *key)
{
	const uint32_t bits = direct->view.shard_bits;
	const uint64_t offset =
		(sizeof(struct shard) << bits) +
		bucket_position(bits, shard_number(bits, key->hash), direct->position) *
			sizeof(struct bucket);

	if (!fetch(direct, DIRECT_BUCKET, direct->table, offset, &direct->bucket,
	           sizeof(direct->bucket))) {
		direct->outgrown = true;
		give_up(direct);
	}
}

static void after_shard(struct direct *direct, const struct key *key)
{
	if (direct->head.version % 2 != 0) {
		start(direct, key);
		return;
	}
	direct->position = home_bucket((uint32_t)key->hash, direct->head.buckets);
	direct->steps = 0;
	fetch_bucket(direct, key);
}

static uint32_t room_in_segment(const struct direct *direct)
{
	return direct->view.super.segment_bytes - slot_offset(direct->slot);
}

/* Reads on until `size` bytes of the record are here. */
static void fetch_record(struct direct *direct, const struct key *key, uint64_t size)
{
	const struct superblock *super = &direct->view.super;
	const size_t held = buffer_length(&direct->record);
	const uint64_t offset = superblock_segment_offset(super, slot_segment(direct->slot)) -
	                        super->root_offset + slot_offset(direct->slot) + held;
	uint8_t *target = buffer_extend(&direct->record, size - held);

	if (target == NULL ||
	    !fetch(direct, DIRECT_RECORD, direct->pool, offset, target, size - held))
		recheck(direct, key, DIRECT_DOUBT);
}

/* The first slot with the key's tag is taken. If it is another key's, that is a doubt. */
static void after_bucket(struct direct *direct, const struct key *key)
{
	const struct superblock *super = &direct->view.super;

	direct->slot = 0;
	for (uint32_t matches = bucket_matches(&direct->bucket, (uint32_t)key->hash);
	     matches != 0 && direct->slot == 0; matches &= matches - 1)
		direct->slot = load_relaxed(&direct->bucket.slots[__builtin_ctz(matches)]);

	if (direct->slot == 0) {
		if (load_relaxed(&direct->bucket.overflow) == 0 ||
		    ++direct->steps >= direct->head.buckets) {
			recheck(direct, key, DIRECT_ABSENT);
			return;
		}
		direct->position = (direct->position + 1) % direct->head.buckets;
		fetch_bucket(direct, key);
	} else if (slot_segment(direct->slot) >= super->segment_count ||
	           slot_offset(direct->slot) >= super->segment_bytes) {
		recheck(direct, key, DIRECT_DOUBT);
	} else {
		buffer_clear(&direct->record);
		fetch_record(direct, key,
		             min_u64(max_u64(direct->likely_size, SMALLEST_GUESS),
		                     room_in_segment(direct)));
	}
}

static void judge_record(struct direct *direct, const struct key *key)
{
	const struct record *header = &direct->header;
	const uint8_t *record = buffer_data(&direct->record);
	const uint32_t segment = slot_segment(direct->slot);
	const uint64_t nonce_at =
		superblock_cell_offset(&direct->view.super, FIRST_DESCRIPTOR_CELL + segment, 0) -
		direct->view.super.root_offset + offsetof(struct descriptor, nonce);

	if (header->stamp_check !=
	    record_stamp_check(header, key->hash, record_expiry(header, record),
	                       direct->nonces[segment], slot_offset(direct->slot))) {
		/* The segment may have been reused since its nonce was read. */
		if (direct->stage == DIRECT_NONCE ||
		    !fetch(direct, DIRECT_NONCE, direct->pool, nonce_at, &direct->nonces[segment],
		           sizeof(uint64_t)))
			recheck(direct, key, DIRECT_DOUBT);
	} else if (direct->slot & SLOT_GONE) {
		recheck(direct, key, DIRECT_ABSENT);
	} else {
		/* Only the server's clock can say whether it has expired. */
		recheck(direct, key, header->flags & RECORD_EXPIRES ? DIRECT_DOUBT : DIRECT_FOUND);
	}
}

static void after_record(struct direct *direct, const struct key *key)
{
	struct record *header = &direct->header;
	const uint8_t *record = buffer_data(&direct->record);

	if (!record_load(record, room_in_segment(direct), header) || record_is_lost(header) ||
	    header->key_length != key->length) {
		recheck(direct, key, DIRECT_DOUBT);
	} else if (record_size(header) > buffer_length(&direct->record)) {
		fetch_record(direct, key, record_size(header));
	} else {
		direct->likely_size = (uint32_t)min_u64(record_size(header), LARGEST_GUESS);
		if (memcmp(record + record_key_offset(header), key->bytes, key->length) == 0)
			judge_record(direct, key);
		else
			recheck(direct, key, DIRECT_DOUBT);
	}
}

static void take_next_step(struct direct *direct, const struct key *key)
{
	switch (direct->stage) {
	case DIRECT_SHARD:
		after_shard(direct, key);
		break;
	case DIRECT_BUCKET:
		after_bucket(direct, key);
		break;
	case DIRECT_RECORD:
		after_record(direct, key);
		break;
	case DIRECT_NONCE:
		judge_record(direct, key);
		break;
	default:
		if (direct->head_after.version == direct->head.version)
			direct->stage = DIRECT_IDLE;
		else
			start(direct, key);
	}
}

/* A mapping outlives its server. A later engine changes the epoch before anything else. */
static bool table_is_current(const struct direct *direct)
{
	const struct superblock *super = &direct->view.super;

	return direct->pool->mapped == NULL ||
	       load_u64(direct->pool->mapped + superblock_notice_offset(super) -
	                super->root_offset + offsetof(struct notice_board, epoch)) ==
	               direct->view.epoch;
}

int direct_get(struct direct *direct, const struct key *key, struct buffer *out, bool *answered,
               bool *blocked)
{
	if (direct->stage == DIRECT_IDLE) {
		direct->tries = 0;
		start(direct, key);
	}
	while (direct->stage != DIRECT_IDLE) {
		const int status = pump(direct, blocked);

		if (status != RPKV_OK)
			return status;
		take_next_step(direct, key);
	}
	if (!table_is_current(direct))
		return fail(RPKV_IO, "the server has closed its pool");
	*answered = direct->outcome != DIRECT_DOUBT;
	if (direct->outcome == DIRECT_ABSENT)
		return item_append_failure(out, RPKV_NOT_FOUND, 0, NULL);
	return *answered ? item_append_record(out, &direct->header, buffer_data(&direct->record))
	                 : RPKV_OK;
}
