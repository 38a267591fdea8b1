/* Getting a loop's attention: for one of its connections, or from another thread. */
#include <sys/eventfd.h>

#include "server/server.h"

void loop_wake(struct loop *loop)
{
	store_relaxed(&loop->was_woken, true);
	eventfd_write(loop->waker_fd, 1);
}

void server_wake_loops(void *server)
{
	const rpkv_server *woken = server;

	for (size_t i = 0; i < woken->loop_count; i++)
		loop_wake(&woken->loops[i]);
}

void server_halt(void *server)
{
	rpkv_server *halted = server;

	atomic_store(&halted->halting, true);
	server_wake_loops(server);
	if (halted->member != NULL)
		member_ring(halted->member);
}

void loop_heat(struct connection *connection)
{
	if (connection->hot || connection->parked)
		return;
	connection->hot = true;
	LIST_INSERT_HEAD(&connection->loop->hot, connection, hot_entry);
	connection->loop->hot_count++;
}

void loop_chill(struct connection *connection)
{
	LIST_REMOVE(connection, hot_entry);
	connection->hot = false;
	connection->loop->hot_count--;
}
