/*
 * One thread's commit loop. Each turn executes what every ready connection has sent, commits all
 * their writes as one group, and then sends the replies.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/engine/engine.h"
#include "server/server.h"

#define EVENTS_AT_ONCE 256
#define ACCEPTS_AT_ONCE 64
#define MOST_STRANGERS 256
#define STAYS_HOT_NS (200 * NS_PER_US)
/* While only hot connections are busy, the epoll set waits this many turns, or this long. */
#define QUIET_TURNS 128
#define QUIET_EVENTS_NS (200 * NS_PER_US)
#define TICK_AFTER_WORK_NS (2 * NS_PER_MS)
#define REVIEW_NS (500 * NS_PER_MS)
#define REVIEW_UNWATCHED_NS NS_PER_MS

static int watch(const struct loop *loop, int fd, enum watched *cookie)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = cookie};

	if (fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
		return fail_errno("cannot set up the server's event loop");
	return RPKV_OK;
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
	round_open(&loop->round, server->store);

	int status = watch(loop, loop->waker_fd, &loop->watched);

	for (size_t i = 0; loop == server->loops && i < server->entrance_count && status == RPKV_OK;
	     i++)
		status = watch(loop, server->entrances[i].listener->fd,
		               &server->entrances[i].watched);
	return status;
}

static void heat(struct loop *loop, struct connection *connection)
{
	if (connection->hot)
		return;
	connection->hot = true;
	connection->next_hot = loop->hot;
	loop->hot = connection;
	loop->hot_count++;
}

/* The list is roughly newest first, and who has waited longest is least likely a client. */
static void drop_oldest_strangers(struct loop *loop)
{
	size_t seen = 0;

	for (struct connection *connection = loop->connections; connection != NULL;
	     connection = connection->next) {
		if (!connection->admitted && ++seen > MOST_STRANGERS) {
			connection_drop(connection,
			                fail(RPKV_BUSY, "over %d callers wait to be admitted",
			                     MOST_STRANGERS));
			heat(loop, connection);
		}
	}
}

static void adopt_arrivals(struct loop *loop)
{
	lock_acquire(&loop->arrivals_lock);
	while (loop->arrivals != NULL) {
		struct connection *connection = loop->arrivals;

		loop->arrivals = connection->next;
		connection->next = loop->connections;
		connection->link_to_it = &loop->connections;
		if (connection->next != NULL)
			connection->next->link_to_it = &connection->next;
		loop->connections = connection;
		loop->strangers++;
		heat(loop, connection);
	}
	lock_release(&loop->arrivals_lock);
	if (loop->strangers > MOST_STRANGERS)
		drop_oldest_strangers(loop);
}

static void remove_connection(struct connection *connection)
{
	*connection->link_to_it = connection->next;
	if (connection->next != NULL)
		connection->next->link_to_it = connection->link_to_it;
	connection_close(connection);
}

void loop_close(struct loop *loop)
{
	adopt_arrivals(loop);
	for (struct connection *next = loop->connections; next != NULL;) {
		struct connection *connection = next;

		next = connection->next;
		connection_close(connection);
	}
	round_close(&loop->round);
	descriptor_close(loop->epoll_fd);
	descriptor_close(loop->waker_fd);
}

static int admit(rpkv_server *server, struct entrance *entrance, struct link *link)
{
	struct loop *home = &server->loops[server->next_loop++ % server->loop_count];
	struct connection *connection = NULL;
	const int status = connection_open(home, entrance, link, &connection);

	if (status != RPKV_OK)
		return status;
	lock_acquire(&home->arrivals_lock);
	connection->next = home->arrivals;
	home->arrivals = connection;
	lock_release(&home->arrivals_lock);
	if (home != server->loops)
		loop_wake(home);
	return RPKV_OK;
}

static void accept_clients(struct loop *loop, struct entrance *entrance)
{
	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		struct link *link = NULL;

		standard_descriptors_guard();

		int status = entrance->listener->transport->accept(entrance->listener, &link);

		standard_descriptors_unguard();
		if (status == RPKV_AGAIN)
			break;
		if (status == RPKV_OK)
			status = admit(loop->server, entrance, link);
		if (status != RPKV_OK)
			server_log_refusal(loop->server, entrance, "refused", status);
	}
	adopt_arrivals(loop);
}

