#include "kv/lease.h"

#include <errno.h>

#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/clean.h"
#include "kv/expire.h"
#include "kv/space.h"
#include "kv/tail.h"

#define ACTIVE_POLL_NS (100 * NS_PER_US)
/* A lease that was used this recently is not taken back for another client. */
#define FAIR_TENURE_MS 5
#define MOST_CLEANING_ROUNDS 128
#define MOST_FRUITLESS_ROUNDS 3

static bool belongs_to_client(const struct writer *writer)
{
	return writer >= writer->store->writers + writer->store->engine_writers;
}

static void fence(struct writer *writer)
{
	/*
	 * A client that shares the mapping flushes, fences and then reads the guard. We lower the
	 * guard, fence and then read its records. So we see every record that it calls durable.
	 */
	atomic_store(layout_guard(&writer->store->layout, writer->segment->number), 0);
	flush_full_fence();
	if (writer->exposure != NULL)
		writer->revoke(writer->exposure);
	writer->exposure = NULL;
}

static int close_client_lease(struct writer *writer, enum tail_reading reading)
{
	struct store *store = writer->store;
	struct segment *segment = writer->segment;

	fence(writer);

	/* If appends are left unpublished, the lease stays open for recovery to finish. */
	int status = tail_publish_appends(writer, reading);

	if (status == RPKV_OK)
		status = segment_mark(store, segment, SEGMENT_CLOSED, writer->last_stamp);
	if (status == RPKV_OK)
		space_return_from_client(store, segment, &writer->credit);
	else
		store_note_result(store, ENOMEM);
	if (writer->owner != NULL) {
		atomic_store(&writer->owner->lease_end,
		             status == RPKV_OK ? 1 + segment->tail : LEASE_END_UNKNOWN);
		writer->owner->lease_taken(writer->owner);
	}
	writer->owner = NULL;
	writer->prepaid = false;
	atomic_fetch_sub(&store->client_leases, 1);
	return status;
}

static int close_lease(struct writer *writer, enum tail_reading reading)
{
	int status = RPKV_OK;

	if (writer->segment != NULL && belongs_to_client(writer)) {
		status = close_client_lease(writer, reading);
	} else if (writer->segment != NULL) {
		status = segment_mark(writer->store, writer->segment, SEGMENT_CLOSED,
		                      writer->last_stamp);
		if (status == RPKV_OK)
			space_return(writer->store, writer->segment);
	}
	writer->segment = NULL;
	space_settle(writer);
	return status;
}

void lease_close(struct writer *writer)
{
	close_lease(writer, TAIL_LIVE);
}

int lease_close_recovered(struct store *store, struct segment *segment)
{
	struct writer *writer = &store->writers[store->engine_writers];

	writer->segment = segment;
	writer->prepaid = true;
	atomic_fetch_add(&store->client_leases, 1);
	return close_lease(writer, TAIL_AFTER_CRASH);
}

static void close_others(struct writer *needy, bool prepaid_alone)
{
	struct store *store = needy->store;

	for (uint32_t i = 0; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];

		if (writer == needy || !lock_try(&writer->lock))
			continue;
		if (writer->prepaid || !prepaid_alone)
			lease_close(writer);
		atomic_fetch_add(&store->budget, writer->credit);
		writer->credit = 0;
		lock_release(&writer->lock);
	}
	space_recheck_held(store);
}

void leases_recall_credit(struct writer *needy)
{
	close_others(needy, true);
}

/* For when the cleaner's small steps have not kept up. Each round frees a segment or gives up. */
static struct segment *find_room(struct writer *writer, uint32_t bytes, bool insistent)
{
	struct store *store = writer->store;
	struct space_need need = {.bytes = bytes};
	struct segment *segment = space_take(store, need);
	int fruitless = 0;

