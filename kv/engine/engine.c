#include "kv/engine/engine.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/base/fork.h"
#include "kv/engine/configure.h"
#include "kv/engine/recover.h"
#include "kv/log/history.h"
#include "kv/log/segment.h"
#include "kv/log/space.h"
#include "kv/log/stamps.h"
#include "kv/log/time_mark.h"
#include "kv/reclaim/clean.h"
#include "kv/reclaim/expire.h"
#include "kv/write/coverage.h"
#include "kv/write/lease.h"

#define MOST_ENGINE_WRITERS 64
#define MOST_CLIENT_LEASES 1024
#define ROOMY_SHARE 32
#define IDLE_STEP_BYTES (4 * KIB)
#define IDLE_STEP_NS NS_PER_MS
#define CHECKPOINT_IDLE_NS (100 * NS_PER_MS)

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
		buffer_free(&store->writers[i].shipment);
	}
	if (is_inherited(store->generation))
		table_forget(&store->table);
	table_close(&store->table);
	key_tree_free(&store->order.tree, !is_inherited(store->generation));
	witnesses_free(store);
	free(store->chains);
	free(store->writers);
	if (store->segments != NULL && !is_inherited(store->generation))
		munmap(store->segments, store->most_segments * sizeof(struct segment));
	free(store);
}

