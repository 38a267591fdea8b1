/* The limit on locked memory, which all that a NIC may reach counts against. */
#ifndef KV_MACHINE_LOCKED_H
#define KV_MACHINE_LOCKED_H

#include <stdbool.h>
#include <stdint.h>

#define LOCKED_MEMORY_REMEDY                                                                       \
	"raise the limit (ulimit -l, or LimitMEMLOCK under systemd) or grant CAP_IPC_LOCK"

/* This process's limit in bytes; UINT64_MAX if there is none. */
uint64_t locked_limit(void);

/* Whether the process has CAP_IPC_LOCK where it counts, so that `limit` does not bind it. */
bool locked_may_exceed(uint64_t limit);

#endif
