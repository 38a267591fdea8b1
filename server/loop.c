/*
 * One thread's commit loop. Each turn executes what every ready connection has sent, commits all
 * their writes as one group, and then sends the replies. On a disk it leaves the commit pending.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/engine/engine.h"
#include "kv/session/term.h"
#include "server/server.h"

#define EVENTS_AT_ONCE 256
#define ACCEPTS_AT_ONCE 64
#define MOST_UNAUTHENTICATED 256
#define STAYS_HOT_NS (200 * NS_PER_US)
/* While only hot connections are busy, the epoll set waits this many turns, or this long. */
#define QUIET_TURNS 128
#define QUIET_EVENTS_NS (200 * NS_PER_US)
#define REVIEW_NS (500 * NS_PER_MS)
/* Connections outside the epoll set are polled, the more of them the less often. */
#define REVIEW_UNWATCHED_NS NS_PER_MS
#define REVIEW_EACH_UNWATCHED_NS (20 * NS_PER_US)

static int watch(const struct loop *loop, int fd, enum watched *cookie)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = cookie};

	if (fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
		return fail_errno("cannot set up the server's event loop");
	return RPKV_OK;
}

static bool stand_by(void *context);

static int open_pending(struct loop *loop)
{
	struct pending *pending = &loop->pending;
	const int status = standby_open(&pending->standby, loop->epoll_fd, pending_do_job, loop);

	loop->queue.defers = true;
	pending->watched = WATCHED_STANDBY;
	worker_open(&pending->second_thread, stand_by, loop);
	return status == RPKV_OK ? watch(loop, pending->standby.done_fd, &pending->watched)
	                         : status;
}

int loop_open(struct loop *loop, rpkv_server *server)
{
	*loop = (struct loop){
		.watched = WATCHED_WAKER,
		.server = server,
		.epoll_fd = DESCRIPTOR_FROM(epoll_create1(EPOLL_CLOEXEC)),
		.waker_fd = DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
		.spinner.mode = server->options.wait,
		.review_due_ns = NEVER,
	};
	commit_queue_open(&loop->queue, server->store);

	int status = watch(loop, loop->waker_fd, &loop->watched);

	if (status == RPKV_OK && store_commits_slowly(server->store))
		status = open_pending(loop);
	for (size_t i = 0; loop == server->loops && i < server->endpoint_count && status == RPKV_OK;
	     i++)
		status = watch(loop, server->endpoints[i].listener->fd,
		               &server->endpoints[i].watched);
	return status;
}

/* The list is roughly newest first, and who has waited longest is least likely a client. */
static void drop_oldest_unauthenticated(struct loop *loop)
{
	size_t seen = 0;

	struct connection *connection;

	LIST_FOREACH (connection, &loop->connections, entry) {
		if (!connection->admitted && ++seen > MOST_UNAUTHENTICATED) {
			connection_drop(connection,
			                fail(RPKV_BUSY, "over %d callers wait to be admitted",
			                     MOST_UNAUTHENTICATED));
			loop_heat(connection);
		}
	}
}

static void adopt_arrivals(struct loop *loop)
{
	lock_acquire(&loop->arrivals_lock);
	while (!LIST_EMPTY(&loop->arrivals)) {
		struct connection *connection = LIST_FIRST(&loop->arrivals);

		LIST_REMOVE(connection, entry);
		LIST_INSERT_HEAD(&loop->connections, connection, entry);
		loop->unauthenticated++;
		loop_heat(connection);
	}
	lock_release(&loop->arrivals_lock);
	if (loop->unauthenticated > MOST_UNAUTHENTICATED)
		drop_oldest_unauthenticated(loop);
}

static void remove_connection(struct connection *connection)
{
	if (connection->loop->pending.last_reader == connection)
		connection->loop->pending.last_reader = NULL;
	if (connection->hot)
		loop_chill(connection);
	LIST_REMOVE(connection, entry);
	connection_close(connection);
}

void loop_clear(struct loop *loop)
{
	if (loop->queue.defers) {
		standby_dismiss(&loop->pending.standby);
		worker_close(&loop->pending.second_thread);
		pending_finish_all(loop);
	}
	adopt_arrivals(loop);
	for (struct connection *connection = LIST_FIRST(&loop->connections), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, entry);
		remove_connection(connection);
	}
}

void loop_resume(struct loop *loop)
{
	loop->queue.store = loop->server->store;
	loop->pending.job = JOB_NONE;
	standby_recall(&loop->pending.standby);
	worker_open(&loop->pending.second_thread, stand_by, loop);
}

void loop_close(struct loop *loop)
{
	loop_clear(loop);
	if (loop->queue.defers)
		standby_close(&loop->pending.standby);
	commit_queue_close(&loop->queue);
	descriptor_close(loop->epoll_fd);
	descriptor_close(loop->waker_fd);
}

