#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "transport/failure.h"
#include "transport/handshake.h"
#include "transport/resolve.h"

/* An idle peer whose machine has vanished is noticed within a minute. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3

struct tcp_listener {
	struct listener base;
	struct gate *gate;
	int spare_fd;
};

struct tcp_link {
	struct link base;
	struct gate *gate; /* NULL in a client */
	bool is_secured;   /* its TLS handshake, if it has one, has ended */
	bool established;
	bool plain; /* no greeting, and it still sends after the end of its input */
	struct handshake handshake;
	struct failure failure;
};

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static bool tcp_arm(struct link *link, bool blocked)
{
	const struct tcp_link *tcp = (struct tcp_link *)link;
	const struct tls *tls = tcp->handshake.tls;
	const bool connecting =
		tcp->is_secured
			? tcp->gate == NULL && tcp->handshake.greeting_moved < GREETING_BYTES
			: tls_has_unsent(tls);

	link->watch[0].events =
		connecting || (blocked && tcp->established) ? POLLIN | POLLOUT : POLLIN;
	return tcp->failure.status != RPKV_OK || (tls != NULL && tls_has_received(tls));
}

/* Takes over `fd`, also when it fails. */
static int new_link(int fd, struct gate *gate, struct link **link)
{
	struct tcp_link *tcp = calloc(1, sizeof(*tcp));

	if (tcp == NULL) {
		descriptor_close(fd);
		return fail_memory();
	}
	/* A link works without these, so a kernel that lacks one is no reason to refuse it. */
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	tcp->base = (struct link){
		.transport = &tcp_transport, .watch = {{.fd = fd}, {.fd = -1}}, .epoll_fd = -1};
	tcp->gate = gate;
	tcp->is_secured = true;
	tcp_arm(&tcp->base, false);
	*link = &tcp->base;
	return RPKV_OK;
}

/* `status` is that of opening its TLS. On failure the link is gone. */
static int begin_securing(struct link **link, int status)
{
	struct tcp_link *tcp = (struct tcp_link *)*link;

	tcp->is_secured = false;
	if (status == RPKV_OK)
		return RPKV_OK;
	tls_free(tcp->handshake.tls);
	descriptor_close(tcp->base.watch[0].fd);
	free(tcp);
	*link = NULL;
	return status;
}

static int fail_to_listen(const struct address *address)
{
	const int cause = errno;
	char text[ADDRESS_TEXT_BYTES];

	format_address(address, text);
	errno = cause;
	if (cause == EADDRINUSE)
		return fail(RPKV_BUSY,
		            "%s is in use; stop what listens there, or choose another port", text);
	/* The address may come up later, so this gets a status that a service retries. */
	if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT)
		return fail(RPKV_IO,
		            "cannot listen on %s: this machine has no such address; "
		            "choose one that `ip address` shows",
		            text);
	if (cause == EACCES)
		return fail(RPKV_DENIED, "no permission to listen on %s; choose a port above 1023",
		            text);
	return fail_errno("cannot listen on %s", text);
}

/* Leaves the real port in `ip`. */
static int listen_on(const struct address *address, struct ip_address *ip, int *fd)
{
	*fd = socket_open(ip->any.sa_family);
	if (*fd < 0)
		return fail_to_listen(address);
	if (set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1) == 0 &&
	    bind(*fd, &ip->any, ip->length) == 0 && listen(*fd, SOMAXCONN) == 0 &&
	    getsockname(*fd, &ip->any, &ip->length) == 0)
		return RPKV_OK;

	const int status = fail_to_listen(address);

	descriptor_close(*fd);
	return status;
}

static int tcp_listen(const struct address *address, struct gate *gate, struct listener **listener)
{
	struct ip_address ip;
	uint32_t turn = 0;
	int status = RPKV_OK;
	int fd = -1;

	/* A name may lead with an address that this machine lacks, such as ::1 without IPv6. */
	do {
		status = resolve_ip(address, turn++, &ip);
		if (status != RPKV_OK)
			return status;
		status = listen_on(address, &ip, &fd);
	} while (status == RPKV_INVALID && turn < ip.choices);
	if (status != RPKV_OK)
		return status;

	struct tcp_listener *tcp = calloc(1, sizeof(*tcp));

	if (tcp == NULL) {
		descriptor_close(fd);
		return fail_memory();
	}
	tcp->base = (struct listener){.transport = &tcp_transport,
	                              .address = *address,
	                              .fd = fd,
	                              .loopback = ip_is_loopback(&ip)};
	tcp->base.address.port = ip_port(&ip);
	tcp->gate = gate;
	tcp->spare_fd = socket_spare();
	*listener = &tcp->base;
	return RPKV_OK;
}

static int tcp_accept(struct listener *listener, struct link **link)
{
	struct tcp_listener *tcp = (struct tcp_listener *)listener;
	int fd = -1;
	int status = socket_accept(listener->fd, &tcp->spare_fd, &fd);

	if (status == RPKV_OK)
		status = new_link(fd, tcp->gate, link);
	if (status != RPKV_OK)
		return status;

	struct tcp_link *accepted = (struct tcp_link *)*link;

	socket_name_peer(fd, accepted->base.peer);
	accepted->plain = scheme_is_redis(listener->address.scheme);
	if (scheme_has_tls(listener->address.scheme))
		return begin_securing(link,
		                      tls_open_as_server(fd, tcp->gate, &accepted->handshake.tls));
	accepted->established = accepted->plain;
	return RPKV_OK;
}

