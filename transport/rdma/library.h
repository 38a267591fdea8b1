/* librpma's rough edges: its lock, its log and registering memory. */
#ifndef TRANSPORT_RDMA_LIBRARY_H
#define TRANSPORT_RDMA_LIBRARY_H

#include <librpma.h>

#include "kv/base/parse.h"

/* Before a call of librpma's: forgets this thread's last reason. */
void library_begin(void);

/*
 * The same, and it brackets the short calls that librpma lists as unsafe among threads. Those that
 * can take long go without: registering and deregistering are an allocation and one call of
 * libibverbs, and a new request touches only its own objects and calls that librdmacm locks.
 */
void library_lock(void);
void library_unlock(void);

/* Takes this thread's reason for a call that returned `result`. Valid until the next such call. */
const char *library_reason(int result);

/* The errno behind that reason, or 0. */
int library_errno(void);

/* Whether that reason names this function of the libraries below. */
bool library_blames(const char *function);

void peer_close(struct rpma_peer **peer);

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