static int admit(rpkv_server *server, struct endpoint *endpoint, struct link *link)
{
	struct loop *home = &server->loops[server->next_loop++ % server->loop_count];
	struct connection *connection = NULL;
	const int status = connection_open(home, endpoint, link, &connection);

	if (status != RPKV_OK)
		return status;
	lock_acquire(&home->arrivals_lock);
	LIST_INSERT_HEAD(&home->arrivals, connection, entry);
	lock_release(&home->arrivals_lock);
	if (home != server->loops)
		loop_wake(home);
	return RPKV_OK;
}

static void accept_clients(struct loop *loop, struct endpoint *endpoint)
{
	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		struct link *link = NULL;

		standard_descriptors_guard();

		int status = endpoint->listener->transport->accept(endpoint->listener, &link);

		standard_descriptors_unguard();
		if (status == RPKV_AGAIN)
			break;
		if (status == RPKV_OK)
			status = admit(loop->server, endpoint, link);
		if (status != RPKV_OK)
			server_log_refusal(loop->server, endpoint, "", "refused", status);
	}
	adopt_arrivals(loop);
}

static void answer_waker(struct loop *loop)
{
	eventfd_t count;

	store_relaxed(&loop->was_woken, false);
	eventfd_read(loop->waker_fd, &count);
	adopt_arrivals(loop);
	struct connection *connection;

	LIST_FOREACH (connection, &loop->connections, entry)
		if (atomic_exchange(&connection->wake_requested, false) ||
		    (!connection->parked &&
		     (session_awaits_host(&connection->session) || connection->withheld ||
		      term_is_ending(&connection->session))))
			loop_heat(connection);
}

/* Returns whether any came from beyond the hot connections. */
static bool take_events(struct loop *loop, uint64_t deadline_ns)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	const size_t count = wait_for_events(loop->epoll_fd, events, COUNT_OF(events), deadline_ns);
	const size_t hot_before = loop->hot_count;

	for (size_t i = 0; i < count; i++) {
		const enum watched *watched = events[i].data.ptr;

		if (*watched == WATCHED_WAKER) {
			answer_waker(loop);
		} else if (*watched == WATCHED_STANDBY) {
			standby_woken(&loop->pending.standby);
		} else if (*watched == WATCHED_ENDPOINT) {
			accept_clients(loop, events[i].data.ptr);
		} else {
			struct connection *connection = events[i].data.ptr;

			connection_woken(connection);
			if (connection->parked)
				connection_unwatch(connection);
			loop_heat(connection);
		}
	}
	return loop->hot_count > hot_before;
}

/* Polling a socket costs a system call, which beats epoll only for a lone one. */
static bool stays_hot(const struct loop *loop, const struct connection *connection, uint64_t now_ns)
{
	return loop->spinner.mode != RPKV_WAIT_SLEEP &&
	       now_ns - connection->active_at_ns < STAYS_HOT_NS && connection->in_epoll_set &&
	       (connection->endpoint->listener->transport->polls_memory || loop->hot_alone);
}

/* Takes failed connections, and those that cool, off the hot list. */
static void sift_hot(struct loop *loop, uint64_t now_ns, bool before_sleep)
{
	loop->hot_alone = loop->hot_count == 1;
	for (struct connection *connection = LIST_FIRST(&loop->hot), *next; connection != NULL;
	     connection = next) {
		next = LIST_NEXT(connection, hot_entry);
		if (!connection->failed &&
		    ((!before_sleep && stays_hot(loop, connection, now_ns)) ||
		     !connection_cool(connection)))
			continue;
		loop_chill(connection);

		const uint64_t unwatched_ns =
			REVIEW_UNWATCHED_NS + loop->unwatched * REVIEW_EACH_UNWATCHED_NS;

		loop_review_by(loop,
		               now_ns + (connection->in_epoll_set ? REVIEW_NS : unwatched_ns));
		if (connection->failed)
			remove_connection(connection);
	}
}

static bool serve_hot(struct loop *loop, uint64_t now_ns)
{
	bool progressed = pending_collect(loop);
	struct connection *connection;

	LIST_FOREACH (connection, &loop->hot, hot_entry)
		connection_take_input(connection);
	if (loop->queue.defers)
		progressed |= pending_park(loop, now_ns);
	else
		commit_queue_drain(&loop->queue);
	LIST_FOREACH (connection, &loop->hot, hot_entry) {
		connection_give_output(connection);
		if (!connection->progressed)
			continue;
		connection->active_at_ns = now_ns;
		loop->pending.last_reader = connection;
		progressed = true;
	}
	if (progressed)
		metrics_count_requests(loop->latencies, &loop->queue, clock_now_ns() - now_ns);
	sift_hot(loop, now_ns, false);
	return progressed;
}

