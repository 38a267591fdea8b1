/* What transports on stream sockets share, whatever the address family. Nothing here blocks. */
#ifndef TRANSPORT_SOCKET_H
#define TRANSPORT_SOCKET_H

#include "transport/auth/verdict.h"

/* Non-blocking and closed on exec, as accepted sockets are. -1 with errno on failure. */
int socket_open(int family);

/* A descriptor for socket_accept to spend when none is left, or -1. */
int socket_spare(void);

/* RPKV_AGAIN: nobody waits. Out of descriptors, it turns one caller away. */
int socket_accept(int listening_fd, int *spare_fd, int *fd);

/* Each moves as much as it can now, which may be nothing. A closed peer is RPKV_IO. */
int socket_send(int fd, const void *bytes, size_t length, size_t *sent);
int socket_receive(int fd, void *bytes, size_t capacity, size_t *received);

/* The exchange of a greeting and a verdict. It reads nothing beyond them. */
struct handshake {
	uint8_t greeting[GREETING_BYTES];
	struct verdict verdict;
	size_t greeting_moved;
	size_t verdict_moved;
};

/* Each gives RPKV_AGAIN until it has its outcome. The client fills in `greeting` first. */
int handshake_as_client(struct handshake *handshake, int fd);
int handshake_as_server(struct handshake *handshake, int fd, struct gate *gate);

#endif
