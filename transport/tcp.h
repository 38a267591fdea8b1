/* tcp://: messages only, on any machine. */
#ifndef TRANSPORT_TCP_H
#define TRANSPORT_TCP_H

#include "transport/transport.h"

extern const struct transport tcp_transport;

#endif
