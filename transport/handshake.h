/* The exchange of a greeting and a verdict on a socket. It reads nothing beyond them. */
#ifndef TRANSPORT_HANDSHAKE_H
#define TRANSPORT_HANDSHAKE_H

#include "transport/auth/verdict.h"
#include "transport/socket.h"
#include "transport/tls.h"

struct handshake {
	struct tls *tls; /* that it goes through, or NULL */
	uint8_t greeting[GREETING_BYTES];
	struct verdict verdict;
	size_t greeting_moved;
	size_t verdict_moved;
};

/* Each gives RPKV_AGAIN until it has its outcome. The client fills in `greeting` first. */
int handshake_as_client(struct handshake *handshake, int fd);
int handshake_as_server(struct handshake *handshake, int fd, struct gate *gate,
                        struct admission *admission);

static inline int wire_send(struct tls *tls, int fd, const void *bytes, size_t length, size_t *sent)
{
	return tls != NULL ? tls_send(tls, bytes, length, sent)
	                   : socket_send(fd, bytes, length, sent);
}

static inline int wire_receive(struct tls *tls, int fd, void *bytes, size_t capacity,
                               size_t *received)
{
	return tls != NULL ? tls_receive(tls, bytes, capacity, received)
	                   : socket_receive(fd, bytes, capacity, received);
}

#endif
