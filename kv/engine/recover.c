#include "kv/engine/recover.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/parallel.h"
#include "kv/engine/rebuild.h"
#include "kv/engine/salvage.h"
#include "kv/log/history.h"
#include "kv/log/read_ahead.h"
#include "kv/log/space.h"
#include "kv/log/stamps.h"
#include "kv/log/time_mark.h"
#include "kv/write/coverage.h"
#include "kv/write/lease.h"

static int fail_untraceable(const char *what, uint32_t segment)
{
	return fail(RPKV_CORRUPT,
	            "%s of segment %" PRIu32 " is damaged, and its keys are unknown; rescue the "
	            "rest with kvcli copy --salvage",
	            what, segment);
}

/* RPKV_CORRUPT if neither copy is good. */
static int load_meta_slot(struct store *store, uint32_t meta_slot, void *payload)
{
	const enum meta_slot_health health = meta_slot_read(&store->layout, meta_slot, payload);

	if (health == META_SLOT_LOST)
		return RPKV_CORRUPT;
	return health == META_SLOT_WHOLE
	               ? RPKV_OK
	               : store_note_result(store, meta_slot_even_out(&store->layout, meta_slot));
}

static int load_state(struct store *store)
{
	int status = load_meta_slot(store, POOL_STATE_META_SLOT, &store->state);

	if (status == RPKV_CORRUPT && store->options.rescuer != NULL) {
		salvage_report(store, "the pool's state is lost; versions will jump, and expiry "
		                      "follows the clock alone");
		store->state = (struct pool_state){.stamp_ceiling = STAMP_SEQUENCE / 16};
		status = RPKV_OK;
	}

	if (status == RPKV_CORRUPT || store->state.stamp_ceiling - 1 > STAMP_SEQUENCE / 2)
		return fail(
			RPKV_CORRUPT,
			"the pool's state is damaged; rescue its keys with kvcli copy --salvage");
	if (status != RPKV_OK)
		return status;
	if (store->state.incomplete && !store->options.importing)
		return fail(RPKV_CORRUPT,
		            "the pool is a copy that was never finished; clear it and copy again");
	stamps_begin(store);
	time_marks_load(store);
	return RPKV_OK;
}

static int load_descriptor(struct store *store, struct segment *segment)
{
	const struct descriptor *stored = &segment->stored;
	int status = load_meta_slot(store, FIRST_DESCRIPTOR_META_SLOT + segment->number,
	                            &segment->stored);

	if (status == RPKV_CORRUPT || stored->state > SEGMENT_WITNESS || stored->end % 8 != 0 ||
	    stored->end + (uint64_t)stored->count * sizeof(struct entry) > store->segment_bytes) {
		if (store->options.rescuer == NULL)
			return fail_untraceable("the descriptor", segment->number);
		salvage_report(
			store,
			"the descriptor of segment %" PRIu32
			" is lost; if it held records, their keys are missing or have older values",
			segment->number);
		segment->stored = (struct descriptor){.state = SEGMENT_FREE};
		status = RPKV_OK;
	}
	segment->tail = stored->end;
	store_relaxed(&segment->nonce, stored->nonce);
	store_relaxed(&segment->count, stored->count);
	store_relaxed(&segment->next_expiry_ms, UINT64_MAX);
	if (stored->serial > load_relaxed(&store->serial)) {
		store_relaxed(&store->serial, stored->serial);
		store->shard_slots_at_open = stored->shard_slots;
	}
	return status;
}

/* The unbroken sequence of stamped records beyond a lease's checkpoint. */
struct stamped_prefix {
	uint32_t last_group; /* all before it was durable when its first record was stamped */
	uint32_t end;
	uint64_t last_stamp;
};

/* Stamps rise, except within a batch. One that does not is left from an interrupted recovery. */
static struct stamped_prefix find_stamped_prefix(const struct store *store,
                                                 const struct segment *segment)
{
	struct stamped_prefix prefix = {segment->tail, segment->tail, segment->stored.last_stamp};
	uint32_t room = segment_room(store, segment);
	struct stamped stamped;
	bool in_batch = false;

	while (segment_load_from_lease(store, segment, prefix.end, &stamped)) {
		const uint64_t stamp = stamped.header.stamp & STAMP_SEQUENCE;
		const uint64_t size = record_size(&stamped.header);

		if (footprint(size) > room ||
		    (in_batch ? stamp != prefix.last_stamp : stamp <= prefix.last_stamp))
			break;
		if (stamped.header.stamp & STAMP_GROUP_START)
			prefix.last_group = prefix.end;
		in_batch = stamped.header.flags & RECORD_CONTINUES;
		prefix.last_stamp = stamp;
		prefix.end += (uint32_t)size;
		room -= footprint(size);
	}
	return prefix;
}

/*
 * A group that began beyond the prefix proves that the prefix ends in damage, not in a torn write.
 */
