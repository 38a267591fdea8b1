#include "tools/bench/peers/peers.h"

#include "kv/base/bytes.h"

const struct driver *peer_driver_for(const char *address)
{
	static const struct {
		const char *prefix;
		const struct driver *driver;
	} peers[] = {
		{"redis://", &driver_redis},       {"lmdb:", &driver_lmdb},
		{"rocksdb:", &driver_rocksdb},     {"bare-flush:", &driver_bare_flush},
		{"bare-sync:", &driver_bare_sync}, {"bare-socket:", &driver_bare_socket},
		{"redis-wait://", &driver_redis},  {"etcd:", &driver_etcd},
	};

	for (size_t i = 0; i < COUNT_OF(peers); i++)
		if (strncmp(address, peers[i].prefix, strlen(peers[i].prefix)) == 0)
			return peers[i].driver;
	return NULL;
}
