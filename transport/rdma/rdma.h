/* rdma://: a byte stream over SENDs, and one-sided access, on librpma. */
#ifndef TRANSPORT_RDMA_RDMA_H
#define TRANSPORT_RDMA_RDMA_H

#include "transport/transport.h"

extern const struct transport rdma_transport;

#endif
