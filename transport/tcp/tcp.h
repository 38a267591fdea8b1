/* tcp://: messages only, on any machine. */
#ifndef TRANSPORT_TCP_TCP_H
#define TRANSPORT_TCP_TCP_H

#include "transport/transport.h"

extern const struct transport tcp_transport;

/* Listens only, and has no greeting: whoever reads the bytes must do the admitting. */
extern const struct transport plain_tcp_transport;

#endif
