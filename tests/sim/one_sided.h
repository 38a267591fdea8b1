/* A simulated client that writes into its lease: GPSPM puts, APM puts and APM appends. */
#ifndef TESTS_SIM_ONE_SIDED_H
#define TESTS_SIM_ONE_SIDED_H

#include "tests/sim/world.h"

/* Writes a run of records. Only appends are still under way afterwards. */
void one_sided_write(struct world *world, struct lease_client *client);

/* Drops the connection, and learns the outcome of its writes from the next one. */
void one_sided_reconnect(struct world *world, struct lease_client *client);

/* Makes the engine take the lease back. The client may hold on, as over shared memory. */
void one_sided_take_back(struct world *world, struct lease_client *client);

/* The client that held on writes over the rest of its old lease, and only then lets go. */
void one_sided_let_go(struct world *world);

#endif
