#include "kv/engine/salvage.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "kv/log/segment.h"

void salvage_report(const struct store *store, const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	store->options.rescuer(store->options.rescuer_context, text);
}

static void report_gap(const struct store *store, const struct segment *segment, uint32_t end)
{
	const uint64_t base = (uint64_t)(segment->base - store->layout.base);

	if (end > segment->tail)
		salvage_report(store,
		               "the records in bytes %" PRIu64 " to %" PRIu64
		               " are lost; their keys may be missing, or have older values",
		               base + segment->tail, base + end - 1);
}

void salvage_segment(struct store *store, struct segment *segment)
{
	struct descriptor *stored = &segment->stored;
	const bool open = stored->state != SEGMENT_CLOSED && stored->state != SEGMENT_CLEANER_LEASE;
	const uint32_t end = open ? store->segment_bytes : stored->end;
	struct stamped stamped;

	segment->tail = 0;
	store_relaxed(&segment->count, 0);
	for (uint32_t offset = 0; offset < end;) {
		const bool found =
			offset < stored->end
				? segment_load_stamped(store, segment, offset, &stamped)
				: segment_load_from_lease(store, segment, offset, &stamped);

		if (!found || offset + footprint(record_size(&stamped.header)) >
		                      segment_limit(store, segment)) {
			offset += 8;
			continue;
		}
		report_gap(store, segment, offset);
		segment->tail = offset;
		segment_add(store, segment,
		            record_entry(&stamped.header, stamped.key.hash, offset));
		offset = segment->tail;
	}
	report_gap(store, segment, stored->end);
	/* Appends may still wait at the tail. */
	if (stored->state != SEGMENT_APPEND_LEASE)
		stored->state = SEGMENT_CLOSED;
	stored->end = segment->tail;
	stored->count = load_relaxed(&segment->count);
}
