#include "transport/socket.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"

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

static int receive_more(int fd, void *whole, size_t length, size_t *moved)
{
	size_t count = 0;
	const int status = socket_receive(fd, (uint8_t *)whole + *moved, length - *moved, &count);

	*moved += count;
	return status;
}

int handshake_as_client(struct handshake *handshake, int fd)
{
	struct verdict *verdict = &handshake->verdict;
	size_t sent = 0;

	/* While the socket connects, sending takes nothing; then it reports how that went. */
	if (socket_send(fd, handshake->greeting + handshake->greeting_moved,
	                GREETING_BYTES - handshake->greeting_moved, &sent) != RPKV_OK)
		return fail(RPKV_IO, "%s; check that a server listens there", rpkv_errmsg());
	handshake->greeting_moved += sent;
	if (handshake->greeting_moved < GREETING_BYTES)
		return again("the host has not answered; check the address and any firewall");

	if (receive_more(fd, verdict, sizeof(*verdict), &handshake->verdict_moved) != RPKV_OK)
		return fail(RPKV_IO,
		            "no answer to the greeting: %s; the server is stopping or "
		            "overloaded, or it is no rpkv server",
		            rpkv_errmsg());
	if (handshake->verdict_moved < sizeof(*verdict) &&
	    verdict_may_begin(verdict, handshake->verdict_moved))
		return again("no answer to the greeting; "
		             "the server is stalled, or it is no rpkv server");
	return verdict_check(verdict);
}

int handshake_as_server(struct handshake *handshake, int fd, struct gate *gate)
{
	int status =
		receive_more(fd, handshake->greeting, GREETING_BYTES, &handshake->greeting_moved);

	if (status != RPKV_OK)
		return status;
	if (handshake->greeting_moved < GREETING_BYTES &&
	    greeting_may_begin(handshake->greeting, handshake->greeting_moved))
		return again("the client has not sent its greeting");
	status = gate_judge(gate, handshake->greeting, &handshake->verdict);

	/* These are the socket's first bytes, so they fit unless the peer has gone. */
	const ssize_t count =
		send(fd, &handshake->verdict, sizeof(handshake->verdict), MSG_NOSIGNAL);

	if (status == RPKV_OK && count != (ssize_t)sizeof(handshake->verdict))
		return fail(RPKV_IO, "the client left before it was admitted");
	return status;
}
