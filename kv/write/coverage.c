#include "kv/write/coverage.h"

#include "kv/base/error.h"
#include "kv/log/segment.h"
#include "kv/write/lease.h"
#include "kv/write/writer.h"

/* Small enough to be replayed in a moment, and twice the default largest value. */
#define LARGEST_RING (4 * MIB)
#define MOST_SLOTS 256
#define SLOTS_PER_WITNESS 4
#define APPENDS_PER_BATCH 32
#define STEP_WRITES 1024
#define STEP_BYTES (256 * KIB)
#define ACTIVE_POLL_NS NS_PER_MS
#define COVERAGE_RECORD_BYTES (sizeof(struct record) + 8 + sizeof(struct ring_coverage))

static uint8_t slot_of(uint64_t id)
{
	return (uint8_t)id;
}

struct slot_content {
	struct ring_coverage coverage;
	uint64_t stamp; /* 0: it was never used */
	bool is_damaged;
};

static struct slot_content read_slot(struct store *store, uint8_t slot)
{
	const uint8_t bytes[] = {'\0', slot};
	const struct key key = key_of(bytes, sizeof(bytes), ~store->seed);
	struct slot_content content = {0};
	const struct own_value value =
		read_own_value(store, &key, &content.coverage, sizeof(content.coverage));

	content.stamp = value.stamp;
	content.is_damaged = value.stamp != 0 && value.length != sizeof(content.coverage);
	return content;
}

static bool is_open(const struct slot_content *content, uint64_t id)
{
	return content->coverage.witness_id == id && content->coverage.ring_bytes != 0;
}

static void load_coverage(const struct store *store, struct ring_coverage coverage, uint8_t flags,
                          uint8_t record[COVERAGE_RECORD_BYTES], struct write *write)
{
	const uint8_t key[] = {'\0', slot_of(coverage.witness_id)};
	struct record header = {.value_length = sizeof(coverage),
	                        .key_length = sizeof(key),
	                        .kind = RECORD_VALUE,
	                        .flags = RECORD_INTERNAL | flags};

	record_build(record, &header, 0, key, &coverage);
	write_load(store, record, COVERAGE_RECORD_BYTES, write);
}

static int commit_as(struct store *store, struct sender sender, struct write *writes, size_t count)
{
	uint32_t favourite = 0;

	/* The appends may have been acknowledged, and must leave no hole. */
	sender.cannot_be_refused = sender.stops_at_failure = true;
	for (size_t i = 0; i < count; i++)
		writes[i].sender = &sender;
	writer_commit(store, &favourite, writes, count);
	if (writes[count - 1].status != RPKV_OK)
		return fail(writes[count - 1].status, "cannot store a witness's appends: %s",
		            rpkv_strerror(writes[count - 1].status));
	return RPKV_OK;
}

/* By itself it shows no append to anybody, and so needs no particular number of copies. */
static int write_coverage(struct store *store, uint64_t term, struct ring_coverage coverage)
{
	uint8_t record[COVERAGE_RECORD_BYTES];
	struct write write;

	load_coverage(store, coverage, 0, record, &write);
	return commit_as(store, (struct sender){.term = term, .needs_no_min_copies = true}, &write,
	                 1);
}

/* Within a batch only a key's last change counts, and a follower is to see every append. */
static bool repeats_key(const struct write *appends, size_t last)
{
	for (size_t i = 0; i < last; i++)
		if (appends[i].key.hash == appends[last].key.hash)
			return true;
	return false;
}

/* Returns how many appends it has loaded, as the rest of a batch. */
static size_t gather_batch(const struct store *store, const struct witness *witness, uint32_t *end,
                           struct write *appends)
{
	uint32_t next = *end;
	uint64_t bytes = 0;
	size_t count = 0;

	while (count < APPENDS_PER_BATCH &&
	       witness_load_append(store, witness, &next, &appends[count])) {
		bytes += footprint(appends[count].size);
		if (count > 0 && (bytes > witness->ring_bytes / 4 || repeats_key(appends, count)))
			break;
		if (count > 0)
			appends[count - 1].header.flags |= RECORD_CONTINUES;
		*end = next;
		count++;
	}
	return count;
}

