/* One-sided access as by RDMA: it happens late and in pieces, and revoking it is a fence. */
#ifndef TESTS_STACK_NIC_H
#define TESTS_STACK_NIC_H

#include "tests/stack/network.h"

extern const struct one_sided nic_one_sided;

/* False if the packet names a region that is gone, which breaks the link. */
bool nic_execute(struct end *end, const struct packet *packet);

#endif
