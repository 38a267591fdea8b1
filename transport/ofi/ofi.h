/* ofi://: a channel on libfabric's connected endpoints. */
#ifndef TRANSPORT_OFI_OFI_H
#define TRANSPORT_OFI_OFI_H

#include "transport/transport.h"

/* Loads libfabric, the first time. RPKV_UNSUPPORTED where this build or machine lacks it. */
int ofi_find(const struct transport **transport);

#endif
