/* tcp:// and tls://; and redis:// and rediss://, which have no greeting, and only listen. */
#ifndef TRANSPORT_TCP_TCP_H
#define TRANSPORT_TCP_TCP_H

#include "transport/transport.h"

extern const struct transport tcp_transport;

#endif
