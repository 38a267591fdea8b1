#include "kv/read/gather.h"

#include "kv/base/race.h"
#include "kv/format/checksum.h"
#include "kv/log/read_ahead.h"

#define RUN_KEYS 16
#define FIRST_LINES 3 /* of a record, fetched before its size is known */
#define VALUES_AHEAD 2

/* An item that is in the reply, and is yet to be checked. */
struct copied {
	size_t start;
	size_t length; /* of key and value */
	uint64_t checksum;
};

void gather_begin(const struct store *store, struct gather *gather)
{
	const struct bucket *homes[GATHER_MOST_KEYS];
	const size_t count = gather->count;

	for (size_t i = 0; i < count; i++)
		homes[i] = table_home(&store->table, gather->keys[i].hash);
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(homes[i]);
	for (size_t i = 0; i < count; i++)
		if (load_relaxed(&homes[i]->overflow) != 0)
			__builtin_prefetch(homes[i] + 1);
	gather->located = 0;
}

/* By loads, since a CPU drops prefetches when it has many misses under way. */
static void fetch_records(const struct store *store, const struct gather *gather, size_t first,
                          size_t end)
{
	for (size_t i = first; i < end; i++)
		__builtin_prefetch(gather->records[i]);
	for (size_t i = first; i < end; i++)
		if (slot_offset(gather->slots[i]) + FIRST_LINES * CACHE_LINE <=
		    store->segment_bytes)
			for (size_t line = 0; line < FIRST_LINES; line++)
				touch_pool(gather->records[i] + line * CACHE_LINE);
}

void gather_locate(const struct store *store, struct gather *gather, size_t index)
{
	const size_t first = gather->located;
	const size_t end = min_u64(gather->count, align_up(index + 1, RUN_KEYS) + RUN_KEYS);

	if (first >= end)
		return;
	for (size_t i = first; i < end; i++) {
		const uint64_t hash = gather->keys[i].hash;

		gather->shard_versions[i] = shard_version(table_shard(&store->table, hash));

		struct probe probe = probe_start(&store->table, hash);

		gather->slots[i] = probe_next(&probe);
		gather->records[i] = slot_record(store, gather->slots[i]);
	}
	if (!reads_may_wait(store))
		fetch_records(store, gather, first, end);
	gather->located = end;
}

/* By now the header has come. The record may be gone, so its size is only a hint. */
static void prefetch_rest(const uint8_t *record)
{
	struct record header;

	memcpy(&header, record, sizeof(header));

	const uint8_t *end = record + min_u64(record_size(&header), FUSED_FROM_BYTES);

	for (const uint8_t *line =
	             record - (uintptr_t)record % CACHE_LINE + FIRST_LINES * CACHE_LINE;
	     line < end; line += CACHE_LINE)
		__builtin_prefetch(line);
}

static bool copy_item(const struct store *store, const struct gather *gather, size_t index,
                      struct copied *copied, struct buffer *out)
{
	const uint64_t slot = gather->slots[index];
	const uint8_t *record = gather->records[index];
	struct found found;

	if (slot == 0 || !read_match_plainly(store, slot, &gather->keys[index], &found) ||
	    found.header.value_length >= FUSED_FROM_BYTES ||
	    read_presence(store, &found, false) != RPKV_OK)
		return false;
	*copied = (struct copied){buffer_length(out),
	                          (size_t)found.header.key_length + found.header.value_length,
	                          found.header.checksum};

	uint8_t *body = item_begin(out, RPKV_OK, item_of(&found.header, found.expiry_ms));

	if (body != NULL)
		memcpy(body, record + record_key_offset(&found.header), copied->length);
	return body != NULL;
}

/* The copy is what is summed, so that the bytes that are checked are the bytes that are served. */
static bool is_sound(const struct store *store, const struct gather *gather, size_t index,
                     const struct copied *copied, const struct buffer *out)
{
	const uint8_t *body =
		buffer_data(out) + copied->start + sizeof(struct frame) + sizeof(struct item);

	return checksum_of(body, copied->length) == copied->checksum &&
	       shard_unchanged(table_shard(&store->table, gather->keys[index].hash),
	                       gather->shard_versions[index]);
}

FLATTENED size_t gather_items(const struct store *store, struct gather *gather, size_t first,
                              size_t limit, struct buffer *out)
{
	const size_t end = min_u64(gather->count, align_up(first + 1, RUN_KEYS));
	struct copied copies[RUN_KEYS];
	size_t count = 0;

	gather_locate(store, gather, first);
	speculation_begin();
	for (size_t i = first; i < end && buffer_length(out) < limit; i++, count++) {
		if (i + VALUES_AHEAD < gather->count && gather->slots[i + VALUES_AHEAD] != 0)
			prefetch_rest(gather->records[i + VALUES_AHEAD]);
		if (!copy_item(store, gather, i, &copies[count], out))
			break;
	}
	speculation_end();
	for (size_t i = 0; i < count; i++) {
		if (!is_sound(store, gather, first + i, &copies[i], out)) {
			buffer_truncate(out, copies[i].start);
			return i;
		}
	}
	return count;
}
