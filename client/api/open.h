/* Making pools, and opening and closing handles. */
#ifndef CLIENT_API_OPEN_H
#define CLIENT_API_OPEN_H

#include "client/handle.h"

/* rpkv_open; with `rescue`, on a private view of a pool that may be damaged. */
int handle_open(const char *address, const rpkv_options *options,
                const struct store_options *rescue, rpkv **db);

#endif
