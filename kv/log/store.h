/*
 * The engine's state. Locks are taken in this order: names or configuring, the witnesses, a writer,
 * the cleaner, the history's commits or the order's build, shards (by number), their change locks
 * (by number), then any one of the rest. A thread that holds a writer only tries for another.
 */
#ifndef KV_LOG_STORE_H
#define KV_LOG_STORE_H

#include <sys/queue.h>

#include "kv/base/buffer.h"
#include "kv/base/memory_budget.h"
#include "kv/base/worker.h"
#include "kv/format/layout.h"
#include "kv/format/record.h"
#include "kv/log/replicas.h"
#include "kv/order/key_tree.h"
#include "kv/table/table.h"

#define REMEMBERED_LEASES 1024
#define STATUS_COUNT (RPKV_UNKNOWN + 1)

enum segment_use {
	USE_FREE,
	USE_IDLE, /* holds records; its tail can be leased */
	USE_LEASED,
	USE_CLEANING,
	USE_DAMAGED, /* not all its records can be named, so it is never freed */
};

/* A segment's part in the history, under the history's lock. */
struct segment_history {
	_Atomic uint64_t highest; /* of its positions; 0 if it has none above the horizon */
	uint64_t lowest;
	uint32_t first_entry; /* which has that */
	uint32_t bytes;       /* of the changes that one lease made, the last */
	uint64_t lease_nonce;
	TAILQ_ENTRY(segment) entry;
};

/*
 * Readers, its lease's writer, and all who supersede its records each have their own cache lines.
 */
struct segment {
	_Alignas(CACHE_LINE) uint8_t *base;
	_Atomic uint64_t nonce;
	uint32_t number;
	/* Under the space lock. */
	enum segment_use use;
	bool client_locked; /* a client that shares the mapping may still write here */
	bool packed;        /* the cleaner has filled it as tightly as it can */
	int64_t deposit;    /* budget withheld for as long as a client has it locked */

	/* These belong to whoever has taken the segment from the space. */
	_Alignas(CACHE_LINE) struct descriptor stored;
	uint64_t unsealed_sum; /* of the checks of the entries beyond the checkpoint */
	uint32_t tail;
	_Atomic uint32_t count;

	_Alignas(CACHE_LINE) _Atomic uint32_t dead_bytes;
	_Atomic uint32_t surcharge;      /* of the records that are not dead */
	_Atomic uint64_t next_expiry_ms; /* no live record here expires before it */
	_Atomic uint32_t touches;        /* see read_ahead.h */
	uint32_t prepared_bytes;         /* from its bottom; see segment_prepare */
	struct pin *pin; /* under the pins lock; NULL while no reply refers to its records */

	_Alignas(CACHE_LINE) struct segment_history history;
};

/* The sender of writes, as far as the engine must know it. */
struct sender {
	_Atomic int barred; /* the status that all its writes get from now on, or RPKV_OK */
	int append_failure; /* the status that its appends get until it syncs, or RPKV_OK */
	uint64_t term; /* of the primary that it greeted, or 0; changed under the sessions lock */
	bool cannot_be_refused;   /* for lack of budget or of copies */
	bool needs_no_min_copies; /* so it waits only for the members that are listed */
	bool stops_at_failure;    /* a refusal bars it */
	bool stops_at_conflict;   /* a conflict does, until its owner lifts that */
	struct lease_chain *chain;
	uint64_t witness_id;      /* or 0. It is recalled, and told of its end, as a chain is */
	uint32_t mapped_segments; /* if not 0, its client can be leased only so many, the first */
	bool answers_recalls;     /* even in the middle of its writing */
	/* Any thread that holds the chain's writer sets these, and then calls `wake`. */
	_Atomic bool recalled;
	_Atomic uint32_t lease_end; /* 1 + where its chain ended, once that is closed */
	uint64_t last_lease_nonce;  /* of the lease in which it ended */
	void (*wake)(struct sender *sender);
};

enum write_kind {
	WRITE_PUT,
	WRITE_APPEND,
	WRITE_DELETE,
	WRITE_KINDS,
};

/* Changes to what is live. The store's figures are the sums over all who keep one. */
struct live_counts {
	_Atomic int64_t keys;
	_Atomic int64_t expiring_keys;
	_Atomic int64_t bytes;
	_Atomic int64_t charge;
};

/* What stamps records and adds them to a segment. Whoever holds the lock is the writer. */
struct writer {
	_Alignas(CACHE_LINE) struct lock lock;
	struct store *store;
	struct segment *segment; /* NULL between leases */
	uint64_t last_stamp;
	int64_t credit; /* taken from the store's budget, and not yet spent */
	struct live_counts live;
	_Atomic int64_t written[WRITE_KINDS]; /* users' records, like the next */
	_Atomic int64_t refused[STATUS_COUNT];
	uint32_t tail_at_tick;
	struct buffer staging;
	struct buffer scratch;
	struct buffer shipment;
	int64_t backups_budget; /* what is left of it for the group that is being planned */
	struct buffer writes;   /* those that it last gathered from a client's lease */
	bool prepaid;           /* its credit covers any records that fit in the segment */
	bool on_loan;           /* see loan.h */
	int64_t credit_ahead;   /* the part of that credit which is for segments to come */
};

