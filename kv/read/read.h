/* Finding a key's record, and reading it without a lock. */
#ifndef KV_READ_READ_H
#define KV_READ_READ_H

#include "kv/log/time_mark.h"
#include "kv/wire/message.h"

/* A key's newest record. */
struct found {
	uint64_t slot;  /* 0: the table does not know the key */
	uint64_t stamp; /* as in an index entry */
	uint64_t expiry_ms;
	uint32_t size;
	bool damaged; /* in header or key; then `header` means nothing */
	struct record header;
};

static inline const uint8_t *slot_record(const struct store *store, uint64_t slot)
{
	return store->segments[slot_segment(slot)].base + slot_offset(slot);
}

/* Describes the record that `slot` names, if its header is sound and it is of `key`. */
static inline bool read_match_plainly(const struct store *store, uint64_t slot,
                                      const struct key *key, struct found *found)
{
	const struct segment *segment = &store->segments[slot_segment(slot)];
	const uint32_t offset = slot_offset(slot);
	const uint8_t *record = segment->base + offset;
	struct record *header = &found->header;

	found->slot = slot;
	if (key->bytes == NULL || !record_load(record, store->segment_bytes - offset, header) ||
	    record_is_lost(header) || header->key_length != key->length ||
	    memcmp(record + record_key_offset(header), key->bytes, key->length) != 0)
		return false;

	const struct entry entry = record_entry(header, key->hash, offset);

	found->stamp = entry.stamp;
	found->size = entry.size;
	found->expiry_ms = record_expiry(header, record);
	found->damaged = false;
	return header->stamp_check == record_stamp_check(header, key->hash, found->expiry_ms,
	                                                 load_relaxed(&segment->nonce), offset);
}

/*
 * Describes the record that `slot` names, and says whether it is of `key`. A key without bytes,
 * which is all that a damaged record leaves, matches by its hash. So does a damaged record.
 */
bool read_match(const struct store *store, uint64_t slot, const struct key *key,
                struct found *found);

/* Leaves the probe on the key's slot. Without the shard's lock, check its version afterwards. */
void read_find(const struct store *store, const struct key *key, struct probe *probe,
               struct found *found);

struct own_value {
	uint64_t stamp; /* 0: there is no such record */
	size_t length;  /* 0 also if it is damaged, or too long */
};

/* Copies the value of one of the engine's own keys. It waits for no commit. */
struct own_value read_own_value(struct store *store, const struct key *key, void *value,
                                size_t capacity);

/* How many cache lines hold the header and key of a usual record, and all of it. */
#define READ_KEY_LINES 2
#define READ_RECORD_LINES 4

/* Starts fetching the record that the hash probably names. Returns whether there is one. */
static inline bool read_prefetch(const struct store *store, uint64_t hash, size_t lines)
{
	struct probe probe = probe_start(&store->table, hash);
	const uint64_t slot = probe_next(&probe);

	for (size_t line = 0; slot != 0 && line < lines; line++)
		__builtin_prefetch(slot_record(store, slot) + line * CACHE_LINE);
	return slot != 0;
}

/* The key of an entry's record; without bytes if the record is damaged. */
struct key read_key_of_entry(const struct store *store, const struct segment *segment,
                             const struct entry *entry);

/* Whether the key is there, for a writer, which can wait for the time mark. */
static inline bool read_is_visible(struct store *store, const struct found *found)
{
	return found->slot != 0 && !(found->slot & SLOT_GONE) &&
	       (found->expiry_ms == 0 || !time_has_expired(store, found->stamp, found->expiry_ms));
}

/*
 * The same for a reader, which never waits for a sync: RPKV_OK or RPKV_NOT_FOUND. RPKV_AGAIN if
 * only the clock says that the record has expired. The caller then has the time marked, and reads
 * again with `time_is_marked`, which makes the marks the only judge.
 */
static inline int read_presence(const struct store *store, const struct found *found,
                                bool time_is_marked)
{
	if (found->slot == 0 || found->slot & SLOT_GONE)
		return RPKV_NOT_FOUND;
	if (found->expiry_ms == 0)
		return RPKV_OK;
	if (time_marks_cover(&store->marks, found->stamp, found->expiry_ms))
		return RPKV_NOT_FOUND;
	return time_is_marked || found->expiry_ms > store_expiry_clock_ms(store) ? RPKV_OK
	                                                                         : RPKV_AGAIN;
}

int read_append_found(const struct store *store, const struct found *found,
                      struct destination destination, struct buffer *out);

struct read_terms {
	struct destination destination;
	size_t room; /* for the record */
	bool time_is_marked;
};

/*
 * Appends the key's item frame, whatever its status. It appends nothing for RPKV_AGAIN (see
 * read_presence), for RPKV_FULL (the record is larger than the room), or for a lack of memory.
 */
int read_item(const struct store *store, const struct key *key, const struct read_terms *terms,
              struct buffer *out);

/* The same, for a caller that holds the shard's reading lock. */
int read_item_locked(const struct store *store, const struct key *key,
                     const struct read_terms *terms, struct buffer *out);

#endif
