/*
 * A crashed pool with changed bytes: recovery, reads, a check, writes and salvage. The input names
 * the changes, and which checksums are then made to fit, so that the checks behind them are
 * reached.
 */
#include <stdio.h>

#include "client/reply.h"
#include "kv/engine/engine.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/fuzz.h"

#define USED_SEGMENTS 4
#define MOST_RECORDS (SMALL_SEGMENT_BYTES / (sizeof(struct record) + sizeof(struct entry)))

enum treatment {
	REPAIRS_RECORDS = 1 << 0,
	REPAIRS_ENTRIES = 1 << 1,
	REPAIRS_SUMS = 1 << 2,
	REPAIRS_META_SLOTS = 1 << 3,
	SALVAGES = 1 << 4,
	CHURNS = 1 << 5,
};

enum place {
	IN_META_SLOT,
	IN_RECORD,
	IN_ENTRY,
	ANYWHERE_IN_SEGMENT,
	PLACES,
};

/* Adds to four bytes. */
struct change {
	uint8_t place;
	uint8_t segment;
	uint8_t item;
	uint8_t word;
	uint32_t addend;
};

static struct {
	bool made;
	uint64_t random;
	uint8_t root[SMALL_LOG_START];
	uint8_t segments[USED_SEGMENTS][SMALL_SEGMENT_BYTES];
	uint32_t offsets[USED_SEGMENTS][MOST_RECORDS];
	uint32_t counts[USED_SEGMENTS];
} image;

const unsigned fuzz_usual_runs = 2000;

static int put(struct peer *peer, unsigned number, size_t length, uint8_t flags)
{
	char key[16];
	char value[SMALL_MAX_VALUE + 1] = {0};
	struct buffer record = {0};

	snprintf(key, sizeof(key), "key%u", number);
	memset(value, 'v', length);
	append_record(&record, key, length == 0 ? NULL : value, flags);

	const uint8_t *reply =
		peer_ask(peer, FRAME_WRITE, buffer_data(&record), buffer_length(&record));

	buffer_free(&record);
	return frame_at(reply).status;
}

/* Leaves a committed batch and two appends that the engine has not seen. */
static void use_lease(struct peer *peer)
{
	const struct lease_ask ask = {SMALL_SEGMENT_BYTES / 2, LEASE_APPENDS};
	struct lease_cursor lease = lease_cursor_of(peer_ask(peer, FRAME_LEASE, &ask, sizeof(ask)));
	struct buffer records = {0};

	append_record(&records, "key1", "batched", RECORD_CONTINUES);
	append_record(&records, "key2", NULL, 0);

	const struct commit_request commit = {lease.tail + (uint32_t)buffer_length(&records), true};

	append_record(&records, "key3", "appended", RECORD_APPEND);
	append_record(&records, "log", "appended", RECORD_APPEND);
	write_to_lease(peer, &lease, buffer_data(&records), buffer_length(&records));
	require(reply_status(peer_ask(peer, FRAME_COMMIT, &commit, sizeof(commit))) == RPKV_OK);
	buffer_free(&records);
}

static void make_image(void)
{
	struct arena *arena = arena_format();
	struct store *store;
	struct peer peer;
	struct record header;

	require(engine_open(&arena->layout, (struct store_options){0}, &store) == RPKV_OK);
	require(peer_open(&peer, store) == RPKV_OK);
	for (unsigned i = 0; i < 30; i++)
		require(put(&peer, i % 11, i % 7 == 6 ? 0 : 15 * (size_t)i + 1,
		            i % 5 == 4 ? RECORD_EXPIRES : 0) == RPKV_OK);
	use_lease(&peer);
	memcpy(image.root, arena->layout.base, sizeof(image.root));
	for (uint32_t i = 0; i < USED_SEGMENTS; i++) {
		const uint8_t *base =
			memcpy(image.segments[i], arena_segment(arena, i), SMALL_SEGMENT_BYTES);

		for (uint32_t at = 0; record_load(base + at, SMALL_SEGMENT_BYTES - at, &header);
		     at += (uint32_t)record_size(&header))
			image.offsets[i][image.counts[i]++] = at;
	}
	require(image.counts[0] > 0 && store->segments[USED_SEGMENTS].use == USE_FREE);
	image.random = arena->plain.random;
	image.made = true;
	peer_close(&peer);
	engine_close(store);
}

static uint8_t *meta_slot_in(const struct arena *arena, uint32_t meta_slot)
{
	return arena->layout.base + superblock_meta_slot_offset(&arena->layout.super, meta_slot, 0);
}

static struct entry *entry_in(uint8_t *segment, uint32_t number)
{
	return (struct entry *)(segment + SMALL_SEGMENT_BYTES) - 1 - number;
}

static uint8_t *target_of(const struct arena *arena, struct change change)
{
	const uint32_t number = change.segment % USED_SEGMENTS;
	const uint32_t item = change.item % (image.counts[number] + 1);
	const size_t offset = change.word * sizeof(change.addend);
	uint8_t *segment = arena_segment(arena, number);

	switch (change.place % PLACES) {
	case IN_META_SLOT:
		return meta_slot_in(arena, change.segment % (USED_SEGMENTS + 2)) +
		       offset % sizeof(struct meta_slot);
	case IN_RECORD:
		return segment + image.offsets[number][item] +
		       offset % (sizeof(struct record) + 16);
	case IN_ENTRY:
		return (uint8_t *)entry_in(segment, item) + offset % sizeof(struct entry);
	default:
		return segment + ((size_t)change.item * KIB + offset) % SMALL_SEGMENT_BYTES;
	}
}