static bool later_group_exists(const struct store *store, const struct segment *segment,
                               const struct stamped_prefix *prefix)
{
	const uint32_t limit = segment_limit(store, segment);
	struct stamped stamped;

	for (uint32_t offset = prefix->end + 8; offset + sizeof(struct record) <= limit;
	     offset += 8) {
		const uint64_t word = load_u64(segment->base + offset);

		if ((word & ~(STAMP_SEQUENCE | STAMP_VOID)) == STAMP_GROUP_START &&
		    (word & STAMP_SEQUENCE) > prefix->last_stamp &&
		    segment_load_from_lease(store, segment, offset, &stamped))
			return true;
	}
	return false;
}

/* Where the last group's whole batches end. */
static uint32_t find_whole_end(const struct store *store, const struct segment *segment,
                               const struct stamped_prefix *prefix)
{
	uint32_t whole_end = prefix->last_group;
	struct stamped stamped;

	for (uint32_t offset = whole_end;
	     offset < prefix->end && segment_load_stamped(store, segment, offset, &stamped) &&
	     record_body_is_intact(&stamped.header, segment->base + offset);) {
		offset += (uint32_t)record_size(&stamped.header);
		if (!(stamped.header.flags & RECORD_CONTINUES))
			whole_end = offset;
	}
	return whole_end;
}

/* Indexes the stamped records beyond the checkpoint, and moves the checkpoint past them. */
static int adopt_tail(struct store *store, struct segment *segment)
{
	const struct stamped_prefix prefix = find_stamped_prefix(store, segment);
	const uint32_t end = find_whole_end(store, segment, &prefix);
	const struct span adopted = {segment->base + segment->tail, end - segment->tail, true};
	const bool has_appends = segment->stored.state == SEGMENT_APPEND_LEASE;
	const bool is_clients = has_appends || segment->stored.state == SEGMENT_CLIENT_LEASE;
	uint64_t last_stamp = segment->stored.last_stamp;
	struct stamped stamped;

	if (later_group_exists(store, segment, &prefix))
		return fail_untraceable("a record", segment->number);
	while (segment->tail < end &&
	       segment_load_stamped(store, segment, segment->tail, &stamped)) {
		last_stamp = stamped.header.stamp & STAMP_SEQUENCE;
		segment_add(store, segment,
		            record_entry(&stamped.header, stamped.key.hash, segment->tail));
	}

	/* After a mere crash of the process, what we read may still be in the caches alone. */
	const int status = store_persist(store, &adopted, 1);

	if (status != RPKV_OK)
		return status;
	return segment_checkpoint(store, segment,
	                          is_clients ? segment->stored.state : SEGMENT_CLOSED, last_stamp);
}

static bool is_open(const struct segment *segment)
{
	return segment->stored.state != SEGMENT_FREE && segment->stored.state != SEGMENT_CLOSED;
}

/* Where a pool is only read, this gives the engine a copy of the segment that it may write. */
static int prepare_to_mend(struct store *store, const struct segment *segment)
{
	const struct platform *platform = &store->layout.platform;

	errno = platform->prepare(platform->context, segment->base, store->segment_bytes, false);
	return errno == 0 ? RPKV_OK : fail_errno("cannot recover the pool");
}

static int salvage_if_asked(struct store *store, struct segment *segment, int status)
{
	if (status != RPKV_CORRUPT || store->options.rescuer == NULL)
		return status;
	salvage_segment(store, segment);
	return RPKV_OK;
}

static int recover_segment(struct store *store, struct segment *segment, bool is_intact)
{
	int status = RPKV_OK;

	if (!is_intact || is_open(segment))
		read_range_ahead(store, segment->base, store->segment_bytes);
	store->was_left_open |= is_open(segment);
	if (!is_intact || is_open(segment))
		status = prepare_to_mend(store, segment);
	if (status == RPKV_OK && !is_intact)
		status = segment_rebuild_index(store, segment);
	return salvage_if_asked(store, segment, status);
}

struct index_checks {
	const struct store *store;
	_Atomic uint32_t next_segment;
	bool *is_intact;
};

static void check_indexes(void *context, uint32_t part)
{
	struct index_checks *checks = context;
	const struct store *store = checks->store;

	(void)part;
	for (uint32_t i; (i = atomic_fetch_add(&checks->next_segment, 1)) < store->segment_count;) {
		read_indexes_ahead(store, i);
		checks->is_intact[i] = segment_index_is_intact(store, &store->segments[i]);
	}
}

static int recover_segments(struct store *store)
{
	struct index_checks checks = {store, 0, calloc(store->segment_count, sizeof(bool))};
	int status = checks.is_intact == NULL ? fail_memory() : RPKV_OK;

	for (uint32_t i = 0; i < store->segment_count && status == RPKV_OK; i++)
		status = load_descriptor(store, &store->segments[i]);
	if (status == RPKV_OK)
		parallel_run(rebuild_parts(store), check_indexes, &checks);
	for (uint32_t i = 0; i < store->segment_count && status == RPKV_OK; i++)
		status = recover_segment(store, &store->segments[i], checks.is_intact[i]);
	free(checks.is_intact);
	return status;
}

