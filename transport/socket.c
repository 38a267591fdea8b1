#include "transport/socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"
#include "transport/resolve.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define STARVED_PAUSE_NS NS_PER_MS

int socket_open(int family)
{
	return DESCRIPTOR_FROM(socket(family, SOCK_STREAM | SOCKET_FLAGS, 0));
}

int socket_spare(void)
{
	return DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC));
}

static int again(const char *text)
{
	error_set_static(text);
	return RPKV_AGAIN;
}

/* A caller left waiting would keep the listener readable, and the server's loop spinning. */
static int turn_away(int listening_fd, int *spare_fd)
{
	descriptor_close(*spare_fd);

	const int fd = DESCRIPTOR_FROM(accept4(listening_fd, NULL, NULL, SOCKET_FLAGS));
	const bool nobody = fd < 0 && errno == EAGAIN;

	descriptor_close(fd);
	*spare_fd = socket_spare();
	if (nobody)
		return again("no connection is waiting");
	/* Another thread took the freed descriptor, and only a pause keeps the loop off the CPU. */
	if (fd < 0)
		wait_until(clock_now_ns() + STARVED_PAUSE_NS);
	return fail(RPKV_IO, "turned a client away because no file descriptor is left; raise the "
	                     "limit (ulimit -n)");
}

int socket_accept(int listening_fd, int *spare_fd, int *fd)
{
	if (*spare_fd < 0)
		*spare_fd = socket_spare();
	*fd = DESCRIPTOR_FROM(accept4(listening_fd, NULL, NULL, SOCKET_FLAGS));
	if (*fd >= 0)
		return RPKV_OK;
	if (errno == EAGAIN || errno == EINTR)
		return again("no connection is waiting");
	if (errno == EMFILE || errno == ENFILE)
		return turn_away(listening_fd, spare_fd);
	return fail_errno("cannot accept a connection");
}

static int check_errno(void)
{
	if (errno == EAGAIN || errno == EINTR)
		return RPKV_OK;
	error_set_errno("the connection failed");
	return RPKV_IO;
}

int socket_send(int fd, const void *bytes, size_t length, size_t *sent)
{
	const ssize_t count = length == 0 ? 0 : send(fd, bytes, length, MSG_NOSIGNAL);

	*sent = count > 0 ? (size_t)count : 0;
	return count < 0 ? check_errno() : RPKV_OK;
}

int socket_receive(int fd, void *bytes, size_t capacity, size_t *received)
{
	*received = 0;
	if (capacity == 0)
		return RPKV_OK;

	const ssize_t count = recv(fd, bytes, capacity, 0);

	if (count < 0)
		return check_errno();
	if (count == 0)
		return fail(RPKV_IO, "the peer closed the connection");
	*received = (size_t)count;
	return RPKV_OK;
}

void socket_name_peer(int fd, char peer[RPKV_MAX_PEER])
{
	struct ip_address ip = {.length = sizeof(ip.v6)};
	struct ucred caller = {0};

	if (getpeername(fd, &ip.any, &ip.length) == 0 && ip.any.sa_family != AF_UNIX)
		ip_format(&ip.any, peer);
	else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof(caller)}) ==
	         0)
		snprintf(peer, RPKV_MAX_PEER, "pid:%d,uid:%u", (int)caller.pid,
		         (unsigned)caller.uid);
}