static void repair_record(const struct arena *arena, const struct descriptor *descriptor,
                          uint8_t *segment, uint32_t offset, struct entry *entry)
{
	uint8_t *record = segment + offset;
	struct record header;

	if (!record_load(record, SMALL_SEGMENT_BYTES - offset, &header))
		return;

	const uint64_t hash = record_key(&header, record, arena->layout.super.hash_seed).hash;

	if (!record_is_lost(&header))
		header.checksum = checksum_of(record + record_key_offset(&header),
		                              (size_t)header.key_length + header.value_length);
	if (header.stamp & STAMP_PENDING) {
		record_bind_to_lease(&header, hash, descriptor->lease_nonce, offset);
	} else {
		header.lease_check =
			record_lease_check(&header, hash, descriptor->lease_nonce, offset);
		header.stamp_check = record_stamp_check(
			&header, hash, record_expiry(&header, record), descriptor->nonce, offset);
	}
	memcpy(record, &header, sizeof(header));
	if (entry != NULL)
		*entry = record_entry(&header, hash, offset);
}

static void repair_segment(const struct arena *arena, uint32_t number, uint8_t treatment)
{
	struct descriptor *descriptor =
		(void *)meta_slot_in(arena, FIRST_DESCRIPTOR_META_SLOT + number);
	uint8_t *segment = arena_segment(arena, number);

	for (uint32_t i = 0; treatment & REPAIRS_RECORDS && i < image.counts[number]; i++)
		repair_record(arena, descriptor, segment, image.offsets[number][i],
		              treatment & REPAIRS_ENTRIES ? entry_in(segment, i) : NULL);
	if (!(treatment & REPAIRS_SUMS) ||
	    descriptor->count > SMALL_SEGMENT_BYTES / sizeof(struct entry))
		return;
	descriptor->index_sum = 0;
	for (uint32_t i = 0; i < descriptor->count; i++)
		descriptor->index_sum += seeded_checksum_of(
			entry_in(segment, i), sizeof(struct entry), descriptor->nonce + i);
}

static struct arena *damage(struct input changes, uint8_t treatment)
{
	struct arena *arena = arena_format();
	struct change change;
	uint32_t word;

	arena->plain.random = image.random;
	memcpy(arena->layout.base, image.root, sizeof(image.root));
	for (uint32_t i = 0; i < USED_SEGMENTS; i++)
		memcpy(arena_segment(arena, i), image.segments[i], SMALL_SEGMENT_BYTES);
	while (input_take(&changes, &change, sizeof(change)) > 0) {
		memcpy(&word, target_of(arena, change), sizeof(word));
		word += change.addend;
		memcpy(target_of(arena, change), &word, sizeof(word));
	}
	for (uint32_t i = 0; i < USED_SEGMENTS; i++)
		repair_segment(arena, i, treatment);
	for (uint32_t meta_slot = 0;
	     treatment & REPAIRS_META_SLOTS && meta_slot < USED_SEGMENTS + 2; meta_slot++)
		require(meta_slot_write(&arena->layout, meta_slot,
		                        meta_slot_in(arena, meta_slot)) == 0);
	return arena;
}

static void hear_loss(void *context, const char *text)
{
	(void)context;
	require(text[0] != '\0');
}

void fuzz_one(struct input input)
{
	struct store *store;
	struct peer peer;
	uint8_t treatment;

	if (!image.made)
		make_image();
	input_take(&input, &treatment, sizeof(treatment));

	struct arena *arena = damage(input, treatment);
	const struct store_options options = {.rescuer = treatment & SALVAGES ? hear_loss : NULL};
	const int status = engine_open(&arena->layout, options, &store);

	require(status == RPKV_OK || (status == RPKV_CORRUPT && input.length > 0));
	if (status != RPKV_OK)
		return;
	require(peer_open(&peer, store) == RPKV_OK);
	read_everything(&peer);
	require(check_everything(&peer) == 0 || input.length > 0);
	/* More than the pool holds, so that the cleaner meets the damage. */
	if ((treatment & (CHURNS | SALVAGES)) == CHURNS) {
		arena->plain.now_ms += 1000;
		engine_tick(store);
		for (unsigned i = 0; i < 130; i++)
			put(&peer, 8 + i % 40, SMALL_MAX_VALUE, 0);
		read_everything(&peer);
	}
	peer_close(&peer);
	engine_close(store);
}

void fuzz_make_seeds(void)
{
	static const uint8_t treatments[] = {
		0,
		REPAIRS_META_SLOTS | REPAIRS_SUMS,
		REPAIRS_META_SLOTS | REPAIRS_SUMS | SALVAGES,
		REPAIRS_META_SLOTS | REPAIRS_SUMS | REPAIRS_RECORDS | REPAIRS_ENTRIES | CHURNS,
	};

	for (size_t i = 0; i < COUNT_OF(treatments); i++) {
		uint8_t seed[1 + sizeof(struct change)] = {treatments[i]};

		seed_bytes(seed, 1);
		for (unsigned place = 0; place < PLACES; place++) {
			memcpy(seed + 1, &(struct change){(uint8_t)place, 1, 1, 4, 8},
			       sizeof(struct change));
			seed_bytes(seed, sizeof(seed));
		}
	}
}
