#include "kv/engine/configure.h"

#include <errno.h>
#include <inttypes.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/log/history.h"
#include "kv/log/space.h"

/* Memory is taken page by page, while a disk only notes the blocks. */
#define MEMORY_STEP_BYTES (4 * MIB)
#define DISK_STEP_BYTES (256 * MIB)
#define GROWTH_ABANDONED_AFTER_MS 10000

static int check_writable(struct store *store)
{
	return store_note_result(store, load_relaxed(&store->failure));
}

/* This one write commits any change. */
static int write_superblock(struct store *store, struct superblock super)
{
	int status = check_writable(store);

	super = superblock_upgraded(&super);
	if (status == RPKV_OK)
		status = store_note_result(store, layout_write_superblock(&store->layout, &super));
	if (status == RPKV_OK)
		atomic_store(&store->format, super.format);
	return status;
}

int configure_upgrade(struct store *store)
{
	lock_acquire(&store->configure_lock);

	const int status = atomic_load(&store->format) == FORMAT_VERSION
	                           ? RPKV_OK
	                           : write_superblock(store, store_superblock(store));

	lock_release(&store->configure_lock);
	return status;
}

int configure_membership(struct store *store, const struct membership *membership)
{
	lock_acquire(&store->configure_lock);

	struct superblock super = store_superblock(store);

	super.membership = *membership;

	const int status = write_superblock(store, super);

	if (status == RPKV_OK)
		store->membership = *membership;
	lock_release(&store->configure_lock);
	return status;
}

static int change_history(struct store *store, uint64_t bytes)
{
	struct superblock super = store_superblock(store);
	int status = RPKV_OK;

	/* Release 1.0 would take a horizon for the mark of an unfinished copy, so it is shut out
	 * first. */
	if (super.format != FORMAT_VERSION)
		status = write_superblock(store, super);
	/* The horizon before the size, or a crash would leave a history that begins too early. */
	if (status == RPKV_OK && !history_is_kept(store))
		status = history_begin(store);
	super.history_bytes = bytes;
	if (status == RPKV_OK)
		status = write_superblock(store, super);
	if (status != RPKV_OK)
		return status;
	atomic_store(&store->history.wanted_bytes, bytes);
	if (bytes == 0)
		history_end(store);
	return RPKV_OK;
}

int configure_history(struct store *store, uint64_t bytes)
{
	if (bytes > LARGEST_POOL)
		return fail(RPKV_INVALID,
		            "a history of %" PRIu64
		            " bytes is larger than any pool; give at most 3T",
		            bytes);
	if (bytes == 0 && store->replicas != NULL)
		return fail(RPKV_INVALID,
		            "a group's members catch up from its history; give it some size");
	lock_acquire(&store->configure_lock);
	store_stop_writers(store);

	const int status = bytes == load_relaxed(&store->history.wanted_bytes)
	                           ? RPKV_OK
	                           : change_history(store, bytes);

	store_resume_writers(store);
	lock_release(&store->configure_lock);
	return status;
}

static uint32_t segments_at(const struct store *store, uint64_t bytes)
{
	struct superblock super = store->layout.super;

	super.grown_bytes = bytes;
	return superblock_all_segments(&super);
}

void configure_abandon_growth(struct store *store)
{
	const struct platform *platform = &store->layout.platform;

	/* After a failed write of the superblock, the new size may be what counts. */
	if (store->growth.wanted_bytes != 0 && load_relaxed(&store->failure) == 0)
		platform->end_growth(platform->context, store->pool_bytes);
	store->growth.wanted_bytes = 0;
}

static bool is_abandoned(const struct store *store)
{
	return store_steady_ms(store) >= store->growth.stepped_at_ms + GROWTH_ABANDONED_AFTER_MS;
}

uint64_t configure_tick(struct store *store)
{
	if (!lock_try(&store->configure_lock))
		return NS_PER_S;
	if (store->growth.wanted_bytes != 0 && is_abandoned(store))
		configure_abandon_growth(store);

	const uint64_t delay_ns = store->growth.wanted_bytes != 0 ? NS_PER_S : NEVER;

	lock_release(&store->configure_lock);
	return delay_ns;
}