/* RPKV_AGAIN: it has done a step's work, and there may be more. */
static int publish_some(struct store *store, struct witness *witness, struct sender sender)
{
	struct witnesses *witnesses = store->witnesses;
	struct write *writes =
		(struct write *)buffer_reserve(&witnesses->writes, STEP_WRITES * sizeof(*writes));
	uint8_t *record =
		buffer_reserve(&witnesses->records, STEP_WRITES / 2 * COVERAGE_RECORD_BYTES);
	const uint32_t start = atomic_load(&witness->covered);
	struct ring_coverage coverage = {witness->id, start, witness->ring_bytes};
	size_t count = 0;
	size_t appends = 1;

	if (writes == NULL || record == NULL)
		return RPKV_IO;
	while (count + 1 + APPENDS_PER_BATCH <= STEP_WRITES && coverage.end - start < STEP_BYTES &&
	       (appends = gather_batch(store, witness, &coverage.end, writes + count + 1)) > 0) {
		/* In front, so that for a follower the batch ends with its last append. */
		load_coverage(store, coverage, RECORD_CONTINUES, record, &writes[count]);
		writes[count].reply = coverage.end;
		record += COVERAGE_RECORD_BYTES;
		count += 1 + appends;
	}

	const int status = count == 0 ? RPKV_OK : commit_as(store, sender, writes, count);

	for (size_t i = 0; i < count && writes[i].status == RPKV_OK; i += batch_length(&writes[i]))
		atomic_store(&witness->covered, (uint32_t)writes[i].reply);
	return status == RPKV_OK && appends > 0 ? RPKV_AGAIN : status;
}

/* What was in the ring at first lies within one lap, however busy its holder is. */
static int publish_all(struct store *store, struct witness *witness, struct sender sender)
{
	const uint32_t start = atomic_load(&witness->covered);
	int status;

	while ((status = publish_some(store, witness, sender)) == RPKV_AGAIN)
		if (atomic_load(&witness->covered) - start >= witness->ring_bytes)
			return RPKV_OK;
	return status;
}

/*
 * The ring is read only once it is revoked. And the end reaches the backups before the holder hears
 * of it, since the holder then sends again what lies beyond, which a replay must not repeat.
 */
static int finish(struct store *store, struct witness *witness, struct sender sender,
                  bool holder_is_done)
{
	witness_revoke(store, witness, holder_is_done);

	int status = publish_all(store, witness, sender);

	if (status == RPKV_OK)
		status = write_coverage(
			store, sender.term,
			(struct ring_coverage){witness->id, atomic_load(&witness->covered), 0});
	return status == RPKV_OK ? witness_drop(store, witness) : status;
}

static struct sender sender_for(const struct witness *witness)
{
	return (struct sender){.term = witness->term};
}

static bool is_of_this_term(const struct store *store, const struct witness *witness)
{
	return witness->term != 0 && witness->term == atomic_load(&store->replicas->term);
}

/* The slot that has been left for longest, so that an end stays known for long. */
static uint64_t choose_id(struct store *store)
{
	const uint64_t slots = min_u64(SLOTS_PER_WITNESS * store->witnesses->limit, MOST_SLOTS);
	bool is_taken[MOST_SLOTS] = {0};
	uint64_t oldest_stamp = UINT64_MAX;
	uint64_t chosen = 0;

	FOR_EACH_WITNESS (witness, store)
		is_taken[slot_of(witness->id)] = true;
	for (uint64_t slot = 0; slot < slots && oldest_stamp != 0; slot++) {
		const uint64_t stamp = read_slot(store, (uint8_t)slot).stamp;

		if (!is_taken[slot] && stamp < oldest_stamp) {
			oldest_stamp = stamp;
			chosen = slot;
		}
	}
	return (store_random(store) | 1) * MOST_SLOTS + chosen;
}

