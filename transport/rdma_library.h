/* librpma's rough edges: its lock, its log, finding a device and registering memory. */
#ifndef TRANSPORT_RDMA_LIBRARY_H
#define TRANSPORT_RDMA_LIBRARY_H

#include <librpma.h>
#include <netdb.h>

#include "kv/base/parse.h"

/* Brackets librpma's thread-unsafe calls. Locking also forgets this thread's last reason. */
void library_lock(void);
void library_unlock(void);

/* Takes this thread's reason for a call that returned `result`. Valid until the next such call. */
const char *library_reason(int result);

/* The errno behind that reason, or 0. */
int library_errno(void);

/* A protection domain on the device that serves an address. */
struct device {
	struct rpma_peer *peer;
	char host[NI_MAXHOST]; /* numeric, so that librpma resolves no name under the lock */
};

int device_open(const struct address *address, uint32_t turn, enum rpma_util_ibv_context_type side,
                struct device *device);
void peer_close(struct rpma_peer **peer);

/* RPKV_UNSUPPORTED, with the remedy. */
int fail_no_device(const char *host);

/* The caller frees it with rpma_conn_cfg_delete. */
int connection_config(uint32_t send_depth, uint32_t receive_depth, struct rpma_conn_cfg **config);

/* RPKV_BUSY: no locked memory is left. RPKV_UNSUPPORTED: never for this memory. */
int memory_register(struct rpma_peer *peer, void *base, size_t length, int usage,
                    struct rpma_mr_local **registration);
void memory_deregister(struct rpma_mr_local **registration);

/* Registered pages of our own. Zeroed, it holds none. */
struct pinned {
	uint8_t *bytes;
	size_t length;
	struct rpma_mr_local *registration;
};

int pinned_open(struct rpma_peer *peer, size_t length, int usage, struct pinned *pinned);
void pinned_close(struct pinned *pinned);

#endif