static void drop_hoarders(struct loop *loop, uint64_t now_ns)
{
	struct connection *hoarder;

	for (uint64_t freed_bytes = 0;
	     (hoarder = memory_find_hoarder(loop, freed_bytes, now_ns)) != NULL;
	     freed_bytes += hoarder->memory_bytes)
		connection_drop(
			hoarder,
			fail(RPKV_BUSY,
		             "it held %zu KiB and %s, while memory was short; raise --max-memory",
		             (size_t)(hoarder->memory_bytes / KIB),
		             hoarder->blocked ? "did not read its replies"
		                              : "did not finish its request"));
}

static void review(struct loop *loop, uint64_t now_ns)
{
	struct connection *connection;

	loop->review_due_ns = NEVER;
	loop->unwatched = 0;
	drop_hoarders(loop, now_ns);
	LIST_FOREACH (connection, &loop->connections, entry) {
		if (connection->parked) {
			loop_review_by(loop, now_ns + REVIEW_NS);
			continue;
		}
		loop->unwatched += !connection->in_epoll_set;
		if (connection_review(connection, now_ns))
			loop_review_by(loop, now_ns + REVIEW_NS);
		if (connection->failed || !connection->in_epoll_set ||
		    connection->recall_due_ns != 0 || connection->keepalive_at_ns == now_ns) {
			connection_woken(connection);
			loop_heat(connection);
		}
	}
}

static void tick(struct loop *loop, uint64_t now_ns, bool progressed)
{
	if (now_ns >= loop->tick_due_ns) {
		const uint64_t delay_ns = engine_tick(loop->server->store);

		loop->tick_due_ns = delay_ns == NEVER ? NEVER : clock_now_ns() + delay_ns;
	}
	if (progressed)
		loop->tick_due_ns = min_u64(loop->tick_due_ns, now_ns + TICK_AFTER_WORK_NS);
}

/* Returns whether this thread is still the loop. */
static bool hand_off_job(struct loop *loop, uint64_t now_ns)
{
	if (!pending_expects_reads(loop, now_ns)) {
		sift_hot(loop, now_ns, true);
		if (LIST_EMPTY(&loop->hot))
			return pending_cover(loop);
	}
	standby_post(&loop->pending.standby);
	return true;
}

static void sleep_if_all_are_cool(struct loop *loop, uint64_t now_ns)
{
	sift_hot(loop, now_ns, true);
	/* This turn may have taken the wake-up that came with a halt. */
	if (LIST_EMPTY(&loop->hot) && !atomic_load(&loop->server->halting))
		take_events(loop, min_u64(min_u64(pending_job_due_ns(loop), loop->review_due_ns),
		                          loop->wake_to_watch_ns));
}

static void look_around(struct loop *loop, uint64_t now_ns)
{
	if (load_relaxed(&loop->was_woken))
		answer_waker(loop);
	if (LIST_EMPTY(&loop->hot) || now_ns >= loop->events_due_ns ||
	    ++loop->turns % QUIET_TURNS == 0) {
		if (take_events(loop, 0))
			loop->events_seen_ns = now_ns;
		loop->events_due_ns =
			now_ns - loop->events_seen_ns < STAYS_HOT_NS ? 0 : now_ns + QUIET_EVENTS_NS;
	}
	if (now_ns >= loop->watch_due_ns)
		watch_over_pool(loop, now_ns);
	if (now_ns >= loop->review_due_ns)
		review(loop, now_ns);
}

/* Spinning beside a job may take the core that the job needs, so it is done only for readers. */
static bool may_spin(struct loop *loop, uint64_t now_ns)
{
	return (loop->pending.job == JOB_NONE || pending_expects_reads(loop, now_ns)) &&
	       spinner_continues(&loop->spinner, now_ns);
}

/* Until the server stops (false), or the other thread has become the loop (true). */
static bool take_turns(struct loop *loop)
{
	while (!load_relaxed(&loop->server->halting)) {
		const uint64_t now_ns = clock_now_ns();

		look_around(loop, now_ns);

		const bool progressed = serve_hot(loop, now_ns);

		if (progressed)
			spinner_progress(&loop->spinner);
		if (!loop->queue.defers) {
			tick(loop, now_ns, progressed);
		} else if (pending_begin_job(loop, now_ns)) {
			if (!hand_off_job(loop, now_ns))
				return true;
			continue;
		}
		if (!progressed && !may_spin(loop, now_ns))
			sleep_if_all_are_cool(loop, now_ns);
	}
	return false;
}

static bool stand_by(void *context)
{
	struct loop *loop = context;

	while (standby_wait(&loop->pending.standby))
		if (!take_turns(loop))
			standby_dismiss(&loop->pending.standby);
	return false;
}

void loop_run(struct loop *loop)
{
	if (take_turns(loop))
		stand_by(loop);
	else if (loop->queue.defers)
		standby_dismiss(&loop->pending.standby);
}
