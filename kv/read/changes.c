#include "kv/read/changes.h"

#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/base/race.h"
#include "kv/log/history.h"
#include "kv/log/read_ahead.h"
#include "kv/log/segment.h"
#include "kv/log/step.h"

#define STEP_POSITIONS 4096
/* A step enters no segment that begins this much later than the first new one. */
#define POSITIONS_ACROSS_SEGMENTS 1024

/*
 * One segment's entries. Those above the horizon rise, but the cleaner may have put copies between
 * them, which are not above it.
 */
struct stream {
	struct segment *segment;
	uint32_t next;
	uint32_t end;
};

struct merge {
	struct store *store;
	struct buffer streams;
	uint64_t horizon;
	uint64_t last;    /* the highest position that the streams surely hold all changes up to */
	bool knows_start; /* some change has the very position that the follower gave */
};

static uint64_t position_at(const struct merge *merge, const struct stream *stream, uint32_t number)
{
	return segment_entry(merge->store, stream->segment, number)->stamp & STAMP_SEQUENCE;
}

static uint32_t skip_copies(const struct merge *merge, const struct stream *stream, uint32_t from,
                            uint32_t end)
{
	while (from < end && position_at(merge, stream, from) <= merge->horizon)
		from++;
	return from;
}

static void seek_behind(struct merge *merge, struct stream *stream, uint64_t position)
{
	for (uint32_t high = stream->end; stream->next < high;) {
		const uint32_t middle = stream->next + (high - stream->next) / 2;
		const uint32_t found = skip_copies(merge, stream, middle, high);

		if (found == high || position_at(merge, stream, found) > position) {
			high = middle;
		} else {
			merge->knows_start |= position_at(merge, stream, found) == position;
			stream->next = found + 1;
		}
	}
	stream->next = skip_copies(merge, stream, stream->next, stream->end);
}

/* Under the history's lock. Its segments are listed by their highest positions. */
static int list_streams(struct merge *merge, uint64_t position)
{
	struct kept_history *history = &merge->store->history;
	struct segment *segment;
	int status = RPKV_OK;

	TAILQ_FOREACH_REVERSE (segment, &history->segments, history_segments, history.entry) {
		if (load_relaxed(&segment->history.highest) <= position)
			break;
		if (segment->history.lowest > position)
			merge->last = min_u64(merge->last,
			                      segment->history.lowest + POSITIONS_ACROSS_SEGMENTS);
	}
	merge->knows_start =
		position == merge->horizon ||
		(segment != NULL && load_relaxed(&segment->history.highest) == position);
	for (segment = segment == NULL ? TAILQ_FIRST(&history->segments)
	                               : TAILQ_NEXT(segment, history.entry);
	     segment != NULL && status == RPKV_OK; segment = TAILQ_NEXT(segment, history.entry)) {
		const struct stream stream = {segment, segment->history.first_entry,
		                              atomic_load(&segment->count)};

		if (segment->history.lowest <= merge->last)
			status = buffer_append(&merge->streams, &stream, sizeof(stream));
	}
	return status;
}

static int fail_lost(const struct store *store, uint64_t position)
{
	if (atomic_load(&store->history.horizon) == UINT64_MAX || !history_is_kept(store))
		return fail(RPKV_UNSUPPORTED,
		            "the store keeps no history; turn it on with: kvcli history SIZE");
	return fail(RPKV_HISTORY_LOST,
	            "the changes after position %" PRIu64
	            " are no longer kept, only those after %" PRIu64
	            "; start again from a snapshot, and consider a longer history",
	            position, atomic_load(&store->history.horizon));
}

static int fail_foreign(uint64_t position)
{
	return fail(RPKV_HISTORY_LOST,
	            "this store has never been at position %" PRIu64
	            ", as after a restore from a backup; start again from a snapshot",
	            position);
}

static int open_merge(struct merge *merge, uint64_t *position)
{
	struct kept_history *history = &merge->store->history;
	int status;

	lock_acquire(&history->lock);
	merge->horizon = load_relaxed(&history->horizon);
	merge->last = load_relaxed(&history->position);
	if (*position == FOLLOW_FROM_NOW)
		*position = merge->last;
	if (!history_is_kept(merge->store) || *position < merge->horizon)
		status = fail_lost(merge->store, *position);
	else if (*position > merge->last)
		status = fail_foreign(*position);
	else
		status = list_streams(merge, *position);
	lock_release(&history->lock);
	return status;
}

