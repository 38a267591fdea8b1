/*
 * Where persisting is slow, a loop's commits and background steps are jobs, of which one at a time
 * is pending while the loop goes on. A connection with a part in a group is parked until its end.
 */
#include "kv/engine/engine.h"
#include "server/server.h"

/* A connection that was answered this recently is likely to ask again during the next sync. */
#define READS_AGAIN_NS (5 * NS_PER_MS)
/* A group waits for returning writers as long as the last commit took, but no longer than this. */
#define LONGEST_GATHERING_NS NS_PER_MS

void pending_do_job(void *context)
{
	struct loop *loop = context;

	if (loop->pending.job == JOB_COMMIT)
		commit_queue_commit(&loop->queue);
	else
		loop->pending.tick_delay_ns = engine_tick(loop->server->store);
}

static void park(struct connection *connection, struct connection_list *list)
{
	loop_chill(connection);
	connection->parked = true;
	LIST_INSERT_HEAD(list, connection, hot_entry);
}

/* Parking reversed the order, and this puts it back, ahead of all that are hot already. */
static void unpark(struct connection *connection)
{
	LIST_REMOVE(connection, hot_entry);
	connection->parked = false;
	/* Its requests wait in its buffer, and raise no event. */
	connection->progressed = true;
	loop_heat(connection);
}

/*
 * Writers that come straight back would otherwise split into two groups that take turns, and each
 * would wait for two syncs.
 */
static void note_return(struct pending *pending, struct connection *writer, uint64_t now_ns)
{
	if (writer->returns_at_once && writer->committed_at_ns == pending->committed_at_ns)
		pending->awaited_writers--;
	writer->returns_at_once = now_ns < writer->committed_at_ns + 2 * pending->gathering_ns;
	writer->committed_at_ns = 0;
}

bool pending_park(struct loop *loop, uint64_t now_ns)
{
	struct pending *pending = &loop->pending;
	const bool was_empty = LIST_EMPTY(&pending->gathering);
	bool any = false;

	if (commit_queue_is_empty(&loop->queue))
		return false;
	for (struct connection *connection = LIST_FIRST(&loop->hot), *next; connection != NULL;
	     connection = next) {
		next = LIST_NEXT(connection, hot_entry);
		if (commit_queue_holds(&loop->queue, &connection->session)) {
			park(connection, &pending->gathering);
			note_return(pending, connection, now_ns);
			any = true;
		} else if (connection->session.stall == STALL_QUEUE_FULL) {
			connection_give_output(connection);
			park(connection, &pending->crowded_out);
		}
	}
	if (was_empty)
		pending->gathering_tally.since_ns = now_ns;
	pending->gathering_tally.writes += metrics_take_writes(&loop->queue);
	return any;
}

static void finish_job(struct loop *loop)
{
	struct pending *pending = &loop->pending;
	const uint64_t now_ns = clock_now_ns();

	pending->last_job = pending->job;
	pending->job = JOB_NONE;
	if (pending->last_job == JOB_TICK) {
		loop->tick_due_ns =
			pending->tick_delay_ns == NEVER ? NEVER : now_ns + pending->tick_delay_ns;
		return;
	}
	pending->gathering_ns = min_u64(now_ns - pending->sealed_at_ns, LONGEST_GATHERING_NS);
	pending->committed_at_ns = now_ns;
	pending->awaited_writers = 0;
	while (!LIST_EMPTY(&pending->committing)) {
		struct connection *connection = LIST_FIRST(&pending->committing);

		unpark(connection);
		connection_give_output(connection);
		connection->active_at_ns = connection->committed_at_ns = now_ns;
		pending->awaited_writers += connection->returns_at_once;
	}
	metrics_count(&loop->latencies[REQUEST_WRITE], pending->committing_tally.writes,
	              clock_now_ns() - pending->committing_tally.since_ns);
	loop->tick_due_ns = min_u64(loop->tick_due_ns, now_ns + TICK_AFTER_WORK_NS);
}

bool pending_collect(struct loop *loop)
{
	if (loop->pending.job == JOB_NONE || !standby_take_done(&loop->pending.standby))
		return false;
	finish_job(loop);
	return true;
}

static void seal(struct loop *loop)
{
	struct pending *pending = &loop->pending;

	commit_queue_seal(&loop->queue);
	pending->committing_tally = pending->gathering_tally;
	pending->gathering_tally = (struct write_tally){0};
	while (!LIST_EMPTY(&pending->gathering)) {
		struct connection *connection = LIST_FIRST(&pending->gathering);

		LIST_REMOVE(connection, hot_entry);
		LIST_INSERT_HEAD(&pending->committing, connection, hot_entry);
	}
	/* They get into the next group before those that are in this one, so nobody starves. */
	while (!LIST_EMPTY(&pending->crowded_out))
		unpark(LIST_FIRST(&pending->crowded_out));
}

static uint64_t seal_due_ns(const struct loop *loop)
{
	const struct pending *pending = &loop->pending;

	if (commit_queue_is_empty(&loop->queue))
		return NEVER;
	return pending->awaited_writers > 0 && LIST_EMPTY(&pending->crowded_out)
	               ? pending->committed_at_ns + pending->gathering_ns
	               : 0;
}

uint64_t pending_job_due_ns(const struct loop *loop)
{
	return loop->pending.job != JOB_NONE ? NEVER
	                                     : min_u64(loop->tick_due_ns, seal_due_ns(loop));
}

bool pending_begin_job(struct loop *loop, uint64_t now_ns)
{
	struct pending *pending = &loop->pending;
	const bool has_group = now_ns >= seal_due_ns(loop);

	if (pending->job != JOB_NONE)
		return false;
	if (now_ns >= loop->tick_due_ns && !(has_group && pending->last_job == JOB_TICK)) {
		pending->job = JOB_TICK;
	} else if (has_group) {
		pending->job = JOB_COMMIT;
		pending->sealed_at_ns = now_ns;
		seal(loop);
	}
	return pending->job != JOB_NONE;
}

bool pending_expects_reads(const struct loop *loop, uint64_t now_ns)
{
	const struct connection *reader = loop->pending.last_reader;

	return reader != NULL && !reader->parked && now_ns < reader->active_at_ns + READS_AGAIN_NS;
}

bool pending_cover(struct loop *loop)
{
	if (!standby_cover(&loop->pending.standby))
		return false;
	finish_job(loop);
	return true;
}

void pending_finish_all(struct loop *loop)
{
	struct pending *pending = &loop->pending;

	if (pending->job != JOB_NONE && !pending_collect(loop)) {
		pending_do_job(loop);
		finish_job(loop);
	}
	pending->job = JOB_COMMIT;
	seal(loop);
	pending_do_job(loop);
	finish_job(loop);
}
