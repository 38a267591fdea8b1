#include "kv/store.h"

#include <stdlib.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/clean.h"
#include "kv/expire.h"
#include "kv/lease.h"
#include "kv/recover.h"
#include "kv/segment.h"
#include "kv/space.h"

#define STAMP_STEP (UINT64_C(1) << 20)
#define MOST_ENGINE_WRITERS 64
#define MOST_CLIENT_LEASES 1024
#define IDLE_STEP_BYTES (4 * KIB)
#define IDLE_STEP_NS NS_PER_MS
#define MARK_IDLE_NS (100 * NS_PER_MS)

static void *allocate_lines(size_t bytes)
{
	void *memory = aligned_alloc(CACHE_LINE, bytes);

	return memory == NULL ? NULL : memset(memory, 0, bytes);
}

static void free_store(struct store *store)
{
	for (uint32_t i = 0; store->writers != NULL && i < store->writer_count; i++) {
		buffer_free(&store->writers[i].staging);
		buffer_free(&store->writers[i].scratch);
		buffer_free(&store->writers[i].writes);
	}
	table_close(&store->table);
	free(store->chains);
	free(store->writers);
	free(store->segments);
	free(store);
}

static int build(struct store *store, struct store_options options)
{
	const struct superblock *super = &store->layout.super;
	const uint32_t count = super->segment_count;
	const uint64_t log_bytes = (uint64_t)count * super->segment_bytes;

	store->segment_count = count;
	store->segment_bytes = super->segment_bytes;
	store->seed = super->hash_seed;
	store->capacity = space_capacity(store);
	store->scarce_segments = CLEANER_RESERVE + 1 + count / 64;
	store->options = options;
	store_relaxed(&store->next_expiry_ms, UINT64_MAX);
	store->engine_writers = (uint32_t)min_u64(max_u64(count / 16, 2), MOST_ENGINE_WRITERS);
	store->chain_count = (uint32_t)min_u64(count / 4, MOST_CLIENT_LEASES);
	store->writer_count = store->engine_writers + store->chain_count;
	store->segments = allocate_lines(count * sizeof(struct segment));
	store->writers = allocate_lines(store->writer_count * sizeof(struct writer));
	store->chains = allocate_lines(store->chain_count * sizeof(struct lease_chain));
	if (store->segments == NULL || store->writers == NULL || store->chains == NULL)
		return fail_memory();
	for (uint32_t i = 0; i < count; i++) {
		store->segments[i].number = i;
		store->segments[i].base = store->layout.base + superblock_segment_offset(super, i);
	}
	for (uint32_t i = 0; i < store->writer_count; i++)
		store->writers[i].store = store;
	for (uint32_t i = 0; i < store->chain_count; i++)
		store->chains[i].writer = &store->writers[store->engine_writers + i];

	const int status = table_open(&store->table,
	                              log_bytes / (sizeof(struct record) + sizeof(struct entry)),
	                              options.shareable);

	return status == RPKV_OK && options.read_across_nic ? table_count_changes(&store->table)
	                                                    : status;
}

/* Clients that still map the pool and an earlier table see this before any other change. */
static void set_epoch(struct store *store, uint64_t epoch)
{
	store->epoch = epoch;
	layout_notice_board(&store->layout)->epoch = epoch;
	flush_full_fence();
}

int store_open(const struct layout *layout, struct store_options options, struct store **store)
{
	struct store *opened = allocate_lines(sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	opened->layout = *layout;
	opened->table.fd = -1;
	set_epoch(opened, store_random(opened));

	int status = build(opened, options);

	if (status == RPKV_OK)
		status = recover(opened);
	if (status != RPKV_OK) {
		free_store(opened);
		return status;
	}
	*store = opened;
	return RPKV_OK;
}

static void close_leases(struct store *store)
{
	for (uint32_t i = 0; i < store->engine_writers; i++)
		lease_close(&store->writers[i]);
	clean_rest(store);
}

void store_close(struct store *store)
{
	set_epoch(store, 0);
	close_leases(store);
	free_store(store);
}

/* Returns whether the lease is left with records beyond its mark. */
static bool mark_if_idle(struct writer *writer)
{
	struct segment *segment = writer->segment;

	if (segment == NULL || segment->tail == segment->stored.end)
		return false;
	if (segment->tail != writer->tail_at_tick) {
		writer->tail_at_tick = segment->tail;
		return true;
	}
	segment_mark(writer->store, segment, segment->stored.state, writer->last_stamp);
	return false;
}

uint64_t store_tick(struct store *store)
{
	uint64_t delay = leases_poll(store);

	if (load_relaxed(&store->failure) != 0)
		return NEVER;
	if (clean_is_due(store) && clean_step(store, IDLE_STEP_BYTES))
		delay = min_u64(delay, IDLE_STEP_NS);
	if (lock_try(&store->cleaner.lock)) {
		delay = min_u64(delay, expire_some(store));
		lock_release(&store->cleaner.lock);
	} else {
		delay = min_u64(delay, MARK_IDLE_NS);
	}
	if (delay < LEASE_IDLE_POLL_NS)
		return delay;
	for (uint32_t i = 0; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];
		bool unmarked = true;

		if (lock_try(&writer->lock)) {
			unmarked = mark_if_idle(writer);
			lock_release(&writer->lock);
		}
		if (unmarked)
			delay = min_u64(delay, MARK_IDLE_NS);
	}
	return delay;
}