/* The one with the lowest next position, or NULL. Positions seldom have gaps. */
static struct stream *choose_stream(struct merge *merge, struct stream *current, uint64_t position)
{
	struct stream *streams = (struct stream *)buffer_data(&merge->streams);
	struct stream *chosen = NULL;
	uint64_t lowest = merge->last + 1;

	if (current != NULL && current->next < current->end && position < merge->last &&
	    position_at(merge, current, current->next) == position + 1)
		return current;
	for (size_t i = 0; i < buffer_length(&merge->streams) / sizeof(*streams); i++) {
		if (streams[i].next < streams[i].end &&
		    position_at(merge, &streams[i], streams[i].next) < lowest) {
			chosen = &streams[i];
			lowest = position_at(merge, chosen, chosen->next);
		}
	}
	return chosen;
}

static int append_change(struct store *store, struct segment *segment, struct entry entry,
                         const struct filter *filter, struct buffer *out)
{
	const size_t start = buffer_length(out);
	const bool as_record = filter->as_records_up_to != 0;
	struct stamped stamped;

	read_ahead_if_popular(store, segment);
	if (!segment_load_stamped(store, segment, entry.offset, &stamped) ||
	    record_entry(&stamped.header, entry.hash, entry.offset).stamp != entry.stamp)
		return as_record ? filter_fail_damage()
		                 : item_append_failure(out, RPKV_CORRUPT,
		                                       entry.stamp & STAMP_SEQUENCE, NULL);
	if (!as_record && entry.stamp & (STAMP_VOID | ENTRY_INTERNAL))
		return RPKV_OK;

	const struct found found = {.slot = location_of(segment->number, entry.offset),
	                            .stamp = entry.stamp,
	                            .expiry_ms = stamped.expiry_ms,
	                            .size = (uint32_t)record_size(&stamped.header),
	                            .header = stamped.header};
	const int status = filter_append(store, filter, &found, out);

	if (!as_record && entry.stamp & ENTRY_TOMBSTONE && buffer_length(out) > start &&
	    frame_at(buffer_data(out) + start).status == RPKV_OK)
		buffer_data(out)[start + offsetof(struct frame, status)] = RPKV_NOT_FOUND;
	return status;
}

static int append_batches(struct merge *merge, struct changes *changes, struct buffer *out)
{
	const size_t limit = buffer_length(out) + changes->room;
	struct step step = step_begin(merge->store, STEP_POSITIONS);
	struct stream *stream = NULL;
	int status = RPKV_OK;

	while (status == RPKV_OK && buffer_length(out) < limit && step_goes_on(&step) &&
	       (stream = choose_stream(merge, stream, changes->position)) != NULL) {
		const uint64_t position = position_at(merge, stream, stream->next);

		/* Only a restart leaves a gap, and no change of this store lies in one. */
		if (!merge->knows_start && position != changes->position + 1)
			return fail_foreign(changes->position);
		merge->knows_start = true;
		for (; status == RPKV_OK && stream->next < stream->end &&
		       position_at(merge, stream, stream->next) == position;
		     stream->next++)
			status = append_change(
				merge->store, stream->segment,
				*segment_entry(merge->store, stream->segment, stream->next),
				&changes->filter, out);
		stream->next = skip_copies(merge, stream, stream->next, stream->end);
		changes->position = position;
	}
	return status;
}

int changes_step(struct store *store, struct changes *changes, struct buffer *out)
{
	struct merge merge = {.store = store};
	int status = open_merge(&merge, &changes->position);
	const uint64_t start = changes->position;
	struct stream *streams = (struct stream *)buffer_data(&merge.streams);

	if (status == RPKV_OK) {
		speculation_begin();
		for (size_t i = 0; i < buffer_length(&merge.streams) / sizeof(*streams); i++)
			seek_behind(&merge, &streams[i], start);
		status = append_batches(&merge, changes, out);
		speculation_end();
		/* Had any of those segments been reused meanwhile, the horizon would have passed
		 * it. */
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load(&store->history.horizon) > start)
			status = fail_lost(store, start);
	}
	buffer_free(&merge.streams);
	return status;
}