bool coverage_is_affordable(const struct store *store)
{
	return load_relaxed(&store->budget) >= leases_low_budget(store) &&
	       atomic_load(&store->replicas->least_budget) >= leases_low_budget(store);
}

static int begin(struct store *store, struct witness wanted, struct witness_places *places)
{
	const struct replicas *replicas = store->replicas;
	_Atomic uint32_t *opened = &store->witnesses->opened;
	struct witness *witness = NULL;

	/* Counted first. The primary withdraws the round and then counts, so one sees the other. */
	atomic_fetch_add(opened, 1);
	wanted.round = replicas->calls->locate_witnesses(replicas->context, places);
	wanted.id = choose_id(store);
	wanted.ring_bytes = (uint32_t)min_u64(
		min_u64(store->segment_bytes, atomic_load(&replicas->least_segment_bytes)),
		LARGEST_RING);

	/* Read under the lock, so that coverage_end_orphans cannot miss this witness. */
	int status = wanted.round == 0 || atomic_load(&wanted.holder->barred) != RPKV_OK ||
	                             atomic_load(&replicas->least_budget) <
	                                     leases_budget_for_another(store)
	                     ? fail_no_witness()
	                     : witness_add(store, &wanted, &witness);

	atomic_fetch_sub(opened, 1);
	if (status != RPKV_OK)
		return status;
	status = write_coverage(store, wanted.term,
	                        (struct ring_coverage){wanted.id, 0, wanted.ring_bytes});
	if (status == RPKV_OK)
		wanted.holder->witness_id = wanted.id;
	else
		witness_drop(store, witness);
	return status;
}

int coverage_begin(struct store *store, struct sender *holder, uint64_t handle_id,
                   const struct lease_access *access, struct witness_places *places)
{
	lock_acquire(&store->witnesses->lock);

	const int status = begin(store,
	                         (struct witness){.term = holder->term,
	                                          .handle_id = handle_id,
	                                          .holder = holder,
	                                          .access = *access},
	                         places);

	lock_release(&store->witnesses->lock);
	return status;
}

/* Under the lock, so that a replay here either finds this ring or has ended the witness. */
int coverage_join(struct store *store, struct sender *holder, uint64_t id,
                  const struct lease_access *access)
{
	struct witness *witness;

	lock_acquire(&store->witnesses->lock);

	const struct slot_content content = read_slot(store, slot_of(id));
	const struct witness wanted = {.id = id,
	                               .ring_bytes = content.coverage.ring_bytes,
	                               .holder = holder,
	                               .access = *access};
	const int status = is_open(&content, id) && witness_find(store, id) == NULL
	                           ? witness_add(store, &wanted, &witness)
	                           : fail(RPKV_BUSY, "this member knows no such new witness");

	if (status == RPKV_OK)
		holder->witness_id = id;
	lock_release(&store->witnesses->lock);
	return status;
}

int coverage_advance(struct store *store, const struct sender *holder)
{
	lock_acquire(&store->witnesses->lock);

	struct witness *witness = witness_find(store, holder->witness_id);
	const int status =
		witness != NULL ? publish_some(store, witness, sender_for(witness)) : RPKV_OK;

	lock_release(&store->witnesses->lock);
	return status;
}

int coverage_end(struct store *store, const struct sender *holder)
{
	lock_acquire(&store->witnesses->lock);

	struct witness *witness = witness_find(store, holder->witness_id);
	const int status =
		witness != NULL ? finish(store, witness, sender_for(witness), true) : RPKV_OK;

	lock_release(&store->witnesses->lock);
	return status;
}

static int catch_up(struct store *store, bool only_orphans)
{
	int status = RPKV_OK;

	if (!witnesses_are_open(store))
		return RPKV_OK;
	lock_acquire(&store->witnesses->lock);
	FOR_EACH_WITNESS (witness, store) {
		if (status != RPKV_OK || !is_of_this_term(store, witness))
			continue;
		if (witness_is_orphaned(store, witness))
			status = finish(store, witness, sender_for(witness), false);
		else if (!only_orphans)
			status = publish_all(store, witness, sender_for(witness));
	}
	lock_release(&store->witnesses->lock);
	return status;
}