struct ended_lease {
	uint64_t nonce;
	uint32_t end;
};

/* How far the pass over the records that expire has come. */
struct sweep {
	_Atomic bool under_way;
	uint64_t passes; /* begun so far */
	uint64_t began_ms;
	uint32_t segment;
	uint32_t next_entry;
	uint32_t entries; /* of `segment`; 0 until it is entered */
};

/* All under its lock, but the atomic fields may be read without. */
struct cleaner {
	_Alignas(CACHE_LINE) struct lock lock;
	struct segment *victim;
	struct segment *target;
	uint32_t next_entry;
	uint32_t summed_entries; /* none is acted on before all are checked */
	uint64_t index_sum;
	uint64_t pace; /* bytes of the victim for each byte written */
	uint64_t owed_bytes;
	bool found_none;
	bool packs;       /* a writer waits for room, so each record goes into the tightest gap */
	bool in_tightest; /* the target is that gap for any small record */
	struct sweep sweep;
	uint64_t due_ms; /* what expires later is left for the next victim or pass */
	struct live_counts live;
	_Atomic int64_t freed_segments;
	_Atomic int64_t expired_keys;
	_Atomic int64_t copied_bytes;
	_Atomic int64_t damaged_segments;
};

/* Whatever was stamped before `end_stamp`, and expired by `mark_ms`, stays expired. */
struct retired_mark {
	_Atomic uint64_t end_stamp;
	_Atomic uint64_t mark_ms;
};

/* See time_mark.h. They change under the state lock. */
struct time_marks {
	_Atomic uint64_t current_ms;
	struct retired_mark retired[RETIRED_MARKS]; /* the oldest first */
};

/* See kv/read/order.h. */
struct order {
	_Alignas(CACHE_LINE) _Atomic bool is_kept; /* writers add and remove their keys */
	_Atomic bool is_built;
	_Alignas(CACHE_LINE) struct lock lock;
	struct key_tree tree;
	uint64_t nameless_keys; /* that it lacks, since damage has made them unreadable */
	_Atomic uint64_t bytes;
	struct lock build_lock; /* taken before any shard's */
	uint64_t scanned_to;    /* under that */
};

/* A follower that waits for the next change. */
struct watcher {
	struct sender *sender;
	_Atomic bool was_woken;
	bool is_listed; /* under the history's lock */
	LIST_ENTRY(watcher) entry;
};

/* See history.h. */
struct kept_history {
	_Alignas(CACHE_LINE) _Atomic uint64_t wanted_bytes;
	struct lock commit_lock;   /* held while a group persists */
	struct lock lock;          /* for the rest, though the atomic fields may be read without */
	_Atomic uint64_t position; /* of the newest change */
	_Atomic uint64_t horizon;
	TAILQ_HEAD(history_segments, segment) segments; /* by their highest positions */
	LIST_HEAD(, watcher) watchers;
};

/* One that is under way. */
struct growth {
	uint64_t wanted_bytes; /* 0: there is none */
	uint64_t reached_bytes;
	uint64_t stepped_at_ms;
};

struct store_options {
	bool shareable;       /* other processes may map the table */
	bool read_across_nic; /* clients may read the table in no order, so it counts changes */
	bool read_only;       /* once it is recovered */
	bool importing;       /* the pool is an unfinished copy */
	struct replicas *replicas;           /* of a group's member; else NULL */
	bool opens_in_parallel;              /* it may start threads while it recovers */
	struct memory_budget *memory_budget; /* a server's; else NULL */
	/* If set, damage that would stop the open is told to it, and stepped over. */
	void (*rescuer)(void *context, const char *text);
	void *rescuer_context;
};

/* See kv/write/claim.h. */
struct claim {
	const struct sender *_Atomic holder; /* or NULL */
	_Atomic uint64_t until_ns;
	_Atomic uint64_t ended; /* how many have */
	struct lock lock;
};

