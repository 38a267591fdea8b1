/* What transports on stream sockets share, whatever the address family. Nothing here blocks. */
#ifndef TRANSPORT_SOCKET_H
#define TRANSPORT_SOCKET_H

#include "kv/base/rpkv_base.h"

/* Non-blocking and closed on exec, as accepted sockets are. -1 with errno on failure. */
int socket_open(int family);

/* A descriptor for socket_accept to spend when none is left, or -1. */
int socket_spare(void);

/* RPKV_AGAIN: nobody waits. Out of descriptors, it turns one caller away. */
int socket_accept(int listening_fd, int *spare_fd, int *fd);

/* Each moves as much as it can now, which may be nothing. A closed peer is RPKV_IO. */
int socket_send(int fd, const void *bytes, size_t length, size_t *sent);
int socket_receive(int fd, void *bytes, size_t capacity, size_t *received);

/* Its address, or on this machine its process. It leaves `peer` alone if that has gone. */
void socket_name_peer(int fd, char peer[RPKV_MAX_PEER]);

#endif