int coverage_end_orphans(struct store *store)
{
	return catch_up(store, true);
}

int coverage_drain(struct store *store)
{
	return catch_up(store, false);
}

static uint64_t tend(struct store *store, struct witness *witness)
{
	const uint32_t covered = atomic_load(&witness->covered);
	const bool is_wanted_back =
		witness->round != atomic_load(&store->replicas->witness_round) ||
		!coverage_is_affordable(store) || witness_is_orphaned(store, witness);

	if (is_wanted_back && witness_recall(store, witness)) {
		finish(store, witness, sender_for(witness), false);
		return LEASE_IDLE_POLL_NS;
	}
	if (publish_some(store, witness, sender_for(witness)) == RPKV_AGAIN)
		return 0;
	return is_wanted_back || atomic_load(&witness->covered) != covered ? ACTIVE_POLL_NS
	                                                                   : LEASE_IDLE_POLL_NS;
}

/* Only the stream can say so. Until it does, this member may yet take over and need the ring. */
static bool has_ended(struct store *store, const struct witness *witness)
{
	const struct slot_content content = read_slot(store, slot_of(witness->id));

	return !content.is_damaged && !is_open(&content, witness->id);
}

uint64_t coverage_poll(struct store *store)
{
	uint64_t delay = LEASE_IDLE_POLL_NS;

	if (load_relaxed(&store->witnesses->count) == 0 || store->replicas == NULL)
		return NEVER;
	if (!lock_try(&store->witnesses->lock))
		return ACTIVE_POLL_NS;
	FOR_EACH_WITNESS (witness, store) {
		if (is_of_this_term(store, witness))
			delay = min_u64(delay, tend(store, witness));
		else if (has_ended(store, witness))
			witness_drop(store, witness);
	}
	lock_release(&store->witnesses->lock);
	return delay;
}

/*
 * An append is acknowledged only once it is in every copy of the ring, so this one has them all. If
 * there is none here, the holder never got as far as appending.
 */
static int replay(struct store *store, uint64_t term, struct ring_coverage coverage)
{
	struct witness *witness = witness_find(store, coverage.witness_id);

	if (witness == NULL)
		return write_coverage(store, term,
		                      (struct ring_coverage){coverage.witness_id, coverage.end, 0});
	if (coverage.ring_bytes % 8 != 0 ||
	    coverage.ring_bytes > segment_room(store, witness->segment))
		return fail(RPKV_CORRUPT, "a witness's ring does not fit its segment");
	witness->ring_bytes = coverage.ring_bytes;
	atomic_store(&witness->covered, coverage.end);
	return finish(store, witness, (struct sender){.term = term, .needs_no_min_copies = true},
	              false);
}

int coverage_replay(struct store *store, uint64_t term, uint32_t *lost)
{
	int status = RPKV_OK;

	*lost = 0;
	lock_acquire(&store->witnesses->lock);
	for (uint32_t slot = 0; slot < MOST_SLOTS && status == RPKV_OK; slot++) {
		const struct slot_content content = read_slot(store, (uint8_t)slot);

		if (content.coverage.ring_bytes != 0)
			status = replay(store, term, content.coverage);
	}
	FOR_EACH_WITNESS (witness, store) {
		if (status != RPKV_OK)
			break;
		*lost += !has_ended(store, witness);
		status = witness_drop(store, witness);
	}
	lock_release(&store->witnesses->lock);
	return status;
}

bool coverage_find_end(struct store *store, uint64_t id, uint32_t *end)
{
	const struct slot_content content = read_slot(store, slot_of(id));

	*end = content.coverage.end;
	return content.coverage.witness_id == id && content.coverage.ring_bytes == 0 &&
	       atomic_load(&store->replicas->has_min_copies);
}
