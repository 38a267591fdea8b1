#include "kv/log/segment.h"

#include <inttypes.h>

#include "kv/base/error.h"

#define PREPARED_PIECE MIB

const struct entry *segment_find_entry(const struct store *store, const struct segment *segment,
                                       uint32_t offset)
{
	uint32_t low = 0;
	uint32_t high = atomic_load_explicit(&segment->count, memory_order_acquire);

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;
		const struct entry *entry = segment_entry(store, segment, middle);

		/* An entry of zeros, as in a file that was cut short, names no record. */
		if (entry->offset == offset)
			return entry->size != 0 ? entry : NULL;
		if (entry->offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

bool segment_load_stamped(const struct store *store, const struct segment *segment, uint32_t offset,
                          struct stamped *stamped)
{
	const uint8_t *record = segment->base + offset;
	struct record *header = &stamped->header;

	if (offset > store->segment_bytes ||
	    !record_load(record, store->segment_bytes - offset, header) ||
	    header->stamp & STAMP_PENDING)
		return false;
	stamped->key = record_key(header, record, store->seed);
	stamped->expiry_ms = record_expiry(header, record);
	return header->stamp_check == record_stamp_check(header, stamped->key.hash,
	                                                 stamped->expiry_ms,
	                                                 load_relaxed(&segment->nonce), offset);
}

bool segment_load_from_lease(const struct store *store, const struct segment *segment,
                             uint32_t offset, struct stamped *stamped)
{
	return segment_load_stamped(store, segment, offset, stamped) &&
	       stamped->header.lease_check ==
	               record_lease_check(&stamped->header, stamped->key.hash,
	                                  segment->stored.lease_nonce, offset);
}

static int write_descriptor(struct store *store, struct segment *segment, struct descriptor next)
{
	int error = load_relaxed(&store->failure);

	next.serial = atomic_fetch_add(&store->serial, 1) + 1;
	next.shard_slots =
		store->recovering ? store->shard_slots_at_open : table_typical_slots(&store->table);
	if (error == 0)
		error = meta_slot_write(&store->layout,
		                        FIRST_DESCRIPTOR_META_SLOT + segment->number, &next);
	if (error == 0)
		segment->stored = next;
	return store_note_result(store, error);
}

int segment_lend(struct store *store, struct segment *segment, enum segment_state state,
                 uint64_t lease_nonce)
{
	struct descriptor next = segment->stored;

	if (next.state == SEGMENT_FREE) {
		next.nonce = store_random(store);
		next.cold = state == SEGMENT_CLEANER_LEASE;
		store_relaxed(&segment->nonce, next.nonce);
	}
	next.state = (uint8_t)state;
	next.lease_nonce = lease_nonce;
	next.last_stamp = 0;
	return write_descriptor(store, segment, next);
}

static int prepare(struct store *store, uint8_t *address, size_t length, bool unused)
{
	const struct platform *platform = &store->layout.platform;

	return store_note_result(store,
	                         platform->prepare(platform->context, address, length, unused));
}

int segment_prepare_more(struct store *store, struct segment *segment, uint32_t end)
{
	const uint32_t start = (uint32_t)max_u64(segment->prepared_bytes, segment->tail);
	const uint32_t limit = segment_limit(store, segment);
	const uint32_t index_bytes = (uint32_t)min_u64(PREPARED_PIECE / 2, limit);

	segment->prepared_bytes = (uint32_t)min_u64(end + PREPARED_PIECE, store->segment_bytes);

	const int status =
		prepare(store, segment->base + start, segment->prepared_bytes - start, false);

	return status != RPKV_OK
	               ? status
	               : prepare(store, segment->base + limit - index_bytes, index_bytes, false);
}

int segment_lease(struct store *store, struct segment *segment, enum segment_state state)
{
	/* A disk's blocks can be written once in advance only now, while none holds a record. And
	 * where a pool is only read, this makes the private copy that recovery may write.
	 */
	if (segment->prepared_bytes == 0 &&
	    (store->layout.platform.persists_slowly || store->options.read_only ||
	     store->segment_bytes <= 2 * PREPARED_PIECE)) {
		const int status = prepare(store, segment->base, store->segment_bytes,
		                           segment->stored.serial == 0);

		if (status != RPKV_OK)
			return status;
		segment->prepared_bytes = store->segment_bytes;
	}
	return segment_lend(store, segment, state, store_random(store));
}

uint64_t segment_sum_entries(const struct store *store, const struct segment *segment,
                             uint32_t first, uint32_t end)
{
	uint64_t sum = 0;

	for (uint32_t i = first; i < end; i++)
		sum += segment_entry_check(segment, segment_entry(store, segment, i), i);
	return sum;
}

static int persist_entries(struct store *store, const struct segment *segment, uint32_t first,
                           uint32_t end)
{
	if (first == end)
		return RPKV_OK;

	const struct span entries = {segment_entry(store, segment, end - 1),
	                             (end - first) * sizeof(struct entry), true};

	return store_persist(store, &entries, 1);
}

int segment_checkpoint(struct store *store, struct segment *segment, enum segment_state state,
                       uint64_t last_stamp)
{
	struct descriptor next = segment->stored;
	const uint32_t count = load_relaxed(&segment->count);

	next.index_sum += segment->unsealed_sum;
	segment->unsealed_sum = 0;

	/* The entries first: the descriptor's sum vouches for them. */
	const int status = persist_entries(store, segment, next.count, count);

	next.end = segment->tail;
	next.count = count;
	next.state = (uint8_t)state;
	next.last_stamp = last_stamp;
	return status != RPKV_OK ? status : write_descriptor(store, segment, next);
}

int segment_release(struct store *store, struct segment *segment)
{
	const int status =
		write_descriptor(store, segment, (struct descriptor){.state = SEGMENT_FREE});

	if (status != RPKV_OK)
		return status;
	segment->tail = 0;
	store_relaxed(&segment->count, 0);
	store_relaxed(&segment->dead_bytes, 0);
	store_relaxed(&segment->surcharge, 0);
	store_relaxed(&segment->next_expiry_ms, UINT64_MAX);
	return RPKV_OK;
}

bool segment_index_is_intact(const struct store *store, const struct segment *segment)
{
	return segment_sum_entries(store, segment, 0, segment->stored.count) ==
	       segment->stored.index_sum;
}

int segment_rebuild_index(struct store *store, struct segment *segment)
{
	uint32_t offset = 0;

	for (uint32_t i = 0; i < segment->stored.count && offset < segment->stored.end; i++) {
		struct entry *entry = segment_entry(store, segment, i);
		struct stamped stamped;

		/* Where the record is damaged too, its entry may be good. The sum decides. */
		if (segment_load_stamped(store, segment, offset, &stamped))
			*entry = record_entry(&stamped.header, stamped.key.hash, offset);
		if (entry->size > segment->stored.end - offset)
			break;
		offset += entry->size;
	}
	if (!segment_index_is_intact(store, segment))
		return fail(RPKV_CORRUPT,
		            "segment %" PRIu32 " has damage that cannot be traced to a key; rescue "
		            "the rest with kvcli copy --salvage",
		            segment->number);
	return persist_entries(store, segment, 0, segment->stored.count);
}