static void answer_waker(struct loop *loop)
{
	eventfd_t count;

	eventfd_read(loop->waker_fd, &count);
	adopt_arrivals(loop);
	for (struct connection *connection = loop->connections; connection != NULL;
	     connection = connection->next)
		if (atomic_exchange(&connection->summoned, false) ||
		    session_awaits_host(&connection->session))
			heat(loop, connection);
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
		} else if (*watched == WATCHED_ENTRANCE) {
			accept_clients(loop, events[i].data.ptr);
		} else {
			struct connection *connection = events[i].data.ptr;

			connection_woken(connection);
			heat(loop, connection);
		}
	}
	return loop->hot_count > hot_before;
}

/* Polling a socket costs a system call, which beats epoll only for a lone one. */
static bool stays_hot(const struct loop *loop, const struct connection *connection, uint64_t now_ns)
{
	return loop->spinner.mode != RPKV_WAIT_SLEEP &&
	       now_ns - connection->active_at_ns < STAYS_HOT_NS && connection->in_epoll_set &&
	       (connection->entrance->listener->transport->polls_memory || loop->hot_alone);
}

/* Takes failed connections, and those that cool, off the hot list. */
static void sift_hot(struct loop *loop, uint64_t now_ns, bool before_sleep)
{
	loop->hot_alone = loop->hot_count == 1;
	for (struct connection **link = &loop->hot; *link != NULL;) {
		struct connection *connection = *link;

		if (!connection->failed &&
		    ((!before_sleep && stays_hot(loop, connection, now_ns)) ||
		     !connection_cool(connection))) {
			link = &connection->next_hot;
			continue;
		}
		*link = connection->next_hot;
		connection->hot = false;
		loop->hot_count--;
		loop->review_due_ns = min_u64(
			loop->review_due_ns,
			now_ns + (connection->in_epoll_set ? REVIEW_NS : REVIEW_UNWATCHED_NS));
		if (connection->failed)
			remove_connection(connection);
	}
}

static bool serve_hot(struct loop *loop, uint64_t now_ns)
{
	bool progressed = false;

	for (struct connection *connection = loop->hot; connection != NULL;
	     connection = connection->next_hot)
		connection_take_input(connection);
	round_finish(&loop->round);
	for (struct connection *connection = loop->hot; connection != NULL;
	     connection = connection->next_hot) {
		connection_give_output(connection);
		if (connection->progressed)
			connection->active_at_ns = now_ns;
		progressed |= connection->progressed;
	}
	if (progressed)
		metrics_count_requests(loop->latencies, &loop->round, clock_now_ns() - now_ns);
	sift_hot(loop, now_ns, false);
	return progressed;
}

static void review(struct loop *loop, uint64_t now_ns)
{
	loop->review_due_ns = NEVER;
	for (struct connection *connection = loop->connections; connection != NULL;
	     connection = connection->next) {
		if (connection_review(connection, now_ns))
			loop->review_due_ns = now_ns + REVIEW_NS;
		if (connection->failed || !connection->in_epoll_set ||
		    connection->recall_due_ns != 0 || connection->probed_at_ns == now_ns) {
			connection_woken(connection);
			heat(loop, connection);
		}
	}
}

static void tick(struct loop *loop)
{
	const uint64_t delay_ns = engine_tick(loop->server->store);

	loop->tick_due_ns = delay_ns == NEVER ? NEVER : clock_now_ns() + delay_ns;
}

void loop_run(struct loop *loop)
{
	while (!load_relaxed(&loop->server->stopping)) {
		const uint64_t now_ns = clock_now_ns();

		if (loop->hot == NULL || now_ns >= loop->events_due_ns ||
		    ++loop->turns % QUIET_TURNS == 0) {
			if (take_events(loop, 0))
				loop->events_seen_ns = now_ns;
			loop->events_due_ns = now_ns - loop->events_seen_ns < STAYS_HOT_NS
			                              ? 0
			                              : now_ns + QUIET_EVENTS_NS;
		}
		if (now_ns >= loop->watch_due_ns)
			watch_over_pool(loop, now_ns);
		if (now_ns >= loop->review_due_ns)
			review(loop, now_ns);

		const bool progressed = serve_hot(loop, now_ns);

		if (now_ns >= loop->tick_due_ns)
			tick(loop);
		if (progressed) {
			loop->tick_due_ns = min_u64(loop->tick_due_ns, now_ns + TICK_AFTER_WORK_NS);
			spinner_progress(&loop->spinner);
		} else if (!spinner_continues(&loop->spinner, now_ns)) {
			sift_hot(loop, now_ns, true);
			if (loop->hot == NULL)
				take_events(loop,
				            min_u64(min_u64(loop->tick_due_ns, loop->review_due_ns),
				                    loop->wake_to_watch_ns));
		}
	}
}
