#include "kv/engine/check.h"

#include <inttypes.h>
#include <stdio.h>

#include "kv/base/race.h"
#include "kv/log/read_ahead.h"
#include "kv/log/segment.h"
#include "kv/log/step.h"

#define TEXT_BYTES 200
/* For one segment; the rest are counted in one more line. */
#define MOST_FINDINGS 1000
#define STEP_RECORDS 65536
#define STEP_FINDINGS_BYTES (32 * KIB)
/* So much checksumming counts as one unit of a step. */
#define BYTES_PER_UNIT 1024

/* A position is a segment, an entry in it, and its findings so far, in so many bits each. */
#define FIELD_BITS 22
#define FIELD_MASK ((UINT32_C(1) << FIELD_BITS) - 1)

struct place {
	uint32_t segment;
	uint32_t entry;
	uint32_t findings;
};

static int append_finding(struct buffer *out, const struct key *key, const char *text)
{
	uint8_t body[RPKV_MAX_KEY + TEXT_BYTES];
	const struct item item = {.key_length = key == NULL ? 0 : (uint32_t)key->length,
	                          .value_length = (uint32_t)strlen(text)};
	const size_t start = buffer_length(out);

	copy_bytes(body, key == NULL ? NULL : key->bytes, item.key_length);
	memcpy(body + item.key_length, text, item.value_length);
	if (item_append(out, RPKV_CORRUPT, item, body) == NULL)
		return RPKV_IO;
	if (key == NULL)
		item_mark_keyless(out, start);
	return RPKV_OK;
}

static bool is_current(struct store *store, const struct segment *segment,
                       const struct entry *entry)
{
	struct lock *lock =
		table_reading_lock(&store->table, table_shard(&store->table, entry->hash));

	lock_acquire(lock);

	struct probe probe = probe_start(&store->table, entry->hash);
	const uint64_t slot = probe_seek(&probe, location_of(segment->number, entry->offset));

	lock_release(lock);
	return slot != 0 && !(slot & SLOT_GONE);
}

static int report(struct store *store, const struct segment *segment, const struct entry *entry,
                  const struct key *key, struct buffer *out)
{
	char text[TEXT_BYTES];

	snprintf(text, sizeof(text), "the %s of the record at byte %" PRIu64 " is damaged; %s",
	         key != NULL ? "value" : "header or key",
	         superblock_segment_offset(&store->layout.super, segment->number) + entry->offset,
	         is_current(store, segment, entry) ? "a get of its key fails"
	                                           : "no key depends on it");
	return append_finding(out, key, text);
}

/* Nothing keeps the cleaner away, so a record that looks damaged may only have been freed. */
static bool still_holds(const struct segment *segment, uint64_t nonce, uint32_t entry)
{
	atomic_thread_fence(memory_order_acquire);
	return entry < atomic_load(&segment->count) && atomic_load(&segment->nonce) == nonce;
}

static int check_record(struct store *store, struct place *place, struct step *step,
                        struct buffer *out)
{
	const struct segment *segment = &store->segments[place->segment];
	const uint64_t nonce = atomic_load(&segment->nonce);
	const size_t start = buffer_length(out);
	struct stamped stamped;

	if (!still_holds(segment, nonce, place->entry))
		return RPKV_OK;

	const struct entry entry = *segment_entry(store, segment, place->entry);
	const bool named = segment_load_stamped(store, segment, entry.offset, &stamped) &&
	                   !record_is_lost(&stamped.header);

	step_add_units(step, entry.size / BYTES_PER_UNIT);
	if (named && record_body_is_intact(&stamped.header, segment->base + entry.offset))
		return RPKV_OK;

	const int status =
		place->findings < MOST_FINDINGS
			? report(store, segment, &entry, named ? &stamped.key : NULL, out)
			: RPKV_OK;

	if (still_holds(segment, nonce, place->entry))
		place->findings += place->findings < FIELD_MASK;
	else
		buffer_truncate(out, start);
	return status;
}

static int leave_segment(struct place *place, struct buffer *out)
{
	const struct place left = *place;
	char text[TEXT_BYTES];

	*place = (struct place){.segment = left.segment + 1};
	if (left.findings <= MOST_FINDINGS)
		return RPKV_OK;
	snprintf(text, sizeof(text), "segment %" PRIu32 " has %" PRIu32 " more damaged records",
	         left.segment, left.findings - MOST_FINDINGS);
	return append_finding(out, NULL, text);
}

uint64_t check_span(const struct store *store)
{
	return (uint64_t)store->segment_count << 2 * FIELD_BITS;
}

int check_step(struct store *store, struct listing *listing, struct buffer *out)
{
	struct place place = {(uint32_t)(listing->position >> 2 * FIELD_BITS),
	                      listing->position >> FIELD_BITS & FIELD_MASK,
	                      listing->position & FIELD_MASK};
	const size_t limit = buffer_length(out) + STEP_FINDINGS_BYTES;
	struct step step = step_begin(store, STEP_RECORDS);
	int status = RPKV_OK;

	while (status == RPKV_OK && place.segment < store->segment_count &&
	       buffer_length(out) < limit && step_goes_on(&step)) {
		if (place.entry >= atomic_load(&store->segments[place.segment].count)) {
			status = leave_segment(&place, out);
			continue;
		}
		if (place.entry == 0)
			read_segments_ahead(store, place.segment);
		speculation_begin();
		status = check_record(store, &place, &step, out);
		speculation_end();
		place.entry++;
		listing->count++;
	}
	listing->position = place.segment == store->segment_count
	                            ? SCAN_END
	                            : ((uint64_t)place.segment << FIELD_BITS | place.entry)
	                                              << FIELD_BITS |
	                                      place.findings;
	return status;
}
