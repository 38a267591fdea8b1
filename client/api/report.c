/* The calls that report on a store or a handle: its figures, and its damage. */
#include <inttypes.h>

#include "client/queue.h"
#include "kv/base/text.h"

/* Fields that this release does not know are zero. */
static void copy_out(void *target, size_t target_size, const void *source, size_t source_size)
{
	memset(target, 0, target_size);
	memcpy(target, source, min_u64(target_size, source_size));
}

int rpkv_stats(rpkv *db, rpkv_store_stats *stats, size_t size)
{
	const uint8_t *reply = NULL;

	if (stats == NULL)
		return fail(RPKV_INVALID, "rpkv_stats needs a place for the figures");

	const int status = queue_request(db, FRAME_STATS, NULL, 0, &reply);

	if (status != RPKV_OK)
		return status;
	copy_out(stats, size, reply + sizeof(struct frame),
	         frame_at(reply).length - sizeof(struct frame));
	if (db->options.read_only && size >= offsetof(rpkv_store_stats, connections))
		stats->read_only = 1;
	return RPKV_OK;
}

void rpkv_counters(const rpkv *db, rpkv_handle_counters *counters, size_t size)
{
	static const rpkv_handle_counters none;

	copy_out(counters, size, db != NULL ? &db->counters : &none, sizeof(none));
}

int rpkv_check(rpkv *db, rpkv_observer *observer, void *context)
{
	struct listing listing = {0};
	uint64_t records = 0;
	uint64_t findings = 0;
	bool all_named = true;

	while (listing.position != SCAN_END) {
		const uint8_t *reply = NULL;
		struct items items = {0};
		int status = queue_request(db, FRAME_CHECK, &listing.position,
		                           sizeof(listing.position), &reply);

		if (status == RPKV_OK)
			status = decode_listing(reply, &listing, &items);
		records += listing.count;
		for (; status == RPKV_OK && items.next < items.end; findings++) {
			char text[ERROR_TEXT_BYTES];
			rpkv_item item;

			status = decode_next_item(&items, (struct destination){0}, &item);
			all_named &= item.key != NULL;
			if (status == RPKV_OK && observer != NULL)
				observer(context,
				         &(rpkv_progress){records, listing_fraction(&listing),
				                          escape_bytes(item.value, item.value_len,
				                                       text, sizeof(text)),
				                          item.key, item.key_len});
		}
		if (status != RPKV_OK)
			return status;
		if (observer != NULL)
			observer(context, &(rpkv_progress){.done = records,
			                                   .fraction = listing_fraction(&listing)});
	}
	if (findings > 0)
		return fail(RPKV_CORRUPT,
		            "found damage in %" PRIu64 " %s; "
		            "%srescue the rest with kvcli copy --salvage",
		            findings, findings == 1 ? "place" : "places",
		            all_named ? "put or delete those keys, or " : "");
	return RPKV_OK;
}