	if (segment == NULL)
		expire_all(store);
	for (int round = 0; segment == NULL && round < MOST_CLEANING_ROUNDS; round++) {
		bool freed = clean_one(store, store->segment_bytes / 16);

		if (!freed && insistent) {
			/* What is left to gain is in leases, in short tails, or spread thin. */
			close_others(writer, false);
			need.any_tail = true;
			segment = space_take(store, need);
			freed = segment != NULL || clean_one(store, store->segment_bytes / 256);
			if (!freed)
				clean_rest(store);
		}
		if (segment == NULL)
			segment = space_take(store, need);
		if (!freed && (!insistent || ++fruitless == MOST_FRUITLESS_ROUNDS))
			break;
	}
	return segment;
}

static int begin(struct writer *writer, struct segment *segment, enum segment_state state)
{
	const int status = segment_lease(writer->store, segment, state);

	if (status == RPKV_OK)
		writer->segment = segment;
	return status;
}

int lease_renew(struct writer *writer, uint32_t bytes)
{
	const int status = close_lease(writer, TAIL_LIVE);

	if (status != RPKV_OK)
		return status;

	struct segment *segment = find_room(writer, bytes, true);

	return segment == NULL ? RPKV_FULL : begin(writer, segment, SEGMENT_ENGINE_LEASE);
}

/* Closes the lease that has gone unused for longest, unless all are in use. */
static void take_back_idlest(struct store *store, bool unused_alone)
{
	struct writer *idlest = NULL;
	const uint64_t now = store_now_ms(store);

	for (uint32_t i = store->engine_writers; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];

		if (!lock_try(&writer->lock))
			continue;
		if (writer->segment != NULL && (writer->unused || !unused_alone) &&
		    now - writer->active_at_ms >= FAIR_TENURE_MS &&
		    (idlest == NULL || writer->active_at_ms < idlest->active_at_ms)) {
			struct writer *passed_over = idlest;

			idlest = writer;
			writer = passed_over;
		}
		if (writer != NULL)
			lock_release(&writer->lock);
	}
	if (idlest != NULL) {
		lease_close(idlest);
		lock_release(&idlest->lock);
	}
}

/*
 * A lease keeps space from everyone else, so it is paid for from the budget: twice its room covers
 * any records, and one segment more covers a client that will not let go. When the budget is too
 * low for that, one client at a time may have a lease in which every record is judged on arrival.
 * The writer is returned locked.
 */
static struct writer *claim_writer(struct store *store)
{
	const struct held_count held = space_recheck_held(store);
	const uint32_t leases = load_relaxed(&store->client_leases);

	if (held.all + leases >= store->writer_count - store->engine_writers)
		return NULL;
	for (uint32_t i = store->engine_writers; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];

		if (!lock_try(&writer->lock))
			continue;
		if (writer->segment == NULL) {
			writer->prepaid = space_borrow(writer, 3 * (int64_t)store->segment_bytes);
			if (writer->prepaid || held.unpaid + leases == 0)
				return writer;
			lock_release(&writer->lock);
			return NULL;
		}
		lock_release(&writer->lock);
	}
	return NULL;
}

static int open_for_client(struct writer *writer, struct lease_request request,
                           const struct lease_access *access)
{
	struct store *store = writer->store;
	struct segment *segment = find_room(writer, request.bytes, request.insistent);

	if (segment == NULL)
		return fail(RPKV_FULL, "the pool has no room for a lease; "
		                       "delete keys, or move to a larger pool with kvcli copy");

	int status = begin(writer, segment,
	                   request.appends && writer->prepaid ? SEGMENT_APPEND_LEASE
	                                                      : SEGMENT_CLIENT_LEASE);

	if (status != RPKV_OK)
		return status;
	atomic_fetch_add(&store->client_leases, 1);
	atomic_store(layout_guard(&store->layout, segment->number), segment->stored.lease_nonce);
	writer->revoke = access->revoke;
	writer->unused = true;
	writer->active_at_ms = store_now_ms(store);
	return access->expose(access->context, store, segment, &writer->exposure);
}

