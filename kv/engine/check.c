#include "kv/engine/check.h"

#include <inttypes.h>
#include <stdio.h>

#include "kv/log/segment.h"
#include "kv/wire/message.h"

#define TEXT_BYTES 200
/* For one segment; the rest are counted in one more line. */
#define MOST_FINDINGS 1000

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
	struct shard *shard = table_shard(&store->table, entry->hash);

	lock_acquire(&shard->lock);

	struct probe probe = probe_start(&store->table, entry->hash);
	const uint64_t slot = probe_seek(&probe, location_of(segment->number, entry->offset));

	lock_release(&shard->lock);
	return slot != 0 && !(slot & SLOT_GONE);
}

static int report(struct store *store, const struct segment *segment, const struct entry *entry,
                  const struct key *key, struct buffer *out)
{
	char text[TEXT_BYTES];

	snprintf(text, sizeof(text), "the %s of the record at byte %" PRIu64 " is damaged; %s",
	         key != NULL ? "value" : "header or key",
	         (uint64_t)(segment->base - store->layout.base) + entry->offset,
	         is_current(store, segment, entry) ? "a get of its key fails"
	                                           : "no key depends on it");
	return append_finding(out, key, text);
}

int check_segment(struct store *store, uint32_t number, struct buffer *out, uint32_t *records)
{
	const struct segment *segment = &store->segments[number];
	uint32_t findings = 0;
	int status = RPKV_OK;

	/* Keeps the segment from being freed. */
	lock_acquire(&store->cleaner.lock);
	*records = atomic_load(&segment->count);
	for (uint32_t i = 0; i < *records && status == RPKV_OK; i++) {
		const struct entry entry = *segment_entry(store, segment, i);
		struct stamped stamped;
		const bool named = segment_load_stamped(store, segment, entry.offset, &stamped) &&
		                   !record_is_lost(&stamped.header);

		if (named && record_body_is_intact(&stamped.header, segment->base + entry.offset))
			continue;
		if (++findings <= MOST_FINDINGS)
			status = report(store, segment, &entry, named ? &stamped.key : NULL, out);
	}
	lock_release(&store->cleaner.lock);
	if (status == RPKV_OK && findings > MOST_FINDINGS) {
		char text[TEXT_BYTES];

		snprintf(text, sizeof(text),
		         "segment %" PRIu32 " has %" PRIu32 " more damaged records", number,
		         findings - MOST_FINDINGS);
		status = append_finding(out, NULL, text);
	}
	return status;
}
