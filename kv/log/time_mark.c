#include "kv/log/time_mark.h"

void time_marks_load(struct store *store)
{
	const struct pool_state *state = &store->state;
	uint64_t mark_ms = state->time_mark_ms;

	for (size_t i = 0; i < RETIRED_MARKS && state->later_marks[i].first_stamp != 0; i++) {
		store_relaxed(&store->marks.retired[i].end_stamp,
		              state->later_marks[i].first_stamp);
		store_relaxed(&store->marks.retired[i].mark_ms, mark_ms);
		mark_ms = state->later_marks[i].mark_ms;
	}
	store_relaxed(&store->marks.current_ms, mark_ms);
}

void time_marks_save(struct store *store, uint64_t mark_ms)
{
	struct later_mark *later = store->state.later_marks;
	uint64_t *next_mark = &store->state.time_mark_ms;
	uint64_t covered = 0;

	memset(later, 0, sizeof(store->state.later_marks));
	for (size_t i = 0; i < RETIRED_MARKS; i++) {
		const struct retired_mark *retired = &store->marks.retired[i];

		if (load_relaxed(&retired->mark_ms) <= mark_ms ||
		    load_relaxed(&retired->end_stamp) <= covered)
			continue;
		*next_mark = load_relaxed(&retired->mark_ms);
		later->first_stamp = covered = load_relaxed(&retired->end_stamp);
		next_mark = &later++->mark_ms;
	}
	*next_mark = mark_ms;
}

void time_marks_copy(const struct store *store, struct time_marks *copy)
{
	store_relaxed(&copy->current_ms, atomic_load(&store->marks.current_ms));
	for (size_t i = 0; i < RETIRED_MARKS; i++) {
		const struct retired_mark *retired = &store->marks.retired[i];

		store_relaxed(&copy->retired[i].end_stamp, atomic_load(&retired->end_stamp));
		store_relaxed(&copy->retired[i].mark_ms, atomic_load(&retired->mark_ms));
	}
}

/* The current mark is read first: it falls only after its old value has been retired. */
bool time_marks_cover(const struct time_marks *marks, uint64_t stamp, uint64_t expiry_ms)
{
	if (expiry_ms <= atomic_load(&marks->current_ms))
		return true;
	for (size_t i = 0; i < RETIRED_MARKS; i++)
		if (expiry_ms <= atomic_load(&marks->retired[i].mark_ms) &&
		    (stamp & STAMP_SEQUENCE) < atomic_load(&marks->retired[i].end_stamp))
			return true;
	return false;
}

uint64_t time_due_ms(const struct store *store)
{
	return max_u64(store_expiry_clock_ms(store), atomic_load(&store->marks.current_ms));
}

static struct stored_marks marks_in(const struct pool_state *state)
{
	struct stored_marks marks = {.time_mark_ms = state->time_mark_ms};

	memcpy(marks.later_marks, state->later_marks, sizeof(marks.later_marks));
	return marks;
}

/* If the write fails, the store is read-only, and the mark holds for as long as it is open. */
static void move_mark(struct store *store, uint64_t mark_ms)
{
	const struct replicas *replicas = store->replicas;
	const struct pool_state before = store->state;

	time_marks_save(store, mark_ms);

	const struct stored_marks marks = marks_in(&store->state);

	/* The backups first, or a key that was seen to expire could come back after a failover. */
	if (replicas != NULL && !replicas->calls->share_marks(replicas->context, &marks)) {
		store->state = before;
		return;
	}
	store_write_state(store);
	atomic_store(&store->marks.current_ms, mark_ms);
}

/* Sweeps go by the new, earlier time, and would leave the records that the old mark has expired. */
static void make_sweeps_due(struct store *store, uint64_t mark_ms)
{
	for (uint32_t i = 0; i < store->segment_count; i++)
		if (atomic_load(&store->segments[i].next_expiry_ms) <= mark_ms)
			atomic_store(&store->segments[i].next_expiry_ms, 0);
	atomic_store(&store->next_expiry_ms, 0);
}