/* Readers hold no lock, so the segments can never move. Those to come cost only address space. */
static struct segment *map_segments(const struct store *store)
{
	void *memory =
		map_unforked(store->most_segments * sizeof(struct segment), PROT_READ | PROT_WRITE,
	                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	return memory == MAP_FAILED ? NULL : memory;
}

static int build(struct store *store, struct store_options options)
{
	const struct superblock *super = &store->layout.super;
	const uint32_t count = superblock_all_segments(super);

	store->most_segments = store->layout.platform.begin_growth != NULL ? MAX_SEGMENTS : count;
	store->segment_bytes = super->segment_bytes;
	store->seed = super->hash_seed;
	store->format = super->format;
	store->pool_bytes = superblock_size(super);
	TAILQ_INIT(&store->history.segments);
	store->options = options;
	store->replicas = options.replicas;
	store->membership = super->membership;
	store_relaxed(&store->next_expiry_ms, UINT64_MAX);
	store->engine_writers = (uint32_t)min_u64(max_u64(count / 16, 2), MOST_ENGINE_WRITERS);
	store->chain_count = (uint32_t)min_u64(count / 4, MOST_CLIENT_LEASES);
	store->writer_count = store->engine_writers + store->chain_count;
	store->segments = map_segments(store);
	store->writers = allocate_lines(store->writer_count * sizeof(struct writer));
	store->chains = allocate_lines(store->chain_count * sizeof(struct lease_chain));
	if (store->segments == NULL || store->writers == NULL || store->chains == NULL ||
	    witnesses_open(store) != RPKV_OK)
		return fail_memory();
	space_set_segments(store, count);
	for (uint32_t i = 0; i < store->writer_count; i++)
		store->writers[i].store = store;
	for (uint32_t i = 0; i < store->chain_count; i++)
		store->chains[i].writer = &store->writers[store->engine_writers + i];

	const int status =
		table_open(&store->table, store_most_keys(store, count),
	                   store_most_keys(store, store->most_segments), options.shareable);

	store->table.locks_changes = store_commits_slowly(store);
	return status == RPKV_OK && options.read_across_nic ? table_count_changes(&store->table)
	                                                    : status;
}

/* Clients that still map the pool and an earlier table see this before any other change. */
static void set_epoch(struct store *store, uint64_t epoch)
{
	store->epoch = epoch;
	layout_runtime_info(&store->layout)->epoch = epoch;
	flush_full_fence();
}

static int check_membership(const struct membership *membership, struct store_options options)
{
	if (options.replicas != NULL || membership->incarnation == 0)
		return RPKV_OK;
	if (membership->is_filling)
		return fail(RPKV_CORRUPT, "the pool is a group member's that has not caught up; "
		                          "start it in its group, or read another member's");
	if (!options.read_only)
		return fail(RPKV_READ_ONLY,
		            "the pool belongs to a group, and outside it opens only for reading; "
		            "serve it with --group, or make a free-standing one with kvcli copy");
	return RPKV_OK;
}

int engine_open(const struct layout *layout, struct store_options options, struct store **store)
{
	int status = check_membership(&layout->super.membership, options);

	if (status != RPKV_OK)
		return status;

	struct store *opened = allocate_lines(sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	opened->layout = *layout;
	opened->table.fd = -1;
	opened->generation = fork_generation;
	set_epoch(opened, store_random(opened));
	status = build(opened, options);
	if (status == RPKV_OK)
		status = recover(opened);
	if (status != RPKV_OK) {
		free_store(opened);
		return status;
	}
	if (options.read_only)
		store_relaxed(&opened->failure, POOL_WAS_OPENED_TO_READ);
	*store = opened;
	return RPKV_OK;
}

static void close_leases(struct store *store)
{
	for (uint32_t i = 0; i < store->engine_writers; i++)
		lease_close(&store->writers[i]);
	clean_rest(store);
}

void engine_close(struct store *store)
{
	if (!is_inherited(store->generation)) {
		set_epoch(store, 0);
		witnesses_revoke_all(store);
		close_leases(store);
		configure_abandon_growth(store);
	}
	free_store(store);
}

/* Returns whether the lease is left with records beyond its checkpoint. */
static bool checkpoint_if_idle(struct writer *writer)
{
	struct segment *segment = writer->segment;

	if (segment == NULL || segment->tail == segment->stored.end)
		return false;
	if (segment->tail != writer->tail_at_tick) {
		writer->tail_at_tick = segment->tail;
		return true;
	}
	segment_checkpoint(writer->store, segment, segment->stored.state, writer->last_stamp);
	return false;
}

uint64_t engine_tick(struct store *store)
{
	uint64_t delay = leases_poll(store);

	if (load_relaxed(&store->failure) != 0)
		return NEVER;
	delay = min_u64(delay, coverage_poll(store));
	delay = min_u64(delay, configure_tick(store));
	if (clean_is_due(store) && clean_step(store, IDLE_STEP_BYTES))
		delay = min_u64(delay, IDLE_STEP_NS);
	if (lock_try(&store->cleaner.lock)) {
		delay = min_u64(delay, expire_some(store, SWEEP_STEP_ENTRIES));
		lock_release(&store->cleaner.lock);
	} else {
		delay = min_u64(delay, CHECKPOINT_IDLE_NS);
	}
	if (delay < LEASE_IDLE_POLL_NS)
		return delay;
	for (uint32_t i = 0; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];
		bool is_behind = true;

		if (lock_try(&writer->lock)) {
			is_behind = checkpoint_if_idle(writer);
			lock_release(&writer->lock);
		}
		if (is_behind)
			delay = min_u64(delay, CHECKPOINT_IDLE_NS);
	}
	return delay;
}

/* Counts that are read while they change may add up to less than nothing. */
static uint64_t sum_of_live(const struct store *store, size_t field)
{
	int64_t sum = 0;

	for (uint32_t i = 0; i <= store->writer_count; i++) {
		const struct live_counts *counts =
			i < store->writer_count ? &store->writers[i].live : &store->cleaner.live;

		sum += load_relaxed((const _Atomic int64_t *)((const char *)counts + field));
	}
	return sum > 0 ? (uint64_t)sum : 0;
}

uint64_t engine_count_expiring_keys(struct store *store)
{
	return sum_of_live(store, offsetof(struct live_counts, expiring_keys));
}

void engine_describe(struct store *store, rpkv_store_stats *stats)
{
	const struct superblock *super = &store->layout.super;

	stats->client_leases = load_relaxed(&store->client_leases) +
	                       load_relaxed(&store->witnesses->count) +
	                       space_recheck_client_locks(store).all;
	memcpy(stats->pool_id, super->pool_id, sizeof(stats->pool_id));
	stats->format = store->format;
	stats->read_only = load_relaxed(&store->failure) != 0;
	stats->pool_bytes = store->pool_bytes;
	stats->max_value = super->max_value;
	stats->keys = sum_of_live(store, offsetof(struct live_counts, keys));
	stats->live_bytes = sum_of_live(store, offsetof(struct live_counts, bytes));
	stats->free_bytes = space_free_bytes(
		store, stats->live_bytes, sum_of_live(store, offsetof(struct live_counts, charge)));
	if (store->replicas != NULL && atomic_load(&store->replicas->term) != 0) {
		const int64_t least = atomic_load(&store->replicas->least_budget);

		stats->free_bytes = min_u64(stats->free_bytes, least > 0 ? (uint64_t)least : 0);
	}
	stats->table_bytes = table_used_bytes(&store->table);
	stats->segments = store->segment_count;
	stats->segment_bytes = store->segment_bytes;
	stats->free_segments = load_relaxed(&store->free_segments);
	stats->cleaned_segments = (uint64_t)load_relaxed(&store->cleaner.freed_segments);
	stats->cleaned_bytes = (uint64_t)load_relaxed(&store->cleaner.copied_bytes);
	stats->version_ceiling = atomic_load(&store->stamp_ceiling);
	stats->expired_until_ms = atomic_load(&store->marks.current_ms);
	stats->order_bytes = load_relaxed(&store->order.bytes);
	stats->history_bytes = load_relaxed(&store->history.wanted_bytes);
	if (history_is_kept(store)) {
		const uint64_t horizon = atomic_load(&store->history.horizon);

		stats->position = atomic_load(&store->history.position);
		stats->oldest_position = min_u64(horizon, stats->position);
	}
	stats->copies = 1;
	stats->left_open = store->was_left_open;
	stats->damaged_segments = (uint64_t)load_relaxed(&store->cleaner.damaged_segments);
}

int engine_complete(struct store *store, uint64_t stamp_ceiling, uint64_t time_ms)
{
	close_leases(store);
	store->state.stamp_ceiling =
		max_u64(store->state.stamp_ceiling, stamps_ceiling_of_copy(store, stamp_ceiling));
	time_marks_save(store, time_ms);
	store->state.incomplete = false;
	return store_write_state(store);
}

struct engine_health engine_health(const struct store *store)
{
	return (struct engine_health){
		.failure = load_relaxed(&store->failure),
		.damaged_segments = load_relaxed(&store->cleaner.damaged_segments),
		.has_room = load_relaxed(&store->budget) > store->capacity / ROOMY_SHARE,
	};
}

bool engine_take_refusal(struct store *store)
{
	return load_relaxed(&store->refused_as_full) &&
	       atomic_exchange(&store->refused_as_full, false);
}

struct write_counts engine_count_writes(const struct store *store)
{
	struct write_counts counts = {0};

	for (const struct writer *writer = store->writers;
	     writer < store->writers + store->writer_count; writer++) {
		for (size_t kind = 0; kind < WRITE_KINDS; kind++)
			counts.written[kind] += (uint64_t)load_relaxed(&writer->written[kind]);
		for (size_t status = 0; status < STATUS_COUNT; status++)
			counts.refused[status] += (uint64_t)load_relaxed(&writer->refused[status]);
	}
	return counts;
}
