/* TLS on a connected socket. Nothing here blocks. */
#ifndef TRANSPORT_TLS_H
#define TRANSPORT_TLS_H

#include "transport/auth/auth.h"

struct tls;

int tls_open_as_server(int fd, struct gate *gate, struct tls **tls);

/* The server's certificate must name `host`. */
int tls_open_as_client(int fd, struct ssl_ctx_st *certificates, const char *host, struct tls **tls);

/* RPKV_AGAIN until it has its outcome. RPKV_DENIED for a certificate that either side refuses. */
int tls_handshake(struct tls *tls);

/*
 * Like socket_send and socket_receive. After a send that took only some, the next must begin with
 * the rest.
 */
int tls_send(struct tls *tls, const void *bytes, size_t length, size_t *sent);
int tls_receive(struct tls *tls, void *bytes, size_t capacity, size_t *received);

bool tls_has_unsent(const struct tls *tls);

/* Whether tls_receive may have bytes although the socket has none. */
bool tls_has_received(const struct tls *tls);

/* Tells the peer that the end is meant, if the socket takes that now. */
void tls_say_goodbye(struct tls *tls);

/* Leaves the socket alone. Takes NULL. */
void tls_free(struct tls *tls);

#endif