static int begin_growth(struct store *store, uint64_t bytes)
{
	const struct platform *platform = &store->layout.platform;
	const uint64_t largest = superblock_largest_size(&store->layout.super);
	uint8_t *base = NULL;

	if (bytes < store->pool_bytes)
		return fail(RPKV_INVALID,
		            "the pool has %" PRIu64 "M already, and cannot shrink in place; "
		            "use kvcli copy DEST --size SIZE",
		            store->pool_bytes / MIB);
	if (bytes > largest)
		return fail(RPKV_INVALID,
		            "this pool's segments let it grow to at most %" PRIu64
		            "M; for more, use kvcli copy DEST --size SIZE",
		            largest / MIB);
	if (store->growth.wanted_bytes != 0 && !is_abandoned(store))
		return fail(RPKV_BUSY,
		            "the pool is being grown to %" PRIu64
		            "M; wait for that to end, or 10 s if it was interrupted",
		            store->growth.wanted_bytes / MIB);
	configure_abandon_growth(store);

	const int status = platform->begin_growth(platform->context, store->layout.super.pool_bytes,
	                                          bytes, &base);

	if (status != RPKV_OK)
		return status;
	atomic_store(&store->layout.grown_base, base);
	store->growth = (struct growth){.wanted_bytes = bytes, .reached_bytes = store->pool_bytes};
	return RPKV_OK;
}

/* Takes the next piece of the medium, and gives the segments that end in it their descriptors. */
static int extend(struct store *store)
{
	const struct platform *platform = &store->layout.platform;
	struct growth *growth = &store->growth;
	const uint64_t start = growth->reached_bytes;
	const uint64_t end =
		min_u64(start + (platform->persists_slowly ? DISK_STEP_BYTES : MEMORY_STEP_BYTES),
	                growth->wanted_bytes);

	errno = platform->allocate(platform->context, start, end - start);
	if (errno != 0)
		return fail_errno("cannot grow the pool to %" PRIu64 "M",
		                  growth->wanted_bytes / MIB);
	growth->reached_bytes = end;
	growth->stepped_at_ms = store_steady_ms(store);
	return store_note_result(store,
	                         layout_format_segments(&store->layout, segments_at(store, start),
	                                                segments_at(store, end)));
}

static int finish_growth(struct store *store)
{
	const struct platform *platform = &store->layout.platform;
	struct superblock super = store_superblock(store);

	super.grown_bytes = store->growth.wanted_bytes;

	const uint32_t count = superblock_all_segments(&super);
	int status = table_raise_limit(&store->table, store_most_keys(store, count));

	/* The file's length and the descriptors first, since the superblock vouches for them. */
	if (status == RPKV_OK)
		status = store_note_result(
			store, platform->end_growth(platform->context, super.grown_bytes));
	if (status == RPKV_OK)
		status = write_superblock(store, super);
	if (status != RPKV_OK)
		return status;
	store->growth.wanted_bytes = 0;
	atomic_store(&store->pool_bytes, super.grown_bytes);
	space_add_segments(store, count);
	return RPKV_OK;
}

static int grow(struct store *store, uint64_t bytes)
{
	const struct platform *platform = &store->layout.platform;
	int status = check_writable(store);

	/* A crash in the middle of a growth has left the file longer than the pool. */
	if (status == RPKV_OK && bytes == store->pool_bytes && platform->begin_growth != NULL &&
	    store->growth.wanted_bytes == 0)
		status = store_note_result(store, platform->end_growth(platform->context, bytes));
	if (status != RPKV_OK || bytes == store->pool_bytes)
		return status;
	if (platform->begin_growth == NULL)
		return fail(RPKV_UNSUPPORTED, "a pool on a DAX device has all of it already; "
		                              "move to a larger one with kvcli copy");
	if (bytes != store->growth.wanted_bytes && (status = begin_growth(store, bytes)) != RPKV_OK)
		return status;
	status = extend(store);
	if (status == RPKV_OK)
		status = store->growth.reached_bytes < bytes ? RPKV_AGAIN : finish_growth(store);
	if (status != RPKV_OK && status != RPKV_AGAIN)
		configure_abandon_growth(store);
	return status;
}

int configure_growth(struct store *store, uint64_t bytes)
{
	lock_acquire(&store->configure_lock);

	const int status = grow(store, max_u64(bytes - bytes % PAGE_BYTES, PAGE_BYTES));

	lock_release(&store->configure_lock);
	return status;
}
