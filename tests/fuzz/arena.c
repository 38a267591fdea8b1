#include "tests/fuzz/arena.h"

#include <sanitizer/asan_interface.h>

#include "client/reply.h"
#include "tests/fuzz/fuzz.h"

#define STRIDE (SMALL_SEGMENT_BYTES + PAGE_BYTES)
#define ARENA_BYTES (SMALL_LOG_START + SMALL_SEGMENTS * STRIDE)

static int persist(void *context, const struct span *spans, size_t count)
{
	(void)context;
	for (size_t i = 0; i < count; i++)
		require(__asan_region_is_poisoned(spans[i].address, spans[i].length) == NULL);
	return 0;
}

uint8_t *arena_segment(const struct arena *arena, uint32_t number)
{
	return arena->layout.base + superblock_segment_offset(&arena->layout.super, number);
}

struct arena *arena_format(void)
{
	static _Alignas(CACHE_LINE) uint8_t memory[ARENA_BYTES];
	static struct arena arena;
	struct platform platform = plain_platform(&arena.plain);
	struct superblock *super = &arena.layout.super;

	platform.persist = persist;
	arena.layout = small_layout(memory, platform);
	super->pool_bytes = ARENA_BYTES;
	super->extent_count = SMALL_SEGMENTS;
	for (uint32_t i = 0; i < SMALL_SEGMENTS; i++) {
		super->extents[i] = (struct extent){SMALL_LOG_START + i * STRIDE, 1, 0};
		memset(arena_segment(&arena, i), 0, SMALL_SEGMENT_BYTES);
		__asan_poison_memory_region(arena_segment(&arena, i) + SMALL_SEGMENT_BYTES,
		                            PAGE_BYTES);
	}
	require(layout_format(&arena.layout, false) == 0);
	return &arena;
}

void append_record(struct buffer *out, const char *key, const char *value, uint8_t flags)
{
	struct record header = {.stamp = STAMP_PENDING,
	                        .value_length = value == NULL ? 0 : (uint32_t)strlen(value),
	                        .key_length = (uint16_t)strlen(key),
	                        .kind = value == NULL ? RECORD_TOMBSTONE : RECORD_VALUE,
	                        .flags = flags};

	record_build(must_have(buffer_extend(out, record_size(&header))), &header,
	             EXPIRY_RELATIVE | 500, key, value);
}

struct lease_cursor lease_cursor_of(const uint8_t *offer_frame)
{
	struct lease_offer offer;

	require(frame_payload(offer_frame, &offer, sizeof(offer)));
	require((uint64_t)offer.start + offer.room <= SMALL_SEGMENT_BYTES);
	return (struct lease_cursor){offer.nonce, offer.start, offer.room};
}

/* NULL once the lease's guard is down. */
static uint8_t *segment_of_lease(const struct store *store, uint64_t nonce)
{
	for (uint32_t i = 0; nonce != 0 && i < store->segment_count; i++)
		if (atomic_load(layout_guard(&store->layout, i)) == nonce)
			return store->segments[i].base;
	return NULL;
}

void write_to_lease(struct peer *peer, struct lease_cursor *lease, const uint8_t *records,
                    size_t length)
{
	uint8_t *segment = segment_of_lease(peer->session.store, lease->nonce);
	struct record header;

	while (segment != NULL && record_load(records, length, &header) &&
	       record_size(&header) + sizeof(struct entry) <= lease->room) {
		const uint32_t size = (uint32_t)record_size(&header);
		const struct key key = record_key(&header, records, peer->session.store->seed);

		record_bind_to_lease(&header, key.hash, lease->nonce, lease->tail);
		memcpy(segment + lease->tail, records, size);
		memcpy(segment + lease->tail, &header, sizeof(header));
		lease->tail += size;
		lease->room -= size + (uint32_t)sizeof(struct entry);
		records += size;
		length -= size;
	}
}

/* Asks for one listing after another. Returns their items, and queues a get for each key. */
static size_t list(struct peer *peer, enum frame_type type, struct buffer *gets)
{
	struct listing listing = {0};
	size_t count = 0;

	while (listing.position != SCAN_END) {
		const struct scan_request request = {.position = listing.position};
		const uint8_t *reply = peer_ask(peer, type, &request, sizeof(request));
		struct items items;
		rpkv_item item;

		require(reply_status(reply) == RPKV_OK);
		require(decode_listing(reply, &listing, &items) == RPKV_OK);
		for (; items.next < items.end; count++) {
			require(decode_next_item(&items, (struct destination){0}, &item) ==
			        RPKV_OK);

			const struct frame get = {(uint32_t)item.key_len, FRAME_GET, RPKV_OK,
			                          (uint16_t)item.key_len};

			if (gets != NULL && item.key != NULL)
				copy_bytes(must_have(frame_begin(gets, get)), item.key,
				           item.key_len);
		}
	}
	return count;
}

void read_everything(struct peer *peer)
{
	struct buffer gets = {0};
	struct item item;

	list(peer, FRAME_SCAN, &gets);
	buffer_free(&peer->requests);
	peer->requests = gets;
	require(peer_exchange(peer) == RPKV_OK);
	while (buffer_length(&peer->session.out) > 0)
		require(item_parse(peer_reply(peer), &item) != NULL);
	require(reply_status(peer_ask(peer, FRAME_STATS, NULL, 0)) == RPKV_OK);
}

size_t check_everything(struct peer *peer)
{
	return list(peer, FRAME_CHECK, NULL);
}
