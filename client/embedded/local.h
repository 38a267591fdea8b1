/* The embedded backend: a session on a store in this process, which its handles share. */
#ifndef CLIENT_EMBEDDED_LOCAL_H
#define CLIENT_EMBEDDED_LOCAL_H

#include "client/handle.h"

int local_open(rpkv *db, const char *path, const struct store_options *rescue);

#endif
