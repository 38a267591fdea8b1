/* The server's machine: the real server, run as an actor on a simulated device. */
#ifndef TESTS_STACK_HOST_H
#define TESTS_STACK_HOST_H

#include "server/server.h"
#include "tests/sim/device.h"
#include "tests/stack/actor.h"

#define SERVER_ADDRESS "tcp://127.0.0.1:1" /* only ever given to the simulated transport */
#define POOL_FD (1 << 30)                  /* no real descriptor */

struct host {
	struct actor actor;
	struct device device;
	rpkv_server *server; /* NULL until it has recovered */
	bool disk;
	bool offers_apm;
	bool woken;
	uint32_t recall_odds;
	uint64_t commit_due_ns;
	uint64_t job_due_ns; /* when the worker does its next job */
	bool persisting;     /* it has paused at a persistence point */
};

extern struct host host;

void host_format(bool disk, bool offers_apm);

/* The server starts after a pause. */
void host_boot(void);

/* Asks it to stop, as a signal would. */
void host_stop(void);

void host_crash(enum crash crash);

/* Whether some writer has unstamped appends in more than one lease. */
bool host_is_between_leases(void);

/* Judges what a loss of power now would leave. */
void host_audit(void);

#endif
