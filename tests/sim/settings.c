#include "tests/sim/settings.h"

#include <inttypes.h>

#include "kv/engine/configure.h"
#include "kv/log/history.h"
#include "kv/log/segment.h"
#include "kv/read/changes.h"
#include "tests/sim/verdict.h"

#define GROWTH_BYTES (SMALL_SEGMENT_BYTES + 2 * PAGE_BYTES)
#define FIRST_SEGMENTS (SMALL_SEGMENTS - 2 * GROWTH_BYTES / SMALL_SEGMENT_BYTES)
#define MOST_CHANGES 8192

struct change {
	uint64_t position;
	uint64_t sum; /* of its whole item */
};

static struct promised {
	bool upgrade;
	bool history;
	uint64_t pool_bytes;
	uint64_t first_position;
	size_t count;
	struct change changes[MOST_CHANGES];
} promised;

void settings_make_old_pool(struct layout *layout)
{
	layout->super.segment_count = layout->super.extents[0].segments = FIRST_SEGMENTS;
	layout->super.pool_bytes -= 2 * GROWTH_BYTES;
	expect(layout_format(layout, false) == 0, "the pool cannot be made");
	layout->super.format = OLDEST_FORMAT;
	expect(layout_write_superblock(layout, &layout->super) == 0, "the pool cannot be made");
}

void settings_reset(void)
{
	promised.upgrade = promised.history = false;
	promised.pool_bytes = promised.count = promised.first_position = 0;
}

void settings_change(struct store *store, uint32_t choice, const bool *crashed)
{
	const uint64_t bytes = min_u64(store->pool_bytes + GROWTH_BYTES, SMALL_POOL_BYTES);
	int status;

	if (choice == 0) {
		status = configure_upgrade(store);
	} else if (choice == 1) {
		status = configure_growth(store, bytes);
	} else {
		promised.history &= choice != 2;
		status = configure_history(store, choice == 2 ? 0 : choice * SMALL_SEGMENT_BYTES);
	}
	expect(status == RPKV_OK, "a setting was refused: %s", rpkv_errmsg());
	if (*crashed)
		return;
	promised.upgrade = store->format == FORMAT_VERSION;
	promised.pool_bytes = store->pool_bytes;
	promised.history = history_is_kept(store);
}

/* All that is kept after `position`. */
static size_t read_changes(struct store *store, uint64_t position, struct change *changes,
                           size_t room)
{
	struct changes wanted = {
		.position = position, .filter.prefix = (const uint8_t *)"", .room = KIB};
	struct buffer items = {0};
	size_t count = 0;

	while (wanted.position < store->history.position &&
	       expect(changes_step(store, &wanted, &items) == RPKV_OK, "following fails: %s",
	              rpkv_errmsg()) &&
	       expect(wanted.position > position, "following stops at %" PRIu64, position)) {
		for (; buffer_length(&items) > 0 && expect(count < room, "too many changes");
		     buffer_consume(&items, frame_at(buffer_data(&items)).length)) {
			const struct frame frame = frame_at(buffer_data(&items));
			struct item item = {0};

			item_parse(buffer_data(&items), &item);
			expect(frame.status != RPKV_CORRUPT && item.version > position,
			       "change %" PRIu64 " is damaged or comes late", item.version);
			changes[count++] = (struct change){
				item.version, checksum_of(buffer_data(&items), frame.length)};
		}
		position = wanted.position;
	}
	buffer_free(&items);
	return count;
}

void settings_note_changes(struct store *store)
{
	if (!history_is_kept(store))
		return;

	const uint64_t last =
		promised.count > 0 ? promised.changes[promised.count - 1].position : 0;

	if (promised.first_position == 0)
		promised.first_position = store->history.horizon + 1;
	promised.count +=
		read_changes(store, max_u64(last, store->history.horizon),
	                     promised.changes + promised.count, MOST_CHANGES - promised.count);
}

/* Every key that was written after the horizon must be there to follow. */
static void expect_current_records(struct store *store, const struct change *changes, size_t count)
{
	for (uint32_t i = 0; i < store->segment_count; i++) {
		const struct segment *segment = &store->segments[i];

		for (uint32_t j = 0; j < segment->count; j++) {
			const uint64_t stamp = segment_entry(store, segment, j)->stamp;
			size_t at = 0;

			if (stamp & (STAMP_VOID | ENTRY_INTERNAL) ||
			    (stamp & STAMP_SEQUENCE) <= store->history.horizon)
				continue;
			while (at < count && changes[at].position != (stamp & STAMP_SEQUENCE))
				at++;
			expect(at < count, "the record at %" PRIu64 " is not followed",
			       stamp & STAMP_SEQUENCE);
		}
	}
}

bool settings_audit(struct store *store)
{
	static struct change found[MOST_CHANGES];

	expect(!promised.upgrade || store->format == FORMAT_VERSION, "the upgrade was lost");
	expect(store->pool_bytes >= promised.pool_bytes, "the growth was lost");
	expect(!promised.history || history_is_kept(store), "history was turned off");
	expect(store->format == FORMAT_VERSION || pool_state_horizon(&store->state) == 0,
	       "release 1.0 would misread the pool's state");
	if (!history_is_kept(store))
		return false;

	const uint64_t horizon = store->history.horizon;
	const size_t count = read_changes(store, horizon, found, MOST_CHANGES);
	size_t at = 0;

	for (size_t i = 0; i < promised.count; i++) {
		const struct change *given = &promised.changes[i];

		if (given->position <= horizon)
			continue;
		while (at < count && found[at].position < given->position)
			at++;
		if (expect(at < count && found[at].sum == given->sum,
		           "change %" PRIu64 " was given out, and is gone", given->position))
			at++;
	}
	for (size_t i = 1; i < count; i++)
		expect(found[i].position >= found[i - 1].position &&
		               found[i].sum != found[i - 1].sum,
		       "change %" PRIu64 " comes twice", found[i].position);
	expect_current_records(store, found, count);
	return count > 0 && promised.first_position != 0 && horizon > promised.first_position;
}