static void tcp_stop(struct listener *listener)
{
	struct tcp_listener *tcp = (struct tcp_listener *)listener;

	descriptor_close(tcp->spare_fd);
	descriptor_close(listener->fd);
	free(tcp);
}

/* With no listener on a local port, the kernel may pick that very port as the source. */
static bool reached_itself(int fd, const struct ip_address *target)
{
	struct ip_address source = {.length = sizeof(source.v6)};

	return getsockname(fd, &source.any, &source.length) == 0 &&
	       source.length == target->length &&
	       memcmp(&source.v6, &target->v6, source.length) == 0;
}

static int start_connecting(int fd, const struct ip_address *ip)
{
	if (connect(fd, &ip->any, ip->length) != 0 && errno != EINPROGRESS)
		return -1;
	errno = ECONNREFUSED;
	return reached_itself(fd, ip) ? -1 : 0;
}

static int tcp_connect(const struct address *address, const struct secret *secret, uint32_t attempt,
                       struct link **link)
{
	struct ip_address ip;

	if (scheme_is_redis(address->scheme))
		return fail(RPKV_INVALID,
		            "redis:// is for Redis's clients; give the server a tcp:// "
		            "listener too, and use that");
	if (scheme_has_tls(address->scheme) && secret->certificates == NULL)
		return fail(RPKV_INVALID,
		            "this side is not set up for TLS; give it only tls:// addresses, "
		            "or for a member --tls-cert");

	int status = resolve_ip(address, attempt, &ip);

	if (status != RPKV_OK)
		return status;

	const int fd = socket_open(ip.any.sa_family);

	if (fd < 0)
		return fail_errno("cannot open a socket");
	if (start_connecting(fd, &ip) != 0) {
		status = fail_errno("the connection failed");
		descriptor_close(fd);
		return fail(status, "%s; check that a server listens there", rpkv_errmsg());
	}
	status = new_link(fd, NULL, link);
	if (status != RPKV_OK)
		return status;

	struct handshake *handshake = &((struct tcp_link *)*link)->handshake;

	greeting_make(secret, handshake->greeting);
	return scheme_has_tls(address->scheme)
	               ? begin_securing(link, tls_open_as_client(fd, secret->certificates,
	                                                         address->host, &handshake->tls))
	               : RPKV_OK;
}

static int tcp_establish(struct link *link)
{
	struct tcp_link *tcp = (struct tcp_link *)link;
	const int fd = link->watch[0].fd;

	if (tcp->established || tcp->failure.status != RPKV_OK)
		return failure_report(&tcp->failure);

	int status = tcp->is_secured ? RPKV_OK : tls_handshake(tcp->handshake.tls);

	tcp->is_secured = status == RPKV_OK;
	if (tcp->is_secured && !tcp->plain)
		status = tcp->gate == NULL ? handshake_as_client(&tcp->handshake, fd)
		                           : handshake_as_server(&tcp->handshake, fd, tcp->gate,
		                                                 &link->admission);
	tcp->established = status == RPKV_OK;
	if (status == RPKV_OK || status == RPKV_AGAIN)
		return status;
	return failure_keep(&tcp->failure, status);
}

static int tcp_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct tcp_link *tcp = (struct tcp_link *)link;

	*sent = 0;
	if (tcp->failure.status != RPKV_OK)
		return failure_report(&tcp->failure);

	const int status = wire_send(tcp->handshake.tls, link->watch[0].fd, bytes, length, sent);

	return status == RPKV_OK ? RPKV_OK : failure_keep(&tcp->failure, status);
}

static int tcp_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct tcp_link *tcp = (struct tcp_link *)link;

	*received = 0;
	if (!tcp->established)
		return failure_report(&tcp->failure);

	/* Even after a failed send: the peer's last words may still wait in the socket. */
	const int status =
		wire_receive(tcp->handshake.tls, link->watch[0].fd, bytes, capacity, received);

	if (status != RPKV_OK)
		return tcp->plain ? status : failure_keep(&tcp->failure, status);
	return *received > 0 ? RPKV_OK : failure_report(&tcp->failure);
}

/* A socket is ready for as long as it has news, so there is no wake-up to take. */
static void tcp_woken(struct link *link)
{
	(void)link;
}

static void tcp_forget(struct link *link)
{
	tls_free(((struct tcp_link *)link)->handshake.tls);
}

static void say_goodbye(struct link *link)
{
	const struct tcp_link *tcp = (struct tcp_link *)link;

	if (tcp->established && tcp->handshake.tls != NULL)
		tls_say_goodbye(tcp->handshake.tls);
}

static void tcp_end_output(struct link *link)
{
	say_goodbye(link);
	shutdown(link->watch[0].fd, SHUT_WR);
}

static void tcp_close(struct link *link)
{
	say_goodbye(link);
	tcp_forget(link);
	descriptor_close(link->watch[0].fd);
	free(link);
}

const struct transport tcp_transport = {
	.listen = tcp_listen,
	.accept = tcp_accept,
	.stop = tcp_stop,
	.connect = tcp_connect,
	.establish = tcp_establish,
	.send = tcp_send,
	.receive = tcp_receive,
	.arm = tcp_arm,
	.woken = tcp_woken,
	.end_output = tcp_end_output,
	.close = tcp_close,
	.forget = tcp_forget,
};
