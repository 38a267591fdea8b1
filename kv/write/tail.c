#include "kv/write/tail.h"

#include "kv/base/error.h"
#include "kv/log/segment.h"

/* Few enough that a poll does not keep shards from other writers for long. */
#define APPENDS_AT_ONCE 128
#define PREFETCH_BYTES (8 * KIB)

/* The records gathered so far, and where the next one would be. */
struct gathering {
	struct writer *writer;
	size_t count;
	uint32_t offset;
	uint32_t room;
};

static struct gathering begin_gathering(struct writer *writer)
{
	buffer_clear(&writer->writes);
	return (struct gathering){writer, 0, writer->segment->tail,
	                          segment_room(writer->store, writer->segment)};
}

/* RPKV_INVALID: no whole record of this lease is there. */
static int load_next(const struct gathering *gathering, struct write **loaded)
{
	struct writer *writer = gathering->writer;
	const struct segment *segment = writer->segment;
	struct write *write = (struct write *)buffer_reserve(&writer->writes, sizeof(*write));

	if (write == NULL)
		return RPKV_IO;
	if (gathering->room < sizeof(struct entry) ||
	    !write_load(writer->store, segment->base + gathering->offset,
	                gathering->room - sizeof(struct entry), write) ||
	    write->header.flags & RECORD_INTERNAL ||
	    write->header.lease_check != record_lease_check(&write->header, write->key.hash,
	                                                    segment->stored.lease_nonce,
	                                                    gathering->offset) ||
	    !record_body_is_intact(&write->header, write->record))
		return RPKV_INVALID;
	*loaded = write;
	return RPKV_OK;
}

static void keep(struct gathering *gathering, const struct write *write)
{
	buffer_commit(&gathering->writer->writes, sizeof(*write));
	gathering->count++;
	gathering->offset += write->size;
	gathering->room -= footprint(write->size);
}

/* Fails if the records did not all get their stamps. */
static int commit_gathered(const struct gathering *gathering, enum placement placement,
                           bool reclaim_tried)
{
	struct writer *writer = gathering->writer;

	if (gathering->count == 0)
		return RPKV_OK;

	const struct commit_progress progress =
		commit(writer, (struct write *)buffer_data(&writer->writes), gathering->count,
	               placement, reclaim_tried);

	if (progress.needs_budget) {
		buffer_truncate(&writer->writes, progress.done * sizeof(struct write));
		return RPKV_AGAIN;
	}
	if (writer->segment->tail == gathering->offset)
		return RPKV_OK;

	const int failure = load_relaxed(&writer->store->failure);

	return failure != 0 ? store_note_result(writer->store, failure) : fail_memory();
}

static bool needs_no_answer(const struct writer *writer, const struct write *write)
{
	return writer->segment->stored.state == SEGMENT_APPEND_LEASE &&
	       write->header.kind == RECORD_VALUE && write->header.flags == RECORD_APPEND;
}

/* The client's stores bypassed the caches, and the CPU's own prefetching stops at each page. */
static void prefetch_until(const struct segment *segment, uint32_t *next, uint32_t end)
{
	for (; *next < end; *next += CACHE_LINE)
		__builtin_prefetch(segment->base + *next, 0, 2);
}

int tail_commit(struct writer *writer, struct sender *owner, uint32_t end, enum placement placement,
                bool reclaim_tried)
{
	struct gathering gathering = begin_gathering(writer);
	const uint32_t limit = (uint32_t)min_u64(end, writer->store->segment_bytes);
	uint32_t prefetched = 0;
	size_t in_batch = 0;

	while (gathering.offset < end) {
		struct write *write = NULL;

		prefetched = (uint32_t)max_u64(prefetched, gathering.offset);
		prefetch_until(writer->segment, &prefetched,
		               (uint32_t)min_u64(limit, gathering.offset + PREFETCH_BYTES));

		const int status = load_next(&gathering, &write);

		if (status == RPKV_IO)
			return status;
		if (status != RPKV_OK || write->size > end - gathering.offset ||
		    ++in_batch > RPKV_MAX_BATCH)
			return fail(RPKV_INVALID,
			            "it named a range that holds no records of its lease");
		write->sender = in_batch == 1 && needs_no_answer(writer, write) ? NULL : owner;
		if (!(write->header.flags & RECORD_CONTINUES))
			in_batch = 0;
		keep(&gathering, write);
	}
	if (in_batch != 0)
		return fail(RPKV_INVALID, "it named a range that ends inside a batch");
	return commit_gathered(&gathering, placement, reclaim_tried);
}

int tail_publish_appends(struct writer *writer, enum tail_reading reading, uint32_t most_bytes)
{
	const uint32_t start = writer->segment->tail;
	struct gathering gathering;

	if (writer->segment->stored.state != SEGMENT_APPEND_LEASE)
		return RPKV_OK;
	do {
		struct write *write = NULL;
		int status = RPKV_OK;

		gathering = begin_gathering(writer);
		while (gathering.count < APPENDS_AT_ONCE && gathering.offset - start < most_bytes &&
		       (status = load_next(&gathering, &write)) == RPKV_OK &&
		       needs_no_answer(writer, write) &&
		       (reading == TAIL_AFTER_CRASH || record_awaits_stamp(&write->header))) {
			write->sender = NULL;
			keep(&gathering, write);
		}
		if (status == RPKV_IO)
			return status;

		/*
		 * Nobody has said that these are flushed, so they are flushed whole. They are paid
		 * for.
		 */
		status = commit_gathered(&gathering, IN_LEASE, true);
		if (status != RPKV_OK)
			return status;
	} while (gathering.count == APPENDS_AT_ONCE);
	return RPKV_OK;
}

bool tail_has_append(const struct store *store, const struct segment *segment)
{
	const uint8_t *record = segment->base + segment->tail;
	struct record header;

	return record_load(record, segment_room(store, segment), &header) &&
	       header.flags == RECORD_APPEND &&
	       header.lease_check ==
	               record_lease_check(&header, record_key(&header, record, store->seed).hash,
	                                  segment->stored.lease_nonce, segment->tail);
}
