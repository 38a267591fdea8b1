/* Waking a loop from another thread. */
#include <sys/eventfd.h>

#include "server/server.h"

void loop_wake(const struct loop *loop)
{
	eventfd_write(loop->waker_fd, 1);
}
