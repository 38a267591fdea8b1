/*
 * The part of this process's locked memory that one-sided access may pin: half of the limit. The
 * rest is kept for connections, since a client can do without a lease but not without those.
 */
#ifndef TRANSPORT_ALLOWANCE_H
#define TRANSPORT_ALLOWANCE_H

#include <stddef.h>

#include "kv/machine/locked.h"
#include "transport/transport.h"

/* Any thread. RPKV_BUSY, with the remedy, if too little is left. */
int allowance_take(size_t bytes);
void allowance_return(size_t bytes);

/* On fsdax a NIC pins nothing, but maps each page when it first needs it. */
bool region_is_paged_on_demand(const struct region *region);

#endif
