/* shm://: rings and mappings that are handed over a Unix socket. */
#ifndef TRANSPORT_SHM_SHM_H
#define TRANSPORT_SHM_SHM_H

#include "transport/transport.h"

extern const struct transport shm_transport;

#endif