/*
 * A retired mark gives up its place only to one that covers all that it did. Both of its fields
 * then rise, so a reader that sees one of them change is still right. With no such place, the mark
 * stays, and time stands still until the clock reaches it.
 */
static void retire_mark(struct store *store, uint64_t now_ms)
{
	const uint64_t mark_ms = load_relaxed(&store->marks.current_ms);
	const uint64_t end_stamp = load_relaxed(&store->stamp_ceiling);

	for (size_t i = 0; i < RETIRED_MARKS && now_ms < mark_ms; i++) {
		struct retired_mark *retired = &store->marks.retired[i];
		const uint64_t earlier_ms = load_relaxed(&retired->mark_ms);

		if (earlier_ms > mark_ms && load_relaxed(&retired->end_stamp) < end_stamp)
			continue;
		atomic_store(&retired->end_stamp, end_stamp);
		atomic_store(&retired->mark_ms, max_u64(earlier_ms, mark_ms));
		move_mark(store, now_ms);
		make_sweeps_due(store, mark_ms);
		return;
	}
}

struct stored_marks time_marks_stored(struct store *store)
{
	lock_acquire(&store->state_lock);

	const struct stored_marks marks = marks_in(&store->state);

	lock_release(&store->state_lock);
	return marks;
}

uint64_t stored_marks_current(const struct stored_marks *marks)
{
	uint64_t mark_ms = marks->time_mark_ms;

	for (size_t i = 0; i < RETIRED_MARKS && marks->later_marks[i].first_stamp != 0; i++)
		mark_ms = marks->later_marks[i].mark_ms;
	return mark_ms;
}

int time_marks_adopt(struct store *store, const struct stored_marks *marks)
{
	int status = RPKV_OK;

	lock_acquire(&store->state_lock);

	const struct stored_marks own = marks_in(&store->state);

	if (memcmp(&own, marks, sizeof(own)) != 0) {
		store->state.time_mark_ms = marks->time_mark_ms;
		memcpy(store->state.later_marks, marks->later_marks, sizeof(marks->later_marks));
		status = store_write_state(store);
		for (size_t i = 0; i < RETIRED_MARKS; i++)
			atomic_store(&store->marks.retired[i].mark_ms, 0);
		time_marks_load(store);
		if (marks->time_mark_ms > stored_marks_current(marks))
			make_sweeps_due(store, marks->time_mark_ms);
	}
	lock_release(&store->state_lock);
	return status;
}

uint64_t time_for_new_record(struct writer *writer)
{
	struct store *store = writer->store;

	if (store_wall_ms(store) < atomic_load(&store->marks.current_ms)) {
		lock_acquire(&store->state_lock);
		retire_mark(store, store_wall_ms(store));
		lock_release(&store->state_lock);
	}

	const uint64_t now_ms =
		max_u64(store_wall_ms(store), atomic_load(&store->marks.current_ms));

	for (size_t i = 0; i < RETIRED_MARKS; i++)
		writer->last_stamp = max_u64(writer->last_stamp,
		                             atomic_load(&store->marks.retired[i].end_stamp));
	return now_ms;
}

void time_mark_now(struct store *store)
{
	lock_acquire(&store->state_lock);

	/* Under the lock, so that a time from before the clock was put right cannot be the mark. */
	const uint64_t now_ms = store_expiry_clock_ms(store);

	if (now_ms > load_relaxed(&store->marks.current_ms))
		move_mark(store, now_ms);
	lock_release(&store->state_lock);
}

bool time_has_expired(struct store *store, uint64_t stamp, uint64_t expiry_ms)
{
	if (time_marks_cover(&store->marks, stamp, expiry_ms))
		return true;
	if (expiry_ms > store_expiry_clock_ms(store))
		return false;
	time_mark_now(store);
	return time_marks_cover(&store->marks, stamp, expiry_ms);
}