static int recover_lease(struct store *store, struct segment *segment)
{
	switch (segment->stored.state) {
	case SEGMENT_FREE:
	case SEGMENT_CLOSED:
	case SEGMENT_WITNESS:
		return RPKV_OK;
	case SEGMENT_CLEANER_LEASE:
		/* Beyond its checkpoint are only copies, whose originals have not been released. */
		return segment_checkpoint(store, segment, SEGMENT_CLOSED, 0);
	default:
		return salvage_if_asked(store, segment, adopt_tail(store, segment));
	}
}

/*
 * Only so many ends are remembered. Those of the leases that were closed last, or that a client
 * still holds, are the ones that it can be in doubt about.
 */
static void hand_over(struct store *store, struct segment *segment, bool any_client_locked)
{
	int64_t deposit = store->segment_bytes;

	if (segment->stored.state == SEGMENT_CLOSED && any_client_locked) {
		space_return_from_client(store, segment, &deposit);
		atomic_fetch_sub(&store->budget, store->segment_bytes - deposit);
		if (segment->client_locked ||
		    segment->stored.serial + REMEMBERED_LEASES / 2 > load_relaxed(&store->serial))
			space_remember_end(store, segment);
	} else if (!is_open(segment)) {
		space_return(store, segment);
	}
}

/* Emptying a member's pool frees every segment, even one that a client may be writing just now. */
static int close_if_client_locked(struct store *store, struct segment *segment)
{
	const struct platform *platform = &store->layout.platform;

	return store->replicas != NULL && segment->stored.state == SEGMENT_FREE &&
	                       platform->is_client_locked(platform->context, segment->base,
	                                                  store->segment_bytes)
	               ? segment_lend(store, segment, SEGMENT_CLOSED, 0)
	               : RPKV_OK;
}

static int hand_all_over(struct store *store)
{
	const struct layout *layout = &store->layout;
	const bool any_client_locked = layout->platform.is_client_locked(
		layout->platform.context, layout->base, store->pool_bytes);
	int status = RPKV_OK;

	for (uint32_t i = 0; i < store->segment_count && status == RPKV_OK; i++) {
		struct segment *segment = &store->segments[i];

		if (segment->stored.state == SEGMENT_WITNESS)
			status = witness_recover(store, segment);
		else if (any_client_locked)
			status = close_if_client_locked(store, segment);
		hand_over(store, segment, any_client_locked);
	}
	return status;
}

/* Nonces rise along a chain, so this order stamps each client's appends as it wrote them. */
static struct segment *find_first_open_lease(struct store *store)
{
	struct segment *first = NULL;

	for (uint32_t i = 0; i < store->segment_count; i++) {
		struct segment *segment = &store->segments[i];

		if (is_open(segment) && segment->stored.state != SEGMENT_WITNESS &&
		    (first == NULL || segment->stored.lease_nonce < first->stored.lease_nonce))
			first = segment;
	}
	return first;
}

int recover(struct store *store)
{
	const struct layout *layout = &store->layout;
	int status = store_note_result(store, layout_settle(layout));

	store->recovering = true;
	read_range_ahead(store, layout->base + layout->super.root_offset,
	                 layout_root_bytes(store->segment_count));
	read_range_ahead(store, layout->base + layout->super.mirror_offset,
	                 layout_mirror_bytes(store->segment_count));
	for (uint32_t i = layout->super.segment_count; i < store->segment_count; i++)
		read_range_ahead(store, store->segments[i].base - 2 * PAGE_BYTES, 2 * PAGE_BYTES);
	if (status == RPKV_OK)
		status = load_state(store);
	if (status == RPKV_OK)
		status = recover_segments(store);
	for (uint32_t i = 0; i < store->segment_count && status == RPKV_OK; i++)
		status = recover_lease(store, &store->segments[i]);
	if (status == RPKV_OK)
		status = rebuild_table(store);
	if (status == RPKV_OK)
		status = history_load(store);
	store->recovering = false;
	if (status != RPKV_OK)
		return status;

	struct segment *open;

	status = hand_all_over(store);
	/*
	 * Clients' leases are closed last, since their appends go through commit, which needs the
	 * table.
	 */
	while (status == RPKV_OK && (open = find_first_open_lease(store)) != NULL)
		status = chain_close_recovered(store->chains, open);
	/* In its group a member keeps its rings, since only a primary may add to the stream. */
	if (status == RPKV_OK && store->replicas == NULL &&
	    load_relaxed(&store->witnesses->count) > 0)
		status = coverage_replay(store, 0, &(uint32_t){0});
	return status;
}
