#include "kv/read/read.h"

#include "kv/base/race.h"
#include "kv/log/read_ahead.h"
#include "kv/log/segment.h"
#include "kv/wire/message.h"

/* After this many collisions with writers, a reader queues for the shard like one of them. */
#define LOCK_FREE_TRIES 64

static void describe(struct found *found, const struct entry *entry, uint64_t expiry_ms,
                     bool damaged)
{
	found->stamp = entry->stamp;
	found->size = entry->size;
	found->expiry_ms = expiry_ms;
	found->damaged = damaged;
}

/* The record is not plainly this key's: it is another's with the same tag, or it is damaged. */
static bool match_slowly(const struct store *store, uint64_t slot, const struct key *key,
                         struct found *found)
{
	const struct segment *segment = &store->segments[slot_segment(slot)];
	struct stamped stamped;

	if (segment_load_stamped(store, segment, slot_offset(slot), &stamped)) {
		const struct entry entry = record_entry(&stamped.header, stamped.key.hash, 0);
		const bool lost = record_is_lost(&stamped.header);

		found->header = stamped.header;
		describe(found, &entry, stamped.expiry_ms, lost);
		return stamped.key.hash == key->hash && (lost || key->bytes == NULL);
	}

	const struct entry *entry = segment_find_entry(store, segment, slot_offset(slot));

	describe(found, entry != NULL ? entry : &(struct entry){0}, 0, true);
	return entry == NULL || entry->hash == key->hash;
}

bool read_match(const struct store *store, uint64_t slot, const struct key *key,
                struct found *found)
{
	for (size_t line = 1; line < READ_RECORD_LINES; line++)
		__builtin_prefetch(slot_record(store, slot) + line * CACHE_LINE);
	return read_match_plainly(store, slot, key, found) || match_slowly(store, slot, key, found);
}

FLATTENED void read_find(const struct store *store, const struct key *key, struct probe *probe,
                         struct found *found)
{
	uint64_t slot;

	*probe = probe_start(&store->table, key->hash);
	while ((slot = probe_next(probe)) != 0)
		if (read_match(store, slot, key, found))
			return;
	found->slot = 0;
	found->size = 0;
	found->damaged = false;
}

struct key read_key_of_entry(const struct store *store, const struct segment *segment,
                             const struct entry *entry)
{
	struct stamped stamped;

	if (segment_load_stamped(store, segment, entry->offset, &stamped) &&
	    !record_is_lost(&stamped.header) && stamped.key.hash == entry->hash)
		return stamped.key;
	return (struct key){NULL, 0, entry->hash};
}

int read_append_found(const struct store *store, const struct found *found,
                      struct destination destination, struct buffer *out)
{
	if (found->damaged)
		return item_append_failure(out, RPKV_CORRUPT, found->stamp & STAMP_SEQUENCE, NULL);
	read_record_ahead(store, slot_record(store, found->slot), found->size);
	return item_append_record(out, &found->header, slot_record(store, found->slot),
	                          destination);
}

static int append_item(const struct store *store, const struct found *found, int presence,
                       const struct read_terms *terms, struct buffer *out)
{
	if (presence == RPKV_NOT_FOUND)
		return item_append_failure(out, RPKV_NOT_FOUND, 0, NULL);
	if (presence != RPKV_OK)
		return presence;
	return found->size > terms->room ? RPKV_FULL
	                                 : read_append_found(store, found, terms->destination, out);
}

int read_item_locked(const struct store *store, const struct key *key,
                     const struct read_terms *terms, struct buffer *out)
{
	struct probe probe;
	struct found found;

	read_find(store, key, &probe, &found);
	return append_item(store, &found, read_presence(store, &found, terms->time_is_marked),
	                   terms, out);
}

/* Whether the item at `start` was checked against its checksum, which does not cover an expiry. */
static bool is_sure(const struct buffer *out, size_t start, const struct found *found,
                    struct destination destination)
{
	const uint8_t *frame = buffer_data(out) + start;
	struct item item;

	return frame_at(frame).status == RPKV_OK && item_parse(frame, &item) != NULL &&
	       (destination.bytes == NULL || item.value_length <= destination.capacity) &&
	       item.expiry_ms == found->expiry_ms;
}

/*
 * Only the lookup needs the shard to stand still. A copy that then matches the record's checksum is
 * the value of that instant, so a long one is not made again for each write to another key.
 * RPKV_CONFLICT: a writer was in the way.
 */
static int try_read(const struct store *store, const struct key *key,
                    const struct read_terms *terms, struct buffer *out)
{
	struct shard *shard = table_shard(&store->table, key->hash);
	const uint64_t version = shard_version(shard);
	const size_t start = buffer_length(out);
	struct probe probe;
	struct found found;

	if (version % 2 != 0)
		return RPKV_CONFLICT;
	read_find(store, key, &probe, &found);

	const int presence = read_presence(store, &found, terms->time_is_marked);

	if (!shard_unchanged(shard, version))
		return RPKV_CONFLICT;

	const int status = append_item(store, &found, presence, terms, out);

	/* If the record's segment was reused meanwhile, the version has moved. */
	if (status != RPKV_OK || presence != RPKV_OK || shard_unchanged(shard, version) ||
	    is_sure(out, start, &found, terms->destination))
		return status;
	buffer_truncate(out, start);
	return RPKV_CONFLICT;
}

FLATTENED int read_item(const struct store *store, const struct key *key,
                        const struct read_terms *terms, struct buffer *out)
{
	for (int try = 0; try < LOCK_FREE_TRIES; try++) {
		speculation_begin();

		const int status = try_read(store, key, terms, out);

		speculation_end();
		if (status != RPKV_CONFLICT)
			return status;
		cpu_relax();
	}

	struct lock *lock =
		table_reading_lock(&store->table, table_shard(&store->table, key->hash));

	lock_acquire(lock);

	const int status = read_item_locked(store, key, terms, out);

	lock_release(lock);
	return status;
}

struct own_value read_own_value(struct store *store, const struct key *key, void *value,
                                size_t capacity)
{
	struct lock *lock =
		table_reading_lock(&store->table, table_shard(&store->table, key->hash));
	struct own_value own = {0};
	struct probe probe;
	struct found found;

	lock_acquire(lock);
	read_find(store, key, &probe, &found);
	if (found.slot != 0)
		own.stamp = found.stamp & STAMP_SEQUENCE;
	if (found.slot != 0 && !found.damaged && found.header.value_length <= capacity &&
	    record_body_is_intact(&found.header, slot_record(store, found.slot))) {
		own.length = found.header.value_length;
		memcpy(value,
		       slot_record(store, found.slot) + record_key_offset(&found.header) +
		               key->length,
		       own.length);
	}
	lock_release(lock);
	return own;
}