struct store {
	struct layout layout;
	struct store_options options;
	struct replicas *replicas; /* the options' */
	struct table table;
	struct segment *segments; /* with room for all that growth can add */
	_Atomic uint32_t segment_count;
	uint32_t most_segments;
	uint32_t segment_bytes;
	uint64_t seed;
	uint64_t epoch;
	uint32_t generation; /* see fork.h */
	bool recovering;     /* the table is not built yet */
	bool was_left_open;  /* recovery found open leases */
	uint32_t shard_slots_at_open;
	/* The engine's own writers, then one for each chain of clients' leases. */
	struct writer *writers;
	struct lease_chain *chains;
	struct witnesses *witnesses;
	uint32_t chain_count;
	uint32_t engine_writers;
	uint32_t writer_count;
	_Atomic uint32_t format; /* as it is now, like the size */
	_Atomic uint64_t pool_bytes;
	_Atomic int64_t capacity;
	_Atomic uint32_t scarce_segments;  /* with no more free than this, the cleaner runs */
	_Atomic uint32_t snapshot_count;   /* rises only with every writer and the cleaner locked */
	struct worker *_Atomic background; /* see background.h; or NULL */
	_Atomic int failure;          /* errno of the first failed write or sync, which is final */
	_Atomic bool refused_as_full; /* since a server last cleared this */
	_Atomic uint64_t stamp_ceiling;
	uint64_t stamp_at_open;
	struct time_marks marks;
	_Atomic uint32_t free_segments;
	_Atomic uint32_t client_leases;
	struct claim claim;

	_Alignas(CACHE_LINE) _Atomic int64_t budget; /* live bytes that may still be added */
	_Atomic uint64_t serial;
	_Atomic uint64_t next_expiry_ms; /* the least of the segments' */

	struct cleaner cleaner;
	struct order order;
	struct kept_history history;

	_Alignas(CACHE_LINE) struct lock state_lock;
	struct pool_state state;
	struct lock space_lock;
	struct ended_lease ended[REMEMBERED_LEASES]; /* under the space lock */
	uint32_t ended_count;
	struct lock snapshots_lock;
	LIST_HEAD(, snapshot) snapshots;
	struct lock configure_lock;
	struct growth growth; /* under that, like the next */
	struct membership membership;
	struct lock pins_lock;
	struct lock names_lock; /* held while one session fences others, which may take a sync */
	struct lock sessions_lock;
	LIST_HEAD(, session) sessions;
	uint64_t opened_sessions;
	uint64_t gets_of_closed_sessions;
	uint64_t one_sided_gets_of_closed_sessions;
};

/* Takes a platform's result. After a failure the store is read-only, and that is the status. */
int store_note_result(struct store *store, int error);

static inline int store_persist(struct store *store, const struct span *spans, size_t count)
{
	const struct platform *platform = &store->layout.platform;
	const int error = platform->persist(platform->context, spans, count);

	return error == 0 ? RPKV_OK : store_note_result(store, error);
}

static inline int store_write(struct store *store, void *target, const void *source, size_t length)
{
	const struct platform *platform = &store->layout.platform;
	const int error = platform->write(platform->context, target, source, length);

	return error == 0 ? RPKV_OK : store_note_result(store, error);
}

/* For a disk or for backups; so no reader may wait for a commit. */
static inline bool store_commits_slowly(const struct store *store)
{
	return store->layout.platform.persists_slowly || store->replicas != NULL;
}

static inline bool store_takes_writes(const struct store *store)
{
	return load_relaxed(&store->failure) == 0 &&
	       (store->replicas == NULL || atomic_load(&store->replicas->has_min_copies));
}

static inline uint64_t store_random(const struct store *store)
{
	return store->layout.platform.random(store->layout.platform.context);
}

static inline uint32_t store_max_value(const struct store *store)
{
	return store->layout.super.max_value;
}

static inline uint64_t store_wall_ms(const struct store *store)
{
	return store->layout.platform.wall_ms(store->layout.platform.context);
}

/* The time by which keys expire. A backup has none, and goes by the marks that it is sent. */
static inline uint64_t store_expiry_clock_ms(const struct store *store)
{
	return store->replicas != NULL && load_relaxed(&store->replicas->term) == 0
	               ? 0
	               : store_wall_ms(store);
}

static inline uint64_t store_steady_ms(const struct store *store)
{
	return store->layout.platform.steady_ms(store->layout.platform.context);
}

/* As it is now. In a group, the caller holds the configuring lock. */
struct superblock store_superblock(const struct store *store);

struct membership store_membership(struct store *store);

/* That so many segments could hold. */
static inline uint64_t store_most_keys(const struct store *store, uint32_t segments)
{
	return (uint64_t)segments * store->segment_bytes /
	       (sizeof(struct record) + sizeof(struct entry));
}

/* No commit, cleaning or sweep is under way between these. */
void store_stop_writers(struct store *store);
void store_resume_writers(struct store *store);

/* Makes `state` durable. The caller holds the state lock. */
int store_write_state(struct store *store);

/* For counters that one thread changes at a time, and any may read. */
static inline void counter_add(_Atomic int64_t *counter, int64_t change)
{
	store_relaxed(counter, load_relaxed(counter) + change);
}

#endif