int lease_grant(struct store *store, struct origin *origin, struct lease_request request,
                const struct lease_access *access, struct lease_terms *terms)
{
	struct writer *writer = claim_writer(store);

	if (writer == NULL && !request.ahead) {
		take_back_idlest(store, !request.insistent);
		writer = claim_writer(store);
	}
	if (writer == NULL)
		return fail(RPKV_BUSY, "the pool has no lease left for one-sided writes; "
		                       "use method auto, fewer writers or a larger pool");

	/* Read under the writer's lock, so that leases_evict_barred cannot miss this lease. */
	int status = load_relaxed(&origin->barred);

	status = status == RPKV_OK
	                 ? open_for_client(writer, request, access)
	                 : fail(status, "a later handle has taken this one's place; close it");
	if (status == RPKV_OK) {
		const struct segment *segment = writer->segment;

		*terms = (struct lease_terms){
			segment->stored.lease_nonce, segment->tail, segment_room(store, segment),
			segment->stored.state == SEGMENT_APPEND_LEASE, !writer->prepaid};
		writer->owner = origin;
		origin->lease = writer;
		atomic_store(&origin->lease_end, 0);
	} else {
		lease_close(writer);
		writer->prepaid = false;
	}
	lock_release(&writer->lock);
	return status;
}

struct writer *lease_lock(struct origin *origin)
{
	struct writer *writer = origin->lease;

	if (writer == NULL)
		return NULL;
	lock_acquire(&writer->lock);
	if (writer->owner == origin)
		return writer;
	lock_release(&writer->lock);
	return NULL;
}

void lease_surrender(struct origin *origin)
{
	struct writer *writer = lease_lock(origin);

	if (writer != NULL) {
		writer->owner = NULL;
		lease_close(writer);
		lock_release(&writer->lock);
	}
	origin->lease = NULL;
}

bool lease_find_end(struct store *store, uint64_t nonce, uint32_t *end)
{
	bool known = false;

	lock_acquire(&store->space_lock);
	for (size_t i = 0; i < REMEMBERED_LEASES && !known; i++) {
		known = store->ended[i].nonce == nonce;
		*end = store->ended[i].end;
	}
	lock_release(&store->space_lock);
	return known;
}

uint64_t leases_poll(struct store *store)
{
	uint64_t delay = NEVER;

	if (load_relaxed(&store->client_leases) == 0)
		return delay;
	for (uint32_t i = store->engine_writers; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];

		if (!lock_try(&writer->lock)) {
			delay = min_u64(delay, NS_PER_MS);
			continue;
		}
		if (writer->segment != NULL &&
		    writer->segment->stored.state == SEGMENT_APPEND_LEASE) {
			const uint32_t before = writer->segment->tail;

			tail_publish_appends(writer, TAIL_LIVE);
			delay = min_u64(delay, writer->segment->tail == before ? LEASE_IDLE_POLL_NS
			                                                       : ACTIVE_POLL_NS);
		}
		lock_release(&writer->lock);
	}
	return delay;
}

int leases_drain(struct store *store)
{
	int status = RPKV_OK;

	if (atomic_load(&store->client_leases) == 0)
		return RPKV_OK;
	for (uint32_t i = store->engine_writers; i < store->writer_count && status == RPKV_OK;
	     i++) {
		struct writer *writer = &store->writers[i];

		lock_acquire(&writer->lock);
		if (writer->segment != NULL)
			status = tail_publish_appends(writer, TAIL_LIVE);
		lock_release(&writer->lock);
	}
	return status;
}

void leases_evict_barred(struct store *store)
{
	for (uint32_t i = 0; i < store->writer_count; i++) {
		struct writer *writer = &store->writers[i];

		lock_acquire(&writer->lock);
		if (writer->owner != NULL && load_relaxed(&writer->owner->barred) != RPKV_OK)
			lease_close(writer);
		lock_release(&writer->lock);
	}
}
