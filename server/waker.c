/* Getting a loop's attention: for one of its connections, or from another thread. */
#include <sys/eventfd.h>

#include "server/server.h"

void loop_wake(struct loop *loop)
{
	store_relaxed(&loop->was_woken, true);
	eventfd_write(loop->waker_fd, 1);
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