void store_describe(struct store *store, rpkv_store_stats *stats)
{
	const struct superblock *super = &store->layout.super;
	int64_t keys = load_relaxed(&store->cleaner.keys);
	int64_t live_bytes = load_relaxed(&store->cleaner.live_bytes);

	for (uint32_t i = 0; i < store->writer_count; i++) {
		keys += load_relaxed(&store->writers[i].keys);
		live_bytes += load_relaxed(&store->writers[i].live_bytes);
	}
	memcpy(stats->pool_id, super->pool_id, sizeof(stats->pool_id));
	stats->format = super->format;
	stats->read_only = load_relaxed(&store->failure) != 0;
	stats->pool_bytes = super->pool_bytes;
	stats->max_value = super->max_value;
	stats->keys = keys > 0 ? (uint64_t)keys : 0;
	stats->live_bytes = live_bytes > 0 ? (uint64_t)live_bytes : 0;
	stats->free_bytes =
		(uint64_t)store->capacity - min_u64(stats->live_bytes, (uint64_t)store->capacity);
	stats->table_bytes = table_used_bytes(&store->table);
	stats->segments = store->segment_count;
	stats->segment_bytes = store->segment_bytes;
	stats->free_segments = load_relaxed(&store->free_segments);
	stats->client_leases = load_relaxed(&store->client_leases) + space_recheck_held(store).all;
	stats->cleaned_segments = (uint64_t)load_relaxed(&store->cleaner.freed_segments);
	stats->cleaned_bytes = (uint64_t)load_relaxed(&store->cleaner.copied_bytes);
	stats->version_ceiling = atomic_load(&store->stamp_ceiling);
	stats->expired_until_ms = atomic_load(&store->time_mark_ms);
}

int store_note_result(struct store *store, int error)
{
	int first = 0;
	char scratch[128];

	if (error == 0)
		return RPKV_OK;
	/* Final: after a failed sync the kernel may call pages clean that it never wrote. */
	atomic_compare_exchange_strong(&store->failure, &first, error);
	return fail(RPKV_READ_ONLY,
	            "cannot write the pool: %s; mend the medium, then open it again",
	            strerror_r(error, scratch, sizeof(scratch)));
}

static int write_state(struct store *store)
{
	const int failure = load_relaxed(&store->failure);

	return store_note_result(
		store, failure != 0 ? failure
				    : cell_write(&store->layout, POOL_STATE_CELL, &store->state));
}

int store_complete(struct store *store, uint64_t stamp_ceiling, uint64_t time_ms)
{
	close_leases(store);
	store->state.stamp_ceiling = max_u64(store->state.stamp_ceiling, stamp_ceiling);
	store->state.time_mark_ms = max_u64(store->state.time_mark_ms, time_ms);
	store->state.incomplete = false;
	return write_state(store);
}

int store_cover_stamp(struct store *store, uint64_t stamp)
{
	int status = RPKV_OK;

	lock_acquire(&store->state_lock);
	if (stamp >= load_relaxed(&store->stamp_ceiling)) {
		store->state.stamp_ceiling = stamp + STAMP_STEP;
		status = write_state(store);
		if (status == RPKV_OK)
			atomic_store(&store->stamp_ceiling, store->state.stamp_ceiling);
	}
	lock_release(&store->state_lock);
	return status;
}

uint64_t store_now_ms(const struct store *store)
{
	const struct platform *platform = &store->layout.platform;

	return max_u64(platform->wall_ms(platform->context), atomic_load(&store->time_mark_ms));
}

bool store_has_expired(struct store *store, uint64_t expiry_ms)
{
	if (expiry_ms <= atomic_load(&store->time_mark_ms))
		return true;

	const uint64_t now = store_now_ms(store);

	if (expiry_ms > now)
		return false;
	lock_acquire(&store->state_lock);
	if (expiry_ms > store->state.time_mark_ms) {
		/* If this fails the store is read-only, and the key has expired all the same. */
		store->state.time_mark_ms = now;
		write_state(store);
		atomic_store(&store->time_mark_ms, now);
	}
	lock_release(&store->state_lock);
	return true;
}
