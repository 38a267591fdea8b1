/* Finding, opening and describing the store that a user named. */
#ifndef TOOLS_COMMON_STORE_H
#define TOOLS_COMMON_STORE_H

#include "rpkv.h"

/* `given` unless it is NULL; else $RPKV_STORE; else rpkv.pool. */
const char *store_address(const char *given);

/* True for a pool's path at which there is nothing. */
bool store_is_missing(const char *address);

/* rpkv_open that makes a missing file pool, and says so on standard error. */
int store_open_or_create(const char *address, const rpkv_options *options, rpkv **db);

#endif
