/* The stores that rpkv is measured against, and the machine's floors. Only for `make bench`. */
#ifndef TOOLS_BENCH_PEERS_PEERS_H
#define TOOLS_BENCH_PEERS_PEERS_H

#include "tools/kvbench/driver.h"

extern const struct driver driver_redis;
extern const struct driver driver_etcd;
extern const struct driver driver_lmdb;
extern const struct driver driver_rocksdb;
extern const struct driver driver_bare_flush;
extern const struct driver driver_bare_sync;
extern const struct driver driver_bare_socket;

#endif
